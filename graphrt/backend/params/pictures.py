"""PreparePicture as a table of taps for each axis. A row is resized first, and then the columns."""

import math
from typing import NamedTuple

import numpy as np

from graphrt import ops
from graphrt.backend.params.resampling import keys_cubic
from graphrt.op import Node
from graphrt.ops.pictures import Placement
from graphrt.tensor import Array

LUMA_RED, LUMA_GREEN, LUMA_BLUE = np.array([9798, 19235, 3735], np.float32) / 2**15
_OPENCV_STEPS = 2048

ONCE, EACH_AXIS, EACH_PRODUCT = range(3)
"""When values are rounded. Pillow does after each axis. OpenCV's linear cuts a row to 1/128, and each product with a
column's weight to 1/4; exact arithmetic instead moves a face detector's middling scores by 0.02."""


class Taps(NamedTuple):
    """Output i is the sum over t of `weights[t, i] * x[positions[t, i]]`."""

    positions: Array
    weights: Array


class PictureParams(NamedTuple):
    op: ops.PreparePicture
    placement: Placement
    down: Taps
    across: Taps
    rounding: int


def picture_params(op: ops.PreparePicture, node: Node) -> PictureParams:
    placement, method = op.place(*node.operands[0].sizes[1:3]), op.interpolation
    axes = list(zip(placement.picture, placement.resized))
    if method.startswith("pillow"):
        taps, rounding = [_antialiased(method, *axis) for axis in axes], EACH_AXIS
    elif method == "area" and all(size >= count for size, count in axes):
        taps, rounding = [_averaged(*axis) for axis in axes], ONCE
    else:
        taps, rounding = (
            [_sampled(method, *axis) for axis in axes],
            ONCE if method in ("cubic", "lanczos") else EACH_PRODUCT,
        )
    down, across = (
        Taps(positions.clip(0, size - 1).astype(np.int64), weights.astype(np.float32))
        for (positions, weights), size in zip(taps, placement.picture)
    )
    return PictureParams(op, placement, down, across, rounding)


def _lanczos(d: Array, reach: int) -> Array:
    return np.where(d < reach, np.sinc(d) * np.sinc(d / reach), 0)


def _sampled(method: str, size: int, count: int) -> Taps:
    index, step = np.arange(count), 1 / (count / size)
    if method == "nearest":
        return Taps(np.floor(index * step)[None], np.ones((1, count)))
    if method == "area":  # Enlarging repeats pixels, and blends only where two meet.
        first = np.floor(index * step)
        centres = first + np.maximum((index + 1 - (first + 1) * (count / size)).astype(np.float32), 0) % 1
    else:
        centres = ((index + 0.5) * step - 0.5).astype(np.float32)
    reach = {"cubic": 2, "lanczos": 4}.get(method, 1)
    positions = np.floor(centres) + np.arange(1 - reach, reach + 1)[:, None]
    d = np.abs(positions - centres)
    weights = 1 - d if reach == 1 else keys_cubic(d, -0.75) if reach == 2 else _lanczos(d, reach)
    if method == "cubic":  # Its x86 builds hand this one to a library that computes in floats.
        return Taps(positions, weights)
    return Taps(positions, np.rint(weights / weights.sum(axis=0) * _OPENCV_STEPS) / _OPENCV_STEPS)


def _averaged(size: int, count: int) -> Taps:
    starts, step = np.arange(count) * size / count, size / count
    positions = np.floor(starts) + np.arange(math.ceil(step) + bool(size % count))[:, None]
    covered = np.maximum(np.minimum(positions + 1, starts + step) - np.maximum(positions, starts), 0)
    return Taps(positions, covered / step)


def _antialiased(method: str, size: int, count: int) -> Taps:
    reach, widening = {"pillow_linear": 1, "pillow_cubic": 2, "pillow_lanczos": 3}[method], max(1, size / count)
    centres = (np.arange(count) + 0.5) * size / count - 0.5
    positions = np.floor(centres - reach * widening) + 1 + np.arange(math.ceil(2 * reach * widening))[:, None]
    d = np.abs(positions - centres) / widening
    weights = np.maximum(1 - d, 0) if reach == 1 else keys_cubic(d, -0.5) if reach == 2 else _lanczos(d, reach)
    weights *= (positions >= 0) & (positions < size)
    return Taps(positions, weights / weights.sum(axis=0))

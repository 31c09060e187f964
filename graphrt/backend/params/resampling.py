"""Resize, and Pad's repeating modes, as a table of source positions and weights for each axis."""

import math
from typing import NamedTuple

import numpy as np

from graphrt import limits, ops
from graphrt.tensor import Array

_WHOLE_AXIS = (0.0, 1.0)
_WORKING_BYTES = 48
"""What working out one entry of a table takes. For one long axis, that is far more than the tensor itself."""


class AxisTable(NamedTuple):
    """Output i along `axis` is the sum of `weights[i, t] * x[positions[i, t]]`, or with no weights a copy.

    Stretching 2 elements to 3 linearly, corners aligned, has the positions `[[0, 1], [0, 1], [1, 1]]` and the weights
    `[[1, 0], [0.5, 0.5], [1, 0]]`.
    """

    axis: int
    positions: Array
    weights: Array | None = None
    outside: Array | None = None
    """Which outputs take the extrapolation value."""


class _ResizedAxis(NamedTuple):
    old_size: int
    new_size: int
    scale: float
    """As given, so not always `new_size / old_size`."""
    window: tuple[float, float]
    """The part of the input that is resized, in fractions of it."""


def resize_tables(op: ops.Resize, shape: tuple[int, ...], *arguments: Array | None) -> list[AxisTable]:
    """`arguments` are the values of roi, scales and sizes. Axes that stay as they are have no table."""
    tables = []
    for axis, resized in _resized_axes(op, shape, *arguments).items():
        if resized.new_size == resized.old_size and resized.scale == 1 and resized.window == _WHOLE_AXIS:
            continue
        taps = 1 if op.mode == "nearest" else 2 * _reach(op, resized)
        _check_size(axis, entries=resized.new_size * taps)
        centres = _centres(op.coordinate_transformation_mode, resized)
        outside = None
        if op.coordinate_transformation_mode == "tf_crop_and_resize":
            outside = (centres < 0) | (centres > resized.old_size - 1)
        centres = np.nan_to_num(centres)
        if op.mode == "nearest":
            positions = _nearest(op.nearest_mode, centres)[:, None]
            weights = None
        else:
            positions, weights = _interpolated(op, centres, resized)
        # A position beyond the edge repeats the edge.
        positions = positions.clip(0, resized.old_size - 1).astype(np.int64)
        tables.append(AxisTable(axis, positions, weights, outside))
    return tables


def _check_size(axis: int, entries: int) -> None:
    limits.check("tensor_bytes", entries * _WORKING_BYTES, f"the table of sources for axis {axis} takes {{}} bytes")


def _resized_axes(
    op: ops.Resize,
    shape: tuple[int, ...],
    roi: Array | None = None,
    scales: Array | None = None,
    sizes: Array | None = None,
) -> dict[int, _ResizedAxis]:
    axes = op.resized_axes(len(shape))
    old_sizes = [shape[axis] for axis in axes]
    if sizes is not None and sizes.size > 0:
        targets = op.targets(old_sizes, sizes.tolist(), are_sizes=True)
    else:
        targets = op.targets(old_sizes, np.asarray(scales).tolist(), are_sizes=False)
    windows = [_WHOLE_AXIS] * len(axes)
    if op.coordinate_transformation_mode == "tf_crop_and_resize":
        starts, ends = np.asarray(roi).reshape(2, len(axes)).tolist()
        windows = list(zip(starts, ends))
    return {
        axis: _ResizedAxis(shape[axis], new_size, scale, window)
        for axis, (new_size, scale), window in zip(axes, targets, windows)
    }


def _centres(mode: str, axis: _ResizedAxis) -> Array:
    """Where each output lies in the input.

    In float32, and in onnxruntime's order of operations: exported models rely on how it rounds for `nearest`.
    """
    index = np.arange(axis.new_size, dtype=np.float32)
    last = axis.old_size - 1
    half_pixel: Array = (index + 0.5) / axis.scale - 0.5
    match mode:
        case "half_pixel":
            return half_pixel
        case "half_pixel_symmetric":
            uncovered = axis.old_size - axis.new_size / axis.scale
            return half_pixel + uncovered / 2
        case "pytorch_half_pixel":
            return half_pixel if axis.new_size > 1 else np.zeros_like(index)
        case "align_corners":
            return index * last / max(axis.new_size - 1, 1)
        case "asymmetric":
            return index / axis.scale
        case "tf_half_pixel_for_nn":
            return (index + 0.5) / axis.scale
        case _:  # tf_crop_and_resize
            start, end = np.array(axis.window, np.float32)
            if axis.new_size <= 1:
                return np.full_like(index, (start + end) / 2 * last)
            return np.asarray(start * last + index * (end - start) * last / (axis.new_size - 1))


def _nearest(mode: str, centres: Array) -> Array:
    rounded: dict[str, Array] = {
        "round_prefer_floor": np.ceil(centres - 0.5),
        "round_prefer_ceil": np.floor(centres + 0.5),
        "floor": np.floor(centres),
        "ceil": np.ceil(centres),
    }
    return rounded[mode]


def _shortening(op: ops.Resize, axis: _ResizedAxis) -> float:
    """Antialiasing widens the kernel by as much as the axis shrinks, by making each distance look that much shorter."""
    return min(axis.scale, 1) if op.antialias and axis.new_size > 0 else 1


def _reach(op: ops.Resize, axis: _ResizedAxis) -> int:
    """How many elements on each side of a centre have a weight."""
    radius = 1 if op.mode == "linear" else 2
    return math.ceil(radius / _shortening(op, axis))


def _interpolated(op: ops.Resize, centres: Array, axis: _ResizedAxis) -> tuple[Array, Array]:
    """The positions around each centre, and their weights, which add up to 1."""
    reach = _reach(op, axis)
    positions = np.floor(centres)[:, None] + np.arange(1 - reach, reach + 1)
    distances = np.abs(positions - centres[:, None]) * _shortening(op, axis)
    weights = np.maximum(1 - distances, 0) if op.mode == "linear" else keys_cubic(distances, op.cubic_coeff_a)
    if op.exclude_outside:
        weights *= (positions >= 0) & (positions < axis.old_size)
    totals = weights.sum(axis=1, keepdims=True)
    return positions, weights / np.where(totals == 0, 1, totals)


def keys_cubic(d: Array, a: float) -> Array:
    """The weight of an element at the distance `d`, by Keys' cubic kernel with the coefficient `a`."""
    within_one = ((a + 2) * d - (a + 3)) * d * d + 1
    within_two = a * (((d - 5) * d + 8) * d - 4)
    return np.where(d <= 1, within_one, np.where(d < 2, within_two, 0))


def pad_tables(op: ops.Pad, shape: tuple[int, ...], amounts: list[tuple[int, int]]) -> list[AxisTable]:
    """A negative amount crops first, so what is cut off is not repeated."""
    tables = []
    for axis, (size, (before, after)) in enumerate(zip(shape, amounts)):
        if before or after:
            _check_size(axis, entries=size + before + after)
            kept = np.arange(max(-before, 0), size - max(-after, 0))
            positions = np.pad(kept, (max(before, 0), max(after, 0)), op.mode)
            tables.append(AxisTable(axis, positions[:, None]))
    return tables

"""Resize, and Pad's repeating modes, as a table of source positions and weights for each axis."""

import math
from typing import NamedTuple

import numpy as np

from graphrt import ops
from graphrt.tensor import Array


class AxisTable(NamedTuple):
    """Output i along `axis` is the sum of `weights[i, t] * x[positions[i, t]]`, or with no weights a copy."""

    axis: int
    positions: Array
    weights: Array | None = None
    outside: Array | None = None
    """Which outputs take the extrapolation value."""


def resize_tables(op: ops.Resize, shape: tuple[int, ...], *arguments: Array | None) -> list[AxisTable]:
    """`arguments` are the values of roi, scales and sizes. Axes that stay as they are have no table."""
    roi, scales, sizes = (*arguments, None, None, None)[:3]
    axes, are_sizes = op.resized_axes(len(shape)), sizes is not None and sizes.size > 0
    targets = op.targets([shape[axis] for axis in axes], np.asarray(sizes if are_sizes else scales).tolist(), are_sizes)
    crops = op.coordinate_transformation_mode == "tf_crop_and_resize"
    tables = []
    for at, (axis, (length, scale)) in enumerate(zip(axes, targets)):
        window = np.asarray(roi)[[at, at + len(axes)]].tolist() if crops else [0, 1]
        if (length, scale, window) != (shape[axis], 1, [0, 1]):
            centres = _centres(op.coordinate_transformation_mode, shape[axis], length, scale, *window)
            outside = (centres < 0) | (centres > shape[axis] - 1) if crops else None
            tables.append(AxisTable(axis, *_taps(op, np.nan_to_num(centres), shape[axis], scale), outside))
    return tables


def _centres(mode: str, size: int, length: int, scale: float, start: float, end: float) -> Array:
    """In float32, like the runtimes whose rounding of `nearest` exported models rely on."""
    index = np.arange(length, dtype=np.float32)
    half_pixel: Array = (index + 0.5) / scale - 0.5
    if mode == "tf_crop_and_resize":
        fractions = start + index * (end - start) / (length - 1) if length > 1 else 0 * index + (start + end) / 2
        return np.asarray(fractions * (size - 1))
    return {
        "half_pixel": half_pixel,
        "half_pixel_symmetric": half_pixel + (size - length / scale) / 2,
        "pytorch_half_pixel": half_pixel * (length > 1),
        "align_corners": index * (size - 1) / max(length - 1, 1),
        "asymmetric": index / scale,
        "tf_half_pixel_for_nn": (index + 0.5) / scale,
    }[mode]


def _taps(op: ops.Resize, centres: Array, size: int, scale: float) -> tuple[Array, Array | None]:
    if op.mode == "nearest":
        rounded = {
            "round_prefer_floor": np.ceil(centres - 0.5),
            "round_prefer_ceil": np.floor(centres + 0.5),
            "floor": np.floor(centres),
            "ceil": np.ceil(centres),
        }[op.nearest_mode]
        return rounded.clip(0, size - 1).astype(np.int64)[:, None], None
    squeeze = min(scale, 1) if op.antialias and len(centres) else 1
    reach = math.ceil((1 if op.mode == "linear" else 2) / squeeze)
    positions = np.floor(centres)[:, None] + np.arange(1 - reach, reach + 1)
    distances = np.abs(positions - centres[:, None]) * squeeze
    weights = np.maximum(1 - distances, 0) if op.mode == "linear" else keys_cubic(distances, op.cubic_coeff_a)
    if op.exclude_outside:
        weights *= (positions >= 0) & (positions < size)
    totals = weights.sum(axis=1, keepdims=True)
    return positions.clip(0, size - 1).astype(np.int64), weights / np.where(totals == 0, 1, totals)


def keys_cubic(d: Array, a: float) -> Array:
    """The weight of a tap at the distance `d`."""
    return np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, np.where(d < 2, a * (((d - 5) * d + 8) * d - 4), 0))


def pad_tables(op: ops.Pad, shape: tuple[int, ...], amounts: list[tuple[int, int]]) -> list[AxisTable]:
    tables = []
    for axis, (size, (before, after)) in enumerate(zip(shape, amounts)):
        if before or after:
            kept = np.arange(-min(before, 0), size + min(after, 0))
            tables.append(AxisTable(axis, np.pad(kept, (max(before, 0), max(after, 0)), op.mode)[:, None]))
    return tables

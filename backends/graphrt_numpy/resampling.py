"""Layers that interpolate."""

import itertools
from collections.abc import Iterator

import numpy as np

from graphrt import ops
from graphrt.backend.params.resampling import keys_cubic, resize_tables
from graphrt_numpy.table import Array, Table


def resize(op: ops.Resize, x: Array, *arguments: Array) -> Array:
    tables = resize_tables(op, x.shape, *arguments)
    for axis, positions, weights, _ in tables:
        taps = np.moveaxis(x, axis, -1)[..., positions]
        x = np.moveaxis(taps[..., 0] if weights is None else (taps * weights.astype(x.dtype)).sum(axis=-1), -1, axis)
    for axis, _, _, outside in tables:
        if outside is not None:
            np.moveaxis(x, axis, 0)[outside] = op.extrapolation_value
    return x


def _into_map(op: ops.GridSample, positions: Array, size: int) -> Array:
    if op.padding_mode == "reflection":
        low, span = (0, size - 1) if op.align_corners else (-0.5, size)
        positions = low + span - np.abs(np.abs(positions - low) % (2 * span or 1) - span)
    return positions if op.padding_mode == "zeros" else positions.clip(0, size - 1)


def _taps(op: ops.GridSample, grid: Array, size: int) -> Iterator[tuple[Array, Array]]:
    """Along one axis: the cells that each position reads, and their weights."""
    positions = (grid + 1) / 2 * (size - 1) if op.align_corners else ((grid + 1) * size - 1) / 2
    if op.mode != "cubic":
        positions = _into_map(op, positions, size)
    for shift in {"nearest": [0], "linear": [0, 1], "cubic": [-1, 0, 1, 2]}[op.mode]:
        cells = np.rint(positions) if op.mode == "nearest" else np.floor(positions) + shift
        distance = np.abs(cells - positions)
        weights = keys_cubic(distance, -0.75) if op.mode == "cubic" else 1 - distance * (op.mode == "linear")
        cells = _into_map(op, cells, size)
        is_inside = (cells >= 0) & (cells < size)
        yield np.where(is_inside, cells, 0).astype(int), np.where(is_inside, weights, 0)


def grid_sample(op: ops.GridSample, x: Array, grid: Array) -> Array:
    images = np.arange(len(x)).reshape(-1, *[1] * (x.ndim - 2))
    total: Array = 0
    for corner in itertools.product(*(_taps(op, grid[..., -1 - axis], size) for axis, size in enumerate(x.shape[2:]))):
        cells, weights = zip(*corner)
        weight = np.prod(weights, axis=0)[..., None]
        total = total + np.where(weight == 0, 0, np.moveaxis(x, 1, -1)[images, *cells] * weight)
    return np.moveaxis(total, -1, 1)


FUNCTIONS: Table = {ops.Resize: resize, ops.GridSample: grid_sample}

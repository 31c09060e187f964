"""Layers that read or write at positions given as data."""

import numpy as np

from graphrt import ops
from graphrt.backend.checks import check_indices
from graphrt_numpy.table import Array, Table

_REDUCTIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def _elements(x: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    check_indices(indices, x.shape[axis])
    positions = list(np.indices(indices.shape, sparse=True))
    positions[axis] = indices
    return tuple(positions)


def _slices(x: Array, indices: Array, batch_dims: int) -> tuple[Array, ...]:
    columns = np.moveaxis(indices, -1, 0)
    for column, size in zip(columns, x.shape[batch_dims:]):
        check_indices(np.asarray(column), size)
    return (*np.indices(indices.shape[:-1], sparse=True)[:batch_dims], *columns)


def _scattered(x: Array, positions: tuple[Array, ...], updates: Array, reduction: str) -> Array:
    result = x.copy()
    if reduction == "none":
        result[positions] = updates
    else:
        _REDUCTIONS[reduction].at(result, positions, updates)
    return result


def gather(op: ops.Gather, x: Array, indices: Array) -> Array:
    check_indices(indices, x.shape[op.axis])
    return x.take(indices, op.axis)


FUNCTIONS: Table = {
    ops.Gather: gather,
    ops.GatherElements: lambda op, x, indices: x[_elements(x, indices, op.axis)],
    ops.GatherND: lambda op, x, indices: x[_slices(x, indices, op.batch_dims)],
    ops.ScatterElements: lambda op, x, indices, new: _scattered(x, _elements(x, indices, op.axis), new, op.reduction),
    ops.ScatterND: lambda op, x, indices, new: _scattered(x, _slices(x, indices, 0), new, op.reduction),
}

"""Layers that give the same elements another shape or order."""

import numpy as np

from graphrt import Constant, Op, Tensor, ops
from graphrt_numpy.table import Array, Table


def view(op: Op, x: Array, *arguments: Array) -> Array:
    """For an op that changes only the shape, the declaration says all there is."""
    return x.reshape(op.infer(Tensor(x.shape, x.dtype), *map(Constant, arguments)).shape)


def transpose(op: ops.Transpose, x: Array) -> Array:
    return x.transpose(op.perm)


def concat(op: ops.Concat, *inputs: Array) -> Array:
    return np.concatenate(inputs, op.axis)


FUNCTIONS: Table = {
    ops.Identity: view,
    ops.Flatten: view,
    ops.Reshape: view,
    ops.Transpose: transpose,
    ops.Concat: concat,
}

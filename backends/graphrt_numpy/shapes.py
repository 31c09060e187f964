"""Layers that give the same elements another shape or order."""

import numpy as np

from graphrt import Op, ops
from graphrt_numpy.slicing import inferred
from graphrt_numpy.table import Array, Table


def view(op: Op, x: Array, *arguments: Array) -> Array:
    """For an op that changes only the shape, the declaration says all there is."""
    return x.reshape(inferred(op, x, *arguments).shape)


def transpose(op: ops.Transpose, x: Array) -> Array:
    return x.transpose(op.perm)


def concat(op: ops.Concat, *inputs: Array) -> Array:
    return np.concatenate(inputs, op.axis)


def rearrange(op: ops.DepthToSpace | ops.SpaceToDepth, x: Array) -> Array:
    split, order = op.rearrangement(x.shape)
    return x.reshape(split).transpose(order).reshape(inferred(op, x).shape)


FUNCTIONS: Table = {
    ops.DepthToSpace: rearrange,
    ops.SpaceToDepth: rearrange,
    ops.Squeeze: view,
    ops.Unsqueeze: view,
    ops.Identity: view,
    ops.Flatten: view,
    ops.Reshape: view,
    ops.Transpose: transpose,
    ops.Concat: concat,
}

"""Layers that take parts of a tensor, extend it, or make one."""

from typing import Any

import numpy as np

from graphrt import Constant, Op, Tensor, ops
from graphrt.backend.params.resampling import pad_tables
from graphrt_numpy.table import Array, Table


def inferred(op: Op, x: Array, *arguments: Array) -> Any:
    """The outputs that an op declares for these arrays."""
    return op.infer(Tensor(x.shape, x.dtype), *(Constant(argument, argument.dtype) for argument in arguments))


def take_slice(op: ops.Slice, x: Array, *arguments: Array) -> Array:
    ranges = op.ranges(x.shape, *(None if argument is None else argument.tolist() for argument in arguments))
    return x[tuple(slice(r.start, r.stop if r.stop >= 0 else None, r.step) if r else slice(0) for r in ranges)]


def split(op: ops.Split, x: Array, *sizes: Array) -> list[Array]:
    return np.split(x, np.cumsum([part.shape[op.axis] for part in inferred(op, x, *sizes)])[:-1], op.axis)


def pad(op: ops.Pad, x: Array, pads: Array, value: Array = None, axes: Array = None) -> Array:
    amounts = op.amounts(x.ndim, pads.tolist(), None if axes is None else axes.tolist())
    if op.mode != "constant" or not amounts:
        for table in pad_tables(op, x.shape, amounts):
            x = x.take(table.positions[:, 0], table.axis)
        return x
    x = np.pad(x, np.maximum(amounts, 0), constant_values=0 if value is None else value.reshape(()))
    return x[tuple(slice(-min(before, 0), size + min(after, 0)) for size, (before, after) in zip(x.shape, amounts))]


def arange(op: ops.Range, *arguments: Array) -> Array:
    (count,) = op.infer(*(Constant(argument, argument.dtype) for argument in arguments)).sizes
    return arguments[0].reshape(()) + np.arange(count, dtype=arguments[0].dtype) * arguments[2].reshape(())


def trilu(op: ops.Trilu, x: Array, k: Array = None) -> Array:
    return (np.triu if op.upper else np.tril)(x, 0 if k is None else k.item())


def constant_of_shape(op: ops.ConstantOfShape, shape: Array, value: Array = None) -> Array:
    return np.full(shape, np.float32(0) if value is None else value.reshape(()))


FUNCTIONS: Table = {
    ops.Slice: take_slice,
    ops.Split: split,
    ops.Pad: pad,
    ops.Expand: lambda op, x, shape: np.broadcast_to(x, inferred(op, x, shape).shape),
    ops.Tile: lambda op, x, repeats: np.tile(x, repeats),
    ops.Trilu: trilu,
    ops.Shape: lambda op, x: np.array(x.shape[op.start : op.end], np.int64),
    ops.ConstantOfShape: constant_of_shape,
    ops.Range: arange,
}

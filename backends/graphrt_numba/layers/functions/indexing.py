"""Gathers and scatters by element and by slice, and NonZero."""

import math
from collections.abc import Sequence

import numpy as np

from graphrt import Node, ops
from graphrt.backend import Context, Factory, checks
from graphrt.backend.params.elementwise import Operation
from graphrt.tensor import BOOL, INT64, Array
from graphrt_numba.common.functions.elements import copy_whole, fits_in_lanes, known_elements, typed
from graphrt_numba.common.functions.strided import View, dense, loops_over
from graphrt_numba.function import NOWHERE, NativeFunction, table
from graphrt_numba.layers.functions.casts import computing_dtype, convert, input_as, output_as
from graphrt_numba.layers.kernels import indexing
from graphrt_numba.layers.kernels.indexing import Slices
from graphrt_numba.native.kernel import Work

_OPERATIONS = {"add": Operation.ADD, "mul": Operation.MULTIPLY, "max": Operation.MAXIMUM, "min": Operation.MINIMUM}
_CYCLES_PER_SLICE = 4


def _strides_of_x(f: NativeFunction) -> list[int]:
    return list(dense(NOWHERE, f.node.operands[0].sizes).strides)


def _located(
    f: NativeFunction, positions: Sequence[int], indices: View, own_strides: Sequence[int], axes: range, elements: int
) -> Slices:
    """Adds the call that finds a slice of so many `elements` for each of `positions`. The indices address `axes`."""
    x = f.node.operands[0]
    number = math.prod(positions)
    offsets = f.scratch(number, np.int64)
    indexed = indexing.IndexedAxes(
        sizes=table(x.sizes[axes.start : axes.stop], np.int64),
        strides=table(_strides_of_x(f)[axes.start : axes.stop], np.int64),
        depth=len(axes),
    )
    work, loops, arrays = loops_over(positions, dense(offsets, positions), indices, View(NOWHERE, own_strides))
    target, given, own = arrays
    f.add(indexing.locate(Work(work.items, number * _CYCLES_PER_SLICE), loops, target, given, own, indexed))
    return Slices(offsets, number, elements, x.dtype.itemsize)


def _single_elements(f: NativeFunction, axis: int) -> Slices:
    """Of GatherElements and ScatterElements."""
    x, indices = f.node.operands[:2]
    axis %= x.rank
    own_strides = _strides_of_x(f)
    own_strides[axis] = 0
    given = dense(input_as(f, "indices", INT64), indices.sizes)
    f.explain = lambda _x, values, *_updates: checks.check_indices(values, x.sizes[axis])
    return _located(f, indices.sizes, given, own_strides, axes=range(axis, axis + 1), elements=1)


def _whole_slices(f: NativeFunction, batch_dims: int) -> Slices:
    """Of GatherND and ScatterND."""
    x, indices = f.node.operands[:2]
    *positions, depth = indices.sizes
    axes = range(batch_dims, batch_dims + depth)
    own_strides = _strides_of_x(f)[:batch_dims] + [0] * (len(positions) - batch_dims)
    given = dense(input_as(f, "indices", INT64), indices.sizes)

    def explain(_x: Array, values: Array, *_updates: Array) -> None:
        for column, axis in enumerate(axes):
            checks.check_indices(values[..., column], x.sizes[axis])

    f.explain = explain
    first_numbers = View(given.data, given.strides[:-1])
    return _located(f, positions, first_numbers, own_strides, axes, elements=math.prod(x.sizes[axes.stop :]))


def _add_gather(f: NativeFunction, slices: Slices) -> None:
    cycles = slices.number * _CYCLES_PER_SLICE + f.node.outputs[0].nbytes / 8
    f.add(indexing.gather_slices(Work(slices.number, cycles), f.output(), f.input("x"), slices))


def _gather(node: Node, context: Context) -> NativeFunction:
    op = node.op
    assert isinstance(op, ops.GatherElements | ops.GatherND)
    f = NativeFunction(node, context)
    _add_gather(f, _whole_slices(f, op.batch_dims) if isinstance(op, ops.GatherND) else _single_elements(f, op.axis))
    return f


def _add_combining_scatter(f: NativeFunction, slices: Slices, operation: Operation) -> None:
    x = f.node.operands[0]
    dtype = computing_dtype(x.dtype)
    updates = typed(input_as(f, "updates", dtype), dtype)
    with output_as(f, dtype) as y:
        if x.dtype == dtype:
            f.add(copy_whole(x, y, f.input("x")))
        else:
            f.add(convert(math.prod(x.sizes), y, dtype, f.input("x"), x.dtype))
        f.add(indexing.combine_slices(Work(), y, updates, slices, operation))


def _scatter(node: Node, context: Context) -> NativeFunction:
    op = node.op
    assert isinstance(op, ops.ScatterElements | ops.ScatterND)
    f = NativeFunction(node, context)
    slices = _whole_slices(f, batch_dims=0) if isinstance(op, ops.ScatterND) else _single_elements(f, op.axis)
    if op.reduction == "none":
        f.add(copy_whole(node.operands[0], f.output(), f.input("x")))
        f.add(indexing.scatter_slices(Work(), f.output(), f.input("updates"), slices))
    else:
        _add_combining_scatter(f, slices, _OPERATIONS[op.reduction])
    return f


def _non_zero(node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    x = node.operands[0]
    sizes = x.sizes or (1,)
    rank = len(sizes)
    dtype = x.dtype if fits_in_lanes(x.dtype) else BOOL
    values = typed(input_as(f, "x", dtype), dtype)
    found = f.scratch(1, np.int64)
    f.add(indexing.non_zero(Work(), f.output(), found, values, math.prod(sizes), table(sizes, np.int64), rank))

    def trim(outputs: Sequence[Array], scratch: Array) -> list[Array]:
        count = np.frombuffer(scratch, INT64, count=1, offset=found.offset).item()
        return [outputs[0].reshape(-1)[: rank * count].reshape(rank, count)]

    f.trim = trim
    return f


FUNCTIONS = {
    **dict.fromkeys((ops.GatherElements, ops.GatherND), Factory(_gather, known_elements)),
    **dict.fromkeys((ops.ScatterElements, ops.ScatterND), Factory(_scatter, known_elements)),
    ops.NonZero: Factory(_non_zero, known_elements),
}

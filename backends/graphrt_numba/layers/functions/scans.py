"""Reductions and searches of integers, products, and running sums."""

import math
from collections.abc import Sequence

import numpy as np

from graphrt import Node, Op, ops
from graphrt.backend import Context, Factory
from graphrt.backend.params.elementwise import Operation
from graphrt.tensor import BOOL, INT64, DType
from graphrt_numba.common.functions.elements import known_elements, only_integers, typed
from graphrt_numba.function import NativeFunction
from graphrt_numba.layers.functions.casts import computing_dtype, input_as, output_as
from graphrt_numba.layers.kernels import scans
from graphrt_numba.native.kernel import Work

_Reduction = ops.ReduceSum | ops.ReduceProd | ops.ReduceMax | ops.ReduceMin

_OPERATIONS: dict[type[Op], Operation] = {
    ops.ReduceSum: Operation.ADD,
    ops.ReduceProd: Operation.MULTIPLY,
    ops.ReduceMax: Operation.MAXIMUM,
    ops.ReduceMin: Operation.MINIMUM,
}
_CYCLES_PER_ELEMENT = 3


def _lines(shape: Sequence[int], axes: range) -> tuple[Work, scans.Lines]:
    """Along adjacent axes, which count as one."""
    outer = math.prod(shape[: axes.start])
    length = math.prod(shape[axes.start : axes.stop])
    inner = math.prod(shape[axes.stop :])
    return Work(outer * inner, math.prod(shape) * _CYCLES_PER_ELEMENT), scans.Lines(length, inner)


def _lines_along(shape: Sequence[int], axis: int) -> tuple[Work, scans.Lines]:
    axis %= len(shape)
    return _lines(shape, range(axis, axis + 1))


def _adjacent_groups(axes: Sequence[int]) -> list[range]:
    """The axes 0, 1 and 3 are `range(0, 2)` and `range(3, 4)`. No axes are one empty group."""
    groups: list[range] = []
    for axis in sorted(axes):
        if groups and groups[-1].stop == axis:
            groups[-1] = range(groups[-1].start, axis + 1)
        else:
            groups.append(range(axis, axis + 1))
    return groups or [range(0)]


def _result_of_nothing(operation: Operation, dtype: DType) -> int:
    if operation == Operation.ADD:
        return 0
    if operation == Operation.MULTIPLY:
        return 1
    if operation == Operation.MAXIMUM:
        return 0 if dtype == BOOL else int(np.iinfo(dtype).min)
    return 1 if dtype == BOOL else int(np.iinfo(dtype).max)


def _reduce(node: Node, context: Context) -> NativeFunction:
    assert isinstance(node.op, _Reduction)
    f = NativeFunction(node, context)
    given = node.operands[0].dtype
    dtype = computing_dtype(given)
    operation = _OPERATIONS[type(node.op)]
    initial = _result_of_nothing(operation, given)
    shape = list(node.operands[0].sizes)
    groups = _adjacent_groups(node.op.reduced(len(shape), f.input_values("axes")))

    x = input_as(f, "x", dtype)
    with output_as(f, dtype) as result:
        for axes in groups:
            work, lines = _lines(shape, axes)
            y = result if axes == groups[-1] else f.scratch(work.items, dtype.type)
            f.add(scans.fold(work, y, typed(x, dtype), lines, operation, initial))
            shape[axes.start : axes.stop] = [1] * len(axes)
            x = y
    return f


def _search(node: Node, context: Context) -> NativeFunction:
    op = node.op
    assert isinstance(op, ops.ArgMax | ops.ArgMin)
    f = NativeFunction(node, context)
    work, lines = _lines_along(node.operands[0].sizes, op.axis)
    x = input_as(f, "x", INT64)
    wants_largest = isinstance(op, ops.ArgMax)
    f.add(scans.search_integers(work, f.output(), x, lines, wants_largest, last_wins=op.select_last_index))
    return f


def _can_accumulate(node: Node) -> str | None:
    x, axis = node.operands
    if axis.value is None:
        return "needs a constant axis"
    return "does not add booleans" if x.dtype == BOOL else known_elements(node)


def _cum_sum(node: Node, context: Context) -> NativeFunction:
    op = node.op
    assert isinstance(op, ops.CumSum)
    f = NativeFunction(node, context)
    x, axis = node.operands
    assert axis.value is not None
    dtype = computing_dtype(x.dtype)
    work, lines = _lines_along(x.sizes, axis.value.item())
    source = typed(input_as(f, "x", dtype), dtype)
    with output_as(f, dtype) as y:
        f.add(scans.running_sums(work, y, source, lines, exclusive=op.exclusive, reverse=op.reverse))
    return f


FUNCTIONS: dict[type[Op], Factory] = {
    **dict.fromkeys((ops.ReduceSum, ops.ReduceMax, ops.ReduceMin), Factory(_reduce, only_integers)),
    **dict.fromkeys((ops.ArgMax, ops.ArgMin), Factory(_search, only_integers)),
    ops.ReduceProd: Factory(_reduce, known_elements),
    ops.CumSum: Factory(_cum_sum, _can_accumulate),
}

"""Counting and choosing rows, where their number is known only in a run. Counts and positions are int64."""

from typing import Any

from graphrt import ops
from graphrt.formats.calls import call, call_all, ints, reshape
from graphrt.formats.onnx.expansions.common import add, cast, gather, multiply
from graphrt.tensor import INT64, Constant, Tensor


def size_of(x: Tensor, axis: int) -> Tensor:
    """A scalar."""
    size = x.shape[axis]
    return Constant(size, INT64) if isinstance(size, int) else gather(call(ops.Shape(), x), axis % x.rank)


def numbers_below(count: Tensor) -> Tensor:
    return call(ops.Range(), 0, count, 1)


def as_column(values: Tensor) -> Tensor:
    return call(ops.Unsqueeze(), values, ints(1))


def join_columns(*columns: Tensor) -> Tensor:
    return call(ops.Concat(axis=1), *columns)


def both(a: Tensor, b: Tensor) -> Tensor:
    return call(ops.And(), a, b)


def greater(a: Any, b: Any) -> Tensor:
    return call(ops.Greater(), a, b)


def where(condition: Tensor, chosen: Any, otherwise: Any) -> Tensor:
    return call(ops.Where(), condition, chosen, otherwise)


def positions_of(mask: Tensor) -> Tensor:
    """Of what is true in the flattened mask."""
    return gather(call(ops.NonZero(), reshape(mask, -1)), 0)


def count_true(mask: Tensor, axis: int) -> Tensor:
    return call(ops.ReduceSum(keepdims=False), cast(mask, "int64"), ints(axis))


def running_count(mask: Tensor, axis: int) -> Tensor:
    """How many are true up to and including each."""
    return call(ops.CumSum(), cast(mask, "int64"), Constant(axis, INT64))


def owners(positions: Tensor, counts: Tensor) -> Tensor:
    """Which part each position lies in, if parts of these lengths follow each other."""
    ends = call(ops.CumSum(), counts, Constant(0, INT64))
    return count_true(call(ops.GreaterOrEqual(), as_column(positions), ends), axis=1)


def membership(groups: Tensor, count: Tensor) -> Tensor:
    """`[count, K]`: for each group, which of the K rows are in it."""
    return call(ops.Equal(), as_column(numbers_below(count)), groups)


def first_of_each(members: Tensor, most: int) -> Tensor:
    """A `membership` with no more than the first `most` rows of each group."""
    return both(members, call(ops.LessOrEqual(), running_count(members, axis=1), most))


def in_any(members: Tensor) -> Tensor:
    return greater(count_true(members, axis=0), 0)


def order_by(keys: Tensor, *, largest: bool) -> Tensor:
    """The positions that sort `keys`. ONNX promises that ties keep their order."""
    return call_all(ops.TopK(axis=0, largest=largest), keys, call(ops.Shape(), keys))[1]


def grouped_order(groups: Tensor) -> Tensor:
    """The positions that sort whole numbers. The keys are made to differ, as OpenVINO's TopK shuffles ties."""
    count = size_of(groups, 0)
    return order_by(add(multiply(groups, count), numbers_below(count)), largest=False)

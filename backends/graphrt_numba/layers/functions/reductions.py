"""Reductions over adjacent axes, ArgMax and ArgMin."""

from typing import TypeAlias, cast

from graphrt import Node, Op, ops
from graphrt.arithmetic import divide_round_up, round_up
from graphrt.backend import Context, Factory
from graphrt.passes.nodes import required_input
from graphrt_numba.function import NativeFunction
from graphrt_numba.layers.functions.columns import NOT_ADJACENT, are_adjacent, as_columns, split_at
from graphrt_numba.layers.functions.elementwise import only_float32
from graphrt_numba.layers.kernels.reductions import LONGEST_SEARCH, Reduction, extremes_of_pieces, reduce, search
from graphrt_numba.native.kernel import Work
from graphrt_numba.simd import LANES

_Reduce: TypeAlias = ops.ReduceSum | ops.ReduceMean | ops.ReduceMax | ops.ReduceMin
_Search: TypeAlias = ops.ArgMax | ops.ArgMin

_PIECES = 4
_FEWEST_FOR_PIECES = 1024

_REDUCTIONS: dict[type[Op], Reduction] = {
    ops.ReduceSum: Reduction.SUM,
    ops.ReduceMean: Reduction.MEAN,
    ops.ReduceMax: Reduction.LARGEST,
    ops.ReduceMin: Reduction.SMALLEST,
}


def _reduced_axes(node: Node) -> tuple[int, ...]:
    """Empty too while they are not known."""
    op = cast(_Reduce, node.op)
    rank = required_input(node, "x").rank
    listed = node.input("axes")
    if listed is None:
        return op.reduced(rank, None)
    return () if listed.value is None else op.reduced(rank, listed.value.tolist())


def _can_reduce(node: Node) -> str | None:
    return only_float32(node) if are_adjacent(_reduced_axes(node)) else NOT_ADJACENT


def _reduce(node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    kind = _REDUCTIONS[type(node.op)]
    x = f.input("x")
    split = split_at(required_input(node, "x").sizes, _reduced_axes(node))
    is_one_long_column = split.outer == split.inner == 1 and split.length >= _FEWEST_FOR_PIECES
    if is_one_long_column and kind in (Reduction.LARGEST, Reduction.SMALLEST):  # It would take only one lane.
        piece_size = round_up(divide_round_up(split.length, _PIECES), 4 * LANES)
        extremes = f.scratch(_PIECES * 4 * LANES)
        f.add(extremes_of_pieces(Work(_PIECES, split.length / 8), extremes, x, split.length, piece_size, kind))
        x = extremes
        split = split._replace(length=_PIECES * 4 * LANES)
    work, columns = as_columns(split)
    f.add(reduce(work, f.output(), x, columns, kind))
    return f


def _can_search(node: Node) -> str | None:
    length = required_input(node, "x").room[cast(_Search, node.op).axis]
    return only_float32(node) if length <= LONGEST_SEARCH else "searches at most 2^24 elements"


def _search(node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    op = cast(_Search, node.op)
    x = required_input(node, "x")
    work, columns = as_columns(split_at(x.sizes, [op.axis % x.rank]))
    sign = 1.0 if isinstance(op, ops.ArgMax) else -1.0
    f.add(search(work, f.output(), f.input("x"), columns, sign=sign, last_wins=op.select_last_index))
    return f


FUNCTIONS: dict[type[Op], Factory] = {
    **dict.fromkeys(_REDUCTIONS, Factory(_reduce, _can_reduce)),
    **dict.fromkeys((ops.ArgMax, ops.ArgMin), Factory(_search, _can_search)),
}

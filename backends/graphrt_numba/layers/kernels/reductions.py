"""Kernels that make one value of each column."""

from enum import IntEnum

from graphrt_numba.common.kernels.vectors import INF, add_to_long_sum, gather, maximum
from graphrt_numba.layers.kernels.columns import Columns, locate
from graphrt_numba.native.kernel import Kernel
from graphrt_numba.simd import (
    LANES,
    Floats,
    Ints,
    Window,
    f32,
    load_tile,
    select,
    splat,
    stack_floats,
    store_first,
    store_tile,
    zero_tile,
)

LONGEST_SEARCH = 2**24
"""`search` counts positions in floats, which are exact up to here."""


class Reduction(IntEnum):
    SUM = 0
    MEAN = 1
    LARGEST = 2
    SMALLEST = 3


@Kernel
def reduce(window: Window, y: Floats, x: Floats, columns: Columns, kind: Reduction) -> None:
    adds = kind == Reduction.SUM or kind == Reduction.MEAN
    sign = -1.0 if kind == Reduction.SMALLEST else 1.0  # The smallest is minus the largest of the negatives.
    for item in range(window.start, window.stop):
        start, count, first = locate(columns, item)
        earlier = recent = splat(0.0)
        largest = splat(-INF)
        for at in range(columns.length):
            value = gather(x + (start + at * columns.element_stride), columns.column_stride, count)
            if adds:
                earlier, recent = add_to_long_sum(earlier, recent, value, at)
            else:
                largest = maximum(largest, value * sign)
        result = earlier + recent if adds else largest * sign
        store_first(y + first, result / f32(columns.length) if kind == Reduction.MEAN else result, count)


@Kernel
def extremes_of_pieces(window: Window, y: Floats, x: Floats, count: int, piece_size: int, kind: Reduction) -> None:
    """The largest or smallest in each lane of each piece, which is a work item. `reduce` then finishes."""
    sign = -1.0 if kind == Reduction.SMALLEST else 1.0
    for piece in range(window.start, window.stop):
        # Four vectors at a time, as one hides no latency. The last four overlap the ones before.
        largest = zero_tile(1, 4) - INF
        for at in range(piece * piece_size, (piece + 1) * piece_size, 4 * LANES):
            largest = maximum(largest, load_tile(largest, x + min(at, count - 4 * LANES), 0) * sign)
        store_tile(y + piece * 4 * LANES, 0, largest * sign)


@Kernel
def search(window: Window, y: Ints, x: Floats, columns: Columns, sign: float, last_wins: bool) -> None:
    """The position of the largest `sign * x`, or of a NaN."""
    staged = stack_floats(LANES)
    for item in range(window.start, window.stop):
        start, count, first = locate(columns, item)
        best = gather(x + start, columns.column_stride, count) * sign
        best_at = splat(0.0)
        for at in range(1, columns.length):
            value = gather(x + (start + at * columns.element_stride), columns.column_stride, count) * sign
            if last_wins:
                wins = (value >= best) | (value != value)
            else:
                wins = ~(value <= best) & (best == best)  # It is larger or a NaN, and no NaN came before.
            best = select(wins, value, best)
            best_at = select(wins, f32(at), best_at)
        store_first(staged, best_at, LANES)
        for lane in range(min(count, LANES)):
            y[first + lane] = int(staged[lane])

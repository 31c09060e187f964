"""Kernels that read along one axis at positions given as data, and TopK."""

from typing import NamedTuple

from graphrt_numba.common.kernels.byte_moves import copy_bytes
from graphrt_numba.common.kernels.ranking import Scores, index_of, next_key, start_ranking
from graphrt_numba.common.kernels.scratch import Scratch
from graphrt_numba.common.kernels.vectors import gather
from graphrt_numba.integer_simd import move_bytes
from graphrt_numba.layers.kernels.columns import Columns, locate
from graphrt_numba.native.kernel import Kernel
from graphrt_numba.simd import (
    LANES,
    Bytes,
    Floats,
    Ints,
    Window,
    f32,
    fma,
    inline,
    load,
    load_first,
    select,
    splat,
    stack_floats,
    store,
    store_first,
)

FEW = 8
_POSITIONS = FEW * LANES
_LIST_FLOATS = 2 * _POSITIONS


class Lookup(NamedTuple):
    """From [outer, size, inner] to [outer, new_size, inner]. A work item is `inner` elements of the result."""

    positions: Ints
    """Where along the axis to read."""
    size: int
    new_size: int
    inner: int


@Kernel
def check_indices(window: Window, indices: Ints, count: int, size: int) -> bool:
    is_bad = False
    for at in range(count):
        is_bad |= not -size <= indices[at] < size
    return is_bad


@Kernel
def take(window: Window, y: Bytes, x: Bytes, lookup: Lookup, element_bytes: int) -> None:
    """A negative position counts from the end."""
    size = lookup.inner * element_bytes
    outer, at = divmod(window.start, lookup.new_size)
    for item in range(window.start, window.stop):
        position = lookup.positions[at]
        if position < 0:
            position += lookup.size
        source = x + (outer * lookup.size + position) * size
        if size == 4:
            move_bytes(y + 4 * item, source, 4)
        elif size == 1:
            y[item] = source[0]
        else:
            copy_bytes(y + item * size, source, size)
        at += 1
        if at == lookup.new_size:
            at = 0
            outer += 1


@Kernel
def blend(window: Window, y: Floats, x: Floats, lookup: Lookup, weights: Floats, taps: int) -> None:
    """As `take`, with the weighted sum of `taps` positions for each output."""
    inner = lookup.inner
    outer, at = divmod(window.start, lookup.new_size)
    for item in range(window.start, window.stop):
        source = x + outer * lookup.size * inner
        if inner == 1:
            value = f32(0)
            for tap in range(at * taps, (at + 1) * taps):
                value += source[lookup.positions[tap]] * weights[tap]
            y[item] = value
        else:
            for first in range(0, inner, LANES):
                total = splat(0.0)
                for tap in range(at * taps, (at + 1) * taps):
                    values = load_first(source + (lookup.positions[tap] * inner + first), inner - first, 0.0)
                    total = fma(values, weights[tap], total)
                store_first(y + (item * inner + first), total, inner - first)
        at += 1
        if at == lookup.new_size:
            at = 0
            outer += 1


@inline
def _next_nan(values: Floats, start: int, size: int) -> int:
    """The last position if there is none, so that data that changes during a run leads nowhere outside."""
    at = min(start, size - 1)
    while at < size - 1 and values[at] == values[at]:
        at += 1
    return at


@Kernel
def top_k(
    window: Window, values: Floats, indices: Ints, x: Floats, size: int, k: int, floors: Floats, scratch: Scratch
) -> None:
    """A work item is one row. The ranking leaves out NaNs, which come last."""
    for row in range(window.start, window.stop):
        source = x + row * size
        scores = Scores(source, 1, size, floors, LANES)
        ranking = start_ranking(scores, scratch, window, k)
        last_nan = -1
        for place in range(row * k, (row + 1) * k):
            key = next_key(ranking)
            if key >= 0:
                index = index_of(key)
            else:
                index = _next_nan(source, last_nan + 1, size)
                last_nan = index
            values[place] = source[index]
            indices[place] = index


@Kernel
def top_few(window: Window, values: Floats, indices: Ints, x: Floats, columns: Columns, k: int) -> None:
    """For a `k` of up to FEW: an insertion sort that keeps only the best, of a vector of rows at once."""
    # Each list has FEW vectors of values, and then their positions. They take turns: changing one in place would
    # compile to masked stores, which are very slow on some cores.
    best = stack_floats(_LIST_FLOATS)
    before = stack_floats(_LIST_FLOATS)
    for item in range(window.start, window.stop):
        start, count, first = locate(columns, item)
        for at in range(columns.length):
            value = gather(x + (start + at), columns.column_stride, count)
            moving = value
            moving_at = splat(f32(at))
            best, before = before, best
            for place in range(0, min(at, k) * LANES, LANES):
                held = load(before + place)
                held_at = load(before + (_POSITIONS + place))
                gives_way = ~(value <= held) & (value == value)  # What is held is smaller, or a NaN against a number.
                store(best + place, select(gives_way, moving, held))
                store(best + (_POSITIONS + place), select(gives_way, moving_at, held_at))
                moving = select(gives_way, held, moving)
                moving_at = select(gives_way, held_at, moving_at)
            if at < k:
                store(best + at * LANES, moving)
                store(best + (_POSITIONS + at * LANES), moving_at)
        for lane in range(min(count, LANES)):
            for place in range(k):
                values[(first + lane) * k + place] = best[place * LANES + lane]
                indices[(first + lane) * k + place] = int(best[_POSITIONS + place * LANES + lane])

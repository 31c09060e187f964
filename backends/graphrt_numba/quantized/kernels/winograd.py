"""Winograd's F(2x2, 3x3) in whole numbers: a dense 3x3 layer with 16 products for four outputs, not 36.

The output is cut into *squares* of 2x2 pixels, each of which depends on 4x4 input pixels. As in
`layers/kernels/winograd.py`, each transform is one rule, applied down the columns and then along the rows:

    inputs    d0 - d2     d1 + d2         d2 - d1         d1 - d3
    weights   2 g0        g0 + g1 + g2    g0 - g1 + g2    2 g2
    outputs   m0 + m1 + m2                m1 - m2 - m3

The weights' rule is twice the usual one, which keeps it whole. So the sums are exactly four times the tile kernel's.
Transformed inputs and weights fit an int16, and the 16 *planes* are products of `Dot.PAIRS`.
"""

from typing import NamedTuple

from graphrt_numba.common.kernels.arithmetic import divide_round_up, round_up
from graphrt_numba.common.kernels.scratch import Scratch, floats_of
from graphrt_numba.integer_simd import (
    VECTOR_BYTES,
    Dot,
    IntVec,
    ShortVec,
    exact_fma,
    load_sums,
    load_widened,
    store_shorts,
    store_sums,
    sums_as_floats,
    zero_sums,
)
from graphrt_numba.native.kernel import kernel_for_each
from graphrt_numba.quantized.kernels.output import SLACK, Output, store_results
from graphrt_numba.quantized.kernels.product import INTEGER_TILE_COSTS, IntegerFilters, add_run
from graphrt_numba.simd import (
    LANES,
    Bytes,
    Floats,
    Int32s,
    Vec,
    Window,
    as_bytes,
    as_floats,
    as_int32s,
    inline,
    load,
    outlined,
    row_pointers,
    rows_of,
    stack_ints,
    store,
    width_of,
    zero_tile,
)

PLANES = 16
_MOST_ROWS = max(tile.rows for tile in INTEGER_TILE_COSTS)


class Squares(NamedTuple):
    """They are numbered through the batch."""

    data: Bytes
    """The input, padded for whole squares. A vector can be read past its end."""
    flip: int
    image_bytes: int
    row_bytes: int
    channels: int
    height: int
    """This and the width are the output's."""
    width: int
    total: int
    per_block: int
    """Whole tiles."""
    plane_bytes: int
    """Of one square's transformed channels in one plane. They are whole vectors."""


@inline
def _locate(x: Squares, square: int) -> tuple[int, int, int]:
    """The image, row and column of its first output."""
    above, left = divmod(square, divide_round_up(x.width, 2))
    image, row_of_squares = divmod(above, divide_round_up(x.height, 2))
    return image, 2 * row_of_squares, 2 * left


@inline
def _down(source: Bytes, x: Squares) -> tuple[ShortVec, ShortVec, ShortVec, ShortVec]:
    d0 = load_widened(source, x.flip)
    d1 = load_widened(source + x.row_bytes, x.flip)
    d2 = load_widened(source + 2 * x.row_bytes, x.flip)
    d3 = load_widened(source + 3 * x.row_bytes, x.flip)
    return d0 - d2, d1 + d2, d2 - d1, d1 - d3


@inline
def _store_across(target: Bytes, step: int, d0: ShortVec, d1: ShortVec, d2: ShortVec, d3: ShortVec) -> None:
    store_shorts(target, d0 - d2)
    store_shorts(target + step, d1 + d2)
    store_shorts(target + 2 * step, d2 - d1)
    store_shorts(target + 3 * step, d1 - d3)


@outlined
def _transform_inputs(staged: Bytes, x: Squares, first: int, count: int) -> None:
    """`staged` is [square, plane, channel]."""
    step = x.plane_bytes
    source = x.data
    column = x.width
    for index in range(count):
        if column >= x.width:
            image, row, column = _locate(x, first + index)
            source = x.data + (image * x.image_bytes + row * x.row_bytes + column * x.channels)
        target = staged + index * (PLANES * step + VECTOR_BYTES)
        for channel in range(0, x.channels, 2 * LANES):
            a = _down(source + channel, x)
            b = _down(source + (channel + x.channels), x)
            c = _down(source + (channel + 2 * x.channels), x)
            d = _down(source + (channel + 3 * x.channels), x)
            _store_across(target, step, a[0], b[0], c[0], d[0])
            _store_across(target + 4 * step, step, a[1], b[1], c[1], d[1])
            _store_across(target + 8 * step, step, a[2], b[2], c[2], d[2])
            _store_across(target + 12 * step, step, a[3], b[3], c[3], d[3])
            target += VECTOR_BYTES
        source += 2 * x.channels
        column += 2


@outlined
def _multiply(tile: Vec, planes: Int32s, staged: Bytes, x: Squares, weights: Floats, steps: int) -> None:
    """For one tile of squares. `planes` is [plane, square, filter]."""
    origins = stack_ints(_MOST_ROWS)
    for row in range(rows_of(tile)):
        # One more vector for each square, or all would compete for the same sets of the cache.
        origins[row] = row * (PLANES * x.plane_bytes + VECTOR_BYTES)
    rows = row_pointers(tile, staged, origins)
    for plane in range(PLANES):
        sums = add_run(tile, zero_sums(tile), Dot.PAIRS, rows, plane * x.plane_bytes, steps, weights)
        weights += steps * width_of(tile)
        store_sums(planes + plane * rows_of(tile) * width_of(tile), sums)


@inline
def _across(source: Int32s, step: int) -> tuple[IntVec, IntVec]:
    one = zero_tile(1, 1)
    m1 = load_sums(one, source + step)
    m2 = load_sums(one, source + 2 * step)
    return load_sums(one, source) + m1 + m2, m1 - m2 - load_sums(one, source + 3 * step)


@outlined
def _transform_outputs(
    tile: Vec, upper: Floats, lower: Floats, columns: int, planes: Int32s, filters: IntegerFilters, panel: int
) -> None:
    """`upper` and `lower` are [pixel, column], for the two rows of a tile of squares."""
    step = rows_of(tile) * width_of(tile)
    for square in range(rows_of(tile)):
        # Spare lanes spill onto the next pixel's first columns, so those come last.
        for column in range(round_up(columns, LANES) - LANES, -1, -LANES):
            source = planes + (square * width_of(tile) + column)
            left_0, right_0 = _across(source, step)
            left_1, right_1 = _across(source + 4 * step, step)
            left_2, right_2 = _across(source + 8 * step, step)
            left_3, right_3 = _across(source + 12 * step, step)
            at = panel * width_of(tile) + column
            start = load_sums(zero_tile(1, 1), filters.starts + at)
            left_1 = left_1 + start  # Both rows have these two once.
            right_1 = right_1 + start
            multiplier = load(filters.multipliers + at)
            bias = load(filters.bias + at)
            left = 2 * square * columns + column
            right = left + columns
            store(upper + left, exact_fma(sums_as_floats(left_0 + left_1 + left_2), multiplier, bias))
            store(upper + right, exact_fma(sums_as_floats(right_0 + right_1 + right_2), multiplier, bias))
            store(lower + left, exact_fma(sums_as_floats(left_1 - left_2 - left_3), multiplier, bias))
            store(lower + right, exact_fma(sums_as_floats(right_1 - right_2 - right_3), multiplier, bias))


@inline
def _store_block(
    y: Output,
    x: Squares,
    first: int,
    count: int,
    upper: Floats,
    lower: Floats,
    channels: int,
    channel: int,
    columns: int,
) -> None:
    """The squares that lie side by side go together. Those at the edges may overhang the map."""
    done = 0
    while done < count:
        image, row, column = _locate(x, first + done)
        pixels = min(2 * (count - done), x.width - column)
        at = ((image * x.height + row) * x.width + column) * channels + channel
        store_results(y, at, channels, upper + 2 * done * columns, pixels, columns)
        if row + 1 < x.height:
            store_results(y, at + x.width * channels, channels, lower + 2 * done * columns, pixels, columns)
        done += divide_round_up(pixels, 2)


@kernel_for_each(tile=INTEGER_TILE_COSTS)
def winograd_levels(
    window: Window, tile: Vec, y: Output, x: Squares, filters: IntegerFilters, scratch: Scratch
) -> None:
    """A work item is one panel over one block of squares. The weights are [panel, plane, step, width]."""
    width = width_of(tile)
    panels = divide_round_up(filters.per_group, width)
    square_bytes = PLANES * x.plane_bytes + VECTOR_BYTES
    staged = as_bytes(floats_of(scratch, window))
    planes = as_int32s(staged + x.per_block * square_bytes)
    upper = as_floats(staged + x.per_block * square_bytes) + PLANES * rows_of(tile) * width
    lower = upper + (2 * x.per_block * width + SLACK)
    for item in range(window.start, window.stop):
        block, panel = divmod(item, panels)
        first = block * x.per_block
        count = min(x.per_block, x.total - first)
        if panel == 0 or item == window.start:
            _transform_inputs(staged, x, first, count)
        columns = min(width, filters.per_group - panel * width)
        weights = filters.weights + panel * PLANES * filters.steps * width
        for square in range(0, count, rows_of(tile)):
            _multiply(tile, planes, staged + square * square_bytes, x, weights, filters.steps)
            done = 2 * square * columns
            _transform_outputs(tile, upper + done, lower + done, columns, planes, filters, panel)
        _store_block(y, x, first, count, upper, lower, filters.per_group, panel * width, columns)

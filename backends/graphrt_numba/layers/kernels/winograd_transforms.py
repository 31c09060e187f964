"""The two transforms of `winograd.py`. Each applies the rules of `winograd_rules.py` down, and then across.

They work on *strips* of squares that lie side by side. At stride 1, a strip of three squares reads 6 rows of 14 pixels.
The rule goes down all 14 columns in one sweep, which gives 6 *lines* in the first-level cache. Along each line it then
takes the pixels 0-5, 4-9 and 8-13. So neighbours share the columns in which they overlap, and memory is read in order.
"""

from typing import NamedTuple

from graphrt_numba.common.kernels.arithmetic import divide_round_up
from graphrt_numba.common.kernels.vectors import fill_floats
from graphrt_numba.layers.kernels.activations import Epilogue, activate_floats
from graphrt_numba.layers.kernels.winograd_rules import MOST_LINES, Inside, Lines, Rule, lines_read, sweep
from graphrt_numba.simd import LANES, Floats, inline, load_first, outlined, prefetch, store_first

SIDE = 4
"""Of a square."""
CACHE_LINE_FLOATS = 16


class Map(NamedTuple):
    data: Floats
    height: int
    width: int
    channels: int


class Squares(NamedTuple):
    """They are numbered through the batch."""

    total: int
    down: int
    across: int
    per_block: int
    per_strip: int
    stride: int
    pad_top: int
    pad_left: int
    rows_read: int
    """Of the input. A last row or column that no window reaches counts as padding, lest a NaN in it spread."""
    columns_read: int


class Layout(NamedTuple):
    """Of a thread's scratch, in floats: a spare vector, the lines, the planes and the sums."""

    line_stride: int
    planes: int
    """Where they start. They are [plane, square, channel]."""
    plane_stride: int
    channels: int
    """In whole vectors."""
    sums: int
    """Where they start. They are [sum, square, filter]."""
    sum_stride: int
    filters: int
    """Those of one work item, in whole panels."""
    zeros: Floats
    """As many as a line has."""


class Block(NamedTuple):
    """The squares that a thread is working on."""

    first: int
    stop: int
    scratch: Floats
    layout: Layout


class _Strip(NamedTuple):
    image: int
    row: int
    """This and the column are those of its first output."""
    column: int
    squares: int


@inline
def _strip_at(squares: Squares, first: int, stop: int) -> _Strip:
    above, left = divmod(first, squares.across)
    image, row = divmod(above, squares.down)
    return _Strip(image, row * SIDE, left * SIDE, min(stop - first, squares.across - left, squares.per_strip))


@inline
def _input_rule(stride: int, phase: int) -> Rule:
    if stride == 1:
        return Rule.INPUTS
    return Rule.EVEN_INPUTS if phase == 0 else Rule.ODD_INPUTS


@inline
def _inputs_down(lines: Floats, layout: Layout, x: Map, squares: Squares, strip: _Strip, phase: int) -> None:
    """Fills the lines for all the columns that the strip reads, with zeros for those in the padding."""
    stride = squares.stride
    rule = _input_rule(stride, phase)
    row_floats = x.width * x.channels
    floats_read = squares.columns_read * x.channels
    top = strip.row * stride + phase - squares.pad_top
    top_row = x.data + (strip.image * x.height + top) * row_floats
    inside = Inside(divide_round_up(-top, stride), divide_round_up(squares.rows_read - top, stride), layout.zeros)
    left = (strip.column * stride - squares.pad_left) * x.channels
    right = left + ((strip.squares * SIDE - 1) * stride + 3) * x.channels
    at = max(left, 0)
    while at < min(right, floats_read):
        at = min(at, floats_read - LANES)  # The last vector of a row overlaps the one before.
        floats = min(right - at, (floats_read - at) // LANES * LANES)
        target = Lines(lines + (at - left), layout.line_stride, 0)
        sweep(rule, target, Lines(top_row + at, stride * row_floats, 0), inside, 1, floats, layout.zeros)
        at += floats
    if left < 0 or right > floats_read:
        end = max(left, floats_read)
        for line in range(lines_read(rule)):
            fill_floats(lines + line * layout.line_stride, 0.0, min(right, 0) - left)
            fill_floats(lines + (line * layout.line_stride + end - left), 0.0, right - end)


@outlined
def transform_inputs(block: Block, x: Map, squares: Squares) -> None:
    """Fills the block's planes. Along each axis, those of the even inputs come before those of the odd ones."""
    layout = block.layout
    stride = squares.stride
    lines = block.scratch + LANES
    no_padding = Inside(0, MOST_LINES, layout.zeros)
    square = block.first
    while square < block.stop:
        strip = _strip_at(squares, square, block.stop)
        plane = block.scratch + (layout.planes + (square - block.first) * layout.channels)
        for phase_down in range(stride):
            _inputs_down(lines, layout, x, squares, strip, phase_down)
            for line in range(lines_read(_input_rule(stride, phase_down))):
                for phase in range(stride):
                    rule = _input_rule(stride, phase)
                    first_pixel = lines + (line * layout.line_stride + phase * x.channels)
                    source = Lines(first_pixel, stride * x.channels, SIDE * stride * x.channels)
                    target = Lines(plane, layout.plane_stride, layout.channels)
                    sweep(rule, target, source, no_padding, strip.squares, x.channels, layout.zeros)
                    plane += lines_read(rule) * layout.plane_stride
        square += strip.squares


@inline
def _add_residual(target: Floats, values: Floats, residual: Floats, count: int) -> None:
    for at in range(0, count, LANES):
        left = count - at
        store_first(target + at, load_first(values + at, left, 0.0) + load_first(residual + at, left, 0.0), left)


@inline
def _finish(y: Floats, at: int, sums: Floats, count: int, epilogue: Epilogue) -> None:
    if epilogue.adds_first:
        _add_residual(sums, sums, epilogue.residual + at, count)
    activate_floats(sums if epilogue.adds_last else y + at, sums, count, epilogue.activation)
    if epilogue.adds_last:
        _add_residual(y + at, sums, epilogue.residual + at, count)


@inline
def _outputs_across(pixels: Floats, rule: Rule, line: Lines, squares: int, filters: int, bias: Floats) -> None:
    """Fills one row of a strip's pixels, with no gaps between them."""
    no_padding = Inside(0, MOST_LINES, bias)
    whole = filters - filters % LANES
    if whole < filters:  # Spare lanes spill onto the next pixel's first filters, so those come last.
        source = Lines(line.data + whole, line.step, line.jump)
        sweep(rule, Lines(pixels + whole, filters, SIDE * filters), source, no_padding, squares, LANES, bias + whole)
    sweep(rule, Lines(pixels, filters, SIDE * filters), line, no_padding, squares, whole, bias)


@outlined
def transform_outputs(
    y: Map, block: Block, squares: Squares, first_filter: int, filters: int, bias: Floats, epilogue: Epilogue
) -> None:
    """Turns the block's sums into so many filters of `y`."""
    layout = block.layout
    rule = Rule.OUTPUTS if squares.stride == 1 else Rule.STRIDED_OUTPUTS
    points = lines_read(rule)
    lines = block.scratch + LANES
    pixels = lines + SIDE * layout.line_stride
    no_padding = Inside(0, MOST_LINES, layout.zeros)
    square = block.first
    while square < block.stop:
        strip = _strip_at(squares, square, block.stop)
        floats = strip.squares * layout.filters
        sums = block.scratch + (layout.sums + (square - block.first) * layout.filters)
        source = Lines(sums, points * layout.sum_stride, layout.sum_stride)
        sweep(rule, Lines(lines, layout.line_stride, floats), source, no_padding, points, floats, layout.zeros)

        width = min(strip.squares * SIDE, y.width - strip.column)
        # With all the filters, the pixels follow one another in `y` too.
        run = width * filters if filters == y.channels else filters
        for row in range(min(SIDE, y.height - strip.row)):
            at = ((strip.image * y.height + strip.row + row) * y.width + strip.column) * y.channels + first_filter
            for ahead in range(at, at + run, CACHE_LINE_FLOATS):  # Or the stores would all wait for memory at once.
                prefetch(y.data + ahead)
            line = Lines(lines + row * layout.line_stride, floats, layout.filters)
            _outputs_across(pixels, rule, line, strip.squares, filters, bias + first_filter)
            for done in range(0, width * filters, run):
                _finish(y.data, at, pixels + done, run, epilogue)
                at += y.channels
        square += strip.squares

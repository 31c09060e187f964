"""A dense 3x3 layer by Winograd's method, as a few dozen smaller matrix products between two transforms.

The output is cut into *squares* of 4x4 pixels. For each channel and filter, a square has:

    stride    inputs    transformed inputs    multiplications    sums    outputs
      1        6x6             6x6             36, not 144       6x6      4x4
      2        9x9             9x9             81, not 144       5x5      4x4

Each transformed input belongs to a *plane*: a matrix with a row for each square, and a column for each channel. A
*term* is one plane times one matrix of transformed weights. At stride 1 a sum has one term, and at stride 2 up to four.

A thread takes a *block* of squares through all three stages in scratch of its own, so none waits for another.
"""

from typing import NamedTuple

from graphrt_numba.common.kernels.arithmetic import divide_round_up
from graphrt_numba.common.kernels.scratch import Scratch, floats_of
from graphrt_numba.layers.kernels.activations import Epilogue
from graphrt_numba.layers.kernels.winograd_transforms import (
    Block,
    Layout,
    Map,
    Squares,
    transform_inputs,
    transform_outputs,
)
from graphrt_numba.native.kernel import kernel_for_each
from graphrt_numba.simd import (
    REGISTERS,
    Floats,
    Ints,
    TileShape,
    Vec,
    Window,
    add_four_outer_products,
    add_outer_product,
    flush_denormals,
    inline,
    outlined,
    prefetch,
    restore_denormals,
    row_pointers,
    rows_of,
    stack_ints,
    store_tile,
    width_of,
)

SHORT_ROWS = 5
"""Blocks have few squares, so a tile of five wastes less than one of six. A map of 20x20 pixels has 25."""

# As the tile kernel's. Where 8 filters are half a tile, one of their own would gain less than it takes to compile.
if REGISTERS == 16:
    WINOGRAD_TILE_COSTS = {TileShape(SHORT_ROWS, 2): 1.0, TileShape(4, 3): 1.02}
else:
    WINOGRAD_TILE_COSTS = {
        TileShape(SHORT_ROWS, 4): 1.0,
        TileShape(SHORT_ROWS, 3): 1.02,
        TileShape(SHORT_ROWS, 2): 1.1,
        TileShape(8, 1): 1.5,
    }
_MOST_ROWS = max(tile.rows for tile in WINOGRAD_TILE_COSTS)


class Terms(NamedTuple):
    """Sum s has those from `starts[s]` up to `starts[s + 1]`."""

    sums: int
    starts: Ints
    planes: Ints
    """Where each one's plane starts."""
    matrices: Ints
    """Where each one's weights start. The list then begins again, as the next block will."""
    weights: Floats
    """[matrix, panel, channel, width]"""
    channels: int


@inline
def _add_term(sums: Vec, rows: tuple[Floats, ...], channels: int, weights: Floats, ahead: Floats, pace: int) -> Vec:
    """After each four steps it prefetches from `ahead`, and moves that on by `pace`."""
    width = width_of(sums)
    whole = channels - channels % 4
    index = 0
    while index != whole:  # A `range` would add a counter of its own.
        sums = add_four_outer_products(sums, rows, index, weights + index * width)
        prefetch(ahead)
        index += 4
        ahead += pace
    for index in range(whole, channels):
        sums = add_outer_product(sums, rows, index, weights + index * width)
    return sums


@outlined
def _multiply(tile: Vec, block: Block, terms: Terms, first_filter: int, filters: int) -> None:
    """Fills the block's sums.

    A weight serves only a few tiles, and often comes from memory. So each tile prefetches its share of the next panel.
    """
    layout = block.layout
    width = width_of(tile)
    origins = stack_ints(_MOST_ROWS)
    for row in range(rows_of(tile)):
        origins[row] = row * layout.channels
    tiles = divide_round_up(block.stop - block.first, rows_of(tile))
    pace = divide_round_up(4 * width, tiles)
    first_panel = terms.weights + first_filter * terms.channels
    for which in range(terms.sums):
        start = terms.starts[which]
        stop = terms.starts[which + 1]
        for column in range(0, filters, width):
            panel = first_panel + column * terms.channels
            ahead = panel + width * terms.channels
            matrices_ahead = terms.matrices
            if column + width >= filters:  # The next sum's first panel comes next.
                ahead = first_panel
                matrices_ahead += stop - start
            planes = block.scratch + layout.planes
            target = block.scratch + (layout.sums + which * layout.sum_stride + column)
            for _ in range(tiles):
                sums = tile
                for term in range(start, stop):
                    rows = row_pointers(tile, planes + terms.planes[term], origins)
                    weights = panel + terms.matrices[term]
                    sums = _add_term(sums, rows, terms.channels, weights, ahead + matrices_ahead[term], pace)
                store_tile(target, layout.filters, sums)
                target += rows_of(tile) * layout.filters
                planes += rows_of(tile) * layout.channels
                ahead += terms.channels // 4 * pace


@kernel_for_each(tile=WINOGRAD_TILE_COSTS)
def winograd(
    window: Window,
    tile: Vec,
    y: Map,
    x: Map,
    squares: Squares,
    terms: Terms,
    bias: Floats,
    epilogue: Epilogue,
    layout: Layout,
    scratch: Scratch,
) -> None:
    """A work item is one block, with all the filters or a *slice* of them. A row of `x` must fill a vector."""
    slices = divide_round_up(y.channels, layout.filters)
    float_mode = flush_denormals()
    for item in range(window.start, window.stop):
        block_number, slice_number = divmod(item, slices)
        first = block_number * squares.per_block
        block = Block(first, min(first + squares.per_block, squares.total), floats_of(scratch, window), layout)
        first_filter = slice_number * layout.filters
        filters = min(layout.filters, y.channels - first_filter)
        if slice_number == 0 or item == window.start:
            transform_inputs(block, x, squares)
        _multiply(tile, block, terms, first_filter, filters)
        transform_outputs(y, block, squares, first_filter, filters, bias, epilogue)
    restore_denormals(float_mode)

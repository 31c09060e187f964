"""Dense 3x3 convolution with fewer multiplications. `kernels/winograd.py` explains squares, planes and blocks."""

import numpy as np

from graphrt.arithmetic import divide_round_up, round_up
from graphrt.backend.params.sliding import ConvolutionParams
from graphrt.ops.convolution import SlidingAxis
from graphrt_numba.function import NativeFunction, Place, table
from graphrt_numba.layers.functions.packing import packed_bias
from graphrt_numba.layers.functions.winograd_terms import MATRICES, form_at, terms_of
from graphrt_numba.layers.kernels.activations import Epilogue
from graphrt_numba.layers.kernels.winograd import WINOGRAD_TILE_COSTS, winograd
from graphrt_numba.layers.kernels.winograd_rules import MOST_LINES
from graphrt_numba.layers.kernels.winograd_transforms import CACHE_LINE_FLOATS, SIDE, Layout, Map, Squares
from graphrt_numba.layers.methods import choose_tile
from graphrt_numba.native.kernel import Work
from graphrt_numba.simd import LANES, TileShape

_BLOCK_SQUARES = 25
"""Few enough to stay in cache, but enough to be worth reading all the weights."""
_CACHED_WEIGHT_FLOATS = 1_000_000
"""More come from memory for each block, which is then twice as large."""
_FEWEST_BLOCK_TILES = 2
"""Threads split the squares down to this, and only then the filters."""
_STRIP_FLOATS = 6_000
"""What a strip's lines may take of the first-level cache."""
_TRANSFORM_CYCLES = 4
"""For one vector of a plane or a sum."""


def _share_out(conv: ConvolutionParams, squares: int, tile: TileShape, threads: int) -> tuple[int, int]:
    """The squares and the filters of a work item."""
    tiles = max(1, divide_round_up(squares, tile.rows))
    panels = divide_round_up(conv.filters, tile.width)
    # Slices are the last resort, as each of their threads transforms the same input.
    most_blocks = max(1, tiles // _FEWEST_BLOCK_TILES)
    slices = min(panels, max(1, threads // most_blocks))
    has_many_weights = MATRICES * conv.channels * conv.filters > _CACHED_WEIGHT_FLOATS
    block_squares = 2 * _BLOCK_SQUARES if has_many_weights else _BLOCK_SQUARES
    blocks = round_up(max(1, divide_round_up(squares, block_squares)), threads // slices)
    return divide_round_up(tiles, blocks) * tile.rows, divide_round_up(panels, slices) * tile.width


def _staggered(floats: int) -> int:
    """An odd number of cache lines. Planes that far apart do not compete for the same few sets of the cache."""
    return round_up(floats, 2 * CACHE_LINE_FLOATS) + CACHE_LINE_FLOATS


def _layout(conv: ConvolutionParams, squares: Squares, filters: int) -> Layout:
    input_line = (squares.per_strip * SIDE * squares.stride + 2) * conv.channels
    output_line = MOST_LINES * squares.per_strip * filters
    line_stride = _staggered(max(input_line, output_line) + 2 * LANES)  # A sweep may overrun a vector at either end.
    channels = round_up(conv.channels, LANES)
    planes = _staggered(LANES + MOST_LINES * line_stride)
    plane_stride = _staggered(squares.per_block * channels)
    return Layout(
        line_stride=line_stride,
        planes=planes,
        plane_stride=plane_stride,
        channels=channels,
        sums=planes + form_at(squares.stride).planes * plane_stride,
        sum_stride=_staggered(squares.per_block * filters),
        filters=filters,
        zeros=table(np.zeros(line_stride)),
    )


def _inputs_read(axis: SlidingAxis) -> int:
    return min(axis.size, axis.reach - axis.pad_before)


def add_winograd(f: NativeFunction, conv: ConvolutionParams, y: Place, x: Place, epilogue: Epilogue) -> None:
    stride = conv.down.stride
    tile = choose_tile(conv.filters, WINOGRAD_TILE_COSTS)
    down = divide_round_up(conv.down.out, SIDE)
    across = divide_round_up(conv.across.out, SIDE)
    total = conv.images * down * across
    per_block, filters = _share_out(conv, total, tile, f.context.threads)
    line_floats_per_square = SIDE * max(stride * conv.channels, filters)
    squares = Squares(
        total=total,
        down=down,
        across=across,
        per_block=per_block,
        per_strip=max(1, _STRIP_FLOATS // (MOST_LINES * line_floats_per_square)),
        stride=stride,
        pad_top=conv.down.pad_before,
        pad_left=conv.across.pad_before,
        rows_read=_inputs_read(conv.down),
        columns_read=_inputs_read(conv.across),
    )
    layout = _layout(conv, squares, filters)
    terms = terms_of(f, conv, width=tile.width, plane_stride=layout.plane_stride)

    planes = form_at(stride).planes
    transformed_vectors = total * (planes * conv.channels + terms.sums * conv.filters) / LANES
    work = Work(
        items=divide_round_up(total, per_block) * divide_round_up(conv.filters, filters),
        cycles=total * planes * conv.channels * conv.filters / (2 * LANES) + _TRANSFORM_CYCLES * transformed_vectors,
        # A profile counts the layer's own arithmetic, so that it compares with the other methods.
        flops=2 * conv.images * conv.down.out * conv.across.out * conv.area * conv.channels * conv.filters,
    )
    call = winograd(
        work,
        tile=tile,
        y=Map(y, conv.down.out, conv.across.out, conv.filters),
        x=Map(x, conv.down.size, conv.across.size, conv.channels),
        squares=squares,
        terms=terms,
        bias=packed_bias(f, "bias", filters=conv.filters),
        epilogue=epilogue,
        layout=layout,
        scratch=f.per_thread(work, ints=0, floats=layout.sums + terms.sums * layout.sum_stride),
    )
    f.add(call)

"""The tile kernel: convolution as a matrix product whose left side is never built.

An output pixel is the dot product of each filter with a *patch* of the input. Take a 2x2 convolution of a map with
3x3 pixels and 2 channels. The map is NHWC, so its pixels start at these floats:

     0   2   4
     6   8  10
    12  14  16

The four patches start at the *origins* 0, 2, 6 and 8. Each is two *runs* of 4 adjacent floats, which start at the
*taps* 0 and 6 from its origin. So the last patch is floats 8-11 and 14-17. Strides, dilation and groups only change
these numbers, and a plain matrix is the simplest case: an origin for each row, and one tap.

A *tile* is the sums that stay in registers: a row for each of a few pixels, and a column for each filter of a *panel*.
One step takes one float of each pixel's patch, and the panel's weights for that float. With 4 pixels, the step for the
second float of the second run is:

                     w0   w1   w2  ...
    x[0 + 6 + 1]     +=   +=   +=
    x[2 + 6 + 1]     +=   +=   +=          each sum gains its row's x times its column's w
    x[6 + 6 + 1]     +=   +=   +=
    x[8 + 6 + 1]     +=   +=   +=

The tile starts as the bias, and is stored after 8 such steps. The weights are packed in the order of the steps.

A 1x1 layer can also read its channels in *pieces*, which lie in several maps. Each piece is a tap, with a run and
origins of its own.
"""

from typing import NamedTuple

from graphrt_numba.common.kernels.arithmetic import divide_round_up
from graphrt_numba.common.kernels.vectors import copy_rows, fill_floats
from graphrt_numba.layers.kernels.activations import Epilogue, activate_in_registers, finish_rows, needs_second_pass
from graphrt_numba.native.kernel import kernel_for_each
from graphrt_numba.simd import (
    HAS_NEON_TILES,
    LANES,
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
    load,
    load_tile,
    outlined,
    prefetch,
    restore_denormals,
    row_pointers,
    rows_of,
    stack_floats,
    store,
    store_tile,
    width_of,
)

# The tiles, with the relative cost of a multiply-add in each. All leave registers for the weights and input of a step.
if REGISTERS == 16:
    TILE_COSTS = {TileShape(6, 2): 1.0, TileShape(4, 3): 1.02, TileShape(8, 1): 1.3}
else:
    TILE_COSTS = {TileShape(6, 4): 1.0, TileShape(6, 3): 1.02, TileShape(8, 2): 1.1, TileShape(8, 1): 1.5}

_LARGEST_TILE = REGISTERS * LANES


class Patches(NamedTuple):
    """Output pixel p of group g reads `run` floats at `data + origins[p] + g * group_stride + taps[t]` for each t."""

    data: Floats
    origins: Ints
    """The last is repeated to fill a tile."""
    pixels: int
    taps: Ints
    tap_count: int
    run: int
    """Of each tap, or of all pieces together."""
    group_stride: int
    pieces: Ints
    """For each tap: its run, and where in `origins` its own start. Only pieces differ in these."""
    steps: int
    """The floats in a patch."""


class Targets(NamedTuple):
    """How many floats apart the output's pixels, groups and blocks of pixels are."""

    pixel_stride: int
    group_stride: int
    block_stride: int


class Filters(NamedTuple):
    """In panels as wide as the tile, filled up with zeros."""

    weights: Floats
    """[group, panel, tap, run, width]"""
    bias: Floats
    """[group, panel, width]"""
    groups: int
    per_group: int


@inline
def add_run(sums: Vec, rows: tuple[Floats, ...], run: int, weights: Floats) -> Vec:
    """The steps for the first `run` floats of the rows."""
    width = width_of(sums)
    done = 0
    if HAS_NEON_TILES:  # On x86, four steps at once gain nothing.
        while done != run - run % 4:
            sums = add_four_outer_products(sums, rows, done, weights)
            weights += 4 * width
            done += 4
    for index in range(done, run):
        sums = add_outer_product(sums, rows, index, weights)
        weights += width
    return sums


@inline
def _add_products(sums: Vec, x: Patches, source: Floats, pixel: int, weights: Floats) -> Vec:
    """All the steps of the tile that starts at this pixel."""
    width = width_of(sums)
    if x.run == 1:  # An inner loop would cost more than its one step.
        rows = row_pointers(sums, source, x.origins + pixel)
        for tap in range(x.tap_count):
            sums = add_outer_product(sums, rows, x.taps[tap], weights + tap * width)
    else:
        for tap in range(x.tap_count):
            run = x.pieces[2 * tap]
            origins = x.origins + x.pieces[2 * tap + 1]
            sums = add_run(sums, row_pointers(sums, source + x.taps[tap], origins + pixel), run, weights)
            weights += run * width
    return sums


@inline
def _last_direct_pixel(tile: Vec, stop: int, columns: int, pixel_stride: int) -> int:
    """The last pixel at which a tile can be stored whole, in a block that ends at `stop`. -1 if there is none."""
    last = stop - rows_of(tile)
    if columns >= width_of(tile):
        return last
    # A row's spare lanes spill onto the next pixels. That is harmless if this work item writes those later.
    if columns == pixel_stride and width_of(tile) - columns < LANES:
        return last - divide_round_up(LANES, columns)
    return -1


@outlined
def _plain_tiles(
    tile: Vec,
    y: Floats,
    at: int,
    pixel_stride: int,
    source: Floats,
    origins: Ints,
    tiles: int,
    run: int,
    panel: Filters,
    epilogue: Epilogue,
) -> None:
    """Whole tiles of one run each. A narrow 1x1 layer has so few steps that a test more for each tile shows."""
    for _ in range(tiles):
        # Only the outputs are prefetched. For the inputs it would gain 2% at most.
        for row in range(rows_of(tile), 2 * rows_of(tile)):  # The hardware does not foresee stores so far apart.
            prefetch(y + (at + row * pixel_stride))
        sums = load_tile(tile, panel.bias, 0)
        if epilogue.adds_first:
            sums += load_tile(tile, epilogue.residual + at, pixel_stride)
        sums = add_run(sums, row_pointers(tile, source, origins), run, panel.weights)
        store_tile(y + at, pixel_stride, activate_in_registers(sums, epilogue.activation))
        at += rows_of(tile) * pixel_stride
        origins += rows_of(tile)


@kernel_for_each(tile=TILE_COSTS)
def convolve(
    window: Window,
    tile: Vec,
    y: Floats,
    targets: Targets,
    x: Patches,
    filters: Filters,
    block_pixels: int,
    epilogue: Epilogue,
) -> None:
    """`y[pixel, filter]`. A work item is one panel over one block of pixels, which stays in cache for the next."""
    width = width_of(tile)
    pixel_stride = targets.pixel_stride
    panels_per_group = divide_round_up(filters.per_group, width)
    panels = filters.groups * panels_per_group
    float_mode = flush_denormals()
    staged = stack_floats(_LARGEST_TILE)  # A tile that overhangs the output goes through here.
    fill_floats(staged, 0.0, _LARGEST_TILE)
    for item in range(window.start, window.stop):
        block, panel = divmod(item, panels)
        group, panel_in_group = divmod(panel, panels_per_group)
        first_filter = panel_in_group * width
        columns = min(width, filters.per_group - first_filter)
        corner = block * targets.block_stride + group * targets.group_stride + first_filter
        source = x.data + group * x.group_stride
        start = block * block_pixels
        stop = min(start + block_pixels, x.pixels)
        last_direct = _last_direct_pixel(tile, stop, columns, pixel_stride)
        weights = filters.weights + panel * x.steps * width
        bias = filters.bias + panel * width
        spills_on_residual = epilogue.adds_first and columns < width

        plain = 0
        if x.tap_count == 1 and last_direct >= start and not spills_on_residual:
            plain = (last_direct - start) // rows_of(tile) + 1
            this_panel = Filters(weights, bias, 1, columns)
            origins = x.origins + start
            _plain_tiles(tile, y, corner, pixel_stride, source + x.taps[0], origins, plain, x.run, this_panel, epilogue)

        for pixel in range(start + plain * rows_of(tile), stop, rows_of(tile)):
            at = corner + (pixel - start) * pixel_stride
            count = min(rows_of(tile), stop - pixel)

            sums = load_tile(tile, bias, 0)
            if epilogue.adds_first:
                if pixel > last_direct:
                    copy_rows(staged, width, epilogue.residual + at, pixel_stride, count, columns)
                    sums += load_tile(tile, staged, width)
                else:
                    sums += load_tile(tile, epilogue.residual + at, pixel_stride)

            sums = _add_products(sums, x, source, pixel, weights)
            sums = activate_in_registers(sums, epilogue.activation)

            if pixel > last_direct:
                store_tile(staged, width, sums)
                copy_rows(y + at, pixel_stride, staged, width, count, columns)
            elif spills_on_residual:
                # `y` may be the residual, and the last row would spill onto the next tile's part of that.
                after = y + (at + rows_of(tile) * pixel_stride)
                kept = load(after)
                store_tile(y + at, pixel_stride, sums)
                store(after, kept)
            else:
                store_tile(y + at, pixel_stride, sums)
        if needs_second_pass(epilogue.activation) or epilogue.adds_last:
            # Whole pixels lie side by side, and are quicker to pass over than one panel's part of each.
            has_whole_block = window.start <= block * panels and (block + 1) * panels <= window.stop
            if not (has_whole_block and filters.per_group == pixel_stride and filters.groups == 1):
                finish_rows(y, corner, pixel_stride, stop - start, columns, epilogue)
            elif panel == panels - 1:
                finish_rows(y, corner - first_filter, pixel_stride, stop - start, pixel_stride, epilogue)
    restore_denormals(float_mode)

"""The tile kernel for levels. `layers/kernels/conv.py` explains patches, tiles, panels and blocks.

A step takes 4 bytes of each pixel's patch, which hold two or four inputs, as `Dot` says. The instruction wants those as
int16, or as bytes of one signedness. So the part of the input that a block reads is first *staged*: converted into the
thread's scratch, where one panel after another then passes over it.

That part is one or more *segments*. A block of a 3x3 layer that lies within one row of a wide map has three, one in
each row under it. A block of several rows has one, from its first patch to its last.

The zero point is not subtracted from each input. The sum of `(level - zero_point) * weight` is the sum of
`level * weight`, less the zero point times the sum of the weights, and a tile starts as that second term.
"""

from typing import NamedTuple

from graphrt_numba.common.kernels.arithmetic import divide_round_up
from graphrt_numba.common.kernels.byte_moves import copy_byte_rows
from graphrt_numba.common.kernels.scratch import Scratch, floats_of
from graphrt_numba.integer_simd import (
    HAS_EXACT_QUADS,
    HAS_SATURATING_QUADS,
    QUAD_INPUT_FLIP,
    VECTOR_BYTES,
    Dot,
    IntVec,
    add_dot_products,
    add_four_dot_products,
    exact_fma,
    flipped,
    load_byte_vector,
    load_sums,
    load_widened,
    store_byte_vector,
    store_shorts,
    sums_as_floats,
)
from graphrt_numba.layers.kernels.conv import TILE_COSTS
from graphrt_numba.native.kernel import Kernel, kernel_for_each
from graphrt_numba.quantized.kernels.output import Output, store_results
from graphrt_numba.simd import (
    HAS_NEON_TILES,
    LANES,
    REGISTERS,
    Bytes,
    Floats,
    Int32s,
    Ints,
    StaticEnum,
    TileShape,
    Vec,
    Window,
    as_bytes,
    as_floats,
    f32,
    inline,
    load_tile,
    outlined,
    row_pointers,
    rows_of,
    stack_floats,
    store_tile,
    width_of,
)

# Where a product and its sum are separate instructions, they need more registers than a multiply-add.
if REGISTERS == 16 and not HAS_EXACT_QUADS:
    INTEGER_TILE_COSTS = {TileShape(5, 2): 1.0, TileShape(3, 3): 1.05, TileShape(8, 1): 1.2}
else:
    INTEGER_TILE_COSTS = TILE_COSTS

DOTS = (Dot.PAIRS, Dot.QUADS) if HAS_EXACT_QUADS or HAS_SATURATING_QUADS else (Dot.PAIRS,)
"""Those that this CPU has."""


class Staging(NamedTuple):
    """Where a block's inputs are, and where they go."""

    data: Bytes
    size: int
    """Staging reads whole vectors, but never beyond so many bytes."""
    flip: int
    pixels: int
    block_pixels: int
    spans: Ints
    """For each block, where its first segment starts in `data`, and how long each of its segments is."""
    segments: Ints
    """How far each lies from the first."""
    segment_count: int
    segment_bytes: int
    """The room for one in the scratch. What follows counts the bytes there too."""
    origins: Ints
    """Of each pixel's patch. The last is repeated to fill a tile."""
    step_offsets: Ints
    """From a patch's origin."""
    run_steps: int
    """The steps of one run, whose inputs are adjacent."""
    group_stride: int


class IntegerFilters(NamedTuple):
    """In panels as wide as the tile, filled up with zeros. A filter's result is `sum * multiplier + bias`."""

    weights: Floats
    """Words: [group, panel, step, width]"""
    steps: int
    starts: Int32s
    """This and the next two are [group, panel, width]."""
    multipliers: Floats
    bias: Floats
    groups: int
    per_group: int


@Kernel
def apply_input_grid(
    window: Window,
    starts: Int32s,
    multipliers: Floats,
    weight_sums: Ints,
    factors: Floats,
    count: int,
    scale: Floats,
    zero_point: Floats,
    offset: int,
    gain: int,
) -> None:
    """What the filters take from the input's scale and zero point. A staged input is its value plus `offset`."""
    for index in range(count):
        starts[index] = -gain * (int(zero_point[0]) + offset) * weight_sums[index]
        multipliers[index] = factors[index] * scale[0] / f32(gain)


@inline
def _stage_vector(dot: Dot, target: Bytes, source: Bytes, flip: int) -> None:
    if dot == Dot.PAIRS:
        store_shorts(target, load_widened(source, flip))
    else:
        store_byte_vector(target, flipped(load_byte_vector(source), flip ^ QUAD_INPUT_FLIP))


@outlined
def _stage(dot: Dot, staged: Bytes, x: Staging, block: int) -> None:
    """Whole vectors are written. What follows a run meets weights of 0."""
    per_vector = dot * LANES
    for segment in range(x.segment_count):
        target = staged + segment * x.segment_bytes
        at = x.spans[2 * block] + x.segments[segment]
        stop = at + x.spans[2 * block + 1]
        while at < min(stop, x.size - per_vector + 1):
            _stage_vector(dot, target, x.data + at, x.flip)
            at += per_vector
            target += VECTOR_BYTES
        if at < stop:
            last = as_bytes(stack_floats(LANES))
            copy_byte_rows(last, 0, x.data + at, 0, 1, x.size - at)
            _stage_vector(dot, target, last, x.flip)


@inline
def add_run(
    tile: Vec, sums: IntVec, dot: Dot, rows: tuple[Bytes, ...], start: int, steps: int, weights: Floats
) -> IntVec:
    """So many steps, whose inputs follow one another from `start`."""
    width = width_of(tile)
    done = 0
    if HAS_NEON_TILES:
        while done != steps - steps % 4:
            sums = add_four_dot_products(sums, dot, rows, start + 4 * done, weights)
            weights += 4 * width
            done += 4
    for index in range(start + 4 * done, start + 4 * steps, 4):
        sums = add_dot_products(sums, dot, rows, index, weights)
        weights += width
    return sums


@outlined
def _multiply(
    tile: Vec,
    dot: Dot,
    values: Floats,
    columns: int,
    staged: Bytes,
    origins: Ints,
    pixels: int,
    step_offsets: Ints,
    run_steps: int,
    filters: IntegerFilters,
    panel: int,
) -> None:
    """`values[pixel, column]`. A tile's spare lanes spill onto rows that are written later, or past the last."""
    width = width_of(tile)
    for pixel in range(0, pixels, rows_of(tile)):
        rows = row_pointers(tile, staged, origins + pixel)
        weights = filters.weights + panel * filters.steps * width
        sums = load_sums(tile, filters.starts + panel * width)
        if HAS_NEON_TILES:
            for step in range(0, filters.steps, run_steps):
                sums = add_run(tile, sums, dot, rows, step_offsets[step], run_steps, weights + step * width)
        else:  # With single steps, one loop over all runs is faster.
            for step in range(filters.steps):
                sums = add_dot_products(sums, dot, rows, step_offsets[step], weights)
                weights += width
        multipliers = load_tile(tile, filters.multipliers + panel * width, 0)
        bias = load_tile(tile, filters.bias + panel * width, 0)
        store_tile(values + pixel * columns, columns, exact_fma(sums_as_floats(sums), multipliers, bias))


@kernel_for_each(tile=INTEGER_TILE_COSTS, dot=DOTS)
def convolve_levels(
    window: Window, tile: Vec, dot: StaticEnum[Dot], y: Output, x: Staging, filters: IntegerFilters, scratch: Scratch
) -> None:
    """`y[pixel, filter]`. A work item is one panel over one block of pixels."""
    width = width_of(tile)
    channels = filters.groups * filters.per_group
    panels_per_group = divide_round_up(filters.per_group, width)
    panels = filters.groups * panels_per_group
    staged = as_bytes(floats_of(scratch, window))
    values = as_floats(staged + x.segment_count * x.segment_bytes)
    for item in range(window.start, window.stop):
        block, panel = divmod(item, panels)
        if panel == 0 or item == window.start:
            _stage(dot, staged, x, block)
        group, panel_in_group = divmod(panel, panels_per_group)
        first_filter = panel_in_group * width
        columns = min(width, filters.per_group - first_filter)
        start = block * x.block_pixels
        pixels = min(x.block_pixels, x.pixels - start)
        inputs = staged + group * x.group_stride
        _multiply(
            tile, dot, values, columns, inputs, x.origins + start, pixels, x.step_offsets, x.run_steps, filters, panel
        )
        store_results(y, start * channels + group * filters.per_group + first_filter, channels, values, pixels, columns)

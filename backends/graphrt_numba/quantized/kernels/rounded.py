"""The tile kernel for a layer that rounds its own input: floats in, 8-bit products, floats out.

It takes the patches of `layers/kernels/conv.py`, which explains the terms. A few pixels at a time, it rounds their
patches to levels in the thread's scratch, and then passes each panel over those.

The levels lie in the order in which a tile of four pixels reads them. With QUADS a step takes four of each pixel, so
pixels a, b, c and d have this for their first two steps:

    a0 a1 a2 a3  b0 b1 b2 b3  c0 c1 c2 c3  d0 d1 d2 d3    a4 a5 a6 a7  b4 b5 b6 b7  c4 c5 c6 c7  d4 d5 d6 d7

That is also what x86 gives when it packs a vector of each pixel into bytes. Each run is filled up to a multiple of
RUN_MULTIPLE with levels that meet weights of 0.
"""

from typing import NamedTuple

from graphrt_numba.common.kernels.arithmetic import round_up
from graphrt_numba.common.kernels.scratch import Scratch, floats_of
from graphrt_numba.common.kernels.vectors import copy_rows
from graphrt_numba.integer_simd import (
    HAS_EXACT_QUADS,
    HAS_SATURATING_QUADS,
    STEP_BYTES,
    Dot,
    add_two_steps,
    exact_fma,
    load_sums,
    round_to_steps,
    sums_as_floats,
)
from graphrt_numba.layers.kernels.activations import Epilogue, activate_in_registers, finish_rows
from graphrt_numba.layers.kernels.conv import Patches
from graphrt_numba.native.kernel import kernel_for_each
from graphrt_numba.quantized.kernels.product import DOTS
from graphrt_numba.simd import (
    LANES,
    REGISTERS,
    Bytes,
    Floats,
    Int32s,
    StaticEnum,
    TileShape,
    Vec,
    Window,
    as_bytes,
    flush_denormals,
    inline,
    load,
    load_first,
    load_tile,
    outlined,
    restore_denormals,
    row_pointers,
    stack_floats,
    store_tile,
    width_of,
)

TILE_PIXELS = 4
RUN_MULTIPLE = 8

if REGISTERS > 16:
    ROUNDED_TILE_COSTS = {TileShape(4, 4): 1.0, TileShape(4, 3): 1.05, TileShape(4, 2): 1.15, TileShape(4, 1): 1.6}
elif HAS_EXACT_QUADS:
    ROUNDED_TILE_COSTS = {TileShape(4, 3): 1.0, TileShape(4, 2): 1.2, TileShape(4, 1): 2.0}
else:
    ROUNDED_TILE_COSTS = {TileShape(4, 2): 1.0, TileShape(4, 1): 1.2}

ROUNDED_DOTS = (*DOTS, Dot.OCTETS) if HAS_SATURATING_QUADS and not HAS_EXACT_QUADS else DOTS

_LARGEST_TILE = REGISTERS * LANES


class RoundingFilters(NamedTuple):
    """A filter's result is `(start + sum) * multiplier + bias`.

    The last panel overlaps the one before, rather than being partial, unless it is the only one.
    """

    factors: Floats
    """This and the next are for `round_to_steps`, with a value for each input of a patch whose runs are filled up."""
    offsets: Floats
    steps: int
    """An even number."""
    weights: Floats
    """Words: [panel, step, width]"""
    starts: Int32s
    """This and the next two are [panel, width]."""
    multipliers: Floats
    bias: Floats
    size: int


@inline
def _staged_bytes(dot: Dot, inputs: int) -> int:
    """For so many inputs of each pixel of a tile."""
    return inputs * TILE_PIXELS * (2 if dot == Dot.PAIRS else 1)


@outlined
def _stage(tile: Vec, dot: Dot, staged: Bytes, x: Patches, first: int, stop: int, filters: RoundingFilters) -> None:
    """The patches of these pixels. A run's last vector may spill onto what is written next."""
    for pixel in range(first, stop, TILE_PIXELS):
        factors = filters.factors
        offsets = filters.offsets
        for tap in range(x.tap_count):
            run = x.pieces[2 * tap]
            a, b, c, d = row_pointers(tile, x.data + x.taps[tap], x.origins + (x.pieces[2 * tap + 1] + pixel))
            whole = run - run % LANES
            for at in range(0, whole, LANES):
                four = (load(a + at), load(b + at), load(c + at), load(d + at))
                round_to_steps(staged + _staged_bytes(dot, at), dot, *four, load(factors + at), load(offsets + at))
            filled = round_up(run, RUN_MULTIPLE)
            if whole < run:
                left = run - whole
                round_to_steps(
                    staged + _staged_bytes(dot, whole),
                    dot,
                    load_first(a + whole, left, 0.0),
                    load_first(b + whole, left, 0.0),
                    load_first(c + whole, left, 0.0),
                    load_first(d + whole, left, 0.0),
                    load(factors + whole),
                    load(offsets + whole),
                )
            staged += _staged_bytes(dot, filled)
            factors += filled
            offsets += filled


@outlined
def _multiply(
    tile: Vec,
    dot: Dot,
    y: Floats,
    pixel_stride: int,
    staged: Bytes,
    tiles: int,
    filters: RoundingFilters,
    panel: int,
    epilogue: Epilogue,
) -> None:
    """One panel over whole tiles. The epilogue's residual starts where `y` does."""
    width = width_of(tile)
    weights = filters.weights + panel * filters.steps * width
    residual = epilogue.residual
    for _ in range(tiles):
        sums = load_sums(tile, filters.starts + panel * width)
        for step in range(0, filters.steps, 2):
            sums = add_two_steps(sums, dot, staged + step * STEP_BYTES, weights + step * width)
        multipliers = load_tile(tile, filters.multipliers + panel * width, 0)
        results = exact_fma(sums_as_floats(sums), multipliers, load_tile(tile, filters.bias + panel * width, 0))
        if epilogue.adds_first:
            results += load_tile(tile, residual, pixel_stride)
        store_tile(y, pixel_stride, activate_in_registers(results, epilogue.activation))
        staged += filters.steps * STEP_BYTES
        y += TILE_PIXELS * pixel_stride
        residual += TILE_PIXELS * pixel_stride


@inline
def _with_residual(epilogue: Epilogue, residual: Floats) -> Epilogue:
    return Epilogue(residual, epilogue.adds_first, epilogue.adds_last, epilogue.activation)


@kernel_for_each(tile=ROUNDED_TILE_COSTS, dot=ROUNDED_DOTS)
def convolve_rounded(
    window: Window,
    tile: Vec,
    dot: StaticEnum[Dot],
    y: Floats,
    x: Patches,
    filters: RoundingFilters,
    block_pixels: int,
    staged_pixels: int,
    epilogue: Epilogue,
    scratch: Scratch,
) -> None:
    """`y[pixel, filter]`, which must not be the residual. A work item is all filters over one block of pixels."""
    width = width_of(tile)
    columns = min(width, filters.size)
    staged = as_bytes(floats_of(scratch, window))
    overhanging = stack_floats(_LARGEST_TILE)  # A tile that overhangs the output goes through here.
    float_mode = flush_denormals()
    stop = min(window.stop * block_pixels, x.pixels)
    for first in range(window.start * block_pixels, stop, staged_pixels):
        pixels = min(staged_pixels, stop - first)
        _stage(tile, dot, staged, x, first, first + pixels, filters)
        tiles = pixels // TILE_PIXELS if columns == width else 0
        for panel in range(round_up(filters.size, width) // width):
            corner = first * filters.size + min(panel * width, filters.size - columns)
            in_place = _with_residual(epilogue, epilogue.residual + corner)
            _multiply(tile, dot, y + corner, filters.size, staged, tiles, filters, panel, in_place)
            for pixel in range(tiles * TILE_PIXELS, pixels, TILE_PIXELS):
                at = corner + pixel * filters.size
                rows = min(TILE_PIXELS, pixels - pixel)
                if epilogue.adds_first:
                    copy_rows(overhanging, width, epilogue.residual + at, filters.size, rows, columns)
                inputs = staged + pixel // TILE_PIXELS * filters.steps * STEP_BYTES
                aside = _with_residual(epilogue, overhanging)
                _multiply(tile, dot, overhanging, width, inputs, 1, filters, panel, aside)
                copy_rows(y + at, filters.size, overhanging, width, rows, columns)
        finish_rows(y, first * filters.size, filters.size, pixels, filters.size, epilogue)
    restore_denormals(float_mode)

"""Depthwise convolution for windows whose pixels would push each other out of the cache.

With 128 channels, the vectors that `depthwise.py` loads for a tile are 512 bytes apart. They all fall into the same
eighth of the first-level cache, which is too little for a 5x5 window. So this kernel first copies each input row into a
*staged* row, in which a panel's pixels are adjacent and the padding is written out. With two panels `a` and `b`:

    input     a0 b0 a1 b1 a2 b2
    staged    0  a0 a1 a2 0     0  b0 b1 b2 0

Each thread has a ring of as many staged rows as the window is high, so a row is copied once for all windows over it.
Tiles, panels and weights are those of `depthwise.py`.
"""

from typing import NamedTuple

from graphrt.ops.convolution import SlidingAxis
from graphrt_numba.common.kernels.scratch import Scratch, floats_of, ints_of
from graphrt_numba.layers.kernels.activations import activate_floats, activate_in_registers, needs_second_pass
from graphrt_numba.layers.kernels.channelwise import Sliding, taps_within
from graphrt_numba.layers.kernels.depthwise import STRIDES, unrolled
from graphrt_numba.native.kernel import Kernel
from graphrt_numba.simd import (
    LANES,
    Floats,
    Ints,
    TileShape,
    Vec,
    Window,
    add_correlation,
    flush_denormals,
    load_tile,
    outlined,
    restore_denormals,
    rows_of,
    splat,
    stack_ints,
    store,
    store_tile,
    zero_tile,
)

SHORT_TILE = TileShape(8, 1)
TILES = {5: [SHORT_TILE, TileShape(10, 1)], 7: [SHORT_TILE]}
"""For each width of a window, those that leave registers for a row of its weights."""
MOST_HEIGHT = 7
_PIXELS_COPIED_AT_ONCE = 4


class Ring(NamedTuple):
    """A thread's floats are its staged rows. Its one int is the input row after the last that it staged."""

    scratch: Scratch
    pixels: int
    """In a staged row."""
    row_floats: int
    is_kept: bool
    """From one window to the next, which then has later rows. The caller sets the int to 0 to begin."""


@outlined
def _stage_row(target: Floats, source: Floats, across: SlidingAxis, channels: int, pixels: int) -> None:
    for step in range(0, channels, LANES):
        for pixel in range(across.pad_before):
            store(target + (step * pixels + pixel * LANES), splat(0.0))
        for pixel in range(across.pad_before + across.size, pixels):
            store(target + (step * pixels + pixel * LANES), splat(0.0))
    for start in range(0, across.size, _PIXELS_COPIED_AT_ONCE):
        column = min(start, across.size - _PIXELS_COPIED_AT_ONCE)
        for step in range(0, channels, LANES):
            channel = min(step, channels - LANES)
            values = load_tile(zero_tile(_PIXELS_COPIED_AT_ONCE, 1), source + (column * channels + channel), channels)
            store_tile(target + (step * pixels + (across.pad_before + column) * LANES), LANES, values)


@outlined
def _convolve_row(
    tile: Vec,
    taps: Vec,
    stride: Vec,
    y: Floats,
    staged: Floats,
    pixels: int,
    places: Ints,
    layer: Sliding,
    top: int,
    bottom: int,
) -> None:
    """The window's row `ky` is over `staged + places[ky]`, for those from `top` to `bottom`."""
    channels = layer.channels
    for step in range(0, channels, LANES):
        channel = min(step, channels - LANES)
        for start in range(0, layer.across.out, rows_of(tile)):
            column = min(start, layer.across.out - rows_of(tile))
            sums = load_tile(tile, layer.bias + channel, 0)
            source = staged + (step * pixels + column * rows_of(stride) * LANES)
            weights = layer.weights + (step * layer.down.kernel + top * LANES) * rows_of(taps)
            for ky in range(top, bottom):
                sums = add_correlation(sums, load_tile(taps, weights, LANES), stride, source + places[ky], LANES)
                weights += rows_of(taps) * LANES
            store_tile(y + (column * channels + channel), channels, activate_in_registers(sums, layer.activation))


def depthwise_staged(
    window: Window, tile: Vec, taps: Vec, stride: Vec, y: Floats, x: Floats, layer: Sliding, ring: Ring
) -> None:
    """A work item is one output row, counted through the batch. The window has no dilation."""
    down = layer.down
    across = layer.across
    row_floats = across.out * layer.channels
    staged = floats_of(ring.scratch, window)
    next_line = ints_of(ring.scratch, window)
    places = stack_ints(MOST_HEIGHT)
    if not ring.is_kept:
        next_line[0] = 0
    float_mode = flush_denormals()
    for item in range(window.start, window.stop):
        image, row = divmod(item, down.out)
        top, bottom = taps_within(down, row, 0, down.size)
        for ky in range(top, bottom):
            line = image * down.size + row * down.stride - down.pad_before + ky
            places[ky] = line % down.kernel * ring.row_floats
            if line >= next_line[0]:
                source = x + line * across.size * layer.channels
                _stage_row(staged + places[ky], source, across, layer.channels, ring.pixels)
                next_line[0] = line + 1
        target = y + item * row_floats
        _convolve_row(tile, taps, stride, target, staged, ring.pixels, places, layer, top, bottom)
        if needs_second_pass(layer.activation):
            activate_floats(target, target, row_floats, layer.activation)
    restore_denormals(float_mode)


five_wide = Kernel(depthwise_staged, {"tile": TILES[5], "taps": [unrolled(5)], "stride": map(unrolled, STRIDES)})
seven_wide = Kernel(depthwise_staged, {"tile": TILES[7], "taps": [unrolled(7)], "stride": map(unrolled, STRIDES)})

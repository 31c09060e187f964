"""Windows that keep channels apart: depthwise convolution and pooling, on NHWC with channels in the lanes."""

from enum import IntEnum
from typing import NamedTuple

from graphrt.backend.params.elementwise import Activation
from graphrt.ops.convolution import SlidingAxis
from graphrt_numba.common.kernels.arithmetic import divide_round_up
from graphrt_numba.common.kernels.vectors import INF, maximum
from graphrt_numba.layers.kernels.activations import activate
from graphrt_numba.native.kernel import Kernel
from graphrt_numba.simd import (
    LANES,
    Floats,
    StaticEnum,
    Vec,
    Window,
    f32,
    fma,
    inline,
    load,
    load_first,
    load_tile,
    splat,
    store_first,
    store_tile,
    zero_tile,
)

_TILE_PIXELS = 6


class Mode(IntEnum):
    """What is made of the values in a window."""

    CONVOLVE = 0
    MAXIMUM = 1
    MEAN = 2


class Sliding(NamedTuple):
    """A layer. Only a convolution has weights, a bias and an activation."""

    down: SlidingAxis
    across: SlidingAxis
    channels: int
    weights: Floats
    """For `slide` [ky, kx, channel]. This and the bias go on for a whole vector to be read at the last channels."""
    bias: Floats
    padding_counts: bool
    """A mean takes the padding for zeros, rather than leaving it out."""
    activation: Activation


@inline
def taps_within(axis: SlidingAxis, out: int, low: int, high: int) -> tuple[int, int]:
    """The start and stop of those taps of output `out` that fall on the inputs from `low` up to `high`."""
    start = out * axis.stride - axis.pad_before
    if start >= low and start + (axis.kernel - 1) * axis.dilation < high:
        return 0, axis.kernel
    first_tap = divide_round_up(low - start, axis.dilation)
    stop_tap = divide_round_up(high - start, axis.dilation)
    return max(0, first_tap), min(axis.kernel, stop_tap)


@inline
def taps_counted(axis: SlidingAxis, out: int, padding_counts: bool) -> int:
    low = -axis.pad_before if padding_counts else 0
    high = axis.size + axis.pad_after if padding_counts else axis.size
    first, stop = taps_within(axis, out, low, high)
    return max(0, stop - first)


@inline
def _start(mode: Mode, layer: Sliding, channel: int) -> Vec:
    if mode == Mode.CONVOLVE:
        return load(layer.bias + channel)
    return splat(-INF if mode == Mode.MAXIMUM else 0.0)


@inline
def _accumulate(mode: Mode, sums: Vec, values: Vec, weights: Floats) -> Vec:
    if mode == Mode.CONVOLVE:
        return fma(values, load(weights), sums)
    return maximum(sums, values) if mode == Mode.MAXIMUM else sums + values


@inline
def _finish(mode: Mode, layer: Sliding, sums: Vec, count: int) -> Vec:
    if mode == Mode.CONVOLVE:
        return activate(sums, layer.activation)
    return sums if mode == Mode.MAXIMUM else sums / f32(count)


@inline
def _tiled_columns(across: SlidingAxis, channels: int) -> tuple[int, int]:
    """The start and stop of the outputs that tiles can do: those whose windows lie wholly inside the row."""
    start = divide_round_up(across.pad_before, across.stride)
    stop = (across.size + across.pad_before - (across.kernel - 1) * across.dilation - 1) // across.stride + 1
    # A vector that is wider than a pixel spills onto the next ones, which must be in the row and are written later.
    spilled_onto = (LANES - 1) // max(1, channels)
    return start, min(stop, across.out) - spilled_onto


@Kernel
def slide(window: Window, mode: StaticEnum[Mode], y: Floats, x: Floats, layer: Sliding) -> None:
    """A work item is one output row. Its middle goes a tile at a time, and its ends a pixel at a time."""
    down = layer.down
    across = layer.across
    channels = layer.channels
    row_step = down.dilation * across.size * channels
    tap_step = across.dilation * channels
    tiled_start, tiled_stop = _tiled_columns(across, channels)
    has_tiles = tiled_stop - tiled_start >= _TILE_PIXELS
    for item in range(window.start, window.stop):
        image, row = divmod(item, down.out)
        top, bottom = taps_within(down, row, 0, down.size)
        rows_counted = taps_counted(down, row, layer.padding_counts)
        # The corner of the row's first window, which may lie in the padding.
        corner_row = image * down.size + row * down.stride - down.pad_before
        corner = x + (corner_row * across.size - across.pad_before) * channels
        target = y + item * across.out * channels
        column = 0
        while column < across.out:
            if has_tiles and tiled_start <= column < tiled_stop:
                # The last tile and the last vector overlap the ones before, rather than being partial.
                column = min(column, tiled_stop - _TILE_PIXELS)
                for step in range(0, channels, LANES):
                    channel = max(0, min(step, channels - LANES))
                    # Subtracting zeros repeats a vector in each row. Adding them would turn -0 into 0.
                    tile = _start(mode, layer, channel) - zero_tile(_TILE_PIXELS, 1)
                    for ky in range(top, bottom):
                        source = corner + (ky * row_step + column * across.stride * channels + channel)
                        weights = layer.weights + (ky * across.kernel * channels + channel)
                        for kx in range(across.kernel):
                            values = load_tile(tile, source + kx * tap_step, across.stride * channels)
                            tile = _accumulate(mode, tile, values, weights + kx * channels)
                    tile = _finish(mode, layer, tile, rows_counted * across.kernel)
                    store_tile(target + (column * channels + channel), channels, tile)
                column += _TILE_PIXELS
            else:
                left, right = taps_within(across, column, 0, across.size)
                count = rows_counted * taps_counted(across, column, layer.padding_counts)
                for channel in range(0, channels, LANES):
                    sums = _start(mode, layer, channel)
                    for ky in range(top, bottom):
                        source = corner + (ky * row_step + column * across.stride * channels + channel)
                        weights = layer.weights + (ky * across.kernel * channels + channel)
                        for kx in range(left, right):
                            value = load_first(source + kx * tap_step, channels - channel, 0.0)
                            sums = _accumulate(mode, sums, value, weights + kx * channels)
                    sums = _finish(mode, layer, sums, count)
                    store_first(target + (column * channels + channel), sums, channels - channel)
                column += 1

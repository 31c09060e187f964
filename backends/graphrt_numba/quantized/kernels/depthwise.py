"""Depthwise convolution of levels, in float lanes.

A dot-product instruction adds neighbouring bytes, which here are different channels. But a float32 holds these small
sums exactly, and a multiply-add of floats is one instruction on every CPU. So the input is *staged* as floats, each
level once, and the float kernel's step does the rest. The map goes in *strips* of columns, so that the few rows under a
window stay in the first-level cache.

As its arithmetic is the float kernel's, such a layer gains from 8 bits only by moving less memory.
"""

from typing import NamedTuple

from graphrt.ops.convolution import SlidingAxis
from graphrt_numba.common.kernels.arithmetic import round_up
from graphrt_numba.common.kernels.scratch import Scratch, floats_of, ints_of
from graphrt_numba.common.kernels.vectors import fill_floats
from graphrt_numba.integer_simd import exact_fma, load_sums, sums_as_floats
from graphrt_numba.layers.kernels.depthwise import STRIDES, WIDTHS, unrolled
from graphrt_numba.native.kernel import kernel_for_each
from graphrt_numba.quantized.kernels.operands import Operand, stage_floats
from graphrt_numba.quantized.kernels.output import Output, store_results
from graphrt_numba.simd import (
    LANES,
    Floats,
    Int32s,
    Ints,
    Vec,
    Window,
    add_correlation,
    inline,
    load,
    load_tile,
    rows_of,
    store_tile,
    zero_tile,
)

TILE_PIXELS = 8


class Depthwise(NamedTuple):
    """A channel's result is `(start + sum) * multiplier + bias`. The arrays go on after the last channel."""

    down: SlidingAxis
    across: SlidingAxis
    channels: int
    weights: Floats
    """[ky, kx, channel]"""
    starts: Int32s
    multipliers: Floats
    bias: Floats
    strip_pixels: int
    """Of the output. They are whole tiles."""
    row_floats: int
    """The room for one staged row."""


@inline
def _stage_row(target: Floats, x: Operand, layer: Depthwise, image: int, row: int, column: int, pixels: int) -> None:
    """So many pixels from this `row` and `column` of the input. What lies outside the map is 0."""
    channels = layer.channels
    before = min(max(-column, 0), pixels)
    inside = max(min(layer.across.size - column, pixels) - before, 0) if 0 <= row < layer.down.size else 0
    at = ((image * layer.down.size + row) * layer.across.size + column + before) * channels
    fill_floats(target, 0.0, before * channels)
    stage_floats(target + before * channels, x, at, inside * channels)
    fill_floats(target + (before + inside) * channels, 0.0, (pixels - before - inside) * channels)


@inline
def _convolve_row(
    taps: Vec, stride: Vec, values: Floats, staged: Floats, runs: Ints, run_count: int, layer: Depthwise, pixels: int
) -> None:
    """`values[pixel, channel]`. A *run* is adjacent taps, whose pixels are loaded once for all of them."""
    channels = layer.channels
    pixel_step = layer.across.stride * channels
    step = pixel_step if rows_of(taps) == 1 else channels
    for column in range(0, pixels, TILE_PIXELS):
        # Spare lanes spill onto the next pixel's first channels, so those come last.
        for channel in range(round_up(channels, LANES) - LANES, -1, -LANES):
            # Subtracting zeros repeats a vector in each row.
            sums = sums_as_floats(load_sums(zero_tile(1, 1), layer.starts + channel)) - zero_tile(TILE_PIXELS, 1)
            source = staged + (column * pixel_step + channel)
            weights = layer.weights + channel
            for run in range(run_count):
                sums = add_correlation(sums, load_tile(taps, weights, channels), stride, source + runs[run], step)
                weights += rows_of(taps) * channels
            results = exact_fma(sums, load(layer.multipliers + channel), load(layer.bias + channel))
            store_tile(values + (column * channels + channel), channels, results)


@kernel_for_each(taps=map(unrolled, (1, *WIDTHS)), stride=map(unrolled, STRIDES))
def depthwise_levels(
    window: Window, taps: Vec, stride: Vec, y: Output, x: Operand, layer: Depthwise, scratch: Scratch
) -> None:
    """A work item is one output row. `taps` and `stride` are the window's across, or both 1, which serves any."""
    down = layer.down
    across = layer.across
    channels = layer.channels
    staged = floats_of(scratch, window)
    values = staged + down.kernel * layer.row_floats
    runs = ints_of(scratch, window)
    first_image, first_row = divmod(window.start, down.out)
    for column in range(0, across.out, layer.strip_pixels):
        pixels = min(layer.strip_pixels, across.out - column)
        first_read = column * across.stride - across.pad_before
        pixels_read = (round_up(pixels, TILE_PIXELS) - 1) * across.stride + (across.kernel - 1) * across.dilation + 1
        image = first_image
        row = first_row
        slot = 0
        for item in range(window.start, window.stop):
            # The staged rows are a ring. Those that the last window shared with this one are still in it.
            is_first = item == window.start or row == 0 or down.dilation > 1
            new_rows = down.kernel if is_first else min(down.stride, down.kernel)
            for ky in range(down.kernel - new_rows, down.kernel):
                input_row = row * down.stride - down.pad_before + ky * down.dilation
                _stage_row(staged + slot * layer.row_floats, x, layer, image, input_row, first_read, pixels_read)
                slot = slot + 1 if slot + 1 < down.kernel else 0
            run_count = 0
            for ky in range(down.kernel):  # The next slot to be written has the oldest row.
                its_slot = slot + ky if slot + ky < down.kernel else slot + ky - down.kernel
                for kx in range(0, across.kernel, rows_of(taps)):
                    runs[run_count] = its_slot * layer.row_floats + kx * across.dilation * channels
                    run_count += 1
            _convolve_row(taps, stride, values, staged, runs, run_count, layer, pixels)
            store_results(y, (item * across.out + column) * channels, 0, values, 1, pixels * channels)
            row += 1
            if row == down.out:
                row = 0
                image += 1

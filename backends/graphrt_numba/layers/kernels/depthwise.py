"""Depthwise convolution for the commonest windows. A row's pixels are loaded once for all the taps that they meet.

A tile has a row for each of a few adjacent output pixels, and a *panel* of channels in its lanes. With 4 pixels and a
window 3 wide, one row of the window takes 6 loads for its 12 multiply-adds:

              x0  x1  x2  x3  x4  x5
    sum 0 +=  w0  w1  w2
    sum 1 +=      w0  w1  w2
    sum 2 +=          w0  w1  w2
    sum 3 +=              w0  w1  w2

The last tile and the last panel overlap the ones before, rather than being partial.
The weights are [panel, ky, kx, channel].
"""

from graphrt_numba.common.kernels.vectors import fill_floats
from graphrt_numba.layers.kernels.activations import activate_floats, activate_in_registers, needs_second_pass
from graphrt_numba.layers.kernels.channelwise import Sliding, taps_within
from graphrt_numba.native.kernel import Kernel
from graphrt_numba.simd import (
    Floats,
    TileShape,
    Vec,
    Window,
    add_correlation,
    add_padded_correlation,
    flush_denormals,
    load_tile,
    outlined,
    restore_denormals,
    rows_of,
    stack_floats,
    store_tile,
    width_of,
)

WIDTHS = (3, 5)
STRIDES = (1, 2)

TILE_COSTS = {TileShape(8, 1): 1.0, TileShape(10, 1): 1.0, TileShape(4, 1): 1.3}
"""With the relative cost of a pixel in each."""
WIDE_TILE = TileShape(4, 2)
WIDE_TAPS = TileShape(3, 2)
"""More would not fit in the registers beside that tile."""

_WIDEST_PANEL = WIDE_TILE.width


def unrolled(count: int) -> TileShape:
    """A count that the kernel unrolls its loops by. It travels as the rows of a tile, which are part of its type."""
    return TileShape(rows=count, vectors=1)


@outlined
def _convolve_row(
    tile: Vec, taps: Vec, stride: Vec, y: Floats, line: Floats, layer: Sliding, top: int, bottom: int, zeros: Floats
) -> None:
    """The window's rows from `top` to `bottom` are inside the map, and `line` is the input under the first."""
    across = layer.across
    channels = layer.channels
    width = width_of(tile)
    pixels_read = (rows_of(tile) - 1) * rows_of(stride) + rows_of(taps)
    row_step = layer.down.dilation * across.size * channels
    for start in range(0, across.out, rows_of(tile)):
        column = min(start, across.out - rows_of(tile))
        first_read = column * rows_of(stride) - across.pad_before
        for step in range(0, channels, width):
            channel = min(step, channels - width)
            sums = load_tile(tile, layer.bias + channel, 0)
            source = line + (first_read * channels + channel)
            weights = layer.weights + (step * layer.down.kernel + top * width) * rows_of(taps)
            if first_read >= 0 and first_read + pixels_read <= across.size:
                for _ in range(top, bottom):
                    sums = add_correlation(sums, load_tile(taps, weights, width), stride, source, channels)
                    source += row_step
                    weights += rows_of(taps) * width
            else:
                for _ in range(top, bottom):
                    factors = load_tile(taps, weights, width)
                    stop = across.size - first_read
                    sums = add_padded_correlation(sums, factors, stride, source, channels, -first_read, stop, zeros)
                    source += row_step
                    weights += rows_of(taps) * width
            store_tile(y + (column * channels + channel), channels, activate_in_registers(sums, layer.activation))


def depthwise(window: Window, tile: Vec, taps: Vec, stride: Vec, y: Floats, x: Floats, layer: Sliding) -> None:
    """A work item is one output row, counted through the batch.

    `tile` fits in the map. `taps` is as wide, and has a row for each column of the window.
    """
    down = layer.down
    row_floats = layer.across.out * layer.channels
    float_mode = flush_denormals()
    zeros = stack_floats(_WIDEST_PANEL)
    fill_floats(zeros, 0.0, _WIDEST_PANEL)
    for item in range(window.start, window.stop):
        image, row = divmod(item, down.out)
        top, bottom = taps_within(down, row, 0, down.size)
        first_line = image * down.size + row * down.stride - down.pad_before + top * down.dilation
        line = x + first_line * layer.across.size * layer.channels
        target = y + item * row_floats
        _convolve_row(tile, taps, stride, target, line, layer, top, bottom, zeros)
        if needs_second_pass(layer.activation):
            activate_floats(target, target, row_floats, layer.activation)
    restore_denormals(float_mode)


narrow = Kernel(depthwise, {"tile": TILE_COSTS, "taps": map(unrolled, WIDTHS), "stride": map(unrolled, STRIDES)})
wide = Kernel(depthwise, {"tile": [WIDE_TILE], "taps": [WIDE_TAPS], "stride": map(unrolled, STRIDES)})

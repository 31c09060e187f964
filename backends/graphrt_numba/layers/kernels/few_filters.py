"""Convolution with too few filters to fill a vector. The lanes go along the patches' runs instead."""

from graphrt.backend.params.elementwise import Activation
from graphrt_numba.layers.kernels.activations import activate_floats
from graphrt_numba.layers.kernels.conv import Patches
from graphrt_numba.native.kernel import Kernel
from graphrt_numba.simd import (
    LANES,
    Floats,
    Window,
    add_row_products,
    flush_denormals,
    load,
    restore_denormals,
    row_pointers,
    stack_floats,
    store_tile,
    sum_lanes,
    zero_tile,
)

PIXELS = 8
"""In a work item."""
_TILE_FLOATS = PIXELS * LANES


@Kernel
def convolve_few(
    window: Window, y: Floats, x: Patches, weights: Floats, bias: Floats, filters: int, activation: Activation
) -> None:
    """`weights` is [filter, tap, run], and a run must be whole vectors."""
    staged = stack_floats(_TILE_FLOATS)
    totals = stack_floats(_TILE_FLOATS)
    float_mode = flush_denormals()
    for pixel in range(window.start * PIXELS, window.stop * PIXELS, PIXELS):
        rows = row_pointers(zero_tile(PIXELS, 1), x.data, x.origins + pixel)
        factors = weights
        for channel in range(filters):
            sums = zero_tile(PIXELS, 1)
            for tap in range(x.tap_count):
                for at in range(x.taps[tap], x.taps[tap] + x.run, LANES):
                    sums = add_row_products(sums, rows, at, load(factors))
                    factors += LANES
            store_tile(staged, LANES, sums)
            for row in range(PIXELS):
                totals[row * filters + channel] = sum_lanes(load(staged + row * LANES)) + bias[channel]
        activate_floats(y + pixel * filters, totals, min(PIXELS, x.pixels - pixel) * filters, activation)
    restore_denormals(float_mode)

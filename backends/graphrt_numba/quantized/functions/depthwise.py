"""Depthwise convolution of levels."""

import numpy as np

from graphrt.arithmetic import divide_round_up, round_up
from graphrt.backend.params.sliding import ConvolutionParams
from graphrt.passes.dequantized import Dequantized
from graphrt.passes.nodes import required_input
from graphrt.tensor import FLOAT, Array
from graphrt_numba.function import NativeFunction, Place
from graphrt_numba.layers.functions.casts import input_as
from graphrt_numba.layers.kernels.depthwise import STRIDES, WIDTHS, unrolled
from graphrt_numba.native.kernel import Work
from graphrt_numba.quantized.functions.ends import operand, output_of
from graphrt_numba.quantized.functions.filters import aligned_table
from graphrt_numba.quantized.functions.scaling import scaling_of
from graphrt_numba.quantized.kernels.depthwise import TILE_PIXELS, Depthwise, depthwise_levels
from graphrt_numba.quantized.kernels.output import SLACK
from graphrt_numba.simd import LANES

_STRIP_FLOATS = 5_000
"""A strip's staged rows and one row of its results stay in the first-level cache."""
_CYCLES_OF_OVERHEAD = 12


def _weights_and_scales(conv: ConvolutionParams) -> tuple[Array, Array]:
    """[tap, channel], as whole numbers if they were quantised, and what a unit of each channel's is worth."""
    whole = conv.weights.by_filter(0) if isinstance(conv.weights, Dequantized) else None
    weights, scales = whole or (np.asarray(conv.weights.value), np.ones(conv.channels))
    return weights.reshape(conv.channels, conv.area).T, scales


def _strip_pixels(conv: ConvolutionParams) -> int:
    """Whole tiles, in strips that are about equal."""
    floats_per_tile = TILE_PIXELS * conv.channels * (conv.down.kernel * conv.across.stride + 1)
    tiles = divide_round_up(conv.across.out, TILE_PIXELS)
    strips = divide_round_up(tiles, max(1, _STRIP_FLOATS // floats_per_tile))
    return divide_round_up(tiles, strips) * TILE_PIXELS


def add_depthwise(f: NativeFunction, conv: ConvolutionParams) -> None:
    across = conv.across
    weights, scales = _weights_and_scales(conv)
    y, divisors = output_of(f)
    zeros = np.zeros(conv.channels, np.int64)  # The kernel subtracts the zero point as it stages.
    numbers = scaling_of(f, scales=scales, divisors=divisors, zero_terms=zeros, offset=0, groups=1, width=LANES)
    strip_pixels = _strip_pixels(conv)
    pixels_read = across._replace(out=strip_pixels).reach
    layer = Depthwise(
        down=conv.down,
        across=across,
        channels=conv.channels,
        weights=Place(aligned_table(np.append(weights, np.zeros(LANES)).astype(FLOAT))),
        starts=numbers.starts,
        multipliers=numbers.multipliers,
        bias=numbers.bias,
        strip_pixels=strip_pixels,
        row_floats=round_up(pixels_read * conv.channels, LANES) + LANES,
    )
    x = operand(required_input(f.node, "x"), f.input("x"), input_as(f, "zero_point", FLOAT))

    rows = conv.images * conv.down.out
    vectors = rows * across.out * divide_round_up(conv.channels, LANES)
    flops = 2 * rows * across.out * conv.channels * conv.area
    work = Work(items=rows, cycles=vectors * (conv.area + _CYCLES_OF_OVERHEAD) / 2, flops=flops)
    floats = conv.down.kernel * layer.row_floats + strip_pixels * conv.channels + SLACK
    scratch = f.per_thread(work, ints=conv.area, floats=floats)
    is_compiled = across.kernel in WIDTHS and across.stride in STRIDES and across.dilation == 1
    taps, stride = (across.kernel, across.stride) if is_compiled else (1, 1)
    f.add(depthwise_levels(work, unrolled(taps), unrolled(stride), y, x, layer, scratch))

"""Dense 3x3 convolution with a quarter of the multiplications. `kernels/winograd.py` explains the squares."""

import numpy as np

from graphrt.arithmetic import divide_round_up, round_up
from graphrt.backend.params.sliding import ConvolutionParams
from graphrt.tensor import Array
from graphrt_numba.function import NativeFunction, Place
from graphrt_numba.layers.functions.packing import Unpacked, packed, packed_bias, zero_bias
from graphrt_numba.layers.functions.patches import matrix_rows
from graphrt_numba.layers.functions.product import epilogue_of, multiply_in_blocks
from graphrt_numba.layers.kernels.activations import Epilogue
from graphrt_numba.layers.kernels.conv import Filters
from graphrt_numba.layers.kernels.winograd import PRODUCTS, SIDE, A, B, Squares, winograd_input, winograd_output
from graphrt_numba.native.kernel import Work
from graphrt_numba.simd import LANES

_CACHED_FLOATS = 90_000
"""What one thread's share of a round's transformed squares should take."""
_WHOLE_TILES = 24
"""A multiple of every tile's rows."""
_CACHE_LINE_FLOATS = 16
_TRANSFORM_CYCLES = 20
"""For one channel of one square."""

_DIVISORS = {
    0.0: A * A * B * B,
    A: 2 * A * A * (A * A - B * B),
    -A: 2 * A * A * (A * A - B * B),
    B: 2 * B * B * (B * B - A * A),
    -B: 2 * B * B * (B * B - A * A),
}
"""For each finite interpolation point, the product of its differences from the others."""


def _at_points(weights: Array) -> Array:
    """[3, n, ...] to [n, 6, ...]: three weights are a parabola's coefficients, and this is its value at each point."""
    constant, linear, quadratic = weights
    values = [(constant + p * linear + p * p * quadratic) / divisor for p, divisor in _DIVISORS.items()]
    at_infinity = quadratic
    return np.stack([*values, at_infinity], axis=1)


@np.errstate(all="ignore")
def _transformed(weights: Array) -> Array:
    """[filters, channels, 3, 3] to [6, 6, filters, channels]."""
    by_column = np.ascontiguousarray(weights.transpose(3, 2, 0, 1))
    return np.ascontiguousarray(_at_points(_at_points(by_column)).swapaxes(0, 1))


def _transformed_filters(f: NativeFunction, conv: ConvolutionParams) -> Filters:
    """Each of the 36 products is a group. The bias is left to the output transform."""
    weights = Unpacked(
        filters=conv.filters,
        filter_stride=conv.channels,
        sizes=(conv.channels,),
        strides=(1,),
        groups=PRODUCTS,
        group_stride=conv.filters * conv.channels,
    )
    return Filters(
        weights=packed(f, "weights", weights, _transformed),
        bias=zero_bias(filters=conv.filters, groups=PRODUCTS),
        groups=PRODUCTS,
        per_group=conv.filters,
    )


def _squares_per_round(conv: ConvolutionParams, squares: int, threads: int) -> int:
    """Few enough for the transformed data to stay in cache, but enough to be worth reading all the weights."""
    if squares == 0:
        return 1
    fit_in_cache = _CACHED_FLOATS * threads // (PRODUCTS * (conv.channels + conv.filters))
    worth_the_weights = 48 if conv.channels * conv.filters < 128 * 128 else 120
    rounds = divide_round_up(squares, max(fit_in_cache, worth_the_weights))
    return min(squares, round_up(divide_round_up(squares, rounds), _WHOLE_TILES))


def add_winograd(f: NativeFunction, conv: ConvolutionParams, y: Place, x: Place, epilogue: Epilogue) -> None:
    """In rounds, each of which takes some squares through the input transform, the products and the output's."""
    down = divide_round_up(conv.down.out, SIDE)
    across = divide_round_up(conv.across.out, SIDE)
    squares = conv.images * down * across
    per_round = _squares_per_round(conv, squares, f.context.threads)
    square_stride = max(conv.channels, LANES)  # The input transform writes whole vectors.
    # One more line for each plane, or all 36 would compete for the same few sets of the cache.
    plane_stride = per_round * square_stride + _CACHE_LINE_FLOATS
    planes = f.scratch(PRODUCTS * plane_stride)
    products = f.scratch(PRODUCTS * per_round * conv.filters + LANES)
    filters = _transformed_filters(f, conv)
    bias = packed_bias(f, "bias", filters=conv.filters)

    for first in range(0, squares, per_round):
        count = min(per_round, squares - first)
        transform_input = winograd_input(
            Work(items=count, cycles=_TRANSFORM_CYCLES * count * conv.channels),
            planes=planes,
            plane_stride=plane_stride,
            square_stride=square_stride,
            x=x,
            squares=Squares(first, down, across, height=conv.down.size, width=conv.across.size, channels=conv.channels),
            pad_top=conv.down.pad_before,
            pad_left=conv.across.pad_before,
        )
        rows = matrix_rows(
            planes, rows=count, length=conv.channels, row_stride=square_stride, group_stride=plane_stride
        )
        # A round is one block, so each weight is read once, by one thread.
        multiply = multiply_in_blocks(products, rows, filters, epilogue_of(), blocks=1)
        transform_output = winograd_output(
            Work(items=count, cycles=_TRANSFORM_CYCLES * count * conv.filters),
            y=y,
            products=products,
            squares=Squares(first, down, across, height=conv.down.out, width=conv.across.out, channels=conv.filters),
            bias=bias,
            epilogue=epilogue,
        )
        f.add(transform_input, multiply, transform_output)
    # A profile counts the layer's own arithmetic, so that it compares with the other methods.
    f.flops = 2 * conv.images * conv.down.out * conv.across.out * conv.area * conv.channels * conv.filters

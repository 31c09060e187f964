"""Conv, MatMul and Gemm of levels."""

import math
from typing import cast

from graphrt import Node, Op
from graphrt.arithmetic import divide_round_up
from graphrt.backend import Context, Factory
from graphrt.backend.channels_last import as_planar
from graphrt.backend.params.sliding import describe_convolution
from graphrt.passes.nodes import required_input
from graphrt_numba.function import NativeFunction, Place
from graphrt_numba.integer_simd import QUAD_INPUT_FLIP, Dot
from graphrt_numba.layers.functions.patches import conv_patches, matrix_rows, padded_size
from graphrt_numba.layers.kernels.conv import Patches
from graphrt_numba.native.kernel import Work
from graphrt_numba.quantized.functions.depthwise import add_depthwise
from graphrt_numba.quantized.functions.ends import output_of
from graphrt_numba.quantized.functions.filters import panels_of
from graphrt_numba.quantized.functions.scaling import scaling_of
from graphrt_numba.quantized.functions.staging import staging_of
from graphrt_numba.quantized.functions.winograd import add_winograd
from graphrt_numba.quantized.fused import QuantizedConv, QuantizedProduct
from graphrt_numba.quantized.grid import flip_of
from graphrt_numba.quantized.kernels.output import SLACK
from graphrt_numba.quantized.kernels.product import IntegerFilters, convolve_levels
from graphrt_numba.quantized.methods import suits_winograd
from graphrt_numba.simd import LANES

_STEPS_OF_OVERHEAD = 8


def _add_product(f: NativeFunction, x: Patches, size: int, *, axis: int, groups: int) -> None:
    """`x` lies within `size` bytes. The filters go along the weights' `axis`."""
    panels = panels_of(required_input(f.node, "weights"), filter_axis=axis, groups=groups, run=x.run)
    tile = panels.tile
    y, divisors = output_of(f)
    flip = flip_of(required_input(f.node, "x").dtype)
    offset = flip - (QUAD_INPUT_FLIP if panels.dot is Dot.QUADS else 0)
    numbers = scaling_of(
        f,
        scales=panels.scales,
        zero_terms=panels.sums,
        offset=offset,
        divisors=divisors,
        groups=groups,
        width=tile.width,
    )
    filters = IntegerFilters(Place(panels.words), panels.steps, *numbers, groups, len(panels.scales) // groups)

    staging = staging_of(x, panels, size=size, flip=flip, groups=groups, threads=f.context.threads)
    padded_filters = panels.words.size // panels.steps
    work = Work(
        items=divide_round_up(x.pixels, staging.block_pixels) * padded_filters // tile.width,
        cycles=x.pixels * padded_filters * (panels.steps + _STEPS_OF_OVERHEAD) / LANES,
        flops=2 * x.pixels * x.tap_count * x.run * len(panels.scales),
    )
    staged_words = staging.segment_count * staging.segment_bytes // 4
    scratch = f.per_thread(work, ints=0, floats=staged_words + staging.block_pixels * tile.width + SLACK)
    f.add(convolve_levels(work, tile, panels.dot, y, staging, filters, scratch))


def _convolution(node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    if not node.outputs[0].nbytes:
        return f
    x = as_planar(required_input(node, "x"))
    conv = describe_convolution(cast(QuantizedConv, node.op).layer, x, required_input(node, "weights"))
    if conv.depth == 1 and conv.filters == 1:
        add_depthwise(f, conv)
        return f
    if suits_winograd(conv):
        add_winograd(f, conv)
        return f
    patches = conv_patches(f, conv, f.input("x"), padding_byte=f.input("zero_point"))
    size = conv.images * math.prod(map(padded_size, (conv.down, conv.across))) * conv.channels
    _add_product(f, patches, size, axis=0, groups=conv.groups)
    return f


def _matrix_product(node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    if not node.outputs[0].nbytes:
        return f
    *outer, depth = required_input(node, "x").sizes
    rows = matrix_rows(f.input("x"), rows=math.prod(outer), length=depth)
    axis = cast(QuantizedProduct, node.op).filter_axis
    _add_product(f, rows, rows.pixels * depth, axis=axis, groups=1)
    return f


FUNCTIONS: dict[type[Op], Factory] = {
    QuantizedConv: Factory(_convolution),
    QuantizedProduct: Factory(_matrix_product),
}

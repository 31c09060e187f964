"""A Conv as it is defined: each patch times each filter."""

import math

from graphrt.arithmetic import divide_round_up
from graphrt.backend.params.sliding import ConvolutionParams
from graphrt_numba.common.functions.strided import View, copy, dense
from graphrt_numba.function import NativeFunction, Place
from graphrt_numba.layers.functions.packing import packed_bias, packed_filters
from graphrt_numba.layers.functions.patches import conv_patches
from graphrt_numba.layers.functions.product import multiply
from graphrt_numba.layers.kernels import few_filters
from graphrt_numba.layers.kernels.activations import Epilogue
from graphrt_numba.native.kernel import Call, Work
from graphrt_numba.simd import LANES


def add_tiles(f: NativeFunction, conv: ConvolutionParams, y: Place, x: Place, epilogue: Epilogue) -> None:
    patches = conv_patches(f, conv, x)
    filters = packed_filters(f, filters=conv.filters, depth=conv.depth, area=conv.area, groups=conv.groups)
    f.add(multiply(y, patches, filters, epilogue, threads=f.context.threads))


def add_few_filters(f: NativeFunction, conv: ConvolutionParams, y: Place, x: Place, epilogue: Epilogue) -> None:
    patches = conv_patches(f, conv, x)._replace(group_stride=0)  # There is only one group.
    shape = (conv.filters, conv.area, conv.depth)

    def pack(source: Place, target: Place) -> list[Call]:
        return [copy(shape, dense(target, shape), View(source, (conv.depth * conv.area, 1, conv.area)))]

    products = patches.pixels * math.prod(shape)
    call = few_filters.convolve_few(
        Work(items=divide_round_up(patches.pixels, few_filters.PIXELS), cycles=products / LANES, flops=2 * products),
        y=y,
        x=patches,
        weights=f.prepared("weights", "by filter", math.prod(shape), pack),
        bias=packed_bias(f, "bias", filters=conv.filters),
        filters=conv.filters,
        activation=epilogue.activation,
    )
    f.add(call)

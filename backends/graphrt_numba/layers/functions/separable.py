"""A depthwise convolution and the pointwise one after it, band by band. What lies between never leaves the cache."""

from typing import cast

from graphrt import Node
from graphrt.backend import Context, Factory
from graphrt.backend.params.elementwise import Activation
from graphrt.backend.params.sliding import describe_convolution
from graphrt.passes.nodes import required_input
from graphrt_numba.function import NativeFunction
from graphrt_numba.layers.functions.depthwise import convolve_rows, depthwise_layer
from graphrt_numba.layers.functions.packing import packed_filters
from graphrt_numba.layers.functions.patches import matrix_rows
from graphrt_numba.layers.functions.product import layer_epilogue, multiply
from graphrt_numba.layers.fused import Separable
from graphrt_numba.layers.methods import choose_band_rows


def _separable(node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    op = cast(Separable, node.op)
    x = op.depthwise.as_layer_sees(required_input(node, "x"))
    conv = describe_convolution(op.depthwise.layer, x, required_input(node, "depthwise_weights"))
    activation = op.depthwise.activation or Activation()
    depthwise = depthwise_layer(f, conv, activation, weights="depthwise_weights", bias="depthwise_bias")
    images, height, width, filters = node.outputs[0].sizes
    pointwise = packed_filters(f, filters=filters, depth=conv.channels)
    epilogue = layer_epilogue(f, op.pointwise)

    band_rows = choose_band_rows(conv, context.threads)
    band = f.scratch(band_rows * width * conv.channels)
    for first_row in range(0, images * height, band_rows):
        rows = range(first_row, min(first_row + band_rows, images * height))
        at = first_row * width * filters
        pixels = matrix_rows(band, rows=len(rows) * width, length=conv.channels)
        band_epilogue = epilogue._replace(residual=epilogue.residual + at)
        f.add(
            convolve_rows(depthwise, band, f.input("x"), rows),
            multiply(f.output() + at, pixels, pointwise, band_epilogue, threads=context.threads),
        )
    return f


FUNCTIONS = {Separable: Factory(_separable)}

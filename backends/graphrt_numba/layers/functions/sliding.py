"""The factories of convolution and pooling. The kernels work on NHWC; an NCHW node transposes on the way in and out."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from graphrt import Node, Op
from graphrt.backend import Context, Factory
from graphrt.backend.layer_helpers import create_convolution, create_pooling
from graphrt.backend.params.sliding import CONVOLUTION_OPS, POOLING_OPS, ConvolutionParams, PoolingParams
from graphrt.passes.nodes import required_input
from graphrt_numba.common.functions.strided import copy, dense, permuted
from graphrt_numba.function import NativeFunction, Place
from graphrt_numba.layers.functions import depthwise, direct, spreading, transposed, winograd
from graphrt_numba.layers.functions.elementwise import only_float32
from graphrt_numba.layers.functions.pooling import add_pooling
from graphrt_numba.layers.functions.product import epilogue_of, layer_epilogue
from graphrt_numba.layers.fused import ChannelsLast, ConvOfPieces
from graphrt_numba.layers.kernels.activations import Epilogue
from graphrt_numba.layers.methods import Method, choose_method
from graphrt_numba.quantized.functions import rounded

_ADD_CALLS: dict[Method, Callable[[NativeFunction, ConvolutionParams, Place, Place, Epilogue], None]] = {
    Method.TILES: direct.add_tiles,
    Method.ROUNDED: rounded.add_rounded,
    Method.PHASES: transposed.add_phases,
    Method.SPREADING: spreading.add_spreading,
    Method.FEW_FILTERS: direct.add_few_filters,
    Method.WINOGRAD: winograd.add_winograd,
    Method.DEPTHWISE: depthwise.add_depthwise,
    Method.DEPTHWISE_STAGED: depthwise.add_staged,
    Method.DEPTHWISE_ANY_WINDOW: depthwise.add_any_window,
}
"""Each takes `(f, conv, y, x, epilogue)`, and asks `f` for the inputs named "weights" and "bias"."""


def _convolution(conv: ConvolutionParams, node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    is_moved = not conv.planar_output
    if not is_moved:
        conv = conv._replace(planar_input=False, planar_output=False)
    add_calls = _ADD_CALLS[choose_method(conv, node.op)]
    epilogue = layer_epilogue(f, node.op) if isinstance(node.op, ChannelsLast) else epilogue_of()
    with _maps_for_kernel(f, is_moved) as (y, x):
        add_calls(f, conv, y, x, epilogue)
    return f


def _pooling(pool: PoolingParams, node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    with _maps_for_kernel(f, is_moved=not pool.is_planar) as (y, x):
        add_pooling(f, pool, y, x)
    return f


@contextmanager
def _maps_for_kernel(f: NativeFunction, is_moved: bool) -> Iterator[tuple[Place, Place]]:
    """The output and the input. The layout pass does not move a node over one axis, or any with `optimize=False`."""
    if is_moved:
        yield f.output(), f.input("x")
        return
    x = required_input(f.node, "x")
    y = f.node.outputs[0]
    order = (0, *range(2, x.rank), 1)
    x_shape = [x.sizes[axis] for axis in order]
    y_shape = [y.sizes[axis] for axis in order]
    x_nhwc = f.scratch(math.prod(x_shape))
    y_nhwc = f.scratch(math.prod(y_shape))
    f.add(copy(x_shape, dense(x_nhwc, x_shape), permuted(dense(f.input("x"), x.sizes), order)))
    yield y_nhwc, x_nhwc
    f.add(copy(y_shape, permuted(dense(f.output(), y.sizes), order), dense(y_nhwc, y_shape)))


_CONVOLUTION = create_convolution(_convolution, only_float32)
_POOLING = create_pooling(_pooling, only_float32)

FUNCTIONS: dict[type[Op], Factory | list[Factory]] = {
    **dict.fromkeys(CONVOLUTION_OPS, _CONVOLUTION),
    **dict.fromkeys(POOLING_OPS, _POOLING),
    ConvOfPieces: _CONVOLUTION,
    ChannelsLast: [_CONVOLUTION, _POOLING],
}

"""Lets a Conv round its own input, where a QuantizeLinear (Q) gives each channel a scale of its own.

`graphrt quantize` writes this for each 8-bit layer, and leaves the maps between layers in float32:

    Q, with a grid for each channel  ->  DequantizeLinear, with one grid  ->  Conv, with 8-bit weights

The three become one `ChannelsLast` with a `rounding`. That reads and writes floats, so the passes for float layers
apply to it too.
"""

from collections.abc import Callable

import numpy as np

from graphrt import Graph, Node, Tensor, ops
from graphrt.backend.layout import back_to_nchw, in_nhwc
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt.tensor import Array
from graphrt_numba.layers.fused import ChannelsLast, Rounding
from graphrt_numba.quantized.bytes_between import has_quantization
from graphrt_numba.quantized.grid import LARGEST_SCALE, SMALLEST_SCALE, dequantizer_of, flip_of, uniform_grid_of
from graphrt_numba.quantized.methods import can_round_its_input


def round_in_convolutions(graph: Graph, is_mine: Callable[[Node], bool]) -> Graph:
    """It comes before the layout pass, which then moves the nodes around these layers to NHWC."""

    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        if not (isinstance(node.op, ops.Conv) and is_mine(node)):
            return None
        x, *parameters = node.operands
        dequantize = dequantizer_of(x)
        quantize = dequantize.operands[0].node if dequantize else None
        if not (dequantize and quantize and is_mine(dequantize) and is_mine(quantize)):
            return None
        rounding = _rounding_of(quantize, dequantize)
        if rounding is None or not can_round_its_input(node.op, node, rounding):
            return None
        layer = ChannelsLast(layer=node.op, rounding=rounding)
        return back_to_nchw(layer(in_nhwc(quantize.operands[0]), *parameters), node)

    return rewrite(graph, rule) if has_quantization(graph) else graph


def _rounding_of(quantize: Node, dequantize: Node) -> Rounding | None:
    """None unless it is of an NCHW map, with constant grids that differ by channel."""
    grid = uniform_grid_of(dequantize)
    if grid is None or not isinstance(quantize.op, ops.QuantizeLinear):
        return None
    x, scales, *given = quantize.operands
    if x.rank != 4 or quantize.op.axis % 4 != 1 or scales.value is None:
        return None
    zero_points = given[0].value if given else np.zeros((), int)
    if zero_points is None or not _differs_by_channel(x, scales.value, zero_points):
        return None
    if not (scales.value.min() >= SMALLEST_SCALE and scales.value.max() <= LARGEST_SCALE):
        return None
    zero_levels = np.broadcast_to(zero_points.astype(int) + flip_of(grid.dtype), scales.sizes)
    return Rounding(tuple(scales.value.tolist()), tuple(zero_levels.tolist()), grid.scales[0], grid.zero_level)


def _differs_by_channel(x: Tensor, scales: Array, zero_points: Array) -> bool:
    """A tensor with one grid is better kept in bytes from layer to layer."""
    has_one_for_each = scales.shape == (x.shape[1],) and scales.size > 1
    return has_one_for_each and bool(np.ptp(scales) > 0 or zero_points.min() != zero_points.max())

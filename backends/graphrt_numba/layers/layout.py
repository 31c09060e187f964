"""This backend's own cases in the pass that moves layers to NHWC: a network's first layer, and roi pooling."""

import numpy as np

from graphrt import Constant, Node, Tensor, ops
from graphrt.backend.layout import back_to_nchw, has_nhwc, in_nhwc
from graphrt.backend.params.sliding import describe_convolution
from graphrt.passes.nodes import required_input, reshaped
from graphrt_numba.detection.fused import READ_CHANNELS_LAST, RoisOfChannelsLast
from graphrt_numba.layers.fused import ChannelsLast
from graphrt_numba.layers.methods import InputLayout, choose_input_layout
from graphrt_numba.simd import LANES


def own_layouts(node: Node) -> Tensor | None:
    if isinstance(node.op, READ_CHANNELS_LAST):
        return _rois_of_nhwc(node)
    if isinstance(node.op, ops.Conv) and node.outputs[0].rank == 4 and (y := _first_layer(node.op, node)):
        return back_to_nchw(y, node)
    return None


def _first_layer(op: ops.Conv, node: Node) -> Tensor | None:
    """The result in NHWC, if the input is better read in another form."""
    x = required_input(node, "x")
    weights = required_input(node, "weights")
    bias = node.input("bias")
    layout = choose_input_layout(op, x, weights, is_channels_last_at_hand=has_nhwc(x))
    if layout is InputLayout.PLANAR:
        return ChannelsLast(layer=op, planar_input=True)(x, weights, bias)
    if layout is InputLayout.CELLS:
        conv = describe_convolution(op, x, weights)
        pads = conv.down.pad_before, conv.across.pad_before, conv.down.pad_after, conv.across.pad_after
        on_cells = ChannelsLast(layer=ops.Conv(pads=[pad // 2 for pad in pads]))
        return on_cells(_in_cells(x, f"{node.name}:cells"), _weights_for_cells(weights), bias)
    return None


def _in_cells(x: Tensor, name: str) -> Tensor:
    """[N, C, H, W] to [N, H / 2, W / 2, 4 C], whose last axis is [channel, row in the cell, column in the cell]."""
    images, channels, height, width = x.sizes
    x = reshaped(x, [images, channels, height // 2, 2, width // 2, 2])
    x = ops.Transpose(perm=(0, 2, 4, 1, 3, 5)).named(name)(x)
    return reshaped(x, [images, height // 2, width // 2, 4 * channels])


def _weights_for_cells(weights: Tensor) -> Tensor:
    filters, channels, height, width = weights.sizes
    split = np.asarray(weights.value).reshape(filters, channels, height // 2, 2, width // 2, 2)
    by_cell = split.transpose(0, 1, 3, 5, 2, 4)
    return Constant(by_cell.reshape(filters, 4 * channels, height // 2, width // 2))


def _rois_of_nhwc(node: Node) -> Tensor | None:
    """Roi pooling has channels in the lanes, so it reads NHWC maps as they are if a pixel fills a vector."""
    *maps, rois = node.operands
    channels = maps[0].shape[1]
    if isinstance(channels, int) and channels >= LANES and any(map(has_nhwc, maps)):
        return RoisOfChannelsLast(layer=node.op)(*map(in_nhwc, maps), rois)
    return None

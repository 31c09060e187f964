"""Joins layers, so that what passes between them stays in registers or in cache."""

from collections.abc import Callable
from typing import TypeGuard

from graphrt import Graph, Node, Op, ops
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt_numba.functions.depthwise import BAND_FLOATS, is_usual
from graphrt_numba.functions.elementwise import activation_of
from graphrt_numba.functions.matrices import has_plain_bias
from graphrt_numba.functions.sliding import CONVOLUTIONS, is_channelwise
from graphrt_numba.fused import Activated, ChannelsLast, Separable
from graphrt_numba.kernels.vectors import Activation


def fuse_epilogues(graph: Graph, is_mine: Callable[[Node], bool]) -> Graph:
    """Do an Add and an activation that follow a convolution while its sums are still in registers."""

    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        activation = activation_of(node)
        if not (activation or isinstance(node.op, ops.Add)) or not is_mine(node):
            return None
        # Of two convolutions, the later takes the Add, so that neither is delayed.
        for y in sorted(node.operands, key=lambda tensor: -tensor.node.serial if tensor.node else 0):
            if y.node and read_once(y) and is_mine(y.node):
                fused = _activated(y.node, activation) if activation else _with_residual(y.node, node)
                if fused:
                    return fused.outputs
        return None

    return rewrite(graph, rule)


def _is_open_convolution(op: Op) -> TypeGuard[ChannelsLast]:
    return isinstance(op, ChannelsLast) and isinstance(op.layer, CONVOLUTIONS) and op.activation is None


def _activated(layer: Node, activation: Activation) -> Node | None:
    if isinstance(layer.op, ops.Gemm) and has_plain_bias(layer):
        return Node(Activated(layer=layer.op, activation=activation), layer.inputs, layer.site)
    return (
        Node(layer.op.replace(activation=activation), layer.inputs, layer.site)
        if _is_open_convolution(layer.op)
        else None
    )


def _with_residual(conv: Node, add: Node) -> Node | None:
    y = conv.outputs[0]
    other = add.operands[add.operands[0] is y]
    if not _is_open_convolution(conv.op) or conv.input("residual") or other.shape != y.shape:
        return None
    is_dense = not is_channelwise(conv.op.layer, conv.operands[1].shape)
    return conv.with_inputs([*conv.operands[:2], conv.input("bias"), other]) if is_dense else None


def fuse_separable(graph: Graph, is_mine: Callable[[Node], bool]) -> Graph:
    """A depthwise convolution and the pointwise one after it, where the map between them is large."""

    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        second, between = node.op, node.operands[0] if node.operands else None
        if not (
            isinstance(second, ChannelsLast) and between and between.node and between.is_static and read_once(between)
        ):
            return None
        source, pointwise = between.node, second.layer
        if not (isinstance(source.op, ChannelsLast) and isinstance(first := source.op.layer, ops.Conv)):
            return None
        shape = source.operands[1].room
        across = shape[3], (first.strides or (1,))[-1], (first.dilations or (1,))[-1]
        is_depthwise = is_channelwise(first, shape) and is_usual(*across, shape[0])
        is_pointwise = isinstance(pointwise, ops.Conv) and node.operands[1].room[1:] == (shape[0], 1, 1)
        if not (
            is_depthwise
            and is_pointwise
            and not any(vars(pointwise)["pads"])
            and max((1, *vars(pointwise)["strides"])) == 1
        ):
            return None
        if between.nbytes < 4 * 3 * BAND_FLOATS:
            return None
        inputs = [source.operands[0], *[*node.inputs, None, None][1:4], *source.operands[1:]]
        return Node(Separable(layer=second, first=source.op), inputs, node.site).outputs

    return rewrite(graph, rule)

"""This backend's rewrites: NHWC between Transposes, which the core cancels in pairs, and fused epilogues."""

from collections.abc import Callable
from typing import TypeGuard

import numpy as np

from graphrt import Constant, Graph, Node, Op, Tensor, ops
from graphrt.passes.fold_affine import as_affine
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt_numba.functions.elementwise import ELEMENTWISE, activation_of
from graphrt_numba.functions.matrices import has_plain_bias
from graphrt_numba.functions.rois import READ_CHANNELS_LAST
from graphrt_numba.functions.sliding import CONVOLUTIONS, LAYERS, is_channelwise
from graphrt_numba.fused import Activated, ChannelsLast, RoisOfChannelsLast
from graphrt_numba.kernels.vectors import Activation
from graphrt_numba.simd import LANES

_TO_LAST, _TO_FIRST = ops.Transpose(perm=(0, 2, 3, 1)), ops.Transpose(perm=(0, 3, 1, 2))


def _is_transposed(tensor: Tensor) -> bool:
    """Whether an NHWC form of the tensor is at hand."""
    return tensor.node is not None and tensor.node.op == _TO_FIRST


def _last(tensor: Tensor) -> Tensor:
    if tensor.node and _is_transposed(tensor):
        return tensor.node.operands[0]
    if tensor.value is not None:
        return Constant(np.moveaxis(tensor.value.reshape((1,) * (4 - tensor.rank) + tensor.sizes), 1, 3), tensor.dtype)
    return _TO_LAST.named(f"{tensor.name}:nhwc")(tensor)


def _on_channels_last(node: Node) -> Op | None:
    """The same op for transposed operands, if it has no layout of its own."""
    op = node.op
    if isinstance(op, ops.Concat | ops.Softmax):
        return op.replace(axis=(0, 3, 1, 2)[op.axis])
    if isinstance(op, ops.L2Normalize) and sorted(axis % 4 for axis in op.axes) in ([1], [2, 3], [1, 2, 3]):
        return op.replace(axes=[(0, 3, 1, 2)[axis] for axis in op.axes])
    return op if isinstance(op, ELEMENTWISE) else None


def to_channels_last(graph: Graph, is_mine: Callable[[Node], bool]) -> Graph:
    def convert(node: Node) -> Tensor | None:
        x, *parameters = node.operands
        if isinstance(node.op, LAYERS):
            # A first layer reads a picture's few planes as they are.
            is_dense = not is_channelwise(node.op, parameters[0].shape if parameters else ())
            planar = (
                is_dense
                and isinstance(node.op, ops.Conv)
                and not _is_transposed(x)
                and isinstance(x.shape[1], int)
                and x.shape[1] < LANES
            )
            return ChannelsLast(layer=node.op, planar_input=planar)(x if planar else _last(x), *parameters)
        if not any(map(_is_transposed, node.operands)):
            return None
        if isinstance(node.op, ops.BatchNormalization) and (affine := as_affine(node)):
            return ops.Add()(ops.Mul()(_last(x), Constant(affine[1])), Constant(affine[2]))
        op = _on_channels_last(node)
        if op is None or not all(tensor.rank == 4 or tensor.value is not None for tensor in node.operands):
            return None
        return Node(op, [tensor and _last(tensor) for tensor in node.inputs], node.site).outputs[0]

    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        if isinstance(node.op, READ_CHANNELS_LAST) and is_mine(node):
            *maps, rois = node.operands
            is_wide = isinstance(channels := maps[0].shape[1], int) and channels >= LANES
            if is_wide and any(map(_is_transposed, maps)):
                return RoisOfChannelsLast(layer=node.op)(*map(_last, maps), rois)
        y = convert(node) if node.outputs[0].rank == 4 and is_mine(node) else None
        return y and _TO_FIRST.named(f"{node.name}:nchw")(y)

    with np.errstate(all="ignore"):
        return rewrite(graph, rule)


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

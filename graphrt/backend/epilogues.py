"""Does what follows a convolution while its sums are still at hand: an Add, an activation, a scale and a shift."""

from collections.abc import Callable

import numpy as np

from graphrt import ops
from graphrt.backend.channels_last import ChannelsLast
from graphrt.backend.params.elementwise import Activation, activation_of
from graphrt.backend.params.sliding import CONVOLUTION_OPS
from graphrt.graph import Graph
from graphrt.op import Node, Op
from graphrt.passes.fold_affine import as_affine, is_moderate
from graphrt.passes.nodes import rebuilt
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt.tensor import Tensor


class ActivatedGemm(Op, private=True):
    """`activation(layer(a, b, c))`. A backend declares a private subclass."""

    layer: ops.Gemm
    activation: Activation

    @property
    def label(self) -> str:
        return self.layer.op_name

    def infer(self, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
        return self.layer.infer(a, b, c)


def fuse_epilogues(
    graph: Graph,
    is_mine: Callable[[Node], bool],
    kind: type[ChannelsLast],
    gemm_kind: type[ActivatedGemm] | None = None,
) -> Graph:
    """Into the convolutions of this `kind`, and with a `gemm_kind` into Gemms, where the backend accepts the result."""

    def joined(layer: Node, node: Node, activation: Activation | None) -> Node | None:
        """`layer` with the `node` after it, of which `activation` is the form as an epilogue."""
        op = layer.op
        if isinstance(op, kind) and isinstance(op.layer, CONVOLUTION_OPS) and not op.residual_is_last:
            if activation:
                return None if op.activation else rebuilt(layer, op.replace(activation=activation))
            return _rescaled(op, layer, node) or _with_residual(op, layer, node)
        if isinstance(op, ops.Gemm) and gemm_kind and activation:
            return rebuilt(layer, gemm_kind(layer=op, activation=activation))
        return None

    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        activation = activation_of(node)
        if not (activation or isinstance(node.op, ops.Add | ops.Sub | ops.Mul | ops.Div)) or not is_mine(node):
            return None
        producers = [x.node for x in node.operands if x.node and read_once(x) and is_mine(x.node)]
        # Of two convolutions, the later takes the Add, so that neither is delayed.
        for layer in sorted(producers, key=lambda producer: producer.serial, reverse=True):
            fused = joined(layer, node, activation)
            if fused and is_mine(fused):
                return fused.outputs
        return None

    if not any(isinstance(node.op, (kind, ops.Gemm)) for node in graph.nodes):
        return graph
    with np.errstate(all="ignore"):
        return rewrite(graph, rule)


def _rescaled(op: ChannelsLast, layer: Node, node: Node) -> Node | None:
    """With a node after the activation that has one scale and one shift for all channels."""
    affine = as_affine(node)
    if op.activation is None or affine is None:
        return None
    if affine.scale.size != 1 or affine.shift.size != 1:
        return None
    scale = op.activation.scale * affine.scale.item()
    shift = op.activation.shift * affine.scale.item() + affine.shift.item()
    if not is_moderate(scale, shift):
        return None
    return rebuilt(layer, op.replace(activation=op.activation._replace(scale=scale, shift=shift)))


def _with_residual(op: ChannelsLast, layer: Node, add: Node) -> Node | None:
    """With an Add of another map of the same shape."""
    if not isinstance(add.op, ops.Add):
        return None
    y = layer.outputs[0]
    first, second = add.operands
    residual = second if first is y else first
    if layer.input("residual") or residual.shape != y.shape or not op.takes_residual(layer):
        return None
    return rebuilt(layer, op.replace(residual_is_last=op.activation is not None), residual=residual)

"""Does the Add and the activation that follow a convolution while its sums are still in registers."""

from collections.abc import Callable

from graphrt import ops
from graphrt.backend.channels_last import ChannelsLast
from graphrt.backend.params.elementwise import activation_of
from graphrt.backend.params.sliding import CONVOLUTION_OPS
from graphrt.graph import Graph
from graphrt.op import Node
from graphrt.passes.nodes import rebuilt
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite


def fuse_epilogues(graph: Graph, is_mine: Callable[[Node], bool], kind: type[ChannelsLast]) -> Graph:
    """Into the convolutions that `to_channels_last` made of this `kind`, where the backend accepts the result."""

    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        activation = activation_of(node)
        if not (activation or isinstance(node.op, ops.Add)) or not is_mine(node):
            return None
        producers = [x.node for x in node.operands if x.node and read_once(x)]
        # Of two convolutions, the later takes the Add, so that neither is delayed.
        for layer in sorted(producers, key=lambda producer: producer.serial, reverse=True):
            op = layer.op
            if not (isinstance(op, kind) and isinstance(op.layer, CONVOLUTION_OPS) and op.activation is None):
                continue
            fused = rebuilt(layer, op.replace(activation=activation)) if activation else _with_residual(op, layer, node)
            if fused and is_mine(fused):
                return fused.outputs
        return None

    return rewrite(graph, rule) if any(isinstance(node.op, kind) for node in graph.nodes) else graph


def _with_residual(op: ChannelsLast, layer: Node, add: Node) -> Node | None:
    y = layer.outputs[0]
    first, second = add.operands
    residual = second if first is y else first
    if layer.input("residual") or residual.shape != y.shape or not op.takes_residual(layer):
        return None
    return rebuilt(layer, op, residual=residual)

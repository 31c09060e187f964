"""Joins layers, so that what passes between them stays in registers or in cache. `methods.py` says where that pays."""

from collections.abc import Callable
from typing import cast

from graphrt import Graph, Node, Op
from graphrt.passes.nodes import rebuilt, required_input
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt_numba.layers import methods
from graphrt_numba.layers.fused import ChannelsLast, ConvOfPieces, Separable
from graphrt_numba.layers.pieces import Join


def _has(graph: Graph, kind: type[Op]) -> bool:
    return any(isinstance(node.op, kind) for node in graph.nodes)


def fuse_separable(graph: Graph, is_mine: Callable[[Node], bool]) -> Graph:
    """Join a depthwise convolution and the pointwise one after it."""

    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        if not isinstance(node.op, ChannelsLast):
            return None
        between = required_input(node, "x")
        depthwise = between.node
        if depthwise is None or not read_once(between) or not methods.runs_in_bands(depthwise, node):
            return None
        return rebuilt(
            node,
            Separable(depthwise=cast(ChannelsLast, depthwise.op), pointwise=node.op),
            x=depthwise.input("x"),
            depthwise_weights=depthwise.input("weights"),
            depthwise_bias=depthwise.input("bias"),
        ).outputs

    return rewrite(graph, rule) if _has(graph, ChannelsLast) else graph


def read_pieces(graph: Graph, is_mine: Callable[[Node], bool]) -> Graph:
    """Let 1x1 layers read the pieces of a Join where they lie, if that leaves it no reader."""
    spared = _joins_to_spare(graph)

    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        join = node.operands[0].node if node.operands else None
        if join is None or join.name not in spared:
            return None
        op = ConvOfPieces(join=cast(Join, join.op), **node.op.attributes)
        others = [node.input(parameter.name) for parameter in node.op.input_parameters()[1:]]
        return Node(op, [join.operands[0], *others, *join.operands], node.site).outputs

    return rewrite(graph, rule) if spared else graph


def _joins_to_spare(graph: Graph) -> set[str]:
    """They go by name, since a rewrite may make any node anew."""
    needed_whole = set(graph.outputs.values())
    for node in graph.nodes:
        needed_whole.update(node.operands[1:] if methods.can_read_pieces(node) else node.operands)
    joins = [node for node in graph.nodes if isinstance(node.op, Join) and node.outputs[0] not in needed_whole]
    return {graph.node_names[join] for join in joins}

"""Saves the copy that a Join makes, where only 1x1 layers read it. `methods.py` says where that pays."""

from collections.abc import Callable
from typing import cast

from graphrt import Graph, Node
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt_numba.layers import methods
from graphrt_numba.layers.fused import ConvOfPieces
from graphrt_numba.layers.pieces import Join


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

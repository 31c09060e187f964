"""Rewrites that help every backend. They produce only ordinary ops."""

from graphrt import ops
from graphrt.graph import Graph
from graphrt.op import Node
from graphrt.passes.nodes import reshaped
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt.tensor import Tensor


def simplify(graph: Graph) -> Graph:
    """Drop identities, and merge, share or cancel Transposes."""
    transposed: dict[tuple[Tensor, tuple[int, ...]], Tensor] = {}

    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        if isinstance(node.op, ops.Identity):
            return node.operands[0]
        if not isinstance(node.op, ops.Transpose):
            return None
        x = node.operands[0]
        order = node.op.order(x.rank)
        if x.node and isinstance(x.node.op, ops.Transpose):
            earlier = x.node.op.order(x.rank)
            order = tuple(earlier[axis] for axis in order)
            x = x.node.operands[0]
        if order == tuple(range(x.rank)):
            return x
        if (x, order) not in transposed:
            is_as_it_was = x is node.operands[0] and node.op.perm == order
            transposed[x, order] = node.outputs[0] if is_as_it_was else ops.Transpose(perm=order)(x)
        return transposed[x, order]

    return rewrite(graph, rule)


def reshape_for_transpose(node: Node) -> Tensor | None:
    """A Transpose that only moves axes of size 1 moves no data.

    This must come after all passes, since a Reshape can no longer cancel the Transpose that undoes it.
    """
    if not isinstance(node.op, ops.Transpose) or not node.outputs[0].is_static:
        return None
    x = node.operands[0]
    moved = [axis for axis in node.op.order(x.rank) if x.shape[axis] != 1]
    if moved != sorted(moved):
        return None
    return reshaped(x, node.outputs[0].sizes)

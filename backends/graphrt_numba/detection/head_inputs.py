"""Lets a PlainDecode read the class logits where the convolutions leave them.

A YOLO export ends with `Concat(boxes, Sigmoid(Transpose(logits)), extras)`. The head gets those three apart instead.
That saves three passes over all the scores, and shows `needs.py` that the scores do not wait for the boxes.
"""

import itertools
from collections.abc import Callable, Sequence

from graphrt import Graph, Node, Tensor, ops
from graphrt.backend.layout import SWAP_NCL_NLC, nlc_behind
from graphrt.passes.nodes import reshaped
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt.tensor import FLOAT


def separate_head_inputs(graph: Graph, is_mine: Callable[[Node], bool]) -> Graph:
    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        if not isinstance(node.op, ops.Split | ops.PlainDecode):
            return None
        x = node.operands[0]
        if not (x.is_static and x.nbytes and x.rank == 3 and read_once(x) and is_mine(node)):
            return None
        if isinstance(node.op, ops.Split):
            return _never_joined(node.op, node)
        return _reading_logits(node.op, node, is_mine)

    if not any(isinstance(node.op, ops.PlainDecode) for node in graph.nodes):
        return graph
    return rewrite(graph, rule)


def _reading_logits(op: ops.PlainDecode, node: Node, is_mine: Callable[[Node], bool]) -> Sequence[Tensor] | None:
    fields = ["box", "classes", "extras"] if op.extras else ["box", "classes"]
    if (op.layout, op.scores, list(op.contents)) != ("NCHW", "probabilities", ["+".join(fields)]):
        return None
    concat = node.operands[0].node
    if concat and concat.op == ops.Cast(to="float32") and concat.operands[0].dtype == FLOAT:
        concat = concat.operands[0].node  # An export in half precision ends with such a Cast.
    if not (concat and isinstance(concat.op, ops.Concat) and concat.op.axis % 3 == 1):
        return None
    if len(concat.operands) != len(fields) or not all(x.is_static for x in concat.operands):
        return None
    boxes, scores, *extras = concat.operands
    if boxes.sizes[1] != 4 or sum(x.sizes[1] for x in extras) != op.extras:
        return None
    if not (scores.node and isinstance(scores.node.op, ops.Sigmoid) and is_mine(scores.node) and is_mine(concat)):
        return None
    logits = nlc_behind(scores.node.operands[0])
    if logits is None:
        return None
    head = op.replace(contents=fields, layout="NHWC", scores="logits")
    return Node(head, [SWAP_NCL_NLC(boxes), logits, *map(SWAP_NCL_NLC, extras)], node.site).outputs


def _never_joined(op: ops.Split, node: Node) -> list[Tensor] | None:
    """Older exports join each level's boxes and classes, then join the levels, and then split the two again."""
    rows = nlc_behind(node.operands[0])
    if rows is None or op.axis % 3 != 1 or not all(y.is_static for y in node.outputs):
        return None
    ends = itertools.accumulate((y.sizes[1] for y in node.outputs), initial=0)
    parts = [_values(rows, start, stop) for start, stop in itertools.pairwise(ends)]
    return [SWAP_NCL_NLC(part) for part in parts if part] if all(parts) else None


def _values(x: Tensor, start: int, stop: int) -> Tensor | None:
    """`x[..., start:stop]`, if that was a tensor of its own before a Concat."""
    if (start, stop) == (0, x.sizes[-1]):
        return x
    node = x.node
    if node is None or not all(operand.is_static for operand in node.operands):
        return None
    if isinstance(node.op, ops.Reshape) and node.operands[0].sizes[-1:] == x.sizes[-1:]:
        part = _values(node.operands[0], start, stop)
        return part and reshaped(part, [*x.sizes[:-1], stop - start])
    if not isinstance(node.op, ops.Concat):
        return None
    if node.op.axis % x.rank < x.rank - 1:
        parts = [_values(operand, start, stop) for operand in node.operands]
        return node.op(*(part for part in parts if part)) if all(parts) else None
    first = 0
    for operand in node.operands:
        if (first, first + operand.sizes[-1]) == (start, stop):
            return operand
        first += operand.sizes[-1]
    return None

"""Joins a head with the NMS that follows it, and a DetectionPostProcess with the DequantizeLinear nodes before it."""

from collections.abc import Callable

from graphrt import Graph, Node, ops
from graphrt.ops.heads import HEADS
from graphrt.passes.nodes import rebuilt, required_input
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt_numba.detection.fused import PostProcessOfBytes, Suppressed
from graphrt_numba.quantized.grid import as_stored


def fuse_suppression(graph: Graph, is_mine: Callable[[Node], bool]) -> Graph:
    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        if not (isinstance(node.op, ops.MulticlassNMS) and is_mine(node)):
            return None
        head = node.operands[0].node
        if not (head and isinstance(head.op, HEADS) and is_mine(head) and all(map(read_once, node.operands))):
            return None
        has_landmarks = node.inputs == head.outputs
        if not has_landmarks and node.inputs != head.outputs[:-1]:
            return None
        fused = Suppressed(layer=node.op, head=head.op, has_landmarks=has_landmarks)
        return Node(fused, head.inputs, node.site).outputs

    if not any(isinstance(node.op, ops.MulticlassNMS) for node in graph.nodes):
        return graph
    return rewrite(graph, rule)


def post_process_bytes(graph: Graph, is_mine: Callable[[Node], bool]) -> Graph:
    """A DetectionPostProcess needs few of its inputs' values as floats, so it converts those itself."""

    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        if not (isinstance(node.op, ops.DetectionPostProcess) and is_mine(node)):
            return None
        encodings, encodings_grid = as_stored(required_input(node, "box_encodings"), is_mine)
        scores, scores_grid = as_stored(required_input(node, "scores"), is_mine)
        if not (encodings_grid or scores_grid):
            return None
        fused = PostProcessOfBytes(layer=node.op, encodings_grid=encodings_grid, scores_grid=scores_grid)
        return rebuilt(node, fused, box_encodings=encodings, scores=scores).outputs

    if not any(isinstance(node.op, ops.DetectionPostProcess) for node in graph.nodes):
        return graph
    return rewrite(graph, rule)

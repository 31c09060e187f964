from collections.abc import Callable, Iterator
from typing import Annotated

import numpy as np

from graphrt import Graph, Node, Op, Tensor
from graphrt.backend import Above, Backend, expect, from_numpy, rewrite
from graphrt.testing import Sample


class MirrorBoxes(Op):
    """Maps boxes `[R, 4]` that were found in a mirrored picture back to the original."""

    width: Annotated[float, Above(0), "of the picture"]

    def infer(self, boxes: Tensor) -> Tensor:
        return Tensor(expect(boxes, "boxes", ("R", 4)))


def mirror_boxes(op: MirrorBoxes, boxes: np.ndarray) -> np.ndarray:
    x1, y1, x2, y2 = boxes.T
    return np.column_stack([op.width - x2, y1, op.width - x1, y2])


def cancel_pairs(graph: Graph, is_mine: Callable[[Node], bool]) -> Graph:
    def rule(node: Node, read_once: Callable[[Tensor], bool]) -> Tensor | None:
        first = node.operands[0].node if isinstance(node.op, MirrorBoxes) else None
        return first.operands[0] if first and first.op == node.op else None

    return rewrite(graph, rule)


def samples() -> Iterator[Sample]:  # The reference backend lacks this op, so its results are worked out by hand.
    yield Sample(MirrorBoxes(width=100), np.array([[10, 20, 30, 40]], np.float32), expected=[[[70, 20, 90, 40]]])


backend = Backend("mirror", functions={MirrorBoxes: from_numpy(mirror_boxes)}, passes=[cancel_pairs], samples=samples)

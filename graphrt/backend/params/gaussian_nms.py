"""Probabilistic IoU falls as the Bhattacharyya distance D grows, so a threshold on one is a threshold on the other.

    iou = 1 - sqrt(1 - exp(-max(D, EPSILON)) + EPSILON)
    D = separation + log(mismatch) / 2

`separation` grows with the distance between the centres; `mismatch` is 1 for equal shapes, and more for others.
Backends test `mismatch < exp(2 * (distance_limit - separation))`, as they share an `exp` that gives the same bits.
"""

import math
from typing import NamedTuple

from graphrt import ops
from graphrt.backend.params.suppression import limit
from graphrt.op import Node

EPSILON = 1e-7
"""Ultralytics adds this wherever it divides, or takes a logarithm or a root."""


class GaussianParams(NamedTuple):
    classes: int
    background: int
    score_threshold: float
    distance_limit: float
    """A smaller Bhattacharyya distance suppresses."""
    top_k: int
    keep_top_k: int
    one_group: bool
    """All classes suppress each other, and `top_k` counts their candidates together."""
    sort_by_class: bool


def distance_limit(iou_threshold: float) -> float:
    distance = -math.log(1 + EPSILON - (1 - iou_threshold) ** 2)
    return distance if distance > EPSILON else -math.inf


def gaussian_params(op: ops.GaussianNMS, node: Node) -> GaussianParams:
    return GaussianParams(
        classes=node.operands[1].sizes[-1],
        background=op.background_label,
        score_threshold=op.score_threshold,
        distance_limit=distance_limit(op.iou_threshold),
        top_k=limit(op.nms_top_k),
        keep_top_k=limit(op.keep_top_k),
        one_group=op.class_agnostic,
        sort_by_class=op.sort_by == "class",
    )

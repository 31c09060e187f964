"""Parameters of DetectionPostProcess."""

from typing import NamedTuple

import numpy as np

from graphrt import ops
from graphrt.backend.params.suppression import NmsRules, float32_before
from graphrt.op import Node


class PostProcessParams(NamedTuple):
    nms: NmsRules
    score_threshold: float
    """A candidate scores more than this, which is the float32 before the node's own threshold."""
    classes: int
    first_class: int
    """The column of class 0 in the scores: 1 if there is a background."""
    by_class: bool
    """Regular NMS: each class has its own. Otherwise an anchor stands for its best class."""
    most: int
    """Detections of an image."""
    most_of_class: int
    rows_per_detection: int
    rows: int
    """Of an image, with the padding."""
    scale_y: float
    scale_x: float
    scale_height: float
    scale_width: float


def post_process_params(op: ops.DetectionPostProcess, node: Node) -> PostProcessParams:
    scale_y, scale_x, scale_height, scale_width = np.array(op.scales, np.float32).tolist()
    return PostProcessParams(
        nms=NmsRules(op.iou_threshold),
        score_threshold=float32_before(op.score_threshold),
        classes=op.num_classes,
        first_class=node.operands[1].sizes[2] - op.num_classes,
        by_class=op.use_regular_nms,
        most=op.max_detections,
        most_of_class=min(op.detections_per_class, op.max_detections) if op.use_regular_nms else op.max_detections,
        rows_per_detection=1 if op.use_regular_nms else op.max_classes_per_detection,
        rows=op.max_detections * op.max_classes_per_detection,
        scale_y=scale_y,
        scale_x=scale_x,
        scale_height=scale_height,
        scale_width=scale_width,
    )

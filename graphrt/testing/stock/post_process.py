"""Samples of DetectionPostProcess."""

from collections.abc import Iterator

import numpy as np

from graphrt import ops
from graphrt.testing.samples import Sample
from graphrt.testing.stock.values import ABOVE_ALL_SCORES, Values
from graphrt.testing.stock.variants import variants


def samples() -> Iterator[Sample]:
    values = Values()
    corners = values.crowded_boxes(23)
    anchors = np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])
    encodings = values.normal(2, 23, 4)
    scores = values.positive(2, 23, 4)
    inputs = [encodings, scores, anchors]
    fast = ops.DetectionPostProcess(num_classes=3, score_threshold=0.3, iou_threshold=0.3)
    yield from variants(
        fast,
        inputs,
        "use_regular_nms",
        num_classes=4,
        score_threshold=ABOVE_ALL_SCORES,
        max_detections=2,
        max_classes_per_detection=2,
        scales=[8, 6, 4, 3],
    )
    regular = fast.replace(use_regular_nms=True)
    yield Sample(regular.replace(detections_per_class=2), *inputs)
    yield Sample(fast, values.normal(2, 23, 6), scores, anchors)
    # Scores that were bytes tie often, with each other and with the threshold.
    coarse_scores = np.round(scores * 4) / 4
    for op in (fast, regular):
        yield Sample(op.replace(score_threshold=0.75), encodings, coarse_scores, anchors)

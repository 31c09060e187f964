"""Samples of the op that chooses among rotated boxes by their Gaussians."""

from collections.abc import Iterator

import numpy as np

from graphrt import ops
from graphrt.testing.samples import Sample
from graphrt.testing.stock.values import ABOVE_ALL_SCORES, Values
from graphrt.testing.stock.variants import variants


def samples() -> Iterator[Sample]:
    values = Values()
    boxes = values.crowded_boxes(2, 23)
    scores = values.positive(2, 23, 3)
    extras = values.normal(2, 23, 3)
    op = ops.GaussianNMS(score_threshold=0.3, iou_threshold=0.7)
    yield from variants(
        op, [boxes, scores, None, extras], "sort_by", "class_agnostic", nms_top_k=3, keep_top_k=4, background_label=1
    )
    yield Sample(op, values.crowded_boxes(2, 23, 3).reshape(2, 23, 12), scores, None, extras)
    joined_rows = [values.boxes(7), values.positive(7, 3), np.array([4, 3], np.int32), values.normal(7, 1)]
    yield from variants(op, joined_rows, score_threshold=ABOVE_ALL_SCORES)

"""Samples of the ops that choose among overlapping boxes."""

from collections.abc import Iterator

import numpy as np

from graphrt import ops
from graphrt.testing.samples import Sample
from graphrt.testing.stock.values import ABOVE_ALL_SCORES, Values
from graphrt.testing.stock.variants import variants


def samples() -> Iterator[Sample]:
    yield from _detection_output(Values())
    yield from _multiclass(Values())
    yield from _selections(Values())


def _detection_output(values: Values) -> Iterator[Sample]:
    loc = values.normal(2, 23 * 4)
    conf = values.positive(2, 23 * 3)
    corners = values.crowded_boxes(23).ravel() - 2  # Some reach out of an image of 20 x 20.
    variances = np.full(23 * 4, 0.1, np.float32)
    priors = np.stack([corners / 20, variances])[None]
    priors_in_pixels = np.stack([corners, variances])[None]
    op = ops.DetectionOutput(num_classes=3, score_threshold=0.3, iou_threshold=0.3)
    yield from variants(
        op,
        [loc, conf, priors],
        "sort_by",
        "code_type",
        "variance_encoded_in_target",
        "clip_before_nms",
        "clip_after_nms",
        "decrease_label_id",
        score_threshold=ABOVE_ALL_SCORES,
        nms_top_k=3,
        keep_top_k=4,
        background_label=-1,
    )
    yield Sample(op.replace(iou_threshold=0.7, eta=0.8), loc, conf, priors)
    yield Sample(op.replace(num_classes=2), loc, values.positive(2, 23 * 2), priors)
    yield Sample(op.replace(share_location=False), values.normal(2, 23 * 3 * 4), conf, priors)
    yield from variants(op.replace(normalized=False, image_size=[20, 24]), [loc, conf, priors_in_pixels], "dialect")


def _multiclass(values: Values) -> Iterator[Sample]:
    boxes = values.crowded_boxes(2, 23)
    scores = values.positive(2, 23, 3)
    op = ops.MulticlassNMS(score_threshold=0.3, iou_threshold=0.3)
    yield from variants(
        op,
        [boxes, scores],
        "sort_by",
        "method",
        "pixel_offset",
        "class_agnostic",
        nms_top_k=3,
        keep_top_k=4,
        background_label=1,
        min_size=10,
    )
    yield Sample(op.replace(iou_threshold=0.7, eta=0.8), boxes, scores)
    yield Sample(op.replace(method="soft_gaussian", sigma=0.2), boxes, scores)
    yield from variants(op.replace(method="matrix_gaussian", sigma=0.2), [boxes, scores], post_threshold=0.4)
    joined_rows = [values.boxes(7), values.positive(7, 3), np.array([4, 3], np.int32)]
    yield from variants(op, joined_rows, score_threshold=ABOVE_ALL_SCORES)
    with_landmarks = [boxes, scores, None, values.normal(2, 23, 4)]
    yield from variants(op.replace(method="weighted"), with_landmarks, score_threshold=ABOVE_ALL_SCORES)


def _selections(values: Values) -> Iterator[Sample]:
    boxes = values.crowded_boxes(2, 23)
    scores = values.positive(2, 3, 23)
    plain = ops.NonMaxSuppression(max_output_boxes_per_class=9, score_threshold=0.3, iou_threshold=0.3)
    yield from variants(
        plain, [boxes, scores], "center_point_box", max_output_boxes_per_class=2, score_threshold=ABOVE_ALL_SCORES
    )
    # These inputs override the attributes.
    yield Sample(plain, boxes, scores, [2])
    yield Sample(plain, boxes, scores, None, [0.6], [0.7])
    rotated_boxes = np.concatenate([boxes, values.normal(2, 23, 1)], axis=-1)
    yield from variants(
        ops.NMSRotated(max_output_boxes_per_class=9, score_threshold=0.3, iou_threshold=0.3),
        [rotated_boxes, scores],
        "clockwise",
        max_output_boxes_per_class=2,
        score_threshold=ABOVE_ALL_SCORES,
    )

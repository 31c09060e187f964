"""DetectionOutput, MulticlassNMS and NonMaxSuppression."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphrt import Node, Op, ops
from graphrt.backend import Context, Factory
from graphrt.backend.checks import check_counts, check_iou_threshold
from graphrt.backend.function_helpers import create_detection_output, create_multiclass_nms, create_non_max_suppression
from graphrt.backend.params.suppression import BoxForm, DetectionOutputParams, MulticlassParams, NmsParams, NmsRules
from graphrt_opencl.detection.selection import Boxes, SelectingFunction, foreground_classes, refuse_too_many
from graphrt_opencl.programs import Kernel
from graphrt_opencl.structs import struct

_OFFER_PRIORS = Kernel("detection_output.cl", "offer_priors")
_WRITE_PRIOR_DETECTIONS = Kernel("detection_output.cl", "write_prior_detections")
_OFFER_SCORES = Kernel("multiclass_nms.cl", "offer_scores")
_WRITE_CLASS_DETECTIONS = Kernel("multiclass_nms.cl", "write_class_detections")
_OFFER_BOXES = Kernel("non_max_suppression.cl", "offer_boxes")
_WRITE_SELECTED = Kernel("non_max_suppression.cl", "write_selected")


class DetectionOutput(SelectingFunction):
    def __init__(self, params: DetectionOutputParams, node: Node, context: Context) -> None:
        super().__init__(node, context)
        loc, conf, priors = node.operands
        detections, _ = node.outputs
        selection = params.selection
        prior_sets, prior_planes, prior_values = priors.sizes
        prior_count = prior_values // 4
        boxes_per_prior = 1 if params.share_location else selection.classes
        box_count = self.images * prior_count * boxes_per_prior
        # With one top k a prior offers only its best class, so one place for each is still enough.
        lists_per_image = 1 if selection.one_top_k else foreground_classes(selection)
        settings = struct(
            images=self.images,
            priors=prior_count,
            classes=selection.classes,
            background=selection.background,
            lists_per_image=lists_per_image,
            boxes_per_prior=boxes_per_prior,
            prior_planes=prior_planes,
            has_priors_per_image=prior_sets > 1,
            has_variances=params.has_variances,
            corner_coded=params.corner_coded,
            best_class_only=params.best_class_only,
            clip_before=params.clip_before,
            clip_after=params.clip_after,
            score_threshold=float(selection.score_threshold),
            offset=float(selection.nms.offset),
            prior_width=float(params.prior_width),
            prior_height=float(params.prior_height),
            max_x=float(params.max_x),
            max_y=float(params.max_y),
        )

        corners = self.reserve(np.float32, box_count, 4)
        candidates = self.open_lists(lists_per_image, prior_count)
        self.for_each(_OFFER_PRIORS, box_count, loc, conf, priors, corners, *candidates.operands, settings)
        boxes = Boxes(corners, indices_per_box=selection.classes // boxes_per_prior)
        chosen = self.choose_detections(selection, candidates, boxes, prior_count)
        self.write_rows(_WRITE_PRIOR_DETECTIONS, chosen, conf, corners, detections, settings)


class MulticlassNms(SelectingFunction):
    def __init__(self, params: MulticlassParams, node: Node, context: Context) -> None:
        super().__init__(node, context)
        corners, scores = node.operands[:2]
        row_counts = node.input("row_counts")
        landmarks = node.input("landmarks")
        detections, indices, _ = node.outputs
        selection = params.selection
        self.checked = [] if row_counts is None else [row_counts]
        self._all_rows = math.prod(scores.sizes[:-1])
        most_rows = scores.sizes[-2]  # Of one image.
        boxes = Boxes(corners, indices_per_box=selection.classes if corners.sizes[-1] == 4 else 1)
        lists_per_image = 1 if selection.one_top_k else foreground_classes(selection)
        places_per_row = foreground_classes(selection) if selection.one_top_k else 1
        settings = struct(
            images=self.images,
            rows=self._all_rows,
            classes=selection.classes,
            background=selection.background,
            lists_per_image=lists_per_image,
            indices_per_box=boxes.indices_per_box,
            landmark_values=0 if landmarks is None else landmarks.sizes[-1],
            score_threshold=float(selection.score_threshold),
            offset=float(selection.nms.offset),
            min_size=float(params.min_size),
        )

        first_rows = None if row_counts is None else self.find_first_rows(row_counts)
        candidates = self.open_lists(lists_per_image, most_rows, places_per_row, first_rows)
        offered = *candidates.operands, self.report
        self.for_each(_OFFER_SCORES, math.prod(scores.sizes), corners, scores, first_rows, *offered, settings)
        chosen = self.choose_detections(selection, candidates, boxes, most_rows)
        self.write_rows(_WRITE_CLASS_DETECTIONS, chosen, corners, scores, landmarks, detections, indices, settings)

    def explain(self, arrays: list[NDArray[Any]]) -> None:
        check_counts(arrays[0], self._all_rows, "row_counts")


class NonMaxSuppression(SelectingFunction):
    def __init__(self, params: NmsParams, node: Node, context: Context) -> None:
        super().__init__(node, context)
        boxes, scores = node.operands[:2]
        given_limit = node.input("max_output_boxes_per_class")
        given_iou_threshold = node.input("iou_threshold")
        given_score_threshold = node.input("score_threshold")
        selected, _ = node.outputs
        _, classes, boxes_per_image = scores.sizes
        box_count = self.images * boxes_per_image
        self.checked = [] if given_iou_threshold is None else [given_iou_threshold]
        # The output's capacity already follows the limit, be that the attribute, a constant or not yet known.
        limit = selected.room[0] // max(self.images * classes, 1)

        corners = self.reserve(np.float32, box_count, 4)
        candidates = self.open_lists(classes, boxes_per_image)
        inputs = boxes, scores, given_iou_threshold, given_score_threshold
        outputs = corners, *candidates.operands, self.report
        settings = self.images, classes, boxes_per_image, params.form == BoxForm.CENTRES, float(params.score_threshold)
        self.for_each(_OFFER_BOXES, box_count, *inputs, *outputs, *settings)
        chosen = self.suppress(
            self.sort(candidates),
            Boxes(corners),
            NmsRules(params.iou_threshold),
            limit,
            given_limit=given_limit,
            given_threshold=given_iou_threshold,
        )
        self.write_rows(_WRITE_SELECTED, chosen, selected, classes, boxes_per_image)

    def explain(self, arrays: list[NDArray[Any]]) -> None:
        check_iou_threshold(arrays[0])


def _refuse_other_methods(node: Node) -> str | None:
    if isinstance(node.op, ops.MulticlassNMS) and node.op.method != "hard":
        return f"has only the method 'hard', not {node.op.method!r}"
    return refuse_too_many(node)


FUNCTIONS: dict[type[Op], Factory] = {
    ops.DetectionOutput: create_detection_output(DetectionOutput, refuse_too_many),
    ops.MulticlassNMS: create_multiclass_nms(MulticlassNms, _refuse_other_methods),
    ops.NonMaxSuppression: create_non_max_suppression(NonMaxSuppression, refuse_too_many),
}

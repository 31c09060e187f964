"""DetectionOutput and NonMaxSuppression, around ONNX's own NonMaxSuppression."""

import math
from collections.abc import Sequence

import numpy as np

from graphrt import ops
from graphrt.backend.params.suppression import DetectionOutputParams, Selection, detection_output_params
from graphrt.dims import Unknown
from graphrt.formats.calls import call, call_all, ints, reshape, take
from graphrt.formats.onnx.expansions.boxes import clipped, decoded
from graphrt.formats.onnx.expansions.common import Inexact, add, cast, divide, gather, multiply
from graphrt.formats.onnx.expansions.rows import grouped_order
from graphrt.op import Node, Op
from graphrt.tensor import INT64, Constant, Tensor


class NonMaxSuppression(Op, private=True):
    """ONNX's operator, which exists only to be written. Its rows are (image, class, box)."""

    center_point_box: int

    def infer(
        self,
        boxes: Tensor,
        scores: Tensor,
        max_output_boxes_per_class: Tensor | None = None,
        iou_threshold: Tensor | None = None,
        score_threshold: Tensor | None = None,
    ) -> Tensor:
        return Tensor((Unknown(), 3), INT64)


def non_max_suppression(op: ops.NonMaxSuppression, node: Node) -> Sequence[Tensor]:
    def input_or_attribute(name: str, attribute: float | None) -> Tensor | None:
        return node.input(name) or (None if attribute is None else Constant([attribute]))

    boxes, scores = node.operands[:2]
    selected = NonMaxSuppression(center_point_box=int(op.center_point_box))(
        boxes,
        scores,
        input_or_attribute("max_output_boxes_per_class", op.max_output_boxes_per_class),
        input_or_attribute("iou_threshold", op.iou_threshold),
        input_or_attribute("score_threshold", op.score_threshold),
    )
    # ONNX does not count each image's rows, so every row's image is compared with every image's number.
    image_count = gather(call(ops.Shape(), boxes), 0)
    image_numbers = call(ops.Range(), 0, image_count, 1)
    matches = call(ops.Equal(), take(selected, axis=1, start=0, stop=1), image_numbers)
    return selected, call(ops.ReduceSum(keepdims=False), cast(matches, "int32"), ints(0))


def detection_output(op: ops.DetectionOutput, node: Node) -> Sequence[Tensor]:
    """Image by image. A candidate is known by its place in the image's `conf`, which is `prior * classes + class`."""
    params = detection_output_params(op, node)
    _check_is_expressible(op, params)
    loc, conf, priors = node.operands
    limits = [params.max_x, params.max_y] * 2
    rows = []
    counts = []
    for image in range(loc.sizes[0]):
        # One set of priors may serve all images.
        boxes = _decoded_boxes(params, gather(loc, image), gather(priors, image % priors.sizes[0]))
        if params.clip_before:
            boxes = clipped(boxes, limits)
        scores = gather(conf, image)
        survivors = _survivors(params.selection, op.iou_threshold, boxes, scores)
        places, count = _best_of(params.selection, survivors, scores)
        if params.clip_after:
            boxes = clipped(boxes, limits)
        rows.append(_rows(image, places, boxes, scores, params.selection.classes))
        counts.append(cast(count, "int32"))
    return call(ops.Concat(axis=0), *rows), call(ops.Concat(axis=0), *counts)


def _check_is_expressible(op: ops.DetectionOutput, params: DetectionOutputParams) -> None:
    features = {
        "corner coding": params.corner_coded,
        "a box per class": not params.share_location,
        "eta": op.eta != 1,
        "a pixel offset": params.selection.nms.offset != 0,
        "decrease_label_id": params.best_class_only,
    }
    used = [name for name, is_used in features.items() if is_used]
    if used:
        raise Inexact(f"ONNX's NMS cannot follow {' or '.join(used)}")


def _decoded_boxes(params: DetectionOutputParams, loc: Tensor, priors: Tensor) -> Tensor:
    """`priors` has one row of corners, and perhaps one of variances."""
    prior_count = priors.sizes[1] // 4
    priors = reshape(priors, 0, prior_count, 4)
    anchors = divide(gather(priors, 0), [params.prior_width, params.prior_height] * 2)
    deltas = reshape(loc, prior_count, 4)
    if params.has_variances:
        deltas = multiply(deltas, gather(priors, 1))
    return decoded(anchors, deltas)


def _survivors(selection: Selection, iou_threshold: float, boxes: Tensor, scores: Tensor) -> Tensor:
    """The places of the candidates that suppression leaves. One that must not take part gets a score of -inf."""
    prior_count = boxes.sizes[0]
    by_class = call(ops.Transpose(), reshape(scores, prior_count, selection.classes))
    is_background = np.arange(selection.classes)[:, None] == selection.background
    by_class = call(ops.Where(), is_background, -math.inf, by_class)
    if selection.top_k < prior_count:
        best_scores, best_priors = call_all(ops.TopK(), by_class, ints(selection.top_k))
        nothing = ops.ConstantOfShape()(ints(selection.classes, prior_count), Constant([-math.inf]))
        by_class = call(ops.ScatterElements(axis=1), nothing, best_priors, best_scores)
    selected = NonMaxSuppression(center_point_box=0)(
        reshape(boxes, 1, prior_count, 4),
        reshape(by_class, 1, selection.classes, prior_count),
        max_output_boxes_per_class=ints(min(prior_count, selection.keep_top_k)),
        iou_threshold=Constant([iou_threshold]),
        score_threshold=Constant([selection.score_threshold]),
    )
    classes = gather(selected, 1, axis=1)
    priors = gather(selected, 2, axis=1)
    return add(multiply(priors, selection.classes), classes)


def sorted_by(keys: Tensor, values: Tensor, count: Tensor, *, largest: bool) -> Tensor:
    """The first `count` values in the order of their keys. Ties keep their order, because TopK is stable."""
    _, order = call_all(ops.TopK(axis=0, largest=largest), keys, count)
    return gather(values, order)


def _best_of(selection: Selection, places: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """The places to report, in order, and how many they are."""
    found = call(ops.Shape(), places)
    count = call(ops.Min(), found, ints(selection.keep_top_k))
    # By place first, so that this settles ties in score.
    places = sorted_by(places, places, found, largest=False)
    places = sorted_by(gather(scores, places), places, count, largest=True)
    if selection.sort_by_class:
        places = gather(places, grouped_order(call(ops.Mod(), places, selection.classes)))
    return places, count


def _rows(image: int, places: Tensor, boxes: Tensor, scores: Tensor, classes: int) -> Tensor:
    """(image, label, score, four corners) for each place."""
    labels = cast(call(ops.Mod(), places, classes), "float32")
    images = add(multiply(labels, 0.0), image)
    columns = [call(ops.Unsqueeze(), values, ints(1)) for values in (images, labels, gather(scores, places))]
    return call(ops.Concat(axis=1), *columns, gather(boxes, divide(places, classes)))

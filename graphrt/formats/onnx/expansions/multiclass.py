"""MulticlassNMS and GaussianNMS, for any batch and any number of rows.

The candidates of all images are ranked together. Those that may suppress each other form a group: one class of one
image, or all of its classes.
"""

from collections.abc import Sequence
from typing import NamedTuple

from graphrt import ops
from graphrt.backend.params.suppression import NmsRules, limit
from graphrt.formats.calls import call, ints, reshape, take
from graphrt.formats.onnx.expansions.boxes import halves
from graphrt.formats.onnx.expansions.common import TO_THE_END, Inexact, add, cast, divide, gather, multiply, subtract
from graphrt.formats.onnx.expansions.overlaps import are_close_gaussians, exceed_iou, greedy_survivors
from graphrt.formats.onnx.expansions.rows import (
    as_column,
    both,
    count_true,
    first_of_each,
    greater,
    grouped_order,
    in_any,
    join_columns,
    membership,
    numbers_below,
    order_by,
    owners,
    positions_of,
    size_of,
    where,
)
from graphrt.op import Node
from graphrt.tensor import Tensor

_Nms = ops.MulticlassNMS | ops.GaussianNMS


class _Candidates(NamedTuple):
    """Each tensor has a row for each of them."""

    points: Tensor
    """A box's corners, and then the landmarks or extras."""
    scores: Tensor
    labels: Tensor
    rows: Tensor
    images: Tensor
    groups: Tensor

    def at(self, positions: Tensor) -> "_Candidates":
        return _Candidates(*(gather(values, positions) for values in self))

    def boxes(self) -> Tensor:
        return self.points if self.points.shape[1] == 4 else gather(self.points, ints(0, 1, 2, 3), axis=1)


class _Counts(NamedTuple):
    images: Tensor
    classes: Tensor
    groups: Tensor


def multiclass_nms(op: ops.MulticlassNMS, node: Node) -> Sequence[Tensor]:
    if op.method not in ("hard", "weighted"):
        raise Inexact(f"ONNX's NMS cannot follow the method {op.method}")
    rules = NmsRules(op.iou_threshold, op.eta if op.method == "hard" else 1.0, offset=float(op.pixel_offset))
    candidates, counts = _ranked_candidates(op, node)
    if op.min_size is not None:
        near, far = halves(candidates.boxes())
        are_large = call(ops.GreaterOrEqual(), add(subtract(far, near), rules.offset), op.min_size)
        candidates = candidates.at(positions_of(call(ops.Equal(), count_true(are_large, axis=1), 2)))
    candidates = _best_of_each(candidates, candidates.groups, counts.groups, op.nms_top_k)

    kept = candidates
    if rules.iou_threshold < 1 or rules.eta != 1:  # At 1 nothing is suppressed, but OpenVINO would drop equal boxes.
        members = membership(candidates.groups, counts.groups)
        kept = candidates.at(greedy_survivors(candidates.boxes(), members, rules, limit(op.keep_top_k)))
    kept = _best_of_each(kept, kept.images, counts.images, op.keep_top_k)
    if op.method == "weighted":
        kept = kept._replace(points=_weighted_means(kept, candidates, rules))
    return _outputs(op, kept, counts)


def gaussian_nms(op: ops.GaussianNMS, node: Node) -> Sequence[Tensor]:
    candidates, counts = _ranked_candidates(op, node)
    candidates = _best_of_each(candidates, candidates.groups, counts.groups, op.nms_top_k)
    angles = gather(candidates.points, 4, axis=1)
    ranks = numbers_below(size_of(angles, 0))
    are_rivals = both(_are_equal(candidates.groups, candidates.groups), greater(ranks, as_column(ranks)))
    suppresses = both(are_rivals, are_close_gaussians(candidates.points, angles, op.iou_threshold))
    kept = candidates.at(positions_of(call(ops.Not(), in_any(suppresses))))
    return _outputs(op, _best_of_each(kept, kept.images, counts.images, op.keep_top_k), counts)


def _ranked_candidates(op: _Nms, node: Node) -> tuple[_Candidates, _Counts]:
    boxes, scores, row_counts, carried = (*node.inputs, None, None)[:4]
    assert boxes is not None and scores is not None
    classes = size_of(scores, -1)
    passes = greater(scores, op.score_threshold)
    if op.background_label >= 0:
        passes = both(passes, call(ops.Not(), call(ops.Equal(), numbers_below(classes), op.background_label)))
    places = positions_of(passes)
    all_scores = reshape(scores, -1)
    places = gather(places, order_by(gather(all_scores, places), largest=True))
    rows = divide(places, classes)
    labels = call(ops.Mod(), places, classes)

    if not isinstance(boxes.shape[-1], int):
        raise Inexact("its boxes' last axis has no fixed size; give the inputs' sizes with --shape")
    points = gather(reshape(boxes, -1, 4), rows if boxes.shape[-1] == 4 else places)
    if carried is not None and carried.shape[-1] != 0:
        points = join_columns(points, gather(call(ops.Flatten(axis=carried.rank - 1), carried), rows))

    image_count = size_of(scores if row_counts is None else row_counts, 0)
    images = divide(rows, size_of(scores, 1)) if row_counts is None else owners(rows, cast(row_counts, "int64"))
    groups = images if op.class_agnostic else add(multiply(images, classes), labels)
    group_count = image_count if op.class_agnostic else multiply(image_count, classes)
    candidates = _Candidates(points, gather(all_scores, places), labels, rows, images, groups)
    return candidates, _Counts(image_count, classes, group_count)


def _best_of_each(candidates: _Candidates, sets: Tensor, set_count: Tensor, most: int) -> _Candidates:
    """`sets` says which group or image each is in. A `most` of -1 is all."""
    if most < 0:
        return candidates
    return candidates.at(positions_of(in_any(first_of_each(membership(sets, set_count), most))))


def _are_equal(some: Tensor, others: Tensor) -> Tensor:
    return call(ops.Equal(), as_column(some), others)


def _weighted_means(kept: _Candidates, candidates: _Candidates, rules: NmsRules) -> Tensor:
    """Each kept box's mean with the candidates that it was the first to suppress."""
    is_itself = both(_are_equal(kept.rows, candidates.rows), _are_equal(kept.labels, candidates.labels))
    overlaps = both(_are_equal(kept.groups, candidates.groups), exceed_iou(kept.boxes(), candidates.boxes(), rules))
    joins = first_of_each(call(ops.Transpose(), call(ops.Or(), is_itself, overlaps)), 1)
    weights = where(call(ops.Transpose(), joins), candidates.scores, 0.0)
    return divide(call(ops.MatMul(), weights, candidates.points), call(ops.ReduceSum(), weights, ints(1)))


def _outputs(op: _Nms, kept: _Candidates, counts: _Counts) -> Sequence[Tensor]:
    if op.sort_by == "class":
        kept = kept.at(grouped_order(add(multiply(kept.images, counts.classes), kept.labels)))
    elif counts.images.value != 1:
        kept = kept.at(grouped_order(kept.images))
    columns = [kept.boxes(), as_column(kept.scores), as_column(cast(kept.labels, "float32"))]
    if kept.points.shape[1] != 4:
        columns.append(take(kept.points, axis=1, start=4, stop=TO_THE_END))
    per_image = count_true(membership(kept.images, counts.images), axis=1)
    return join_columns(*columns), cast(kept.rows, "int32"), cast(per_image, "int32")

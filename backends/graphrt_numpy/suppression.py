"""Nodes that choose among overlapping boxes, class by class."""

from collections.abc import Callable
from functools import partial

import numpy as np

from graphrt.backend.checks import check_counts, check_iou_threshold
from graphrt.backend.params.suppression import (
    CENTRES,
    MATRIX,
    ROTATED,
    SOFT,
    WEIGHTED,
    DetectionOutputParams,
    MulticlassParams,
    NmsParams,
    NmsRules,
    Selection,
)
from graphrt_numpy.boxes import clip, decode, exp, sides
from graphrt_numpy.nms import greedy_nms, iou, ranked
from graphrt_numpy.rotated import rectangles, rotated_iou
from graphrt_numpy.table import Array

_Method = Callable[[Array, Array, Array], tuple[Array, Array]]
"""From all boxes, all scores and one group's indices in rank order: the indices that stay, and their new scores."""


def _candidates(s: Selection, boxes: Array, scores: Array) -> Array:
    """Which of `scores [M, C]` may be reported, given `boxes [M, 1 or C, 4]`."""
    return (scores > s.score_threshold) & (np.arange(s.classes) != s.background) & np.isfinite(boxes).all(axis=-1)


def _hard(s: Selection, boxes: Array, scores: Array, group: Array) -> tuple[Array, Array]:
    kept = group[greedy_nms(boxes[group], s.nms, s.keep_top_k)]
    return kept, scores[kept]


def _select(s: Selection, boxes: Array, scores: Array, is_candidate: Array, method: _Method) -> tuple[Array, ...]:
    """One image's detections: their boxes' numbers, classes and scores."""
    boxes = np.broadcast_to(boxes, (*scores.shape, 4)).reshape(-1, 4)
    scores = scores.reshape(-1)
    order = ranked(scores, is_candidate.reshape(-1))[: s.top_k if s.one_top_k else None]
    groups = order % (1 if s.one_group else s.classes)
    final = np.full_like(scores, np.nan)
    for group in np.unique(groups):
        survivors, new_scores = method(boxes, scores, order[groups == group][: s.top_k])
        final[survivors] = new_scores
    kept = ranked(final, True)[: s.keep_top_k]
    if s.sort_by_class:
        kept = kept[np.argsort(kept % s.classes, kind="stable")]
    return kept // s.classes, kept % s.classes, final[kept]


def detection_output(p: DetectionOutputParams, loc: Array, conf: Array, priors: Array) -> tuple[Array, Array]:
    s = p.selection
    images, count, sets = len(loc), priors.shape[2] // 4, 1 if p.share_location else s.classes
    priors = priors.reshape(*priors.shape[:2], count, 1, 4)
    deltas = loc.reshape(images, count, sets, 4) * (priors[:, 1] if p.has_variances else 1)
    anchors = priors[:, 0] / np.array([p.prior_width, p.prior_height] * 2, np.float32)
    decoded = anchors + deltas if p.corner_coded else decode(anchors, deltas, s.nms.offset)

    detections = [np.zeros((0, 7))]
    for image, (boxes, scores) in enumerate(zip(decoded, conf.reshape(images, count, s.classes))):
        is_candidate = _candidates(s, boxes, scores)
        if p.best_class_only and s.classes > 1:
            best = 1 + np.where(np.isnan(scores), -np.inf, scores)[:, 1:].argmax(axis=1)
            is_candidate &= np.arange(s.classes) == best[:, None]
        if p.clip_before:
            boxes = clip(boxes, (p.max_x, p.max_y))
        rows, labels, kept_scores = _select(s, boxes, scores, is_candidate, partial(_hard, s))
        kept = boxes[rows, labels % sets]
        if p.clip_after:
            kept = clip(kept, (p.max_x, p.max_y))
        detections.append(np.column_stack([np.full(len(rows), image), labels - p.best_class_only, kept_scores, kept]))
    return np.concatenate(detections), np.array([len(rows) for rows in detections[1:]], int)


def multiclass_nms(
    p: MulticlassParams, boxes: Array, scores: Array, row_counts: Array = None, landmarks: Array = None
) -> tuple[Array, ...]:
    s = p.selection
    if row_counts is None:
        row_counts = np.full(len(scores), scores.shape[1])
    scores = scores.reshape(-1, s.classes)
    boxes = boxes.reshape(len(scores), boxes.shape[-1] // 4, 4)
    landmarks = scores[:, :0] if landmarks is None else landmarks.reshape(len(scores), landmarks.shape[-1])
    check_counts(row_counts, len(scores), "row_counts")
    is_candidate = _candidates(s, boxes, scores) & (sides(boxes, s.nms.offset) >= p.min_size).all(axis=-1)
    method = {SOFT: partial(_soft, p), MATRIX: partial(_matrix, p)}.get(p.method, partial(_hard, s))

    detections, indices = [np.zeros((0, 6 + landmarks.shape[1]))], [np.zeros(0, int)]
    for stop, count in zip(np.cumsum(row_counts), row_counts):
        image = slice(stop - count, stop)
        rows, labels, kept_scores = _select(s, boxes[image], scores[image], is_candidate[image], method)
        points = np.hstack([boxes[image][rows, labels % boxes.shape[1]], landmarks[image][rows]])
        if p.method == WEIGHTED:
            _merge(
                s,
                points,
                rows * s.classes + labels,
                boxes[image],
                landmarks[image],
                np.where(is_candidate, scores, np.nan)[image],
            )
        detections.append(np.column_stack([points[:, :4], kept_scores, labels, points[:, 4:]]))
        indices.append(image.start + rows)
    return np.concatenate(detections), np.concatenate(indices), np.array(list(map(len, indices[1:])), int)


def _merge(s: Selection, points: Array, kept: Array, boxes: Array, landmarks: Array, scores: Array) -> None:
    """Replace each kept candidate's `points` by their weighted mean, where that is a number."""
    order, scores, groups = ranked(scores.reshape(-1), True), scores.reshape(-1), 1 if s.one_group else s.classes
    for group in np.unique(kept % groups):
        waiting = order[order % groups == group][: s.top_k]
        mine = np.flatnonzero(kept % groups == group)
        for row in mine[np.lexsort((kept[mine], -scores[kept[mine]]))]:  # By rank, whatever the output's order.
            rows, labels = divmod(waiting, s.classes)
            theirs = np.hstack([boxes[rows, labels % boxes.shape[1]], landmarks[rows]])
            joins = (iou(points[row, :4], theirs[:, :4], s.nms) > s.nms.iou_threshold) | (waiting == kept[row])
            weights, waiting = scores[waiting[joins], None], waiting[~joins]
            mean = (weights * theirs[joins]).cumsum(axis=0)[-1] / weights.cumsum()[-1]
            points[row] = np.where(np.isfinite(mean), mean, points[row])


def _soft(p: MulticlassParams, boxes: Array, scores: Array, group: Array) -> tuple[Array, Array]:
    s, waiting, scores = p.selection, np.sort(group), scores.copy()
    emitted = []
    while len(waiting):
        best = waiting[scores[waiting].argmax()]
        emitted.append(best)
        waiting = waiting[waiting != best]
        overlap = iou(boxes[best], boxes[waiting], s.nms)
        linear = np.where(overlap > s.nms.iou_threshold, 1 - overlap, 1)
        scores[waiting] *= exp(-(overlap * overlap) / p.sigma) if p.gaussian else linear
        waiting = waiting[scores[waiting] > s.score_threshold]
    return np.array(emitted, int), scores[emitted]


def _matrix(p: MulticlassParams, boxes: Array, scores: Array, group: Array) -> tuple[Array, Array]:
    boxes, scores, worst = boxes[group], scores[group], np.zeros(len(group), np.float32)
    for i in range(1, len(group)):
        overlap, theirs = iou(boxes[i], boxes[:i], p.selection.nms), worst[:i]
        worst[i] = overlap.max()
        decay = (
            exp((theirs * theirs - overlap * overlap) / p.sigma)
            if p.gaussian
            else ((1 - overlap) / (1 - theirs))[theirs != 1]
        )
        scores[i] *= decay.min(initial=1)
    return group[scores > p.post_threshold], scores[scores > p.post_threshold]


def non_max_suppression(
    p: NmsParams, boxes: Array, scores: Array, most: Array = None, iou_threshold: Array = None, threshold: Array = None
) -> tuple[Array, Array]:
    if iou_threshold is not None:
        check_iou_threshold(iou_threshold)
    rules = NmsRules(p.iou_threshold if iou_threshold is None else iou_threshold.item())
    limit = p.most if most is None else most.item()
    passes = ~(scores <= p.score_threshold) if threshold is None else scores > threshold.item()

    selected = []
    for image, given in enumerate(boxes):
        first, second = given[:, :2], given[:, 2:4]
        if p.form == ROTATED:
            shapes, overlap = rectangles(given, p.angle_sign), rotated_iou
        elif p.form == CENTRES:
            shapes, overlap = np.hstack([first - second / 2, first + second / 2]), iou
        else:
            shapes, overlap = np.hstack([np.minimum(first, second), np.maximum(first, second)]), iou
        is_finite = np.isfinite(shapes).all(axis=1)
        for label in range(scores.shape[1]):
            order = ranked(scores[image, label], passes[image, label] & is_finite)
            selected += [(image, label, box) for box in order[greedy_nms(shapes[order], rules, limit, overlap)]]
    rows = np.array(selected, np.int64).reshape(-1, 3)
    return rows, np.bincount(rows[:, 0], minlength=len(boxes))

"""Nodes that choose among overlapping boxes, class by class."""

import numpy as np

from graphrt.backend.params.suppression import DetectionOutputParams, Selection
from graphrt_numpy.boxes import clip, decode
from graphrt_numpy.nms import greedy_nms, ranked
from graphrt_numpy.table import Array


def _candidates(s: Selection, boxes: Array, scores: Array) -> Array:
    """Which of `scores [M, C]` may be reported, given `boxes [M, 1 or C, 4]`."""
    return (scores > s.score_threshold) & (np.arange(s.classes) != s.background) & np.isfinite(boxes).all(axis=-1)


def _select(s: Selection, boxes: Array, scores: Array, is_candidate: Array) -> tuple[Array, Array, Array]:
    """One image's detections: their boxes' numbers, classes and scores."""
    boxes = np.broadcast_to(boxes, (*scores.shape, 4)).reshape(-1, 4)
    scores = scores.reshape(-1)
    order = ranked(scores, is_candidate.reshape(-1))[: s.top_k if s.one_top_k else None]
    survives = np.zeros(len(scores), bool)
    for label in np.unique(order % s.classes):
        group = order[order % s.classes == label][: s.top_k]
        survives[group[greedy_nms(boxes[group], s.nms, s.keep_top_k)]] = True
    kept = ranked(scores, survives)[: s.keep_top_k]
    if s.sort_by_class:
        kept = kept[np.argsort(kept % s.classes, kind="stable")]
    return kept // s.classes, kept % s.classes, scores[kept]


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
        rows, labels, kept_scores = _select(s, boxes, scores, is_candidate)
        kept = boxes[rows, labels % sets]
        if p.clip_after:
            kept = clip(kept, (p.max_x, p.max_y))
        detections.append(np.column_stack([np.full(len(rows), image), labels - p.best_class_only, kept_scores, kept]))
    return np.concatenate(detections), np.array([len(rows) for rows in detections[1:]], int)

"""NMS of rotated boxes by probabilistic IoU. `graphrt.backend.params.gaussian_nms` explains the terms."""

import numpy as np

from graphrt.backend.checks import check_counts
from graphrt.backend.params.gaussian_nms import EPSILON, GaussianParams
from graphrt_numpy.boxes import exp
from graphrt_numpy.nms import ranked
from graphrt_numpy.table import Array


def gaussian_nms(p: GaussianParams, boxes: Array, scores: Array, row_counts: Array, extras: Array) -> tuple[Array, ...]:
    if row_counts is None:
        row_counts = np.full(len(scores), scores.shape[1])
    scores = scores.reshape(-1, p.classes)
    boxes = np.broadcast_to(boxes.reshape(len(scores), boxes.shape[-1] // 4, 4), (*scores.shape, 4))
    extras = extras.reshape(len(scores), extras.shape[-1])
    check_counts(row_counts, len(scores), "row_counts")

    detections = [np.zeros((0, 6 + extras.shape[1]))]
    indices = [np.zeros(0, int)]
    for stop, count in zip(np.cumsum(row_counts), row_counts):
        image = slice(stop - count, stop)
        rows, labels = _choose(p, boxes[image], scores[image], extras[image, 0])
        rows += image.start
        detections.append(np.column_stack([boxes[rows, labels], scores[rows, labels], labels, extras[rows]]))
        indices.append(rows)
    return np.concatenate(detections), np.concatenate(indices), np.array([len(rows) for rows in indices[1:]], int)


def _choose(p: GaussianParams, boxes: Array, scores: Array, angles: Array) -> tuple[Array, Array]:
    """The rows and classes of one image's detections, from `boxes [M, C, 4]` and `scores [M, C]`."""
    is_finite = np.isfinite(boxes).all(axis=-1) & np.isfinite(angles)[:, None]
    is_candidate = (scores > p.score_threshold) & (np.arange(p.classes) != p.background) & is_finite
    rows, labels = divmod(ranked(scores.reshape(-1), is_candidate.reshape(-1)), p.classes)
    gaussians = _gaussians(boxes[rows, labels], angles[rows])
    groups = np.zeros_like(labels) if p.one_group else labels

    kept: list[int] = []
    for rank, group in enumerate(groups):
        if len(kept) == p.keep_top_k:
            break
        better = gaussians[:, :rank][:, groups[:rank] == group]
        if better.shape[1] < p.top_k and not _are_close(gaussians[:, rank], better, p.distance_limit).any():
            kept.append(rank)
    if p.sort_by_class:
        kept.sort(key=lambda rank: labels[rank])
    return rows[kept], labels[kept]


def _gaussians(boxes: Array, angles: Array) -> Array:
    """A column for each box: the mean, the covariance's three entries, and the root of its determinant."""
    x1, y1, x2, y2 = boxes.T
    # A uniform distribution over a length L has the variance L^2 / 12.
    along = (x2 - x1) * (x2 - x1) / 12
    across = (y2 - y1) * (y2 - y1) / 12
    cos = np.cos(angles.astype(np.float64)).astype(np.float32)
    sin = np.sin(angles.astype(np.float64)).astype(np.float32)
    xx = along * (cos * cos) + across * (sin * sin)
    yy = along * (sin * sin) + across * (cos * cos)
    xy = (along - across) * (cos * sin)
    return np.stack([(x1 + x2) / 2, (y1 + y2) / 2, xx, yy, xy, np.sqrt(along * across)])


def _are_close(one: Array, others: Array, distance_limit: float) -> Array:
    dx, dy = one[:2, None] - others[:2]
    xx, yy, xy = one[2:5, None] + others[2:5]
    determinant = xx * yy - xy * xy
    separation = (xx * (dy * dy) + yy * (dx * dx) - 2 * xy * (dx * dy)) / (4 * (determinant + EPSILON))
    mismatch = determinant / (4 * (one[5] * others[5]) + EPSILON) + EPSILON
    return (mismatch >= 0) & (mismatch < exp(2 * (distance_limit - separation)))

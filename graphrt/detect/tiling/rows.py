"""Moves, joins and stitches detections, with their masks, keypoints and rotated boxes."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from graphrt.detect.boxes import areas
from graphrt.detect.detections import Detections
from graphrt.detect.tiling.masks import TiledMasks, patches_of
from graphrt.tensor import Array


def moved(found: Detections, left: int, top: int, width: int, height: int) -> Detections:
    """From a view at that place into the picture of that size."""
    offset = np.array([left, top], np.float32)
    masks = None
    if found._masks is not None:
        masks = TiledMasks([(patch,) for patch in patches_of(found._masks, left, top)], height, width)
    return replace(
        found,
        xyxy=found.xyxy + np.array([left, top, left, top], np.float32),
        landmarks=None if found.landmarks is None else found.landmarks + offset,
        xyxyxyxy=None if found.xyxyxyxy is None else found.xyxyxyxy + offset,
        _masks=masks,
        width=width,
        height=height,
    )


def concatenated(parts: Sequence[Detections]) -> Detections:
    first = parts[0]
    fields: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("xyxy", "confidence", "class_id", "landmarks", "landmark_confidence", "xyxyxyxy")
        if getattr(first, name) is not None
    }
    if first._masks is not None:
        fields["_masks"] = replace(first._masks, rows=[row for part in parts for row in part._masks.rows])
    return replace(first, labels=tuple(itertools.chain.from_iterable(part.labels for part in parts)), **fields)


def around_each(boxes: Array, groups: Sequence[Sequence[int]]) -> Array:
    """For each group of rows, the box around theirs."""
    in_turn = boxes[np.fromiter(itertools.chain.from_iterable(groups), np.int64)]
    starts = np.cumsum([0, *map(len, groups)])[:-1]
    return np.hstack([np.minimum.reduceat(in_turn[:, :2], starts), np.maximum.reduceat(in_turn[:, 2:], starts)])


def stitched(found: Detections, groups: Sequence[list[int]]) -> Detections:
    """A detection for each group of fragments, with the score and the class of the surest."""
    scores = found.confidence.tolist()
    surest = np.array([max(rows, key=scores.__getitem__) for rows in groups], np.int64)
    sizes = areas(found.xyxy).tolist()
    groups = [sorted(rows, key=sizes.__getitem__, reverse=True) for rows in groups]
    fields: dict[str, Any] = {"xyxy": around_each(found.xyxy, groups)}
    if found.xyxyxyxy is not None:
        corners = np.array([_rotated_around(found.xyxyxyxy[rows]) for rows in groups], np.float32).reshape(-1, 4, 2)
        fields["xyxyxyxy"] = corners
        fields["xyxy"] = np.hstack([corners.min(axis=1), corners.max(axis=1)])
    if found.landmarks is not None:
        # Each point comes from the fragment that is surest of it, or else from the largest.
        sureness = found.landmark_confidence
        points = np.arange(found.landmarks.shape[1])
        sources = np.empty((len(groups), len(points)), np.int64)
        for source, rows in zip(sources, groups):
            source[:] = rows[0] if sureness is None else np.take(rows, sureness[rows].argmax(axis=0))
        fields["landmarks"] = found.landmarks[sources, points]
        fields["landmark_confidence"] = None if sureness is None else sureness[sources, points]
    if found._masks is not None:
        patches = [tuple(patch for row in rows for patch in found._masks.rows[row]) for rows in groups]
        fields["_masks"] = replace(found._masks, rows=patches)
    return replace(found[surest], **fields)


def _rotated_around(boxes: Array) -> Array:
    """The corners of the box around all of them that is turned as the first is."""
    step_x, step_y = boxes[0, 1] - boxes[0, 0]
    angle = np.arctan2(step_y, step_x)
    axes = np.array([[np.cos(angle), np.sin(angle)], [np.sin(angle), -np.cos(angle)]])
    turned = boxes.reshape(-1, 2) @ axes.T
    (start, near), (end, far) = turned.min(axis=0), turned.max(axis=0)
    corners: Array = np.array([[start, near], [end, near], [end, far], [start, far]]) @ axes
    return corners

"""Moves, joins and stitches detections, with their masks, keypoints and rotated boxes."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from graphrt.detect.detections import Detections
from graphrt.detect.tiling.masks import TiledMasks, patches_of
from graphrt.detect.tiling.overlaps import areas
from graphrt.tensor import Array


def moved(found: Detections, left: int, top: int, width: int, height: int) -> Detections:
    """From a view at that place into the picture of that size."""
    offset = np.array([left, top], np.float32)
    masks = None
    if found._masks is not None:
        masks = TiledMasks([(patch,) for patch in patches_of(found._masks, left, top)], height, width)
    return replace(
        found,
        xyxy=found.xyxy + np.tile(offset, 2),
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


def around(boxes: Array) -> Array:
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])


def stitched(fragments: Detections) -> Detections:
    """One detection, with the score and the class of the surest."""
    surest = fragments[int(fragments.confidence.argmax())]
    fragments = fragments[np.argsort(-areas(fragments.xyxy), kind="stable")]
    fields: dict[str, Any] = {"xyxy": around(fragments.xyxy)[None]}
    if fragments.xyxyxyxy is not None:
        corners = _rotated_around(fragments.xyxyxyxy)
        fields["xyxyxyxy"] = corners[None]
        fields["xyxy"] = np.concatenate([corners.min(axis=0), corners.max(axis=0)])[None]
    if fragments.landmarks is not None:
        fields["landmarks"] = fragments.landmarks[:1]
    if fragments.landmarks is not None and fragments.landmark_confidence is not None:
        best = fragments.landmark_confidence.argmax(axis=0)
        fields["landmarks"] = fragments.landmarks[best, np.arange(len(best))][None]
        fields["landmark_confidence"] = fragments.landmark_confidence.max(axis=0, keepdims=True)
    if fragments._masks is not None:
        fields["_masks"] = replace(fragments._masks, rows=[tuple(itertools.chain(*fragments._masks.rows))])
    return replace(surest, **fields)


def _rotated_around(boxes: Array) -> Array:
    """The corners of the box around all of them that is turned as the first is."""
    step_x, step_y = boxes[0, 1] - boxes[0, 0]
    angle = np.arctan2(step_y, step_x)
    axes = np.array([[np.cos(angle), np.sin(angle)], [np.sin(angle), -np.cos(angle)]])
    turned = boxes.reshape(-1, 2) @ axes.T
    (start, near), (end, far) = turned.min(axis=0), turned.max(axis=0)
    corners: Array = np.array([[start, near], [end, near], [end, far], [start, far]]) @ axes
    return corners.astype(np.float32)

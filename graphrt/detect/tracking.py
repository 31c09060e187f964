"""Follows detections from frame to frame, with the Norfair library."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from graphrt.detect.boxes import areas, intersection, touching
from graphrt.extras import require
from graphrt.tensor import Array

_NO_TRACK = -1
_FRAMES_REMEMBERED = 30
_FRAMES_TO_CHANGE_CLASS = 4
_LEAST_IOU = 0.1

# Boxes are compared with a margin on each side, so that they still overlap after a jump over dropped frames.
_MARGIN = 0.4  # Of the box's size.
# Where a new object goes is unknown, and a small one may well move by several times its size.
_NEW_MARGIN = 0.04  # Of the picture's size, up to:
_WIDEST_MARGIN = 2.0

# What an overlap counts for, where it is not with the predicted box of a track that was just seen in this class.
_WEIGHT_IF_IT_TURNED = 0.5
_WEIGHT_IF_LOST = 0.7
_WEIGHT_IF_OTHER_CLASS = 0.5


class _Seen(NamedTuple):
    row: int
    class_id: int


class Trackers:
    """A tracker for each sequence of frames, so that its ids start at 1."""

    def __init__(self) -> None:
        self._norfair = require("norfair", "track", "tracking")
        self._trackers: dict[object, Any] = {}

    def ids(self, sequence: object | None, boxes: Array, class_ids: Sequence[int], width: int, height: int) -> Array:
        """int64 (K,), for the boxes of that sequence's next frame. None stands for a picture on its own."""
        tracker = self._trackers.get(sequence) or self._new_tracker()
        if sequence is not None:
            self._trackers[sequence] = tracker
        corners = _corners(boxes) / (width, height)  # As fractions, so that a stream may change its size.
        rows = np.flatnonzero(np.isfinite(corners).all(axis=(1, 2))).tolist()
        detections = [self._norfair.Detection(corners[row], data=_Seen(row, class_ids[row])) for row in rows]
        tracks = tracker.update(detections)
        tracker.initialization_delay = 1  # After the first frame, an object needs two in a row to get an id.
        ids = np.full(len(boxes), _NO_TRACK, np.int64)
        for track in tracks:
            if _frames_since_seen(track) == 0:
                ids[track.last_detection.data.row] = track.id
                track.hit_counter = _FRAMES_REMEMBERED  # Norfair would have it earn them, two for each sight.
        return ids

    def _new_tracker(self) -> Any:
        # A new object's speed is unknown, so its second sight sets it.
        kalman = self._norfair.OptimizedKalmanFilterFactory(R=4, Q=0.5, pos_variance=4, vel_variance=100)
        tracker = self._norfair.Tracker(
            "iou",
            distance_threshold=1 - _LEAST_IOU,
            hit_counter_max=_FRAMES_REMEMBERED,
            initialization_delay=0,
            filter_factory=kalman,
            past_detections_length=0,
        )
        tracker.distance_function = _Distance()  # The constructor takes only a slow kind.
        return tracker


class _Distance:
    """Norfair's own either ignores classes or keeps them apart. But a detector may take a car for a truck at times."""

    def get_distances(self, tracks: Sequence[Any], detections: Sequence[Any]) -> Array:
        """(detections, tracks)."""
        if not tracks:
            return np.empty((len(detections), 0))
        distances: Array = 1 - _overlaps(tracks, detections) * _weights(tracks, detections)
        return distances


def _overlaps(tracks: Sequence[Any], detections: Sequence[Any]) -> Array:
    found = np.array([detection.points for detection in detections])
    expected = np.sort([track.estimate for track in tracks], axis=1)  # A lost box may shrink until inside out.
    last_seen = np.array([track.last_detection.points for track in tracks])
    overlaps: Array = np.maximum(_iou(found, expected), _WEIGHT_IF_IT_TURNED * _iou(found, last_seen))
    is_new = [track.age == 1 for track in tracks]
    overlaps[:, is_new] = _iou(found, last_seen[is_new], _NEW_MARGIN)
    return overlaps


def _iou(found: Array, expected: Array, least_margin: float = 0) -> Array:
    """(found, expected). In a crowd few pairs touch, and only those are computed."""
    boxes = _grown(found, least_margin)
    others = _grown(expected, least_margin)
    rows, columns = touching(boxes, others)
    common = areas(intersection(boxes[rows], others[columns]))
    overlaps = np.zeros((len(boxes), len(others)))
    overlaps[rows, columns] = common / (areas(boxes)[rows] + areas(others)[columns] - common)
    return overlaps


def _weights(tracks: Sequence[Any], detections: Sequence[Any]) -> Array:
    ages = np.array([_frames_since_seen(track) for track in tracks])
    is_same_class = np.equal.outer(
        [detection.data.class_id for detection in detections],
        [track.last_detection.data.class_id for track in tracks],
    )
    if_other_class = np.where(ages <= _FRAMES_TO_CHANGE_CLASS, _WEIGHT_IF_OTHER_CLASS, 0)
    weights: Array = np.where(is_same_class, 1, if_other_class) * np.where(ages > 1, _WEIGHT_IF_LOST, 1)
    return weights


def _frames_since_seen(track: Any) -> int:
    return int(track.age - track.last_detection.age)


def _corners(boxes: Array) -> Array:
    """(K, 2, 2), at least a pixel apart, since a box of no area would overlap nothing."""
    corners = np.sort(np.asarray(boxes, np.float64).reshape(-1, 2, 2), axis=1)
    corners[:, 1] = np.maximum(corners[:, 1], corners[:, 0] + 1)
    return corners


def _grown(corners: Array, least_margin: float) -> Array:
    """(K, 4)."""
    sizes = corners[:, 1] - corners[:, 0]
    margins = np.clip(least_margin, _MARGIN * sizes, _WIDEST_MARGIN * sizes)
    return np.hstack([corners[:, 0] - margins, corners[:, 1] + margins])

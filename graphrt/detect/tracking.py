"""Follows detections from frame to frame, with the Norfair library."""

import logging
from typing import Any

import numpy as np

from graphrt.extras import require
from graphrt.tensor import Array

NO_TRACK = -1

_FRAMES_REMEMBERED = 30
_MARGIN = 0.4
"""Boxes grow by this part of their size on each side, so that they still overlap after a jump over dropped frames."""
_LEAST_IOU = 0.1


def import_norfair() -> Any:
    norfair = require("norfair", "track", "tracking")
    # It warns in each frame while the predicted box of a lost, shrinking object is inside out. That matches nothing.
    logging.getLogger("norfair.distances").setLevel(logging.ERROR)
    return norfair


class Trackers:
    """A tracker for each sequence of frames, so that its ids start at 1."""

    def __init__(self) -> None:
        self._norfair = import_norfair()
        self._trackers: dict[object, Any] = {}

    def ids(self, sequence: object | None, boxes: Array, width: int, height: int) -> Array:
        """int64 (K,), for the boxes of that sequence's next frame. None stands for a picture on its own."""
        tracker = self._trackers.get(sequence) or self._new_tracker()
        if sequence is not None:
            self._trackers[sequence] = tracker
        corners = _grown_corners(boxes, width, height)
        rows = np.flatnonzero(np.isfinite(corners).all(axis=(1, 2))).tolist()
        # The tracker gets no scores and no classes: the detector has chosen, and may take a car for a truck at times.
        tracks = tracker.update([self._norfair.Detection(corners[row], data=row) for row in rows])
        tracker.initialization_delay = 1  # After the first frame, an object needs two in a row to get an id.
        ids = np.full(len(boxes), NO_TRACK, np.int64)
        for track in tracks:
            if track.last_detection.age == track.age:
                ids[track.last_detection.data] = track.id
        return ids

    def _new_tracker(self) -> Any:
        # A new object's speed is unknown, so its second sight sets it.
        kalman = self._norfair.OptimizedKalmanFilterFactory(R=4, Q=0.5, pos_variance=4, vel_variance=100)
        return self._norfair.Tracker(
            "iou",
            distance_threshold=1 - _LEAST_IOU,
            hit_counter_max=_FRAMES_REMEMBERED,
            initialization_delay=0,
            filter_factory=kalman,
            past_detections_length=0,
        )


def _grown_corners(boxes: Array, width: int, height: int) -> Array:
    """(K, 2, 2), as fractions of the picture, so that a stream may change its size."""
    corners = np.sort(np.asarray(boxes, np.float64).reshape(-1, 2, 2), axis=1)
    sizes = np.maximum(corners[:, 1] - corners[:, 0], 1)  # A box of no area would overlap nothing.
    corners[:, 0] -= _MARGIN * sizes
    corners[:, 1] += _MARGIN * sizes
    return corners / (width, height)

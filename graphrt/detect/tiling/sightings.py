"""Collects all views' detections. Only views that overlap are compared, so the work grows with their number."""

from typing import NamedTuple

import numpy as np

from graphrt.detect.detections import Detections
from graphrt.detect.tiling.comparing import NO_RELATIONS, Relations, Seen, compare
from graphrt.detect.tiling.overlaps import areas, intersection
from graphrt.detect.tiling.rows import concatenated
from graphrt.detect.tiling.views import lies_clear
from graphrt.tensor import Array


class Sightings(NamedTuple):
    tile: int
    views: Array
    found: Detections
    """Of all views, in the picture's pixels."""
    view_of: Array
    """For each row of `found`."""
    is_cut: Array
    relations: Relations


class Collector:
    """Compares each view with the earlier ones as it comes, while the detector works on the next."""

    def __init__(self, tile: int) -> None:
        self._tile = tile
        self._views: list[Array] = []
        self._row_counts: list[int] = []
        self._row_count = 0
        self._found: list[Detections] = []
        self._occupied_views = np.empty((0, 4), np.float32)
        """Those in which something was found."""
        self._occupied: list[Seen] = []
        self._relations = [NO_RELATIONS]

    def add(self, view: Array, found: Detections) -> None:
        self._views.append(view)
        self._row_counts.append(len(found))
        self._found.append(found)
        if not len(found):
            return
        view = view.astype(np.float32)
        is_clear = lies_clear(found.xyxy, view, found.width, found.height)
        is_clear |= np.isnan(found.xyxy).any(axis=1)  # It is passed on, so that a job reports it.
        seen = Seen(
            rows=self._row_count + np.arange(len(found), dtype=np.int32),
            boxes=intersection(found.xyxy, view),
            scores=found.confidence,
            classes=found.class_id,
            is_clear=is_clear,
            corners=found.xyxyxyxy,
        )
        regions = intersection(self._occupied_views, view)
        for earlier in np.flatnonzero(areas(regions)):
            self._relations.append(compare(self._occupied[earlier], seen, regions[earlier], self._tile))
        self._occupied_views = np.vstack([self._occupied_views, view])
        self._occupied.append(seen)
        self._row_count += len(found)

    def sightings(self) -> Sightings:
        # The parts are let go, as at a low `conf` they are many.
        found = concatenated(self._found)
        self._found = [found]
        relations = Relations._make(map(np.concatenate, zip(*self._relations)))
        self._relations = [relations]

        is_cut = np.zeros(len(found), bool)
        for seen in self._occupied:
            is_cut[seen.rows] = ~seen.is_clear
        is_cut[relations.stopping_short] = True
        view_of = np.arange(len(self._views)).repeat(self._row_counts)
        return Sightings(self._tile, np.array(self._views), found, view_of, is_cut, relations)

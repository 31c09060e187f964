"""Collects all views' detections. Only views that overlap are compared, so the work grows with their number."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from graphrt.detect.boxes import areas, intersection, touching
from graphrt.detect.detections import Detections
from graphrt.detect.tiling.comparing import NO_RELATIONS, Relations, Seen, compare
from graphrt.detect.tiling.rows import concatenated
from graphrt.detect.tiling.views import lies_clear
from graphrt.tensor import Array

_PAIRS_AT_ONCE = 10_000
"""Enough that NumPy's cost for each call does not count, and few enough to take little memory."""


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
    def __init__(self, tile: int) -> None:
        self._tile = tile
        self._views = np.empty((0, 4), np.int64)
        self._row_counts: list[int] = []
        self._found: list[Detections] = []
        self._relations = NO_RELATIONS

    def add(self, views: Array, found_in_each: Sequence[Detections]) -> Sightings:
        """Compares these views with each other and with the earlier ones, and gives the sightings of all."""
        first_new = len(self._views)
        self._views = np.vstack([self._views, views])
        self._row_counts += map(len, found_in_each)
        found = concatenated([*self._found, *found_in_each])
        self._found = [found]

        view_of = np.arange(len(self._views)).repeat(self._row_counts)
        seen = _as_seen(found, view_of, self._views)
        batches = _in_batches(self._touching_rows(seen.boxes, first_new))
        parts = [self._relations, *(compare(seen, pairs, self._tile) for pairs in batches)]
        self._relations = Relations._make(map(np.concatenate, zip(*parts)))

        is_cut = ~seen.is_clear
        is_cut[self._relations.stopping_short] = True
        return Sightings(self._tile, self._views, found, view_of, is_cut, self._relations)

    def _touching_rows(self, boxes: Array, first_new: int) -> Iterator[Array]:
        """[2, pairs], for each new view with each earlier one that it overlaps."""
        starts = [0, *itertools.accumulate(self._row_counts)]
        occupied = np.flatnonzero(self._row_counts)
        occupied_views = self._views[occupied]
        for position, later in enumerate(occupied.tolist()):
            if later < first_new:
                continue
            shared_areas = areas(intersection(occupied_views[:position], self._views[later]))
            for earlier in occupied[:position][shared_areas > 0].tolist():
                pairs = touching(boxes[starts[earlier] : starts[earlier + 1]], boxes[starts[later] : starts[later + 1]])
                yield pairs + [[starts[earlier]], [starts[later]]]


def _as_seen(found: Detections, view_of: Array, views: Array) -> Seen:
    views = views.astype(np.float32)[view_of]
    is_clear = lies_clear(found.xyxy, views, found.width, found.height)
    is_clear |= np.isnan(found.xyxy).any(axis=1)  # It is passed on, so that a job reports it.
    return Seen(
        rows=np.arange(len(found), dtype=np.int32),
        view_numbers=view_of,
        views=np.asfortranarray(views),
        boxes=np.asfortranarray(intersection(found.xyxy, views)),
        scores=found.confidence,
        classes=found.class_id,
        is_clear=is_clear,
        corners=found.xyxyxyxy,
    )


def _in_batches(parts: Iterable[Array]) -> Iterator[Array]:
    """Joins small parts. None is split, as a sighting chooses its partner among all those of another view."""
    waiting: list[Array] = []
    count = 0
    for part in parts:
        waiting.append(part)
        count += part.shape[1]
        if count >= _PAIRS_AT_ONCE:
            yield np.hstack(waiting)
            waiting = []
            count = 0
    if count:
        yield np.hstack(waiting)

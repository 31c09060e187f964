"""All views' detections, and which of them are of one object.

Only views that overlap are compared, so the work grows with their number and not with its square. Two sightings in
one view are never of one object: the detector's own suppression has let both stand.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphrt.detect.detections import Detections
from graphrt.detect.tiling import overlaps
from graphrt.detect.tiling.overlaps import areas, intersection
from graphrt.detect.tiling.rows import concatenated
from graphrt.detect.tiling.views import OVERLAP, lies_clear, sides
from graphrt.tensor import Array

_SAME_IOU = 0.3
"""Low, as a fragment's box and a coarse one are inexact, and a neighbour has a partner of its own."""
_STOPPING_SHORT_IOU = 0.5
_OTHER_CLASS_IOU = 0.7
"""One view may take for a car what another takes for a truck."""
_ALIKE_IOU = 0.5
_INSIDE_SHARE = 0.7
_LEAST_SHARE_IN_A_THIN_REGION = 0.5
_LEAST_SHARE_IN_REGION = 0.8
"""A view that shows less of an object has cut it."""
_LEAST_SCORE_RATIO = 0.3


class Link(NamedTuple):
    """Two rows that are of one object."""

    first: int
    second: int
    strength: float


class Sightings(NamedTuple):
    tile: int
    views: Array
    found: Detections
    """Of all views, in the picture's pixels."""
    view_of: Array
    """For each row of `found`."""
    is_cut: Sequence[bool]
    links: Sequence[Link]
    alike: Sequence[tuple[int, int]]
    """Rows of one class with much the same box, of which one is enough, linked or not."""
    inside: Sequence[tuple[int, int]]
    """Rows of one class, of which the first lies mostly in the second."""


class _Seen(NamedTuple):
    """Some of one view's sightings."""

    rows: Array
    """Their numbers among those of all views."""
    boxes: Array
    scores: Array
    classes: Array
    is_clear: Array
    """Of the view's edges."""
    corners: Array | None

    def at(self, positions: Array) -> "_Seen":
        return _Seen._make(None if values is None else values[positions] for values in self)


class Collector:
    """Compares each view with the earlier ones as it comes, while the detector works on the next."""

    def __init__(self, tile: int, width: int, height: int) -> None:
        self._tile = tile
        self._size = width, height
        self._views: list[Array] = []
        self._found: list[Detections] = []
        self._occupied_views = np.empty((0, 4), np.float32)
        """Those in which something was found."""
        self._occupied: list[_Seen] = []
        self._is_cut: list[bool] = []
        self._links: list[Link] = []
        self._alike: list[tuple[int, int]] = []
        self._inside: list[tuple[int, int]] = []

    def sightings(self) -> Sightings:
        return Sightings(
            tile=self._tile,
            views=np.array(self._views),
            found=concatenated(self._found),
            view_of=np.arange(len(self._found)).repeat([len(found) for found in self._found]),
            is_cut=self._is_cut,
            links=self._links,
            alike=self._alike,
            inside=self._inside,
        )

    def add(self, view: Array, found: Detections) -> None:
        self._views.append(view)
        self._found.append(found)
        if not len(found):
            return
        view = view.astype(np.float32)
        is_clear = lies_clear(found.xyxy, view, *self._size)
        is_clear |= np.isnan(found.xyxy).any(axis=1)  # It is passed on, so that a job reports it.
        boxes = intersection(found.xyxy, view)  # A rotated one may reach out.
        rows = len(self._is_cut) + np.arange(len(found))
        seen = _Seen(rows, boxes, found.confidence, found.class_id, is_clear, found.xyxyxyxy)
        self._is_cut += (~is_clear).tolist()
        regions = intersection(self._occupied_views, view)
        for earlier in np.flatnonzero(areas(regions)):
            self._compare(self._occupied[earlier], seen, regions[earlier])
        self._occupied_views = np.vstack([self._occupied_views, view])
        self._occupied.append(seen)

    def _shown(self, boxes: Array, region: Array) -> Array:
        """Those that can be compared in the region. A thin one shows too little of a box that only crosses it."""
        is_thin = sides(region).min() < self._tile * OVERLAP / 2
        least_areas = _LEAST_SHARE_IN_A_THIN_REGION * areas(boxes) if is_thin else 0
        return np.flatnonzero(areas(intersection(boxes, region)) > least_areas)

    def _compare(self, one: _Seen, other: _Seen, region: Array) -> None:
        one = one.at(self._shown(one.boxes, region))
        other = other.at(self._shown(other.boxes, region))
        if not (len(one.rows) and len(other.rows)):
            return
        pairs = overlaps.of_upright(one.boxes, other.boxes, region)
        if one.corners is not None and other.corners is not None:
            pairs = overlaps.of_rotated(pairs, one.corners, other.corners, region)
        one = one.at(pairs.first)
        other = other.at(pairs.second)
        iou = pairs.iou
        is_same_class = one.classes == other.classes
        # A clear box in a partner that goes on beyond the view is a fragment whose box stops short, or it is nested.
        stops_short = one.is_clear & _reach_out(other.boxes, region)
        other_stops_short = other.is_clear & _reach_out(one.boxes, region)
        is_doubtful = stops_short | other_stops_short

        least_iou = np.where(is_same_class, np.where(is_doubtful, _STOPPING_SHORT_IOU, _SAME_IOU), _OTHER_CLASS_IOU)
        # The fit counts for more than the scores, but a very unlikely box must not take a sure one's partner.
        strengths = iou**2 * np.sqrt(np.minimum(one.scores, other.scores).clip(0))
        order = np.lexsort((-strengths, ~is_same_class))
        is_linked = _one_partner_each(one.rows, other.rows, order[(iou > least_iou)[order]])
        self._links += map(Link, *(values[is_linked].tolist() for values in (one.rows, other.rows, strengths)))

        for row in one.rows[is_linked & stops_short & counts_for(other.scores, one.scores)]:
            self._is_cut[row] = True
        for row in other.rows[is_linked & other_stops_short & counts_for(one.scores, other.scores)]:
            self._is_cut[row] = True
        are_alike = is_same_class & one.is_clear & other.is_clear & ~is_doubtful & (iou > _ALIKE_IOU)
        self._alike += _chosen(one, other, are_alike)
        self._inside += _chosen(one, other, is_same_class & (pairs.common > _INSIDE_SHARE * pairs.first_area))
        self._inside += _chosen(other, one, is_same_class & (pairs.common > _INSIDE_SHARE * pairs.second_area))


def counts_for(score: Any, other_score: Any) -> Any:
    """A sighting says nothing about one that is much surer. Otherwise a low `conf` would spoil the good boxes."""
    return score >= _LEAST_SCORE_RATIO * other_score


def _reach_out(boxes: Array, region: Array) -> Array:
    return areas(intersection(boxes, region)) < _LEAST_SHARE_IN_REGION * areas(boxes)


def _chosen(one: _Seen, other: _Seen, is_chosen: Array) -> Iterator[tuple[int, int]]:
    return zip(one.rows[is_chosen].tolist(), other.rows[is_chosen].tolist())


def _one_partner_each(rows: Array, partners: Array, order: Array) -> Array:
    """Which pairs are taken, when they are offered in that order."""
    is_taken = np.zeros(len(rows), bool)
    paired: set[int] = set()
    for position, row, partner in zip(order.tolist(), rows[order].tolist(), partners[order].tolist()):
        if row not in paired and partner not in paired:
            paired |= {row, partner}
            is_taken[position] = True
    return is_taken

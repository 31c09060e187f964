"""All views' detections, and which of them are of one object.

Only views that overlap are compared, so the work grows with their number and not with its square. Two sightings in
one view are never of one object: the detector's own suppression has let both stand.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphrt.detect.detections import Detections
from graphrt.detect.tiling import overlaps
from graphrt.detect.tiling.overlaps import Overlaps, areas, intersection
from graphrt.detect.tiling.rows import concatenated
from graphrt.detect.tiling.views import OVERLAP, sides
from graphrt.tensor import Array

_SAME_OBJECT_IOU = 0.3
"""Low, as a fragment's box and a coarse one are inexact, and a neighbour has a partner of its own."""
_SAME_OBJECT_IOU_ACROSS_CLASSES = 0.7
"""One view may take for a car what another takes for a truck."""
_ALIKE_IOU = 0.5
_INSIDE_SHARE = 0.7
_LEAST_SHARE_OF_A_THIN_REGION = 0.5


class Link(NamedTuple):
    """Two rows that are of one object."""

    first: int
    second: int
    strength: float


class Sightings:
    def __init__(self, tile: int, views: Array, found: Sequence[Detections]) -> None:
        """`found` has each view's detections, in the picture's pixels."""
        self.tile = tile
        self.views = views[:0]
        self.found = found[0][:0]
        self.view_of = np.zeros(0, np.int64)
        """For each row of `found`."""
        self.links: list[Link] = []
        self.alike: list[tuple[int, int]] = []
        """Rows of one class with much the same box, of which one is enough, linked or not."""
        self.inside: list[tuple[int, int]] = []
        """Rows of one class, of which the first lies mostly in the second."""
        self.add(views, found)

    def add(self, views: Array, found: Sequence[Detections]) -> None:
        first_new = len(self.views)
        self.views = np.vstack([self.views, views])
        self.found = concatenated([self.found, *found])
        new_views = np.arange(first_new, len(self.views))
        self.view_of = np.concatenate([self.view_of, new_views.repeat([len(each) for each in found])])

        rows_of = np.split(np.arange(len(self.found)), np.searchsorted(self.view_of, np.arange(1, len(self.views))))
        occupied = np.unique(self.view_of)
        for view in occupied[occupied >= first_new]:
            earlier = occupied[occupied < view]
            regions = intersection(self.views[earlier], self.views[view])
            meets = areas(regions) > 0
            for other, region in zip(earlier[meets], regions[meets].astype(np.float32)):
                self._compare(self._shown(rows_of[other], region), self._shown(rows_of[view], region), region)

    def _shown(self, rows: Array, region: Array) -> Array:
        """Those that can be compared in the region. A thin one shows too little of a box that only crosses it."""
        boxes = self.found.xyxy[rows]
        is_thin = sides(region).min() < self.tile * OVERLAP / 2
        least_share = _LEAST_SHARE_OF_A_THIN_REGION if is_thin else 0
        shown: Array = rows[areas(intersection(boxes, region)) > least_share * areas(boxes)]
        return shown

    def _compare(self, rows: Array, other_rows: Array, region: Array) -> None:
        if not (len(rows) and len(other_rows)):
            return
        found = self.found
        pairs = overlaps.of_upright(found.xyxy[rows], found.xyxy[other_rows], region)
        if found.xyxyxyxy is not None:
            pairs = overlaps.of_rotated(pairs, found.xyxyxyxy[rows], found.xyxyxyxy[other_rows], region)
        pairs = pairs._replace(first=rows[pairs.first], second=other_rows[pairs.second])
        is_same_class = found.class_id[pairs.first] == found.class_id[pairs.second]
        self._link(pairs, is_same_class)
        are_alike = is_same_class & (pairs.iou > _ALIKE_IOU)
        self.alike += zip(pairs.first[are_alike].tolist(), pairs.second[are_alike].tolist())
        for inner, outer, area in (
            (pairs.first, pairs.second, pairs.first_area),
            (pairs.second, pairs.first, pairs.second_area),
        ):
            is_inside = is_same_class & (pairs.common > _INSIDE_SHARE * area)
            self.inside += zip(inner[is_inside].tolist(), outer[is_inside].tolist())

    def _link(self, pairs: Overlaps, is_same_class: Array) -> None:
        """Each sighting gets at most one partner in the other view: of its own class if it can, and the strongest."""
        iou = pairs.iou
        scores = np.minimum(self.found.confidence[pairs.first], self.found.confidence[pairs.second])
        # The fit counts for more than the scores, but a very unlikely box must not take a sure one's partner.
        strengths = iou**2 * np.sqrt(np.maximum(scores, 0))
        fits = iou > np.where(is_same_class, _SAME_OBJECT_IOU, _SAME_OBJECT_IOU_ACROSS_CLASSES)
        order = np.lexsort((-strengths, ~is_same_class))
        order = order[fits[order]]
        paired: set[int] = set()
        for link in map(Link, pairs.first[order].tolist(), pairs.second[order].tolist(), strengths[order].tolist()):
            if link.first not in paired and link.second not in paired:
                paired |= {link.first, link.second}
                self.links.append(link)

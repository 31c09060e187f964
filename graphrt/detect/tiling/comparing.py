"""Which sightings of two views are of one object.

Two in one view never are: the detector's own suppression has let both stand.
"""

from typing import NamedTuple

import numpy as np

from graphrt.detect.boxes import areas, intersection, sides
from graphrt.detect.tiling import overlaps
from graphrt.detect.tiling.overlaps import RotatedBoxes
from graphrt.detect.tiling.views import OVERLAP
from graphrt.tensor import Array

_LEAST_COMMON_SHARE = 0.3
"""Of the smaller box. Pairs that have less in common are left out."""
_SAME_IOU = 0.3
"""Low, as a fragment's box and a coarse one are inexact, and a neighbour has a partner of its own."""
_ALIKE_IOU = 0.5
_OTHER_CLASS_IOU = 0.7
"""One view may take for a car what another takes for a truck."""
_INSIDE_SHARE = 0.7
_LEAST_SHARE_IN_VIEW = 0.8
"""A view that shows less of an object has cut it."""
_LEAST_SHARE_IN_A_THIN_REGION = 0.5
_LEAST_SCORE_RATIO = 0.3


class Seen(NamedTuple):
    """Sightings, with an entry for each in every array."""

    rows: Array
    """Their numbers among those of all views."""
    view_numbers: Array
    views: Array
    boxes: Array
    """Clipped to the view."""
    scores: Array
    classes: Array
    is_clear: Array
    """Of the view's edges."""
    corners: Array | None

    def at(self, positions: Array) -> "Seen":
        return Seen._make(None if values is None else _rows_of(values, positions) for values in self)


def _rows_of(values: Array, positions: Array) -> Array:
    """Stored column by column, on which NumPy is several times faster than on rows of four numbers."""
    return values.T.take(positions, axis=-1).T


class Relations(NamedTuple):
    """Between sightings, by their rows."""

    links: Array
    """[L, 2]: pairs that are of one object. A row has at most one partner in each other view."""
    strengths: Array
    """[L]"""
    alike: Array
    """[A, 2]: clear ones of one class with much the same box, of which one is enough, linked or not."""
    stopping_short: Array
    """Fragments whose boxes do not reach the edge that cuts them."""
    pieces: Array
    """Those that lie mostly inside a clear one of their class."""


NO_RELATIONS = Relations(
    links=np.empty((0, 2), np.int32),
    strengths=np.empty(0, np.float32),
    alike=np.empty((0, 2), np.int32),
    stopping_short=np.empty(0, np.int32),
    pieces=np.empty(0, np.int32),
)


def counts_for(scores: Array, other_scores: Array) -> Array:
    """A sighting says nothing about one that is much surer. Otherwise a low `conf` would spoil the good boxes."""
    return scores >= _LEAST_SCORE_RATIO * other_scores


def compare(seen: Seen, touching_rows: Array, tile: int) -> Relations:
    """`touching_rows` is [2, pairs]. Every array here has an entry for each pair that is worth comparing."""
    first, second = touching_rows.compress(_are_comparable(seen, touching_rows, tile), axis=1)
    one = seen.at(first)
    other = seen.at(second)
    regions = intersection(one.views, other.views)
    # A row has at most one partner in each other view. These number such places for a partner.
    places = other.view_numbers * len(seen.rows) + first
    other_places = one.view_numbers * len(seen.rows) + second
    if one.corners is None or other.corners is None:
        pairs = overlaps.of_upright(one.boxes, other.boxes, regions)
    else:
        pairs = overlaps.of_rotated(
            RotatedBoxes(one.corners, places), RotatedBoxes(other.corners, other_places), regions
        )
    # A clear box whose partner goes on beyond the view is either a fragment after all, or a nested object.
    is_short = one.is_clear & _reach_out(other.boxes, regions)
    other_is_short = other.is_clear & _reach_out(one.boxes, regions)
    is_doubtful = is_short | other_is_short

    rows = np.stack([one.rows, other.rows], axis=1)
    iou = pairs.iou
    is_same_class = one.classes == other.classes
    least_iou = np.where(is_same_class, np.where(is_doubtful, _ALIKE_IOU, _SAME_IOU), _OTHER_CLASS_IOU)
    # The fit counts for more than the scores, but a very unlikely box must not take a sure one's partner.
    strengths = iou**2 * np.sqrt(np.minimum(one.scores, other.scores).clip(0))
    fitting = np.flatnonzero(iou > least_iou)
    best_first = fitting[np.lexsort((-strengths[fitting], ~is_same_class[fitting]))]
    is_linked = _one_partner_each(places, other_places, best_first)

    stopping_short = []
    pieces = []
    for own, partner, stops_short, area in (
        (one, other, is_short, pairs.first_area),
        (other, one, other_is_short, pairs.second_area),
    ):
        is_believed = counts_for(partner.scores, own.scores)
        is_inside = is_same_class & partner.is_clear & (pairs.common > _INSIDE_SHARE * area)
        stopping_short.append(own.rows[is_believed & is_linked & stops_short])
        pieces.append(own.rows[is_believed & is_inside])
    return Relations(
        links=rows[is_linked],
        strengths=strengths[is_linked],
        alike=rows[is_same_class & one.is_clear & other.is_clear & ~is_doubtful & (iou > _ALIKE_IOU)],
        stopping_short=np.concatenate(stopping_short),
        pieces=np.unique(np.concatenate(pieces)),
    )


def _are_comparable(seen: Seen, pairs: Array, tile: int) -> Array:
    """Whether the two have enough in common. A thin region shows too little of a box that only crosses it."""
    boxes, others = (_rows_of(seen.boxes, rows) for rows in pairs)
    regions = intersection(*(_rows_of(seen.views, rows) for rows in pairs))
    common, area, other_area = overlaps.of_upright(boxes, others, regions)
    is_thin = np.minimum(*sides(regions).T) < tile * OVERLAP / 2
    least_share = np.float32(_LEAST_SHARE_IN_A_THIN_REGION) * is_thin
    are_shown = (area > least_share * areas(boxes)) & (other_area > least_share * areas(others))
    are_comparable: Array = are_shown & (common > _LEAST_COMMON_SHARE * np.minimum(area, other_area))
    return are_comparable


def _reach_out(boxes: Array, regions: Array) -> Array:
    return areas(intersection(boxes, regions)) < _LEAST_SHARE_IN_VIEW * areas(boxes)


def _one_partner_each(places: Array, other_places: Array, order: Array) -> Array:
    """Which pairs are taken, when they are offered in that order and each needs both of its places."""
    is_taken = np.zeros(len(places), bool)
    filled: set[int] = set()
    for position, place, other_place in zip(order.tolist(), places[order].tolist(), other_places[order].tolist()):
        if place not in filled and other_place not in filled:
            filled |= {place, other_place}
            is_taken[position] = True
    return is_taken

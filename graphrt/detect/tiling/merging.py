"""From sightings to one detection for each object.

An object that some view shows whole is reported as that view has it. Failing that, its fragments are stitched.
"""

from collections import defaultdict

import numpy as np

from graphrt.detect.detections import Detections
from graphrt.detect.tiling.rows import around_each, concatenated, stitched
from graphrt.detect.tiling.sightings import Sightings, counts_for
from graphrt.detect.tiling.views import lies_clear, sides
from graphrt.tensor import Array

_TELLING_VIEW_SIZE = 4
"""A detector misses little in a view that is at most so many times as large as the object."""


def unresolved_boxes(sightings: Sightings) -> Array:
    """Around the objects that no view shows whole, the surest first."""
    found = sightings.found
    scores = found.confidence.tolist()
    groups = _fragment_groups(sightings)
    groups.sort(key=lambda rows: -max(scores[row] for row in rows))
    return around_each(found.xyxy, groups)


def merged(sightings: Sightings) -> Detections:
    groups = _credible(sightings, _fragment_groups(sightings))
    wholes = _whole_objects(sightings, stitched_rows={row for rows in groups for row in rows})
    objects = concatenated([wholes, stitched(sightings.found, groups)])
    return objects[np.argsort(-objects.confidence, kind="stable")]


def _whole_objects(sightings: Sightings, stitched_rows: set[int]) -> Detections:
    """Of each object's whole sightings, the best."""
    found = sightings.found
    rivals = defaultdict(list)
    for first, second in [*(link[:2] for link in sightings.links), *sightings.alike]:
        rivals[first].append(second)
        rivals[second].append(first)
    # A view that was scaled down gives a coarse box and mask, so it wins only with a much higher score.
    scales = sides(sightings.views).max(axis=1) / sightings.tile
    merits = found.confidence / np.sqrt(scales[sightings.view_of])
    reported = set(stitched_rows)
    for row in np.argsort(-merits, kind="stable").tolist():
        if not sightings.is_cut[row] and reported.isdisjoint(rivals[row]):
            reported.add(row)
    return found[np.array(sorted(reported - stitched_rows), np.int64)]


def _fragment_groups(sightings: Sightings) -> list[list[int]]:
    """For each object that no view shows whole, the rows of its fragments."""
    scores = sightings.found.confidence.tolist()
    view_of = sightings.view_of.tolist()
    group_of = {row: [row] for row in np.flatnonzero(sightings.is_cut).tolist()}
    for first, second, _ in sightings.links:
        for row, partner in ((first, second), (second, first)):
            if not sightings.is_cut[partner] and counts_for(scores[partner], scores[row]):
                group_of.pop(row, None)

    for first, second, _ in sorted(sightings.links, key=lambda link: -link.strength):
        if first in group_of and second in group_of and counts_for(*sorted([scores[first], scores[second]])):
            joined = group_of[first] + group_of[second]
            if len({view_of[row] for row in joined}) == len(joined):  # Two in one view are of two objects.
                group_of |= dict.fromkeys(joined, joined)
    return [rows for row, rows in group_of.items() if row == rows[0]]


def _credible(sightings: Sightings, groups: list[list[int]]) -> list[list[int]]:
    """Without the pieces of a whole object, and without what only looked like an object when it was cut."""
    found = sightings.found
    scores = found.confidence.tolist()
    pieces = {
        inner
        for inner, outer in sightings.inside
        if not sightings.is_cut[outer] and counts_for(scores[outer], scores[inner])
    }
    groups = [rows for rows in groups if not pieces.issuperset(rows)]

    boxes = around_each(found.xyxy, groups)
    is_complete = lies_clear(boxes, around_each(sightings.views[sightings.view_of], groups), found.width, found.height)
    # Which views would have found it. For fragments that fit together, one that was scaled down is not trusted so.
    largest_view = np.maximum(sightings.tile, np.where(is_complete, 0, _TELLING_VIEW_SIZE) * sides(boxes).max(axis=1))
    is_disproved = np.zeros(len(groups), bool)
    for view in sightings.views:
        is_disproved |= (sides(view).max() <= largest_view) & lies_clear(boxes, view, found.width, found.height)
    return [rows for rows, is_false in zip(groups, is_disproved) if not is_false]

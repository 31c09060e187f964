"""From sightings to one detection for each object.

An object that some view shows whole is reported as that view has it. Failing that, its fragments are stitched.
"""

import itertools

import numpy as np

from graphrt.detect.boxes import sides
from graphrt.detect.detections import Detections
from graphrt.detect.tiling.comparing import counts_for
from graphrt.detect.tiling.rows import around_each, concatenated, stitched
from graphrt.detect.tiling.sightings import Sightings
from graphrt.detect.tiling.views import lies_clear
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
    wholes = _whole_objects(sightings, stitched_rows=[row for rows in groups for row in rows])
    objects = concatenated([wholes, stitched(sightings.found, groups)])
    return objects[np.argsort(-objects.confidence, kind="stable")]


def _both_ways(pairs: Array) -> tuple[Array, Array]:
    return pairs.ravel(), pairs[:, ::-1].ravel()


def _whole_objects(sightings: Sightings, stitched_rows: list[int]) -> Detections:
    """Of each object's whole sightings, the best."""
    found = sightings.found
    rows, rivals = _both_ways(np.vstack([sightings.relations.links, sightings.relations.alike]))
    rivals = rivals[np.argsort(rows)]
    starts = np.cumsum([0, *np.bincount(rows, minlength=len(found))])
    # A view that was scaled down gives a coarse box and mask, so it wins only with a much higher score.
    scales = sides(sightings.views).max(axis=1) / sightings.tile
    order = np.argsort(-found.confidence / np.sqrt(scales[sightings.view_of]), kind="stable")

    is_open = ~sightings.is_cut
    for row in stitched_rows:
        is_open[rivals[starts[row] : starts[row + 1]]] = False
    for row in order[is_open[order]].tolist():
        if is_open[row]:
            is_open[rivals[starts[row] : starts[row + 1]]] = False
    return found[is_open]


def _fragment_groups(sightings: Sightings) -> list[list[int]]:
    """For each object that no view shows whole, the rows of its fragments."""
    scores = sightings.found.confidence
    links = sightings.relations.links
    rows, partners = _both_ways(links)
    is_left = sightings.is_cut.copy()
    is_left[rows[~sightings.is_cut[partners] & counts_for(scores[partners], scores[rows])]] = False
    is_joining = is_left[links].all(axis=1) & counts_for(scores[links].min(axis=1), scores[links].max(axis=1))
    strongest_first = links[is_joining][np.argsort(-sightings.relations.strengths[is_joining], kind="stable")]

    view_of = sightings.view_of.tolist()
    group_of = {row: [row] for row in np.flatnonzero(is_left).tolist()}
    for first, second in zip(*map(np.ndarray.tolist, strongest_first.T)):
        if group_of[first] is not group_of[second]:
            joined = group_of[first] + group_of[second]
            if len({view_of[row] for row in joined}) == len(joined):  # Two in one view are of two objects.
                group_of |= dict.fromkeys(joined, joined)
    return [group for row, group in group_of.items() if row == group[0]]


def _credible(sightings: Sightings, groups: list[list[int]]) -> list[list[int]]:
    """Without the pieces of a whole object, and without what only looked like an object when it was cut."""
    found = sightings.found
    is_piece = np.zeros(len(found), bool)
    is_piece[sightings.relations.pieces] = True
    groups = [rows for rows in groups if not is_piece[rows].all()]

    boxes = around_each(found.xyxy, groups)
    largest_telling_view = np.maximum(sightings.tile, _TELLING_VIEW_SIZE * sides(boxes).max(axis=1))
    was_overlooked = np.zeros(len(groups), bool)
    for view in sightings.views:
        is_telling = sides(view).max() <= largest_telling_view
        was_overlooked |= is_telling & lies_clear(boxes, view, found.width, found.height)
    # Fragments that go on wherever they are cut bear each other out.
    is_complete = lies_clear(boxes, around_each(sightings.views[sightings.view_of], groups), found.width, found.height)
    return list(itertools.compress(groups, is_complete | ~was_overlooked))

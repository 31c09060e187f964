"""NMS within each class, then the best of all classes.

Greedy NMS decides on a candidate from better ones alone. So all classes advance together in one ranking, which stops
as soon as `keep_top_k` are kept.
"""

from typing import NamedTuple

from graphrt.backend.params.suppression import Selection
from graphrt_numba.common.kernels.ranking import SCORES_PER_WORD, Ranking, Scores, index_of, start_ranking
from graphrt_numba.common.kernels.scratch import Scratch, floats_of, ints_of
from graphrt_numba.common.kernels.vectors import INF
from graphrt_numba.detection.kernels.boxes import (
    Box,
    read_box,
    write_box,
)
from graphrt_numba.detection.kernels.nms import CANDIDATES_PER_KEPT, Kept, start_nms, try_to_keep
from graphrt_numba.simd import Floats, Ints, Window, inline


class Selector(NamedTuple):
    """The rules and the working memory. A *group* is what one NMS sees: a class, or all of them."""

    rules: Selection
    ranking: Scratch
    floors: Scratch
    """The score that each class must beat, repeated over `period` and SCORES_PER_WORD more."""
    period: int
    groups: Scratch
    """For each group, two ints (its NMS's size, and the places that it has given out) and `kept_floats` floats."""
    kept_floats: int
    found: Scratch
    """For each row in rank order, its key and its box."""
    room: int
    """Rows that an image can have."""


@inline
def _kept(selector: Selector, window: Window, group: int) -> Kept:
    size = ints_of(selector.groups, window) + 2 * group
    return Kept(size, floats_of(selector.groups, window) + group * selector.kept_floats)


@inline
def _places_taken(selector: Selector, window: Window, group: int) -> Ints:
    return ints_of(selector.groups, window) + (2 * group + 1)


@inline
def _set_floor(selector: Selector, window: Window, label: int, floor: float) -> None:
    for at in range(label, selector.period + SCORES_PER_WORD, selector.rules.classes):
        floats_of(selector.floors, window)[at] = floor


@inline
def start_selection(selector: Selector, window: Window, scores: Floats, boxes: int) -> Ranking:
    rules = selector.rules
    for label in range(rules.classes):
        group = 0 if rules.one_group else label
        start_nms(_kept(selector, window, group), rules.nms.iou_threshold)
        _places_taken(selector, window, group)[0] = 0
        _set_floor(selector, window, label, INF if label == rules.background else rules.score_threshold)
    candidates = Scores(scores, 1, boxes * rules.classes, floats_of(selector.floors, window), selector.period)
    return start_ranking(candidates, selector.ranking, window, CANDIDATES_PER_KEPT * selector.room)


@inline
def is_open(selector: Selector, window: Window, group: int) -> bool:
    """Whether a group has places left among its `top_k`."""
    return _places_taken(selector, window, group)[0] < selector.rules.top_k


@inline
def row_and_label(rules: Selection, key: int) -> tuple[int, int]:
    return divmod(index_of(key), rules.classes)


@inline
def group_of(rules: Selection, key: int) -> int:
    return 0 if rules.one_group else index_of(key) % rules.classes


@inline
def take_place(selector: Selector, window: Window, group: int) -> None:
    taken = _places_taken(selector, window, group)
    taken[0] += 1
    if taken[0] == selector.rules.top_k:  # Later bands need not collect this class.
        _set_floor(selector, window, group, INF)


@inline
def record(selector: Selector, window: Window, key: int, box: Box, row: int) -> None:
    ints_of(selector.found, window)[row] = key
    write_box(floats_of(selector.found, window) + 4 * row, box)


@inline
def recorded(selector: Selector, window: Window, row: int) -> tuple[int, Box]:
    return ints_of(selector.found, window)[row], read_box(floats_of(selector.found, window) + 4 * row)


@inline
def offer(selector: Selector, window: Window, group: int, key: int, box: Box, row: int) -> bool:
    """Give the next candidate to its group's NMS, and record it as `row` if it is kept."""
    take_place(selector, window, group)
    is_kept = try_to_keep(_kept(selector, window, group), box, selector.rules.nms)
    if is_kept:
        record(selector, window, key, box, row)
    return is_kept


@inline
def class_starts(selector: Selector, window: Window, rows: int) -> Ints:
    """Where each class's rows start when they are sorted by class. This overwrites the groups' state."""
    keys = ints_of(selector.found, window)
    starts = ints_of(selector.groups, window)
    classes = selector.rules.classes
    for label in range(classes + 1):
        starts[label] = 0
    for row in range(rows):
        starts[index_of(keys[row]) % classes + 1] += 1
    for label in range(classes):
        starts[label + 1] += starts[label]
    return starts

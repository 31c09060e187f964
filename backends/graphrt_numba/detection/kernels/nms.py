"""Greedy NMS: a candidate is tested against the kept boxes a vector at a time."""

from typing import NamedTuple

from graphrt.backend.params.suppression import NmsRules
from graphrt_numba.common.kernels.arithmetic import round_up
from graphrt_numba.common.kernels.vectors import INF, NAN, fill_floats
from graphrt_numba.detection.kernels.boxes import STAGED_BOXES, Box, load_boxes, stage_box
from graphrt_numba.native.kernel import Kernel
from graphrt_numba.simd import (
    LANES,
    Floats,
    Int32s,
    Ints,
    Vec,
    Window,
    at_least,
    at_most,
    f32,
    inline,
    lane_bits,
    load,
    select,
    splat,
)

# Kept boxes lie in *blocks*: LANES staged boxes, then a vector of their areas, and one of notes for the caller's use.
AREA = STAGED_BOXES
NOTE = STAGED_BOXES + LANES
_FLOATS_PER_BOX = 6

CANDIDATES_PER_KEPT = 3
"""A guess for the ranking, at how many candidates NMS looks at for each box that it keeps.

It is no bound. A trained Proposal's best candidates crowd on a few objects, and NMS may look at a quarter of them all.
"""

_BOXES_BEFORE_EXIT = 32
"""Then twice as many, and so on. Leaving after each vector would cost more in mispredicted branches than it saves."""


def kept_room(boxes: int) -> int:
    """The floats of a `Kept`."""
    return LANES + _FLOATS_PER_BOX * round_up(boxes, LANES)


class Kept(NamedTuple):
    """The boxes that one NMS has kept so far."""

    size: Ints
    floats: Floats
    """The threshold has the first vector to itself, and then come the blocks."""


@inline
def start_nms(kept: Kept, iou_threshold: float) -> None:
    kept.size[0] = 0
    kept.floats[0] = iou_threshold


@inline
def threshold_of(kept: Kept) -> float:
    return kept.floats[0]


@inline
def block_of(kept: Kept, first: int) -> Floats:
    """`first` is a multiple of LANES."""
    return kept.floats + (LANES + _FLOATS_PER_BOX * first)


@inline
def lane_of(kept: Kept, index: int) -> Floats:
    return block_of(kept, index - index % LANES) + index % LANES


@inline
def append(kept: Kept, box: Box, area: float, note: float) -> None:
    lane = lane_of(kept, kept.size[0])
    if kept.size[0] % LANES == 0:  # Unused lanes are NaN, which overlaps nothing.
        fill_floats(lane, NAN, _FLOATS_PER_BOX * LANES)
    stage_box(lane, box)
    lane[AREA] = area
    lane[NOTE] = note
    kept.size[0] += 1


@inline
def area_of(box: Box, offset: float) -> float:
    return f32((box.x2 - box.x1 + offset) * (box.y2 - box.y1 + offset))


@inline
def common_sides(box: Box, block: Floats, offset: float) -> tuple[Vec, Vec]:
    """The width and height of what `box` has in common with each of a block's."""
    others = load_boxes(block)
    width = at_most(others.x2, box.x2) - at_least(others.x1, box.x1) + offset
    height = at_most(others.y2, box.y2) - at_least(others.y1, box.y1) + offset
    return at_least(width, 0.0), at_least(height, 0.0)


@inline
def _raw_iou(box: Box, area: float, block: Floats, offset: float) -> Vec:
    """With an offset, it can be above 0 across a gap of under one pixel."""
    width, height = common_sides(box, block, offset)
    common = width * height
    return common / (area + load(block + AREA) - common)


@inline
def iou(box: Box, block: Floats, offset: float) -> Vec:
    """0 across a gap, for a flipped box, and where it overflows."""
    others = load_boxes(block)
    touch = at_most(others.x2, box.x2) >= at_least(others.x1, box.x1)
    touch &= at_most(others.y2, box.y2) >= at_least(others.y1, box.y1)
    ratio = _raw_iou(box, area_of(box, offset), block, offset)
    return select(touch & (ratio == ratio), ratio, 0.0)


@inline
def _most_across_gap(box: Box, threshold: float) -> float:
    """Across a gap, boxes have under one row or column in common. That bounds their IoU, if `box` is not thin."""
    shorter = min(box.x2 - box.x1, box.y2 - box.y1)
    return at_least(threshold, 1.0 / shorter) if shorter > 2.0 else INF


@inline
def _suppresses(block: Floats, box: Box, area: float, threshold: float, rules: NmsRules) -> bool:
    hits = _raw_iou(box, area, block, rules.offset) > threshold
    if rules.gap_separates:
        others = load_boxes(block)
        hits &= (others.x1 <= box.x2) & (others.x2 >= box.x1) & (others.y1 <= box.y2) & (others.y2 >= box.y1)
    if rules.empty_collide and area == 0.0:
        hits |= load(block + AREA) == 0.0
    return lane_bits(hits) != 0


@inline
def _is_suppressed(kept: Kept, box: Box, rules: NmsRules) -> bool:
    """The raw IoU settles nearly all cases. Only where it leaves a doubt are all the rules applied."""
    threshold = threshold_of(kept)
    area = area_of(box, rules.offset)
    certain = _most_across_gap(box, threshold) if rules.gap_separates and rules.offset > 0.0 else threshold
    # The newest come first: on a trained network's maps, boxes that lie alike also score alike.
    start = round_up(kept.size[0], LANES)
    length = _BOXES_BEFORE_EXIT
    while start > 0:
        stop = start
        start = max(stop - length, 0)
        length *= 2
        largest = splat(0.0)
        for first in range(start, stop, LANES):
            largest = at_least(largest, _raw_iou(box, area, block_of(kept, first), rules.offset))
        if lane_bits(largest > certain):
            return True
        if lane_bits(largest > threshold) or (rules.empty_collide and area == 0.0):
            for first in range(start, stop, LANES):
                if _suppresses(block_of(kept, first), box, area, threshold, rules):
                    return True
    return False


@inline
def try_to_keep(kept: Kept, box: Box, rules: NmsRules) -> bool:
    """Keep `box` unless a kept one suppresses it."""
    overlaps_nothing = rules.flipped_survive and (box.x2 < box.x1 or box.y2 < box.y1)
    if not overlaps_nothing:
        if _is_suppressed(kept, box, rules):
            return False
        append(kept, box, area_of(box, rules.offset), note=0.0)
    if threshold_of(kept) > 0.5:
        kept.floats[0] *= rules.eta
    return True


@Kernel
def close_gaps(window: Window, rows: Int32s, width: int, room: int, counts: Int32s, groups: int) -> None:
    """Each group wrote its rows, of `width` 4-byte words, at a multiple of `room`. Move them together."""
    end = counts[0] * width
    for group in range(1, groups):
        for word in range(counts[group] * width):
            rows[end + word] = rows[group * room * width + word]
        end += counts[group] * width

"""The one greedy NMS: a candidate is tested against the kept boxes a vector at a time."""

from typing import NamedTuple

from graphrt.backend.params.suppression import NmsRules
from graphrt_numba.kernels.boxes import Box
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
    inline,
    lane_bits,
    load,
    select,
)

_FIELDS = 6


def kept_room(boxes: int) -> int:
    """The floats of a `Kept`: a threshold, then blocks of LANES boxes as vectors of x1, y1, x2, y2, area and a note."""
    return LANES + _FIELDS * LANES * -(-boxes // LANES)


class Kept(NamedTuple):
    """The boxes that one NMS has kept so far."""

    size: Ints
    floats: Floats


@inline
def start_nms(kept: Kept, iou_threshold: float) -> None:
    kept.size[0], kept.floats[0] = 0, iou_threshold


@inline
def block_of(kept: Kept, first: int) -> Floats:
    return kept.floats + (LANES + _FIELDS * first)


@inline
def lane_of(kept: Kept, index: int) -> Floats:
    return block_of(kept, index - index % LANES) + index % LANES


@inline
def append(kept: Kept, box: Box, area: float, note: float) -> None:
    lane = lane_of(kept, kept.size[0])
    lane[0], lane[LANES], lane[2 * LANES], lane[3 * LANES] = box
    lane[4 * LANES], lane[5 * LANES] = area, note
    kept.size[0] += 1


@inline
def area_of(box: Box, offset: float) -> float:
    return (box.x2 - box.x1 + offset) * (box.y2 - box.y1 + offset)


@inline
def filled_lanes(count: int) -> int:
    return (1 << min(count, LANES)) - 1


@inline
def common_side(near: float, far: float, block: Floats, offset: float) -> Vec:
    """Along x, or along y if `block` is moved on by a vector."""
    return at_least(at_most(load(block + 2 * LANES), far) - at_least(load(block), near) + offset, 0.0)


@inline
def iou(box: Box, area: float, block: Floats, offset: float) -> Vec:
    common = common_side(box.x1, box.x2, block, offset) * common_side(box.y1, box.y2, block + LANES, offset)
    return common / (area + load(block + 4 * LANES) - common)


@inline
def overlaps(box: Box, block: Floats, offset: float) -> Vec:
    """The IoU, and 0 across a gap, for a flipped box, and where it overflows."""
    touch = at_most(load(block + 2 * LANES), box.x2) >= at_least(load(block), box.x1)
    touch &= at_most(load(block + 3 * LANES), box.y2) >= at_least(load(block + LANES), box.y1)
    ratio = iou(box, area_of(box, offset), block, offset)
    return select(touch & (ratio == ratio), ratio, 0.0)


@inline
def try_to_keep(kept: Kept, box: Box, rules: NmsRules) -> bool:
    """Keep `box` unless a kept one suppresses it."""
    count, threshold = kept.size[0], kept.floats[0]
    if not (rules.flipped_survive and (box.x2 < box.x1 or box.y2 < box.y1)):
        area = area_of(box, rules.offset)
        for first in range(0, count, LANES):
            block = block_of(kept, first)
            hits = lane_bits(iou(box, area, block, rules.offset) > threshold)
            if hits and rules.gap_separates:
                hits &= lane_bits((load(block) <= box.x2) & (load(block + 2 * LANES) >= box.x1))
                hits &= lane_bits((load(block + LANES) <= box.y2) & (load(block + 3 * LANES) >= box.y1))
            if rules.empty_collide and area == 0.0:
                hits |= lane_bits(load(block + 4 * LANES) == 0.0)
            if hits and hits & filled_lanes(count - first):
                return False
        append(kept, box, area, 0.0)
    if threshold > 0.5:
        kept.floats[0] = threshold * rules.eta
    return True


@Kernel
def close_gaps(window: Window, rows: Int32s, width: int, room: int, counts: Int32s, groups: int) -> None:
    """Each group wrote its rows, of `width` 4-byte words, at a multiple of `room`. Move them together."""
    end = counts[0] * width
    for group in range(1, groups):
        for word in range(counts[group] * width):
            rows[end + word] = rows[group * room * width + word]
        end += counts[group] * width

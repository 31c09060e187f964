"""Proposal and GenerateProposals. A box is decoded only when the ranking reaches it."""

from typing import NamedTuple

from graphrt.backend.params.proposals import (
    DROP_AFTER_TOP_K,
    FLOOR,
    ROUND,
    SCORE_ZERO,
    TEST_OVERLAP,
    ProposalParams,
)
from graphrt_numba.kernels.boxes import (
    Box,
    ImInfo,
    clipped,
    decoded,
    divided,
    info_of,
    is_bad_im_info,
    is_finite,
    multiplied,
    read_box,
    write_box,
)
from graphrt_numba.kernels.nms import Kept, block_of, common_side, filled_lanes, start_nms, try_to_keep
from graphrt_numba.kernels.ranking import MOST_CANDIDATES, Scores, next_key, score_of, start_ranking
from graphrt_numba.kernels.scratch import Scratch, floats_of, ints_of
from graphrt_numba.native.kernel import Kernel
from graphrt_numba.simd import (
    LANES,
    Floats,
    Int32s,
    Window,
    at_least,
    f32,
    floor,
    inline,
    lane_bits,
    load,
    round_half_away,
    stack_ints,
)

# The phases of one image. Where small boxes score 0, the zeros are found by going through the map in order.
_ABOVE_ZERO, _ZEROS, _BELOW_ZERO = range(3)


class Maps(NamedTuple):
    scores: Floats
    deltas: Floats
    anchors: Floats
    variances: Floats
    variance_stride: int
    """From one candidate's variances to the next one's."""


class Image(NamedTuple):
    """Sizes along x and y."""

    width: float
    height: float
    max_x: float
    max_y: float
    min_width: float
    min_height: float


@inline
def _image(p: ProposalParams, im_info: ImInfo, index: int) -> Image:
    info = info_of(im_info, index)
    width, height = (info[0], info[1]) if p.transposed else (info[1], info[0])
    right, bottom = width, height
    if p.extent == ROUND:
        right, bottom = round_half_away(width), round_half_away(height)
    elif p.extent == FLOOR:
        right, bottom = floor(width), floor(height)
    scale_x, scale_y = (info[im_info.width - 1], info[2]) if p.scale_min_size and im_info.width > 2 else (1.0, f32(1))
    return Image(width, height, right - p.nms.offset, bottom - p.nms.offset, p.min_size * scale_x, p.min_size * scale_y)


@inline
def _box(p: ProposalParams, maps: Maps, deltas: Floats, image: Image, index: int) -> Box:
    cell, cells = index // p.anchors_per_cell, p.grid.height * p.grid.width
    kind = index - cell * p.anchors_per_cell
    anchor = read_box(maps.anchors + 4 * (index if p.anchors_per_map else kind), 1)
    if not p.anchors_per_map:
        x, y = f32(cell % p.grid.width) * p.grid.step_x, f32(cell // p.grid.width) * p.grid.step_y
        if p.transposed:
            x, y = y, x
        anchor = Box(x + anchor.x1, y + anchor.y1, x + anchor.x2, y + anchor.y2)
    if p.transposed:
        anchor = clipped(anchor, image.width, image.height)
    d = read_box(deltas + 4 * index, 1) if p.channels_last else read_box(deltas + (4 * kind * cells + cell), cells)
    d = Box(d.x1 / p.shift_divisor, d.y1 / p.shift_divisor, d.x2 / p.size_divisor, d.y2 / p.size_divisor)
    d = multiplied(d, read_box(maps.variances + index * maps.variance_stride, 1))
    box = decoded(anchor, d, p.nms.offset, p.inset, p.max_log_scale)
    return clipped(box, image.max_x, image.max_y) if p.clip_before else box


@inline
def _is_large(p: ProposalParams, image: Image, box: Box) -> bool:
    width, height = box.x2 - box.x1 + p.nms.offset, box.y2 - box.y1 + p.nms.offset
    if p.centre_inside and not (box.x1 + width * 0.5 < image.width and box.y1 + height * 0.5 < image.height):
        return False
    return width >= image.min_width and height >= image.min_height


@inline
def _overlaps_too_little(kept: Kept, box: Box, image: Image, offset: float) -> bool:
    for first in range(0, kept.size[0], LANES):
        block = block_of(kept, first)
        width, height = common_side(box.x1, box.x2, block, offset), common_side(box.y1, box.y2, block + LANES, offset)
        x, y = at_least(load(block), box.x1) + width * 0.5, at_least(load(block + LANES), box.y1) + height * 0.5
        hits = (width < image.min_width) | (height < image.min_height) | (x >= image.width) | (y >= image.height)
        if lane_bits(hits) & filled_lanes(kept.size[0] - first):
            return True
    return False


@Kernel
def propose(
    window: Window,
    p: ProposalParams,
    rois: Floats,
    roi_scores: Floats,
    counts: Int32s,
    room: int,
    maps: Maps,
    im_info: ImInfo,
    floors: Floats,
    ranking_scratch: Scratch,
    kept_scratch: Scratch,
) -> bool:
    """A work item is one image, whose rows start at a multiple of `room`."""
    if is_bad_im_info(im_info):
        return True
    anchors, cells = p.anchors_per_cell, p.grid.height * p.grid.width
    total, planes = anchors * cells, 1 if p.channels_last else anchors
    kept = Kept(stack_ints(1), floats_of(kept_scratch, window))
    for n in range(window.start, window.stop):
        image, deltas = _image(p, im_info, n), maps.deltas + 4 * n * total
        scores = maps.scores + (n * total + (n + 1) * p.first_score_channel * cells)
        ranking = start_ranking(
            Scores(scores, planes, total // planes, floors, LANES),
            ints_of(ranking_scratch, window),
            floats_of(ranking_scratch, window),
            min(3 * room, p.pre_nms_topn),
        )
        start_nms(kept, p.nms.iou_threshold)
        phase, key, next_zero, places, rows = _ABOVE_ZERO, -1, 0, 0, 0
        while places < p.pre_nms_topn and rows < room:
            if key < 0 and phase != _ZEROS:
                key = next_key(ranking)
            if phase == _ABOVE_ZERO and p.small == SCORE_ZERO and (key < 0 or score_of(key) <= 0.0):
                phase = _ZEROS
            if phase == _ZEROS and next_zero == total:
                phase = _BELOW_ZERO
            if phase == _ZEROS:
                index, score = next_zero, scores[next_zero % anchors * cells + next_zero // anchors]
                next_zero += 1
            elif key < 0:
                break
            else:
                index, score, key = key & MOST_CANDIDATES, score_of(key), -1

            box = _box(p, maps, deltas, image, index)
            usable, large = is_finite(box), _is_large(p, image, box)
            if phase == _ZEROS:
                usable &= score == 0.0 or (score == score and not large)
                score = 0.0
            elif p.small != TEST_OVERLAP:
                usable &= large and not (phase == _BELOW_ZERO and score == 0.0)
            places += usable or p.small == DROP_AFTER_TOP_K
            if not usable or (p.small == TEST_OVERLAP and _overlaps_too_little(kept, box, image, p.nms.offset)):
                continue
            if try_to_keep(kept, box, p.nms):
                if p.clip_after:
                    box = clipped(box, image.width, image.height)
                row = n * room + rows
                rois[5 * row], roi_scores[row] = f32(n), score
                write_box(rois + (5 * row + 1), divided(box, image.width, image.height) if p.normalize else box)
                rows += 1
        counts[n] = rows
    return False

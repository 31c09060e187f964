"""NonMaxSuppression and NMSRotated, where each image and class stands alone."""

from typing import NamedTuple

from graphrt.backend.params.suppression import BoxForm, NmsParams
from graphrt_numba.common.kernels.ranking import SCORES_PER_WORD, Ranking, Scores, index_of, next_key, start_ranking
from graphrt_numba.common.kernels.scratch import Scratch, floats_of
from graphrt_numba.common.kernels.vectors import INF, fill_floats
from graphrt_numba.detection.kernels.batched_nms import keep_upright
from graphrt_numba.detection.kernels.boxes import Box, is_finite
from graphrt_numba.detection.kernels.nms import CANDIDATES_PER_KEPT, Kept, append, start_nms
from graphrt_numba.detection.kernels.rotated import is_rotated_suppressed
from graphrt_numba.native.kernel import Kernel
from graphrt_numba.simd import (
    LANES,
    Floats,
    Int32s,
    Ints,
    Window,
    exact_cos,
    exact_sin,
    inline,
    stack_floats,
    stack_ints,
)

_FLOORS = LANES + SCORES_PER_WORD


class Limits(NamedTuple):
    """Each points at an input, or at an attribute's value."""

    most: Ints
    iou_threshold: Floats
    score_threshold: Floats
    has_score_threshold: bool


class Inputs(NamedTuple):
    boxes: Floats
    scores: Floats
    classes: int
    box_count: int


@inline
def _try_rotated(kept: Kept, given: Floats, angle_sign: float) -> bool:
    frame = Box(given[0], given[1], given[2] * 0.5, given[3] * 0.5)
    angle = given[4] * angle_sign
    if not (is_finite(frame) and abs(angle) < INF):
        return False
    _, _, half_width, half_height = frame
    if half_width > 0.0 and half_height > 0.0:  # An empty one overlaps nothing.
        cos, sin = exact_cos(angle), exact_sin(angle)
        if is_rotated_suppressed(kept, frame, cos, sin):
            return False
        append(kept, frame, cos, sin)
    return True


@inline
def _keep_rotated(rows: Ints, most: int, ranking: Ranking, boxes: Floats, angle_sign: float, kept: Kept) -> int:
    """As `keep_upright`."""
    count = 0
    while count < most:
        key = next_key(ranking)
        if key < 0:
            break
        if _try_rotated(kept, boxes + 5 * index_of(key), angle_sign):
            rows[3 * count + 2] = index_of(key)
            count += 1
    return count


@Kernel
def non_max_suppression(
    window: Window,
    p: NmsParams,
    limits: Limits,
    inputs: Inputs,
    selected: Ints,
    group_counts: Int32s,
    room: int,
    ranking_scratch: Scratch,
    kept_scratch: Scratch,
) -> None:
    """A work item is one class of one image, whose rows start at a multiple of `room`."""
    most = min(room, limits.most[0])
    floor = limits.score_threshold[0]
    if limits.has_score_threshold and floor != floor:  # As a floor, NaN admits all; as an input, it admits nothing.
        floor = INF
    floors = stack_floats(_FLOORS)
    fill_floats(floors, floor, _FLOORS)
    kept = Kept(stack_ints(1), floats_of(kept_scratch, window))
    for group in range(window.start, window.stop):
        image, label = divmod(group, inputs.classes)
        candidates = Scores(inputs.scores + group * inputs.box_count, 1, inputs.box_count, floors, LANES)
        ranking = start_ranking(candidates, ranking_scratch, window, CANDIDATES_PER_KEPT * max(most, 0))
        rows = selected + 3 * group * room
        if p.form == BoxForm.ROTATED:
            boxes = inputs.boxes + 5 * image * inputs.box_count
            start_nms(kept, limits.iou_threshold[0])
            count = _keep_rotated(rows, most, ranking, boxes, p.angle_sign, kept)
        else:
            boxes = inputs.boxes + 4 * image * inputs.box_count
            count = keep_upright(rows, most, ranking, boxes, p.form, limits.iou_threshold[0], kept.floats)
        for row in range(count):
            rows[3 * row] = image
            rows[3 * row + 1] = label
        group_counts[group] = count


@Kernel
def count_images(
    window: Window, counts: Int32s, group_counts: Int32s, images: int, classes: int, limits: Limits
) -> bool:
    """Also checks the IoU threshold."""
    for image in range(images):
        counts[image] = 0
        for label in range(classes):
            counts[image] += group_counts[image * classes + label]
    return not 0.0 <= limits.iou_threshold[0] <= 1.0

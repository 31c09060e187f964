"""Greedy NMS by plain IoU, a batch of candidates at a time. It is for NonMaxSuppression, which visits most of them.

`nms.py` has kept boxes in the lanes and takes a branch for each candidate. Here the lanes hold the next 32 candidates,
and a word has a bit for each that is still *alive*. Say that 50 boxes have been kept so far:

1. Each of the 50 meets the whole batch in one tile operation. That leaves, say, candidates 3, 8 and 20 alive.
2. Candidate 3 is the best of those, so it is kept. It meets the batch too, and suppresses candidate 20.
3. Candidate 8 is kept, and the next batch begins.
"""

from graphrt.backend.params.suppression import BoxForm
from graphrt_numba.common.kernels.arithmetic import without_lowest_bit
from graphrt_numba.common.kernels.ranking import Ranking, index_of, next_key
from graphrt_numba.common.kernels.vectors import fill_floats
from graphrt_numba.detection.kernels.boxes import Box, read_box, read_strided_box, write_box
from graphrt_numba.simd import (
    LANES,
    Floats,
    Ints,
    Vec,
    at_least,
    at_most,
    inline,
    lane_bits,
    load,
    load_tile,
    lowest_bit,
    stack_floats,
    stack_ints,
    store_tile,
    zero_tile,
)

_BATCH = 32
_VECTORS = _BATCH // LANES

# A box is four corners and then its area. A batch has a row of floats for each of the five.
_AREA = 4
_FLOATS_PER_BOX = 5
_BATCH_FLOATS = _FLOATS_PER_BOX * _BATCH

_BOXES_BETWEEN_EXITS = 32


@inline
def _row(batch: Floats, field: int) -> Vec:
    return load_tile(zero_tile(1, _VECTORS), batch + field * _BATCH, 0)


@inline
def _bits_above(values: Vec, bound: float) -> int:
    staged = stack_floats(_BATCH)
    store_tile(staged, 0, values)
    bits = 0
    for first in range(0, _BATCH, LANES):
        bits |= lane_bits(load(staged + first) > bound) << first
    return bits


@inline
def _stage(batch: Floats, indices: Ints, ranking: Ranking, boxes: Floats) -> int:
    """The next candidates' boxes, as they are given. Says how many there are."""
    for count in range(_BATCH):
        key = next_key(ranking)
        if key < 0:
            return count
        indices[count] = index_of(key)
        lane = batch + count
        lane[0], lane[_BATCH], lane[2 * _BATCH], lane[3 * _BATCH] = read_box(boxes + 4 * index_of(key))
    return _BATCH


@inline
def _to_corners(batch: Floats, form: BoxForm) -> int:
    """Also adds the areas. Returns a bit for each box that is finite, both as given and as corners."""
    a, b, c, d = _row(batch, 0), _row(batch, 1), _row(batch, 2), _row(batch, 3)
    if form == BoxForm.CENTRES:
        box = Box(a - c * 0.5, b - d * 0.5, a + c * 0.5, b + d * 0.5)
        checked = box
    else:
        box = Box(at_most(a, c), at_most(b, d), at_least(a, c), at_least(b, d))
        checked = Box(a, b, c, d)
    for corner in range(4):
        store_tile(batch + corner * _BATCH, 0, box[corner])
    store_tile(batch + _AREA * _BATCH, 0, (box.x2 - box.x1) * (box.y2 - box.y1))
    # An infinity times 0 is NaN, which is above nothing.
    return _bits_above(checked.x1 * 0.0 + checked.y1 * 0.0 + checked.x2 * 0.0 + checked.y2 * 0.0, -1.0)


@inline
def _iou(batch: Floats, other: Floats, stride: int) -> Vec:
    """With the box whose five floats lie `stride` apart. It is 0 or NaN where either box is flipped."""
    box = read_strided_box(other, stride)
    width = at_most(_row(batch, 2), box.x2) - at_least(_row(batch, 0), box.x1)
    height = at_most(_row(batch, 3), box.y2) - at_least(_row(batch, 1), box.y1)
    common = at_least(width, 0.0) * at_least(height, 0.0)
    return common / (_row(batch, _AREA) + other[_AREA * stride] - common)


@inline
def _survivors(batch: Floats, alive: int, kept: Floats, count: int, threshold: float) -> int:
    """Those of the bits `alive` that none of the `count` kept boxes suppresses."""
    for start in range(0, count, _BOXES_BETWEEN_EXITS):
        largest = zero_tile(1, _VECTORS)
        for index in range(start, min(start + _BOXES_BETWEEN_EXITS, count)):
            largest = at_least(largest, _iou(batch, kept + _FLOATS_PER_BOX * index, 1))
        alive &= ~_bits_above(largest, threshold)
        if alive == 0:
            break
    return alive


@inline
def keep_upright(
    rows: Ints, most: int, ranking: Ranking, boxes: Floats, form: BoxForm, threshold: float, kept: Floats
) -> int:
    """Writes each kept box's index as the last of a row's three values, and says how many there are."""
    batch = stack_floats(_BATCH_FLOATS)
    fill_floats(batch, 0.0, _BATCH_FLOATS)
    indices = stack_ints(_BATCH)
    victims = stack_ints(_BATCH)
    count = 0
    size = _BATCH
    while count < most and size == _BATCH:
        size = _stage(batch, indices, ranking, boxes)
        alive = ((1 << size) - 1) & _to_corners(batch, form)
        alive = _survivors(batch, alive, kept, count, threshold)
        # Ahead of their turns, so that none has to wait for the one before.
        waiting = alive
        while waiting:
            member = lowest_bit(waiting)
            victims[member] = _bits_above(_iou(batch, batch + member, _BATCH), threshold)
            waiting = without_lowest_bit(waiting)
        while alive and count < most:
            best = lowest_bit(alive)
            kept_box = kept + _FLOATS_PER_BOX * count
            write_box(kept_box, read_strided_box(batch + best, _BATCH))
            kept_box[_AREA] = batch[_AREA * _BATCH + best]
            rows[3 * count + 2] = indices[best]
            count += 1
            alive = without_lowest_bit(alive) & ~victims[best]
    return count

"""NMS of rotated boxes by probabilistic IoU. `graphrt.backend.params.gaussian_nms` explains the terms.

Candidates come in rank order, and each is compared with all earlier ones of its group. A vector test of the centres
passes over those that are too far away to matter. The others get the reference's arithmetic, and so its answer.
"""

from typing import NamedTuple

from graphrt.backend.params.gaussian_nms import EPSILON, GaussianParams
from graphrt_numba.common.kernels.ranking import Ranking, Scores, index_of, next_key, start_ranking
from graphrt_numba.common.kernels.scratch import Scratch, floats_of, ints_of
from graphrt_numba.common.kernels.vectors import INF
from graphrt_numba.native.kernel import Kernel
from graphrt_numba.simd import (
    LANES,
    Floats,
    Int32s,
    Ints,
    Window,
    exact_cos,
    exact_exp,
    exact_sin,
    f32,
    inline,
    lane_bits,
    load,
    lowest_bit,
    sqrt,
)

# Within these bounds on a box's two variances, rounding and EPSILON move a distance by less than the margins below.
_LEAST_VARIANCE = 0.01
_MOST_VARIANCE = 1e12
_MOST_VARIANCE_RATIO = 1e4
_MARGIN_FACTOR = 1.05
_MARGIN = 0.02


class _Gaussian(NamedTuple):
    x: float
    y: float
    reach: float
    """Two boxes cannot be close if their centres' squared distance is above the sum of their reaches."""
    xx: float
    yy: float
    xy: float
    root_determinant: float


FIELDS = len(_Gaussian._fields)
"""A group's Gaussians are stored in blocks of LANES, in which each field is one vector."""

_X, _Y, _REACH, _XX, _YY, _XY, _ROOT_DETERMINANT = range(0, FIELDS * LANES, LANES)


class Rows(NamedTuple):
    """The inputs, with all images' rows one after another."""

    boxes: Floats
    boxes_per_row: int
    scores: Floats
    counts: Int32s
    extras: Floats
    extras_per_row: int


class Results(NamedTuple):
    """Each image writes its rows at a multiple of `room`."""

    detections: Floats
    indices: Int32s
    counts: Int32s
    room: int


class Memory(NamedTuple):
    floors: Floats
    period: int
    """With `floors`, as in `Scores`."""
    ranking: Scratch
    groups: Scratch
    """An int for each class, and `floats_per_group` for each group's Gaussians."""
    floats_per_group: int
    kept: Scratch


@inline
def _gaussian(box: Floats, angle: float, distance_limit: float) -> _Gaussian:
    width = box[2] - box[0]
    height = box[3] - box[1]
    along = width * width / 12.0
    across = height * height / 12.0
    cos = exact_cos(angle)
    sin = exact_sin(angle)
    # A distance is at least that of the centres, squared, over 4 times the sum of both boxes' variances.
    reach = 4.0 * (distance_limit * f32(_MARGIN_FACTOR) + f32(_MARGIN)) * (along + across)
    smaller = min(along, across)
    larger = max(along, across)
    if smaller < _LEAST_VARIANCE or larger > min(_MOST_VARIANCE, smaller * _MOST_VARIANCE_RATIO):
        reach = INF
    return _Gaussian(
        (box[0] + box[2]) / 2.0,
        (box[1] + box[3]) / 2.0,
        reach,
        along * (cos * cos) + across * (sin * sin),
        along * (sin * sin) + across * (cos * cos),
        (along - across) * (cos * sin),
        sqrt(along * across),
    )


@inline
def _store(group: Floats, position: int, gaussian: _Gaussian) -> None:
    lane = position % LANES
    target = group + ((position - lane) * FIELDS + lane)
    for field in range(FIELDS):
        target[field * LANES] = gaussian[field]


@inline
def _is_close(one: _Gaussian, other: Floats, distance_limit: float) -> bool:
    dx = one.x - other[_X]
    dy = one.y - other[_Y]
    xx = one.xx + other[_XX]
    yy = one.yy + other[_YY]
    xy = one.xy + other[_XY]
    determinant = xx * yy - xy * xy
    separation = (xx * (dy * dy) + yy * (dx * dx) - 2.0 * xy * (dx * dy)) / (4.0 * (determinant + f32(EPSILON)))
    mismatch = determinant / (4.0 * (one.root_determinant * other[_ROOT_DETERMINANT]) + f32(EPSILON)) + f32(EPSILON)
    return 0.0 <= mismatch < exact_exp(2.0 * (distance_limit - separation))


@inline
def _is_suppressed(gaussian: _Gaussian, group: Floats, size: int, distance_limit: float) -> bool:
    for at in range(0, size, LANES):
        block = group + at * FIELDS
        dx = load(block + _X) - gaussian.x
        dy = load(block + _Y) - gaussian.y
        is_far = dx * dx + dy * dy > load(block + _REACH) + gaussian.reach
        near = lane_bits(~is_far) & ((1 << min(size - at, LANES)) - 1)
        while near:
            if _is_close(gaussian, block + lowest_bit(near), distance_limit):
                return True
            near &= near - 1
    return False


@inline
def _box_of(rows: Rows, row: int, label: int) -> Floats:
    return rows.boxes + 4 * (row * rows.boxes_per_row + label % rows.boxes_per_row)


@inline
def _is_finite(box: Floats, angle: float) -> bool:
    is_finite = abs(angle) < INF
    for corner in range(4):
        is_finite &= abs(box[corner]) < INF
    return is_finite


@inline
def _choose(
    window: Window, p: GaussianParams, rows: Rows, first_row: int, ranking: Ranking, memory: Memory, room: int
) -> int:
    """Fills `memory.kept` with the positions in `scores` of an image's detections, and says how many there are."""
    kept = ints_of(memory.kept, window)
    group_sizes = ints_of(memory.groups, window)
    for label in range(p.classes):
        group_sizes[label] = 0
    count = 0
    while count < room:
        key = next_key(ranking)
        if key < 0:
            break
        position = first_row * p.classes + index_of(key)
        row = position // p.classes
        label = position % p.classes
        box = _box_of(rows, row, label)
        angle = rows.extras[row * rows.extras_per_row]
        group_number = 0 if p.one_group else label
        size = group_sizes[group_number]
        if size == p.top_k or not _is_finite(box, angle):
            continue
        group = floats_of(memory.groups, window) + group_number * memory.floats_per_group
        gaussian = _gaussian(box, angle, p.distance_limit)
        if not _is_suppressed(gaussian, group, size, p.distance_limit):
            kept[count] = position
            count += 1
        _store(group, size, gaussian)
        group_sizes[group_number] += 1
    return count


@inline
def _find_class_starts(starts: Ints, classes: int, kept: Ints, count: int) -> None:
    """Where each class's first row goes, if rows are in order of class."""
    for label in range(classes):
        starts[label] = 0
    for rank in range(count):
        starts[kept[rank] % classes] += 1
    end = count
    for label in range(classes - 1, -1, -1):
        end -= starts[label]
        starts[label] = end


@inline
def _write_row(results: Results, place: int, rows: Rows, position: int, classes: int) -> None:
    row = position // classes
    label = position % classes
    detection = results.detections + place * (6 + rows.extras_per_row)
    box = _box_of(rows, row, label)
    for corner in range(4):
        detection[corner] = box[corner]
    detection[4] = rows.scores[position]
    detection[5] = f32(label)
    for column in range(rows.extras_per_row):
        detection[6 + column] = rows.extras[row * rows.extras_per_row + column]
    results.indices[place] = row


@Kernel
def gaussian_nms(window: Window, p: GaussianParams, rows: Rows, results: Results, memory: Memory) -> None:
    """A work item is one image."""
    for image in range(window.start, window.stop):
        first_row = 0
        for earlier in range(image):
            first_row += rows.counts[earlier]
        image_scores = rows.scores + first_row * p.classes
        scores = Scores(image_scores, 1, rows.counts[image] * p.classes, memory.floors, memory.period)
        ranking = start_ranking(scores, memory.ranking, window, results.room)
        count = _choose(window, p, rows, first_row, ranking, memory, results.room)
        results.counts[image] = count

        kept = ints_of(memory.kept, window)
        next_of_class = ints_of(memory.groups, window)
        _find_class_starts(next_of_class, p.classes, kept, count)
        for rank in range(count):
            label = kept[rank] % p.classes
            place = next_of_class[label] if p.sort_by_class else rank
            next_of_class[label] += 1
            _write_row(results, image * results.room + place, rows, kept[rank], p.classes)

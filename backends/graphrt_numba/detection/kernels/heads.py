"""The decoders of one-stage heads. Stored values are compared with a floor, and only the rows that pass are decoded."""

from typing import NamedTuple

from graphrt.backend.params.heads import BoxCode, Geometry, HeadRules
from graphrt_numba.common.kernels.arithmetic import divide_round_up, without_lowest_bit
from graphrt_numba.common.kernels.vectors import INF, NAN
from graphrt_numba.native.kernel import Kernel
from graphrt_numba.simd import (
    BYTE_LANES,
    LANES,
    Bytes,
    Floats,
    Int32s,
    Ints,
    Window,
    at_least,
    bytes_at_least,
    exact_exp,
    f32,
    inline,
    lane_bits,
    load,
    load_bytes,
    load_first,
    load_strided,
    lowest_bit,
    max_lanes,
    outlined,
    splat,
    stack_floats,
    stack_ints,
    store,
    store_first,
)

_MOST_BOX_VALUES = 4 * 64 + LANES
_PLANES_PER_PASS = 8
"""The cache fetches ahead in only so many places at once."""
_WORDS_PER_SCAN = 256


class Values(NamedTuple):
    """One field of one image. Both pointers are the data. A byte is read `^ flip`, which puts int8 in uint8's order."""

    floats: Floats
    bytes: Bytes
    is_bytes: bool
    flip: int
    cell_step: int
    step: int
    length: int
    scale: float
    zero_point: float
    floor: float
    """As a score, no stored value below this can pass."""


class Fields(NamedTuple):
    """One group's. A field that the head lacks has a length of 0."""

    box: Values
    objectness: Values
    classes: Values
    landmarks: Values
    extras: Values


class Candidates(NamedTuple):
    boxes: Floats
    scores: Floats
    counts: Int32s
    landmarks: Floats


@inline
def _stored(field: Values, cell: int, index: int) -> float:
    at = cell * field.cell_step + index * field.step
    return f32(field.bytes[at] ^ field.flip) if field.is_bytes else field.floats[at]


@inline
def _value(field: Values, cell: int, index: int) -> float:
    return (_stored(field, cell, index) - field.zero_point) * field.scale


@inline
def _sigmoid(logit: float) -> float:
    return 1.0 / (1.0 + exact_exp(-logit))


@inline
def _stage(target: Floats, field: Values, cell: int) -> None:
    """All of a cell's stored values."""
    if field.length < LANES:
        for index in range(field.length):
            target[index] = _stored(field, cell, index)
        return
    for start in range(0, field.length, LANES):
        index = min(start, field.length - LANES)  # The last vector overlaps the one before.
        at = cell * field.cell_step + index * field.step
        values = (
            load_bytes(field.bytes + at, field.step, field.flip)
            if field.is_bytes
            else load_strided(field.floats + at, field.step)
        )
        store(target + index, values)


@inline
def _probability(rules: HeadRules, value: float) -> float:
    """0 unless it is above the threshold."""
    value = _sigmoid(value) if rules.logits else value
    return value if value > rules.threshold else 0.0


@inline
def any_at_least(values: Floats, count: int, floor: float) -> bool:
    passes = load_first(values, count, NAN) >= floor
    at = LANES
    while at + 4 * LANES <= count:  # Unrolled by hand, as the compiler does none.
        passes |= (load(values + at) >= floor) | (load(values + at + LANES) >= floor)
        passes |= (load(values + at + 2 * LANES) >= floor) | (load(values + at + 3 * LANES) >= floor)
        at += 4 * LANES
    while at < count:
        passes |= load(values + min(at, count - LANES)) >= floor
        at += LANES
    return lane_bits(passes) != 0


@inline
def _row_may_pass(field: Values, cell: int) -> bool:
    at = cell * field.cell_step
    if field.step == 1 and field.is_bytes and field.length >= BYTE_LANES:
        hits = bytes_at_least(field.bytes + at, BYTE_LANES, field.length // BYTE_LANES, field.flip, int(field.floor))
        return (
            hits | bytes_at_least(field.bytes + (at + field.length - BYTE_LANES), 0, 1, field.flip, int(field.floor))
        ) != 0
    if field.step == 1 and not field.is_bytes:
        return any_at_least(field.floats + at, field.length, field.floor)
    passes = False
    for index in range(field.length):
        passes |= _stored(field, cell, index) >= field.floor
    return passes


@inline
def _planes_may_pass(field: Values, cell: int, plane: int, planes: int) -> int:
    """A bit for each of BYTE_LANES adjacent cells, if each value has a plane of its own."""
    at = cell + plane * field.step
    if field.is_bytes:
        return bytes_at_least(field.bytes + at, field.step, planes, field.flip, int(field.floor))
    hits = 0
    for lane in range(0, BYTE_LANES, LANES):
        best = splat(-INF)
        for index in range(planes):
            best = at_least(best, load(field.floats + (at + lane + index * field.step)))
        hits |= lane_bits(best >= field.floor) << lane
    return hits


@inline
def _rows_may_pass(field: Values, first: int, count: int) -> int:
    """A bit for each of `count` cells, one cell at a time."""
    is_one_run = field.is_bytes and field.step == 1 and field.cell_step == field.length and count == BYTE_LANES
    if (
        is_one_run
        and bytes_at_least(field.bytes + first * field.length, BYTE_LANES, field.length, field.flip, int(field.floor))
        == 0
    ):
        return 0
    hits = 0
    for cell in range(count):
        hits |= int(_row_may_pass(field, first + cell)) << cell
    return hits


@outlined
def _scan(hits: Ints, field: Values, first: int, words: int, cells: int) -> None:
    """A bit for each cell from `first` that may pass, BYTE_LANES to a word."""
    is_planar = field.cell_step == 1 and cells >= BYTE_LANES
    if not is_planar:
        for word in range(words):
            cell = first + word * BYTE_LANES
            hits[word] = _rows_may_pass(field, cell, min(BYTE_LANES, cells - cell))
        return
    for word in range(words):
        hits[word] = 0
    for plane in range(0, field.length, _PLANES_PER_PASS):
        for word in range(words):
            cell = first + word * BYTE_LANES
            start = min(cell, cells - BYTE_LANES)  # The last word overlaps the one before.
            if plane + _PLANES_PER_PASS <= field.length:  # With a constant count, the loop is unrolled.
                hits[word] |= _planes_may_pass(field, start, plane, _PLANES_PER_PASS) >> (cell - start)
            else:
                hits[word] |= _planes_may_pass(field, start, plane, field.length - plane) >> (cell - start)


@inline
def _write_scores(rules: HeadRules, scores: Floats, objectness: Values, classes: Values, cell: int) -> bool:
    """Those of one row, with 0 for what does not pass. Says whether any does."""
    factor = _probability(rules, _value(objectness, cell, 0)) if objectness.length else 1.0
    best = -1
    floor = classes.floor
    _stage(scores, classes, cell)
    for first in range(0, rules.classes, LANES):
        hits = lane_bits(load_first(scores + first, rules.classes - first, NAN) >= floor)
        store_first(scores + first, splat(0.0), rules.classes - first)
        while hits:
            label = first + lowest_bit(hits)
            hits = without_lowest_bit(hits)
            stored = _stored(classes, cell, label)
            if label == rules.background or stored < floor:
                continue
            score = _probability(rules, _value(classes, cell, label)) * factor
            replaces_best = rules.best_class_only and best >= 0
            if score > (scores[best] if replaces_best else rules.threshold):
                if replaces_best:
                    scores[best] = 0.0
                scores[label] = score
                best = label
                if rules.best_class_only:  # A lower value cannot score more, so it needs no sigmoid.
                    floor = stored
    return best >= 0


@inline
def _read_box_values(rules: HeadRules, values: Floats, box: Values, cell: int) -> None:
    """Leaves the four in `values`, which has room for all the bins."""
    if rules.bins == 1:
        for index in range(4):
            value = _value(box, cell, index)
            values[index] = _sigmoid(value) if index < rules.box_logits else value
        return
    weights = stack_floats(_MOST_BOX_VALUES)
    _stage(values, box, cell)
    for first in range(0, box.length, rules.bins):
        largest = splat(-INF)
        for at in range(0, rules.bins, LANES):
            largest = at_least(largest, load_first(values + (first + at), rules.bins - at, -INF))
        top = (max_lanes(largest) - box.zero_point) * box.scale
        for at in range(0, rules.bins, LANES):
            logits = (load_first(values + (first + at), rules.bins - at, 0.0) - box.zero_point) * box.scale
            store(weights + (first + at), exact_exp(logits - top))
    for side in range(4):
        total = moment = distance = 0.0
        for at in range(side * rules.bins, (side + 1) * rules.bins):
            total += weights[at]
            moment += weights[at] * distance
            distance += 1.0
        values[side] = moment / total


@inline
def _span(rules: HeadRules, first: float, second: float, point: float, unit: float, size: float) -> tuple[float, float]:
    """A box's near and far side along one axis, from its two values for that axis."""
    if rules.code == BoxCode.CORNERS:
        return point + first * unit, point + second * unit
    if rules.code == BoxCode.DISTANCES:
        return point - first * unit, point + second * unit
    factor = second
    if rules.code == BoxCode.EXP:
        factor = exact_exp(second * rules.log_scale)
    elif rules.code == BoxCode.SQUARE:
        factor = 4.0 * second * second
    centre = point + first * unit
    half = factor * size / 2.0
    return centre - half, centre + half


@inline
def _write_points(rules: HeadRules, geometry: Geometry, fields: Fields, cell: int, found: Candidates, row: int) -> None:
    """A row's box, landmarks and extras."""
    x = (f32(cell % geometry.across) + geometry.offset) * geometry.stride
    y = (f32(cell // geometry.across) + geometry.offset) * geometry.stride
    values = stack_floats(_MOST_BOX_VALUES)
    _read_box_values(rules, values, fields.box, cell)
    box = found.boxes + 4 * row
    box[0], box[2] = _span(rules, values[0], values[2], x, geometry.unit_x, geometry.size_x)
    box[1], box[3] = _span(rules, values[1], values[3], y, geometry.unit_y, geometry.size_y)

    landmarks = found.landmarks + row * (fields.landmarks.length + fields.extras.length)
    for index in range(0, fields.landmarks.length, 2):
        landmarks[index] = x + _value(fields.landmarks, cell, index) * geometry.unit_x
        landmarks[index + 1] = y + _value(fields.landmarks, cell, index + 1) * geometry.unit_y
    extras = landmarks + fields.landmarks.length
    for index in range(fields.extras.length):
        extras[index] = _value(fields.extras, cell, index)


@Kernel
def decode_group(
    window: Window, rules: HeadRules, geometry: Geometry, gate: Values, fields: Fields, found: Candidates, image: int
) -> None:
    """Append one group's candidates to those that `found.counts` has so far. `gate` is what is scanned."""
    row = 0
    for earlier in range(image + 1):
        row += found.counts[earlier]
    scanned = stack_ints(_WORDS_PER_SCAN)
    words = divide_round_up(geometry.cells, BYTE_LANES)
    for word in range(words):
        first = word * BYTE_LANES
        if word % _WORDS_PER_SCAN == 0:
            _scan(scanned, gate, first, min(_WORDS_PER_SCAN, words - word), geometry.cells)
        hits = scanned[word % _WORDS_PER_SCAN]
        while hits:
            cell = first + lowest_bit(hits)
            hits = without_lowest_bit(hits)
            if _write_scores(rules, found.scores + row * rules.classes, fields.objectness, fields.classes, cell):
                _write_points(rules, geometry, fields, cell, found, row)
                found.counts[image] += 1
                row += 1

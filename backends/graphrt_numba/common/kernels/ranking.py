"""Hands out candidates by falling score, and does only the work for those that are asked for.

A *key* is one integer that holds a candidate's score and its index. The smaller key is the better candidate, and no two
are equal, so ties cost nothing extra. The work is linear in the worst case.

Take 8,400 scores, of which NMS expects to ask for 300:

1. `start_ranking` samples one score in 64. The best 300 candidates should then hold about 6 of the 131 samples.
2. The first `next_key` finds the sixth best sample, say 0.62. A vector scan makes keys of all scores from 0.62 up.
   These 380 or so are the first *band*.
3. `_split` deals the band into buckets by the keys' leading bits, which gives *stretches* that are in order among
   themselves, but not within. Only the first is sorted, once it has been split down to 24 keys.
4. Later calls hand out those keys, and then sort the next stretch.
5. If the band runs out, the next one reaches four times as many samples further down.
"""

from typing import NamedTuple

from graphrt_numba.common.kernels.arithmetic import without_lowest_bit
from graphrt_numba.common.kernels.scratch import Scratch, floats_of, ints_of
from graphrt_numba.common.kernels.vectors import INF, NAN
from graphrt_numba.simd import (
    LANES,
    Floats,
    Ints,
    Vec,
    Window,
    at_least,
    count_bits,
    float_bits,
    float_from_bits,
    inline,
    lane_bits,
    load,
    load_first,
    lowest_bit,
    max_lanes,
    select,
    splat,
    stack_ints,
)

_INDEX_BITS = 31
MOST_CANDIDATES = (1 << _INDEX_BITS) - 1
_MAGNITUDE = 0x7FFFFFFF
"""A float's bits without its sign."""

SCORES_PER_WORD = 64
"""The scan gives a bit for each score."""
_WORDS_PER_SWEEP = 64
_SCORES_PER_SWEEP = _WORDS_PER_SWEEP * SCORES_PER_WORD
_BUCKETS = 2048
_BUCKETS_PER_KEY = 2
_SHORT = 24
"""A stretch of so many keys is sorted, and not split."""
_MOST_SAMPLES = 512
_LEAST_SAMPLE_STRIDE = 64
_SAMPLE_ROUNDS = 4
"""Each sample misses the cache, so the first quarter of them says whether the rest are needed."""
_GOLDEN_RATIO = 40503
"""As a fraction of 2^16. Its multiples are spread evenly."""
# A split takes at least four bits off the range of a key's 63.
_MOST_PENDING = 16 * _BUCKETS

# The places in `Ranking.state`.
_NEXT = 0  # The position in `keys` that is handed out next.
_ORDERED = 1  # The position up to which `keys` is sorted.
_PENDING = 2  # How many stretches `ends` has.
_WANTED = 3  # How many samples the next band should hold.
_SAMPLES = 4  # How many samples there are.
_STATE_SIZE = 5


def ranking_room(candidates: int) -> tuple[int, int]:
    """The ints and floats of scratch that a ranking needs."""
    return _STATE_SIZE + 2 * candidates + min(candidates, _MOST_PENDING), 1 + _MOST_SAMPLES


class Scores(NamedTuple):
    """Element i of plane p is candidate `i * planes + p`, if it is above `floors[i % period]`.

    A NaN floor admits every number. `floors` goes on for SCORES_PER_WORD beyond its period, which is at least LANES.
    """

    data: Floats
    planes: int
    plane_size: int
    floors: Floats
    period: int


class Ranking(NamedTuple):
    scores: Scores
    state: Ints
    keys: Ints
    spare: Ints
    """As much room again, for splitting."""
    ends: Ints
    """A stack of the ends of the stretches that are not yet sorted, with the next one on top."""
    ceiling: Floats
    """All scores from this up are in earlier bands. It is NaN before the first."""
    samples: Floats


@inline
def _flipped_if_negative(bits: int) -> int:
    """Turns a float's bits into an integer that sorts as the float does, and back."""
    return bits ^ _MAGNITUDE if bits < 0 else bits


@inline
def key_of(score: float, index: int) -> int:
    rising = _flipped_if_negative(float_bits(score + 0.0))  # Adding 0 makes -0 the same as +0.
    return (_MAGNITUDE - rising) << _INDEX_BITS | index


@inline
def score_of(key: int) -> float:
    return float_from_bits(_flipped_if_negative(_MAGNITUDE - (key >> _INDEX_BITS)))


@inline
def index_of(key: int) -> int:
    return key & MOST_CANDIDATES


@inline
def start_ranking(scores: Scores, scratch: Scratch, window: Window, expected: int) -> Ranking:
    """`expected` is a guess at how many candidates will be asked for."""
    total = scores.planes * scores.plane_size
    state = ints_of(scratch, window)
    keys = state + _STATE_SIZE
    floats = floats_of(scratch, window)
    ranking = Ranking(
        scores, state, keys, spare=keys + total, ends=keys + 2 * total, ceiling=floats, samples=floats + 1
    )

    stride = max(_LEAST_SAMPLE_STRIDE, total // _MOST_SAMPLES + 1)
    count = 0
    if expected < total // 4:  # Otherwise there are no samples, and one band takes all.
        for first in range(_SAMPLE_ROUNDS):
            for sample in range(first, total // stride, _SAMPLE_ROUNDS):
                # Scores are periodic, so each sample is taken at a scattered place within its stride.
                fraction = sample * _GOLDEN_RATIO & 0xFFFF
                at = sample * stride + (fraction * stride >> 16)
                ranking.samples[count] = scores.data[at]
                count += int(not scores.data[at] <= scores.floors[at % scores.period])
            if count * stride * _SAMPLE_ROUNDS <= expected:  # So few pass that one band can take all.
                break
    state[_SAMPLES] = count
    state[_WANTED] = expected // stride + 2
    _begin_band(ranking, NAN, 0)
    return ranking


@inline
def _begin_band(ranking: Ranking, lowest: float, count: int) -> None:
    """The first `count` keys become the one pending stretch."""
    ranking.ceiling[0] = lowest
    ranking.state[_NEXT] = 0
    ranking.state[_ORDERED] = 0
    ranking.state[_PENDING] = 0
    if count:
        ranking.state[_PENDING] = 1
        ranking.ends[0] = count


@inline
def _next_threshold(ranking: Ranking) -> float:
    """The score that has the wanted number of samples between it and the ceiling."""
    count = ranking.state[_SAMPLES]
    wanted = ranking.state[_WANTED]
    if wanted >= count:
        return -INF
    ranking.state[_WANTED] *= 4
    threshold = ranking.ceiling[0]
    while wanted > 0 and threshold != -INF:
        best = splat(-INF)
        for at in range(0, count, LANES):
            samples = load_first(ranking.samples + at, count - at, NAN)
            best = at_least(best, select(samples >= threshold, -INF, samples))
        threshold = max_lanes(best)
        for at in range(0, count, LANES):
            wanted -= count_bits(lane_bits(load_first(ranking.samples + at, count - at, NAN) == threshold))
    return threshold


@inline
def _passing(values: Vec, floors: Floats, lowest: float) -> int:
    """A bit for each lane. The second comparison is negated so that a NaN floor holds nothing back."""
    return lane_bits((values >= lowest) & ~(values <= load(floors)))


@inline
def _passing_word(data: Floats, count: int, floors: Floats, lowest: float) -> int:
    """A bit for each of the first SCORES_PER_WORD of `count` scores."""
    bits = 0
    if count < SCORES_PER_WORD:
        for at in range(0, count, LANES):
            bits |= _passing(load_first(data + at, count - at, NAN), floors + at, lowest) << at
        return bits
    for at in range(0, SCORES_PER_WORD, 4 * LANES):  # Unrolled by hand, as the compiler does none.
        bits |= _passing(load(data + at), floors + at, lowest) << at
        bits |= _passing(load(data + at + LANES), floors + at + LANES, lowest) << (at + LANES)
        bits |= _passing(load(data + at + 2 * LANES), floors + at + 2 * LANES, lowest) << (at + 2 * LANES)
        bits |= _passing(load(data + at + 3 * LANES), floors + at + 3 * LANES, lowest) << (at + 3 * LANES)
    return bits


@inline
def _collect_sweep(ranking: Ranking, plane: int, first: int, lowest: float, count: int) -> int:
    """Adds to `count` keys those of one sweep of scores, and says how many there are then.

    A branch on whether a word is 0 would often be mispredicted, so the others are listed first.
    """
    scores = ranking.scores
    data = scores.data + plane * scores.plane_size
    words = stack_ints(_WORDS_PER_SWEEP)
    starts = stack_ints(_WORDS_PER_SWEEP)
    word_count = 0
    phase = first % scores.period  # Where in `floors` the next word begins.
    step = SCORES_PER_WORD % scores.period
    for start in range(first, min(first + _SCORES_PER_SWEEP, scores.plane_size), SCORES_PER_WORD):
        bits = _passing_word(data + start, scores.plane_size - start, scores.floors + phase, lowest)
        words[word_count] = bits
        starts[word_count] = start
        word_count += int(bits != 0)
        phase += step if phase + step < scores.period else step - scores.period

    ceiling = ranking.ceiling[0]
    for word in range(word_count):
        bits = words[word]
        while bits:
            index = starts[word] + lowest_bit(bits)
            ranking.keys[count] = key_of(data[index], index * scores.planes + plane)
            count += int(not data[index] >= ceiling)
            bits = without_lowest_bit(bits)
    return count


@inline
def _collect_band(ranking: Ranking) -> None:
    lowest = _next_threshold(ranking)
    count = 0
    for plane in range(ranking.scores.planes):
        for first in range(0, ranking.scores.plane_size, _SCORES_PER_SWEEP):
            count = _collect_sweep(ranking, plane, first, lowest, count)
    _begin_band(ranking, lowest, count)


@inline
def rank_keys(ranking: Ranking, keys: Ints, count: int) -> None:
    """From here on, hand out these keys instead."""
    for at in range(count):
        ranking.keys[at] = keys[at]
    _begin_band(ranking, -INF, count)


@inline
def _split(ranking: Ranking, start: int, stop: int) -> None:
    """A counting sort of a stretch by its keys' leading bits. The pieces become pending stretches."""
    keys = ranking.keys
    low = high = keys[start]
    for at in range(start, stop):
        low = min(low, keys[at])
        high = max(high, keys[at])
    most_buckets = min(_BUCKETS_PER_KEY * (stop - start), _BUCKETS)
    shift = 0
    while (high - low) >> shift >= most_buckets << 8:  # Large steps first, as there are some fifty in all.
        shift += 8
    while (high - low) >> shift >= most_buckets:
        shift += 1
    buckets = ((high - low) >> shift) + 1

    # `starts` holds first each bucket's size, then its end, and at last its start.
    starts = stack_ints(_BUCKETS)
    for bucket in range(buckets):
        starts[bucket] = 0
    for at in range(start, stop):
        ranking.spare[at] = keys[at]
        starts[(keys[at] - low) >> shift] += 1
    end = start
    for bucket in range(buckets):
        end += starts[bucket]
        starts[bucket] = end
    for at in range(stop - 1, start - 1, -1):
        bucket = (ranking.spare[at] - low) >> shift
        starts[bucket] -= 1
        keys[starts[bucket]] = ranking.spare[at]

    # Small neighbours stay together, as one insertion sort of nearly ordered keys is cheaper than several.
    pending = ranking.state[_PENDING]
    for bucket in range(buckets - 1, 0, -1):
        if starts[bucket] < end and end - starts[bucket - 1] > _SHORT:
            end = starts[bucket]
            ranking.ends[pending] = end
            pending += 1
    ranking.state[_PENDING] = pending


@inline
def _insertion_sort(keys: Ints, start: int, stop: int) -> None:
    for at in range(start + 1, stop):
        key = keys[at]
        place = at
        while place > start and keys[place - 1] > key:
            keys[place] = keys[place - 1]
            place -= 1
        keys[place] = key


@inline
def next_key(ranking: Ranking) -> int:
    """The best candidate not yet handed out, or -1."""
    state = ranking.state
    while state[_NEXT] == state[_ORDERED]:
        if state[_PENDING] == 0:
            if ranking.ceiling[0] == -INF:
                return -1
            _collect_band(ranking)
            continue
        start = state[_ORDERED]
        stop = ranking.ends[state[_PENDING] - 1]
        if stop - start > _SHORT:
            _split(ranking, start, stop)
        else:
            _insertion_sort(ranking.keys, start, stop)
            state[_ORDERED] = stop
            state[_PENDING] -= 1
    state[_NEXT] += 1
    return ranking.keys[state[_NEXT] - 1]

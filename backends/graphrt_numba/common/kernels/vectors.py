"""Building blocks on vectors and tiles."""

from math import inf, nan

import numpy as np

from graphrt_numba.simd import (
    LANES,
    Floats,
    Vec,
    at_least,
    at_most,
    fma,
    inline,
    load,
    load_first,
    load_strided,
    load_tile,
    outlined,
    power_of_two,
    select,
    splat,
    stack_floats,
    store,
    store_first,
    store_strided,
    store_tile,
    transpose,
    zero_tile,
)

INF: float = np.float32(inf)  # type: ignore[assignment]
NAN: float = np.float32(nan)  # type: ignore[assignment]

_RECENT_TERMS = 1024

_LOG2_E = 1.4426950408889634
_ROUNDER = 1.5 * 2**23
"""Adding this to a float32, and subtracting it again, rounds to a whole number."""
# ln 2 in two parts, the first short enough for its product with a whole number to be exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = -2.1219444005469057e-4


@inline
def copy_floats(target: Floats, source: Floats, count: int) -> None:
    """The last vector overlaps the one before, rather than being partial."""
    if count < LANES:
        for at in range(count):
            target[at] = source[at]
        return
    for at in range(0, count - LANES, LANES):
        store(target + at, load(source + at))
    store(target + (count - LANES), load(source + (count - LANES)))


@inline
def fill_floats(target: Floats, value: float, count: int) -> None:
    for at in range(0, count, LANES):
        store_first(target + at, splat(value), count - at)


@outlined
def copy_rows(target: Floats, target_stride: int, source: Floats, source_stride: int, rows: int, width: int) -> None:
    for row in range(rows):
        for at in range(0, width, LANES):
            value = load_first(source + (row * source_stride + at), width - at, 0.0)
            store_first(target + (row * target_stride + at), value, width - at)


@inline
def gather(source: Floats, stride: int, count: int) -> Vec:
    """Lane i is `source[i * stride]`, or 0 from lane `count` on."""
    if stride == 1:
        return load_first(source, count, 0.0)
    if count >= LANES:
        return load_strided(source, stride)
    staged = stack_floats(LANES)
    for lane in range(LANES):
        staged[lane] = source[lane * stride] if lane < count else 0.0
    return load_first(staged, LANES, 0.0)


@inline
def scatter(target: Floats, stride: int, value: Vec, count: int) -> None:
    """The reverse of `gather`."""
    if stride == 1:
        store_first(target, value, count)
    elif count >= LANES:
        store_strided(target, stride, value)
    else:
        staged = stack_floats(LANES)
        store(staged, value)
        for lane in range(count):
            target[lane * stride] = staged[lane]


@inline
def transpose_floats(
    target: Floats, target_stride: int, source: Floats, source_stride: int, rows: int, columns: int
) -> None:
    """`target[r, c] = source[c, r]`. The last squares overlap the ones before, rather than being partial."""
    if rows < LANES or columns < LANES:
        for row in range(rows):
            for column in range(columns):
                target[row * target_stride + column] = source[column * source_stride + row]
        return
    for down in range(0, rows, LANES):
        row = min(down, rows - LANES)
        for across in range(0, columns, LANES):
            column = min(across, columns - LANES)
            square = load_tile(zero_tile(LANES, 1), source + (column * source_stride + row), source_stride)
            store_tile(target + (row * target_stride + column), target_stride, transpose(square))


@inline
def maximum(a: Vec, b: Vec) -> Vec:
    """NaN if either is."""
    return select(b != b, b, at_least(a, b))


@inline
def add_to_long_sum(earlier: Vec, recent: Vec, term: Vec, number: int) -> tuple[Vec, Vec]:
    """The sum is `earlier + recent`. In a single float32, a million terms would lose a hundredth of theirs."""
    if number % _RECENT_TERMS == _RECENT_TERMS - 1:
        return earlier + (recent + term), splat(0.0)
    return earlier, recent + term


@inline
def exp(x: Vec) -> Vec:
    """Within 2 ulp. Results below 1.7e-38 are 0.

    With x = n * ln 2 + rest for a whole n, e^x is 2^n * e^rest, and the series of e^rest is short.
    """
    x = at_most(at_least(x, -87.5), 89.0)
    n = fma(x, _LOG2_E, _ROUNDER) - _ROUNDER
    rest = fma(n, -_LN2_LOW, fma(n, -_LN2_HIGH, x))
    # The series is doubled and the power halved, so that the largest n still has a power of two.
    series = fma(rest, 2.0 / 720.0, 2.0 / 120.0)
    series = fma(series, rest, 2.0 / 24.0)
    series = fma(series, rest, 2.0 / 6.0)
    series = fma(series, rest, 1.0)
    series = fma(series, rest, 2.0)
    series = fma(series, rest, 2.0)
    return series * power_of_two(n - 1.0)

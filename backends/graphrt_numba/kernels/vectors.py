"""Building blocks on vectors and tiles."""

from math import inf, nan
from typing import NamedTuple

import numpy as np

from graphrt_numba.simd import (
    LANES,
    REGISTERS,
    Floats,
    Vec,
    at_least,
    at_most,
    f32,
    fma,
    inline,
    load,
    load_first,
    load_strided,
    load_tile,
    power_of_two,
    round_half_even,
    rows_of,
    select,
    splat,
    stack_floats,
    store,
    store_first,
    store_strided,
    store_tile,
    transpose,
    width_of,
    zero_tile,
)

INF: float = np.float32(inf)  # type: ignore[assignment]
NAN: float = np.float32(nan)  # type: ignore[assignment]
_LARGEST_TILE = REGISTERS * LANES

IDENTITY, RELU, LEAKY_RELU, CLIP, HARD_SIGMOID, HARD_SWISH, SIGMOID, SWISH = range(8)


class Activation(NamedTuple):
    kind: int = IDENTITY
    alpha: float = 0.0
    beta: float = 0.0


@inline
def copy_floats(target: Floats, source: Floats, count: int) -> None:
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


@inline
def load_part(like: Vec, source: Floats, row_stride: int, rows: int, width: int) -> Vec:
    """A tile of which only a corner exists in memory; the rest is zero."""
    if rows != rows_of(like) or width != width_of(like):
        staged = stack_floats(_LARGEST_TILE)
        fill_floats(staged, 0.0, rows_of(like) * width_of(like))
        for row in range(rows):
            copy_floats(staged + row * width_of(like), source + row * row_stride, width)
        return load_tile(like, staged, width_of(like))
    return load_tile(like, source, row_stride)


@inline
def gather(source: Floats, stride: int, count: int) -> Vec:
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
def exp(x: Vec) -> Vec:
    """Within 2 ulp. Results below 1.7e-38 are 0."""
    x = at_most(at_least(x, -87.5), 89.0)
    # Adding and subtracting 1.5 * 2^23 rounds to a whole number.
    n = fma(x, 1.4426950408889634, 12582912.0) - 12582912.0
    # ln 2 in two parts, the first short enough for its product with n to be exact.
    r = fma(n, 2.1219444005469057e-4, fma(n, -0.693359375, x))
    # The series of 2 * e^r, so that the largest n still has a power of two.
    series = fma(fma(fma(r, 2.0 / 720.0, 2.0 / 120.0), r, 2.0 / 24.0), r, 2.0 / 6.0)
    return fma(fma(fma(series, r, 1.0), r, 2.0), r, 2.0) * power_of_two(n - 1.0)


@inline
def _one_over_sigmoid(x: Vec, slope: float) -> Vec:
    """Within 1e-5, by a shorter way than `exp`: it is often the largest cost after the convolutions."""
    t = at_most(at_least(x * (slope * -1.4426950408889634), -127.0), 128.0)
    n = round_half_even(t)
    r = t - n
    # 2^r on [-0.5, 0.5], with the least relative error.
    return fma(
        fma(fma(fma(r, 0.00958285, 0.05590643), r, 0.24024099), r * r, fma(r, 0.69312419, 1.0)), power_of_two(n), 1.0
    )


@inline
def activate(x: Vec, activation: Activation) -> Vec:
    if activation.kind <= RELU:
        return x if activation.kind == IDENTITY else at_least(x, 0.0)
    if activation.kind == CLIP:
        return at_most(at_least(x, activation.alpha), activation.beta)
    if activation.kind == LEAKY_RELU:
        return select(x < 0.0, x * activation.alpha, x)
    if activation.kind <= HARD_SWISH:
        gate = at_most(at_least(fma(x, activation.alpha, activation.beta), 0.0), 1.0)
        return x * gate if activation.kind == HARD_SWISH else gate
    divisor = _one_over_sigmoid(x, activation.alpha)
    return x / divisor if activation.kind == SWISH else 1.0 / divisor


@inline
def store_part(target: Floats, row_stride: int, tile: Vec, rows: int, width: int) -> None:
    """The reverse of `load_part`."""
    if rows == rows_of(tile) and width == width_of(tile):
        store_tile(target, row_stride, tile)
        return
    staged = stack_floats(_LARGEST_TILE)
    store_tile(staged, width_of(tile), tile)
    for row in range(rows):
        copy_floats(target + row * row_stride, staged + row * width_of(tile), width)


@inline
def floor_of(activation: Activation) -> float:
    """A ReLU is applied to sums while they are in registers, as a lower bound."""
    return f32(0) if activation.kind == RELU else -INF


@inline
def activate_rows(y: Floats, row_stride: int, rows: int, width: int, activation: Activation) -> None:
    """Any longer activation follows while the sums are in cache, in a loop with registers for its constants."""
    whole = rows // 4 * 4
    for column in range(0, width, LANES):
        first = whole if column + LANES <= width else 0
        at = y + column
        for _ in range(first // 4):
            store_tile(at, row_stride, activate(load_tile(zero_tile(4, 1), at, row_stride), activation))
            at += 4 * row_stride
        for _ in range(first, rows):
            store_first(at, activate(load_first(at, width - column, 0.0), activation), width - column)
            at += row_stride


@inline
def activate_floats(y: Floats, x: Floats, count: int, activation: Activation) -> None:
    """Four vectors at a time, as one hides no latency."""
    for at in range(0, count - 4 * LANES + 1, 4 * LANES):
        store_tile(y + at, 0, activate(load_tile(zero_tile(1, 4), x + at, 0), activation))
    for at in range(count - count % (4 * LANES), count, LANES):
        store_first(y + at, activate(load_first(x + at, count - at, 0.0), activation), count - at)

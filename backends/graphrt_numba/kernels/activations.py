"""The activations that a convolution can apply itself."""

from typing import NamedTuple

from graphrt_numba.kernels.vectors import INF
from graphrt_numba.simd import (
    LANES,
    Floats,
    Vec,
    at_least,
    at_most,
    f32,
    fma,
    inline,
    load_first,
    load_tile,
    power_of_two,
    round_half_even,
    select,
    store_first,
    store_tile,
    zero_tile,
)

IDENTITY, RELU, LEAKY_RELU, CLIP, HARD_SIGMOID, HARD_SWISH, SIGMOID, SWISH = range(8)


class Activation(NamedTuple):
    kind: int = IDENTITY
    alpha: float = 0.0
    beta: float = 0.0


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

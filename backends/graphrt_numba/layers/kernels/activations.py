"""The activations that a convolution can apply itself."""

from typing import NamedTuple

from graphrt.backend.params.elementwise import Activation, ActivationKind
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
    load_tile,
    outlined,
    power_of_two,
    round_half_even,
    select,
    store,
    store_first,
    store_tile,
    zero_tile,
)


class Epilogue(NamedTuple):
    """What a convolution does to its sums: an activation, and perhaps adding a residual before or after that.

    The Mul of a squeeze-and-excite block stays a step of its own, which is about 1% of a network.
    """

    residual: Floats
    """Laid out like the output. If it is added first, the output may overwrite it."""
    adds_first: bool
    adds_last: bool
    activation: Activation


@inline
def _sigmoid(x: Vec, slope: float) -> Vec:
    """Within 1e-5, or 0 under 1e-37. It is shorter than `exp`, being often the largest cost after the convolutions."""
    # A still shorter form would save a network 2% at most.
    # 1 / (1 + 2^exponent). The factor is -log2(e), and the bounds are those of `power_of_two`.
    exponent = at_most(at_least(x * (slope * -1.4426950408889634), -127.0), 128.0)
    whole = round_half_even(exponent)
    fraction = exponent - whole
    # 2^fraction is a ratio of two parabolas, whose division is shared with the sigmoid's own.
    above = fraction + 4.3394
    below = fraction - 4.3394
    divisor = fma(below, below, 6.2115)
    return divisor / fma(fma(above, above, 6.2115), power_of_two(whole), divisor)


@inline
def _apply_kind(x: Vec, activation: Activation) -> Vec:
    kind = activation.kind
    if kind <= ActivationKind.RELU:
        return x if kind == ActivationKind.IDENTITY else at_least(x, 0.0)
    if kind == ActivationKind.CLIP:
        return at_most(at_least(x, activation.alpha), activation.beta)
    if kind == ActivationKind.LEAKY_RELU:
        return select(x < 0.0, x * activation.alpha, x)
    if kind <= ActivationKind.HARD_SWISH:
        gate = at_most(at_least(fma(x, activation.alpha, activation.beta), 0.0), 1.0)
        return x * gate if kind == ActivationKind.HARD_SWISH else gate
    gate = _sigmoid(x, activation.alpha)
    return x * gate if kind == ActivationKind.SWISH else gate


@inline
def _is_rescaled(activation: Activation) -> bool:
    return activation.scale != 1.0 or activation.shift != 0.0


@inline
def activate(x: Vec, activation: Activation) -> Vec:
    x = _apply_kind(x, activation)
    return fma(x, activation.scale, activation.shift) if _is_rescaled(activation) else x


@inline
def activate_in_registers(sums: Vec, activation: Activation) -> Vec:
    """Applies a ReLU, and leaves the other kinds to a second pass: sums leave no registers for their constants."""
    # That pass reads from the cache, and costs a network about 2% at most.
    return at_least(sums, 0.0) if activation.kind == ActivationKind.RELU else sums


@inline
def needs_second_pass(activation: Activation) -> bool:
    """Whether `activate_in_registers` leaves it undone. The pass should come while the sums are still in cache."""
    return activation.kind > ActivationKind.RELU or _is_rescaled(activation)


@inline
def _each_four(y: Floats, x: Floats, stride: int, fours: int, activation: Activation) -> None:
    for four in range(fours):
        values = load_tile(zero_tile(4, 1), x + 4 * four * stride, stride)
        store_tile(y + 4 * four * stride, stride, activate(values, activation))


@outlined
def _activate_fours(y: Floats, x: Floats, stride: int, fours: int, activation: Activation) -> None:
    """Four vectors at a time, `stride` apart, as one hides no latency."""
    # With the kind as a constant, the commonest ones get loops with no branch in them.
    kind, alpha, beta, scale, shift = activation
    if kind == ActivationKind.SWISH and not _is_rescaled(activation):  # It has no registers to spare for that.
        _each_four(y, x, stride, fours, Activation(ActivationKind.SWISH, alpha, beta, 1.0, 0.0))
    elif kind == ActivationKind.HARD_SWISH:
        _each_four(y, x, stride, fours, Activation(ActivationKind.HARD_SWISH, alpha, beta, scale, shift))
    elif kind == ActivationKind.LEAKY_RELU:
        _each_four(y, x, stride, fours, Activation(ActivationKind.LEAKY_RELU, alpha, beta, scale, shift))
    else:
        _each_four(y, x, stride, fours, activation)


@inline
def activate_rows(y: Floats, row_stride: int, rows: int, width: int, activation: Activation) -> None:
    """In place, the first `width` floats of each row."""
    for column in range(0, width, LANES):
        fours = rows // 4 if column + LANES <= width else 0
        _activate_fours(y + column, y + column, row_stride, fours, activation)
        for row in range(4 * fours, rows):
            place = y + (row * row_stride + column)
            store_first(place, activate(load_first(place, width - column, 0.0), activation), width - column)


@inline
def activate_floats(y: Floats, x: Floats, count: int, activation: Activation) -> None:
    _activate_fours(y, x, LANES, count // (4 * LANES), activation)
    for at in range(count - count % (4 * LANES), count, LANES):
        store_first(y + at, activate(load_first(x + at, count - at, 0.0), activation), count - at)


@inline
def _add_floats(y: Floats, x: Floats, count: int) -> None:
    whole = count - count % LANES
    for at in range(0, whole, LANES):
        store(y + at, load(y + at) + load(x + at))
    for at in range(whole, count):
        y[at] += x[at]


@outlined
def finish_rows(y: Floats, at: int, row_stride: int, rows: int, width: int, epilogue: Epilogue) -> None:
    """What `activate_in_registers` left undone of the epilogue, for `width` floats of each row from `y + at` on."""
    if width == row_stride:  # The rows are one long row.
        width *= rows
        rows = 1
    if needs_second_pass(epilogue.activation):
        if rows == 1:
            activate_floats(y + at, y + at, width, epilogue.activation)
        else:
            activate_rows(y + at, row_stride, rows, width, epilogue.activation)
    if epilogue.adds_last:
        for row in range(at, at + rows * row_stride, row_stride):
            _add_floats(y + row, epilogue.residual + row, width)

"""Functions of one tensor. The cheap ones, which a convolution can apply too, are in `activations.py`."""

from math import pi

from graphrt.backend.params.elementwise import Activation, Coefficients, Formula
from graphrt_numba.common.kernels.vectors import exp
from graphrt_numba.layers.kernels.activations import activate_floats
from graphrt_numba.native.kernel import Kernel
from graphrt_numba.simd import (
    LANES,
    Floats,
    Vec,
    Window,
    absolute,
    at_least,
    at_most,
    cos,
    floor,
    fma,
    inline,
    load_first,
    log,
    round_half_even,
    select,
    sin,
    splat,
    sqrt,
    store_first,
)

_ROOT_OF_HALF = 0.5**0.5
_ERF_SLOPE = 2 / pi**0.5
"""At 0."""
_GELU_TANH_SLOPE = 2 * (2 / pi) ** 0.5
_SATURATED = 20.0
"""From here up, tanh is 1 and mish is x, in float32."""
_TAN_OF_SIXTEENTH_TURN = 2**0.5 - 1
_ATAN_LAST_POWER = 17


@inline
def _exp_minus_one(x: Vec) -> Vec:
    """Near 0 by its series, where the difference would lose the digits."""
    series = fma(x, 1.0 / 24.0, 1.0 / 6.0)
    series = fma(series, x, 0.5)
    series = fma(series, x, 1.0) * x
    return select(absolute(x) < 0.1, series, exp(x) - 1.0)


@inline
def _erf(x: Vec) -> Vec:
    """Formula 7.1.26 of Abramowitz and Stegun, and the series near 0."""
    square = x * x
    t = 1.0 / fma(absolute(x), 0.3275911, 1.0)
    polynomial = fma(t, 1.061405429, -1.453152027)
    polynomial = fma(polynomial, t, 1.421413741)
    polynomial = fma(polynomial, t, -0.284496736)
    polynomial = fma(polynomial, t, 0.254829592) * t
    magnitude = 1.0 - polynomial * exp(-square)
    series = fma(fma(square, 0.1, -1.0 / 3.0), square, 1.0) * x * _ERF_SLOPE
    return select(square < 0.01, series, select(x < 0.0, -magnitude, magnitude))


@inline
def _atan(x: Vec) -> Vec:
    """The angle is folded to within a sixteenth of a turn from 0, where the series is short."""
    magnitude = absolute(x)
    is_steep = magnitude > 1.0
    slope = select(is_steep, 1.0 / magnitude, magnitude)
    is_near_diagonal = slope > _TAN_OF_SIXTEENTH_TURN
    slope = select(is_near_diagonal, (slope - 1.0) / (slope + 1.0), slope)
    series = splat(0.0)
    for power in range(_ATAN_LAST_POWER, 0, -2):
        series = fma(series, -slope * slope, 1.0 / power)
    angle = series * slope + select(is_near_diagonal, pi / 4, 0.0)
    angle = select(is_steep, pi / 2 - angle, angle)
    return select(x < 0.0, -angle, select(x == 0.0, x, angle))


@inline
def _tanh(x: Vec) -> Vec:
    grown = _exp_minus_one(at_most(x, _SATURATED) * 2.0)
    return grown / (grown + 2.0)


@inline
def _softplus(x: Vec) -> Vec:
    small = exp(-absolute(x))
    log_of_one_plus_small = select(small < 1e-3, small - small * small * 0.5, log(1.0 + small))
    return at_least(x, 0.0) + log_of_one_plus_small


@inline
def _mish(x: Vec) -> Vec:
    """`x * tanh(softplus(x))`, with one `exp` and no `log`."""
    power = exp(at_most(x, _SATURATED))
    grown = power * (power + 2.0)
    return x * (grown / (grown + 2.0))


@inline
def _apply(formula: Formula, x: Vec, coefficients: Coefficients) -> Vec:
    if formula == Formula.ABS:
        return absolute(x)
    if formula == Formula.NEG:
        return -x
    if formula == Formula.SIGN:
        return select(x < 0.0, -1.0, select(x > 0.0, 1.0, absolute(x)))
    if formula == Formula.FLOOR:
        return floor(x)
    if formula == Formula.CEIL:
        return -floor(-x)
    if formula == Formula.ROUND:
        return round_half_even(x)
    if formula == Formula.RECIPROCAL:
        return 1.0 / x
    if formula == Formula.SQRT:
        return sqrt(x)
    if formula == Formula.EXP:
        return exp(x)
    if formula == Formula.LOG:
        return log(x)
    if formula == Formula.SIN:
        return sin(x)
    if formula == Formula.COS:
        return cos(x)
    if formula == Formula.TAN:
        return sin(x) / cos(x)
    if formula == Formula.ATAN:
        return _atan(x)
    if formula == Formula.TANH:
        return _tanh(x)
    if formula == Formula.ERF:
        return _erf(x)
    if formula == Formula.GELU:
        return x * 0.5 * (1.0 + _erf(x * _ROOT_OF_HALF))
    if formula == Formula.GELU_TANH:  # (1 + tanh(u)) / 2 is the sigmoid of 2u.
        return x / (1.0 + exp(fma(x * x, 0.044715, 1.0) * x * -_GELU_TANH_SLOPE))
    if formula == Formula.SOFTPLUS:
        return _softplus(x)
    if formula == Formula.SOFTSIGN:
        return x / (1.0 + absolute(x))
    if formula == Formula.MISH:
        return _mish(x)
    if formula == Formula.ELU:
        return select(x < 0.0, _exp_minus_one(x) * coefficients.alpha, x) * coefficients.gamma
    if formula == Formula.CELU:
        return select(x < 0.0, _exp_minus_one(x / coefficients.alpha) * coefficients.alpha, x)
    return select(x > coefficients.alpha, x, 0.0)


@Kernel
def activation(window: Window, y: Floats, x: Floats, count: int, function: Activation) -> None:
    """A work item is one vector, here and below."""
    start = window.start * LANES
    stop = min(window.stop * LANES, count)
    activate_floats(y + start, x + start, stop - start, function)


@Kernel
def mathematics(window: Window, y: Floats, x: Floats, count: int, formula: Formula, coefficients: Coefficients) -> None:
    for at in range(window.start * LANES, window.stop * LANES, LANES):
        value = load_first(x + at, count - at, 0.0)
        store_first(y + at, _apply(formula, value, coefficients), count - at)

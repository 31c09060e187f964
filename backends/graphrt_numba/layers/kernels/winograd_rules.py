"""Winograd's transforms along one axis, where four outputs of a window of three take fewer than 12 multiplications.

At stride 1 they depend on six inputs. An input *rule* turns those into a value for each of six *points*, each value
is multiplied by one transformed weight, and an output rule turns the six products into the four outputs. That is
F(4, 3). Its points are 0, +-A, +-B and infinity, which lose several times less than the textbook's 1 and 2.

At stride 2 they depend on nine inputs, and `y[i] = w0 * x[2i] + w2 * x[2i + 2] + w1 * x[2i + 1]`. The first two terms
are a window of two over the five even inputs: F(4, 2), with the points 0, +-1, C and infinity. The third needs four
multiplications as it is. Its rule only rewrites the odd inputs as values at four of those points, so that their
products can be added to the even ones', and one output rule serves both:

    point       0     1    -1     C   infinity
    even        *     *     *     *      *         each times a weight of its own, made of w0 and w2
    odd         *     *     *            *         each times w1
"""

from enum import IntEnum
from typing import NamedTuple

from graphrt_numba.simd import LANES, Floats, Vec, fma, inline, load, outlined, store

A = 0.625
B = 1.5
C = 0.5

MOST_LINES = 6


class Rule(IntEnum):
    INPUTS = 0
    """Six to six, at stride 1."""
    EVEN_INPUTS = 1
    """Five to five."""
    ODD_INPUTS = 2
    """Four to four."""
    OUTPUTS = 3
    """Six to four, at stride 1."""
    STRIDED_OUTPUTS = 4
    """Five to four."""


@inline
def lines_read(rule: Rule) -> int:
    if (rule == Rule.INPUTS) | (rule == Rule.OUTPUTS):
        return 6
    return 4 if rule == Rule.ODD_INPUTS else 5


class Lines(NamedTuple):
    """What a rule reads or writes, lane by lane. Run r of line k starts at `data + k * step + r * jump`."""

    data: Floats
    step: int
    jump: int


class Inside(NamedTuple):
    """Lines before `first` and from `stop` on are padding, for which `zeros` is read."""

    first: int
    stop: int
    zeros: Floats


class _Source(NamedTuple):
    """The vector at `at` in each line."""

    lines: Lines
    inside: Inside
    at: int


@inline
def _read(source: _Source, line: int) -> Vec:
    is_inside = (source.inside.first <= line) & (line < source.inside.stop)
    start = source.lines.data + line * source.lines.step if is_inside else source.inside.zeros
    return load(start + source.at)


@inline
def _inputs(target: Floats, step: int, source: _Source) -> None:
    x1 = _read(source, 1)
    x2 = _read(source, 2)
    x3 = _read(source, 3)
    x4 = _read(source, 4)
    store(target, fma(_read(source, 0), A * A * B * B, fma(x2, -(A * A + B * B), x4)))
    even = fma(x2, -B * B, x4)
    odd = fma(x1, -B * B, x3)
    store(target + step, fma(odd, A, even))
    store(target + 2 * step, fma(odd, -A, even))
    even = fma(x2, -A * A, x4)
    odd = fma(x1, -A * A, x3)
    store(target + 3 * step, fma(odd, B, even))
    store(target + 4 * step, fma(odd, -B, even))
    store(target + 5 * step, fma(x1, A * A * B * B, fma(x3, -(A * A + B * B), _read(source, 5))))


@inline
def _even_inputs(target: Floats, step: int, source: _Source) -> None:
    x1 = _read(source, 1)
    x2 = _read(source, 2)
    x3 = _read(source, 3)
    rise = x3 - x1
    store(target, fma(_read(source, 0) - x2, C, rise))
    upper = fma(x2, -C, x3)
    lower = fma(x1, -C, x2)
    store(target + step, upper + lower)
    store(target + 2 * step, upper - lower)
    store(target + 3 * step, rise)
    store(target + 4 * step, fma(rise, -C, _read(source, 4) - x2))


@inline
def _odd_inputs(target: Floats, step: int, source: _Source) -> None:
    x1 = _read(source, 1)
    x2 = _read(source, 2)
    store(target, _read(source, 0) - x2)
    store(target + step, (x2 + x1) * 0.5)
    store(target + 2 * step, (x2 - x1) * 0.5)
    store(target + 3 * step, _read(source, 3) - x1)


@inline
def _outputs(target: Floats, step: int, source: _Source, bias: Vec) -> None:
    m1 = _read(source, 1)
    m2 = _read(source, 2)
    m3 = _read(source, 3)
    m4 = _read(source, 4)
    store(target, (_read(source, 0) + bias) + (m1 + m2) + (m3 + m4))
    store(target + step, fma(m1 - m2, A, fma(m3 - m4, B, bias)))
    store(target + 2 * step, fma(m1 + m2, A * A, fma(m3 + m4, B * B, bias)))
    store(target + 3 * step, fma(m1 - m2, A * A * A, fma(m3 - m4, B * B * B, _read(source, 5) + bias)))


@inline
def _strided_outputs(target: Floats, step: int, source: _Source, bias: Vec) -> None:
    m1 = _read(source, 1) + bias
    m2 = _read(source, 2)
    m3 = _read(source, 3)
    store(target, (_read(source, 0) + m3) + (m1 + m2))
    store(target + step, fma(m3, C, m1 - m2))
    store(target + 2 * step, fma(m3, C * C, m1 + m2))
    store(target + 3 * step, fma(m3, C * C * C, (m1 - m2) + _read(source, 4)))


@inline
def _apply(rule: Rule, target: Floats, step: int, source: _Source, bias: Floats) -> None:
    if rule == Rule.INPUTS:
        _inputs(target, step, source)
    elif rule == Rule.EVEN_INPUTS:
        _even_inputs(target, step, source)
    elif rule == Rule.ODD_INPUTS:
        _odd_inputs(target, step, source)
    elif rule == Rule.OUTPUTS:
        _outputs(target, step, source, load(bias))
    else:
        _strided_outputs(target, step, source, load(bias))


@inline
def _sweep(rule: Rule, target: Lines, source: Lines, inside: Inside, runs: int, floats: int, bias: Floats) -> None:
    for run in range(runs):
        for at in range(0, floats, LANES):
            place = target.data + (run * target.jump + at)
            _apply(rule, place, target.step, _Source(source, inside, run * source.jump + at), bias + at)


@outlined
def sweep(rule: Rule, target: Lines, source: Lines, inside: Inside, runs: int, floats: int, bias: Floats) -> None:
    """Applies a rule to so many runs of so many floats, in whole vectors. An output rule adds `bias` to each run."""
    # With the rule as a constant, each gets loops with no branch in them.
    if rule == Rule.INPUTS:
        _sweep(Rule.INPUTS, target, source, inside, runs, floats, bias)
    elif rule == Rule.EVEN_INPUTS:
        _sweep(Rule.EVEN_INPUTS, target, source, inside, runs, floats, bias)
    elif rule == Rule.ODD_INPUTS:
        _sweep(Rule.ODD_INPUTS, target, source, inside, runs, floats, bias)
    elif rule == Rule.OUTPUTS:
        _sweep(Rule.OUTPUTS, target, source, inside, runs, floats, bias)
    else:
        _sweep(Rule.STRIDED_OUTPUTS, target, source, inside, runs, floats, bias)

"""Kernels that go along one axis an element at a time, for what has no vector kernel.

An input is [outer, length, inner], of float32 or int64. A work item is one *line*: the elements along the axis.
"""

from typing import NamedTuple

from graphrt.backend.params.elementwise import Operation
from graphrt_numba.common.kernels.elements import Element, Typed
from graphrt_numba.common.kernels.vectors import fill_floats
from graphrt_numba.layers.kernels.integers import combine_integers
from graphrt_numba.native.kernel import Kernel
from graphrt_numba.simd import Bytes, Floats, Ints, Window, as_floats, as_ints, inline


class Lines(NamedTuple):
    length: int
    inner: int


@inline
def _start_of(lines: Lines, line: int) -> int:
    outer, position = divmod(line, lines.inner)
    return outer * lines.length * lines.inner + position


@inline
def combine_floats(operation: Operation, a: float, b: float) -> float:
    """A sum, product, maximum or minimum. It is NaN if either is."""
    if operation == Operation.ADD:
        return a + b
    if operation == Operation.MULTIPLY:
        return a * b
    b_wins = b > a if operation == Operation.MAXIMUM else b < a
    return b if b_wins or b != b else a


@inline
def _fold_floats(y: Floats, x: Floats, count: int, lines: Lines, operation: Operation, initial: float) -> None:
    fill_floats(y, initial, count)
    for position in range(lines.length):
        for line in range(count):
            y[line] = combine_floats(operation, y[line], x[position * lines.inner + line])


@inline
def _fold_integers(y: Ints, x: Ints, count: int, lines: Lines, operation: Operation, initial: int) -> None:
    for line in range(count):
        y[line] = initial
    for position in range(lines.length):
        for line in range(count):
            y[line] = combine_integers(operation, y[line], x[position * lines.inner + line])


@Kernel
def fold(window: Window, y: Bytes, x: Typed, lines: Lines, operation: Operation, initial: int) -> None:
    """`y` is [outer, inner], in the dtype of `x`. Adjacent lines go together, so that memory is read in order."""
    line = window.start
    while line < window.stop:
        count = min(window.stop - line, lines.inner - line % lines.inner)
        start = _start_of(lines, line)
        if x.element == Element.FLOAT32:
            _fold_floats(as_floats(y) + line, as_floats(x.data) + start, count, lines, operation, initial)
        else:
            _fold_integers(as_ints(y) + line, as_ints(x.data) + start, count, lines, operation, initial)
        line += count


@Kernel
def search_integers(window: Window, y: Ints, x: Ints, lines: Lines, wants_largest: bool, last_wins: bool) -> None:
    """The position of the largest or the smallest in each line, which is not empty."""
    for line in range(window.start, window.stop):
        source = x + _start_of(lines, line)
        best = source[0]
        best_position = 0
        for position in range(1, lines.length):
            value = source[position * lines.inner]
            is_better = value > best if wants_largest else value < best
            if is_better or (last_wins and value == best):
                best = value
                best_position = position
        y[line] = best_position


@Kernel
def running_sums(window: Window, y: Bytes, x: Typed, lines: Lines, exclusive: bool, reverse: bool) -> None:
    """`y` is like `x`."""
    for line in range(window.start, window.stop):
        start = _start_of(lines, line)
        real = 0.0
        whole = 0
        for turn in range(lines.length):
            position = lines.length - 1 - turn if reverse else turn
            at = start + position * lines.inner
            if x.element == Element.FLOAT32:
                real_before = real
                real += as_floats(x.data)[at]
                as_floats(y)[at] = real_before if exclusive else real
            else:
                whole_before = whole
                whole += as_ints(x.data)[at]
                as_ints(y)[at] = whole_before if exclusive else whole

"""Turns shapes and strides into the loops of the strided kernels."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphrt.arithmetic import divide_round_up
from graphrt.backend.params.elementwise import Operation
from graphrt_numba.common.kernels import strided
from graphrt_numba.common.kernels.strided import Loops, Strided
from graphrt_numba.function import NOWHERE, Place, table
from graphrt_numba.native.kernel import Call, Work

_BLOCK = 4096
"""The most elements in a block."""
_SQUARE_SIDE = 64
"""The side of a block that is transposed."""
_TINY_BLOCK = 16
"""Finding a block of so few elements would take longer than moving it."""
_WIDEST_VECTOR = 16
_ELEMENTS_PER_CYCLE = 3


class View(NamedTuple):
    """Strides count what the kernel takes as an element. For `copy` that is a 4-byte word."""

    data: Place
    strides: Sequence[int]


def dense(data: Place, shape: Sequence[int], rank: int = 0) -> View:
    """A C-contiguous array, ready to be broadcast to `rank` axes."""
    strides = [0 if size == 1 else math.prod(shape[axis + 1 :]) for axis, size in enumerate(shape)]
    return View(data, [0] * (rank - len(shape)) + strides)


def repeated(data: Place, rank: int) -> View:
    """One element, at every position of `rank` axes."""
    return View(data, [0] * rank)


def permuted(view: View, order: Sequence[int]) -> View:
    return View(view.data, [view.strides[axis] for axis in order])


class _Axis(NamedTuple):
    size: int
    strides: Sequence[int]
    """One for each view: the target's, then those of the sources."""


def _fewest_axes(shape: Sequence[int], views: Sequence[View]) -> list[_Axis]:
    """In the target's memory order, and at least two. Neighbours merge where all views run on from one to the next."""
    given = [_Axis(size, strides) for size, *strides in zip(shape, *(view.strides for view in views)) if size != 1]
    axes: list[_Axis] = []
    for axis in sorted(given, key=lambda axis: -axis.strides[0]):
        if axes and axes[-1].strides == [stride * axis.size for stride in axis.strides]:
            axes[-1] = _Axis(axes[-1].size * axis.size, axis.strides)
        else:
            axes.append(axis)
    while len(axes) < 2:
        axes.insert(0, _Axis(1, [0] * len(views)))
    return axes


def _transposed_axis(others: Sequence[_Axis], columns: _Axis) -> int | None:
    """Which other axis has the first source's adjacent elements, if its columns are not those."""
    if columns.strides[1] > 1:
        for position, axis in enumerate(others):
            if axis.strides[1] == 1:
                return position
    return None


def _longest_axis(axes: Sequence[_Axis]) -> int:
    """Of those that are long enough to fill a block, the innermost."""
    return max(range(len(axes)), key=lambda position: (min(axes[position].size, _SQUARE_SIDE), position))


def loops_over(shape: Sequence[int], *views: View, block: int = _BLOCK) -> tuple[Work, Loops, list[Strided]]:
    """The arguments of a strided kernel. The first view is the target."""
    *outer, columns = _fewest_axes(shape, views)
    most_columns = block
    if (transposed := _transposed_axis(outer, columns)) is not None:
        rows = outer.pop(transposed)
        most_columns = _SQUARE_SIDE
    elif outer[-1].size * columns.size <= _TINY_BLOCK:
        rows = outer.pop(_longest_axis(outer))
    else:
        rows = outer.pop()

    block_columns = max(1, min(columns.size, most_columns))
    block_rows = block // block_columns
    if block_rows > _WIDEST_VECTOR:
        block_rows -= block_rows % _WIDEST_VECTOR
    outer_sizes = [axis.size for axis in outer]
    loops = Loops(_ints(outer_sizes), len(outer), rows.size, columns.size, block_rows, block_columns)

    arrays = []
    for position, view in enumerate(views):
        outer_strides = _ints([axis.strides[position] for axis in outer])
        arrays.append(Strided(view.data, outer_strides, rows.strides[position], columns.strides[position]))

    blocks_down = divide_round_up(rows.size, block_rows)
    blocks_across = divide_round_up(columns.size, block_columns)
    work = Work(math.prod(outer_sizes) * blocks_down * blocks_across, math.prod(shape) / _ELEMENTS_PER_CYCLE)
    return work, loops, arrays


def _ints(values: Sequence[int]) -> Place:
    return table(values, np.int64) if values else NOWHERE


def copy(shape: Sequence[int], target: View, source: View) -> Call:
    """Of 4-byte words."""
    work, loops, (y, x) = loops_over(shape, target, source)
    return strided.copy(work, loops, y, x)


def copy_bytewise(shape: Sequence[int], target: View, source: View) -> Call:
    work, loops, (y, x) = loops_over(shape, target, source)
    return strided.copy_bytewise(work, loops, y, x)


def fill(target: Place, count: int, value: float = 0.0) -> Call:
    return copy([count], View(target, [1]), repeated(table([value]), rank=1))


def binary(operation: Operation, shape: Sequence[int], y: Place, a: View, b: View) -> Call:
    """Of floats. `y` is dense."""
    work, loops, (result, first, second) = loops_over(shape, dense(y, shape), a, b)
    return strided.binary(work, loops, result, first, second, operation)

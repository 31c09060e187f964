"""Sees adjacent axes of a tensor as one, along which the kernels of `columns.cl` go."""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from graphrt_opencl.function import OpenCLFunction
from graphrt_opencl.programs import Kernel
from graphrt_opencl.queue import Argument, CommandQueue, Launch

_LONG_COLUMN = 256
"""A shorter one would give each item of a team less to read than to wait for."""
_ENOUGH_COLUMNS = 2048
"""To keep a small GPU busy with one item for each."""


class Term(IntEnum):
    VALUE = 0
    MAGNITUDE = 1
    SQUARE = 2
    EXPONENTIAL = 3


class Join(IntEnum):
    SUM = 0
    PRODUCT = 1
    LARGEST = 2
    SMALLEST = 3


class Columns(NamedTuple):
    """The sizes before, of and after the axes."""

    outer: int
    length: int
    inner: int

    def prepare(self, function: OpenCLFunction, queue: CommandQueue, kernel: Kernel, *arguments: Argument) -> Launch:
        """`arguments` are those after the kernel's first, which is the columns."""
        count = self.outer * self.inner
        group = function.group_size()
        # Where a column's elements are adjacent, a team reads them together. Otherwise neighbouring columns' items do.
        is_shared = self.length >= _LONG_COLUMN and (self.inner == 1 or count < _ENOUGH_COLUMNS)
        team = group if is_shared else 1
        columns = np.array([count, self.length, self.inner], np.int32)
        return queue.prepare(kernel.defining(TEAM=team), [count * team], [group], columns, *arguments)


def are_adjacent(axes: Sequence[int]) -> bool:
    """No axis may be negative."""
    return len(axes) > 0 and max(axes) - min(axes) < len(axes)


def columns_along(shape: Sequence[int], axes: Sequence[int]) -> Columns:
    """The axes must be adjacent."""
    start = min(axes)
    stop = max(axes) + 1
    return Columns(math.prod(shape[:start]), math.prod(shape[start:stop]), math.prod(shape[stop:]))

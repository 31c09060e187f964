"""A copy between two strided views, which is what most ops that only move data come to."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphrt.backend import DeviceBuffer
from graphrt_opencl.function import OpenCLFunction
from graphrt_opencl.layers.blocks import cut_into_blocks, prepare_blocks
from graphrt_opencl.programs import Kernel
from graphrt_opencl.queue import CommandQueue, Launch

COPY_STRIDED = Kernel("move.cl", "copy_strided")

_MOST_OUTER_AXES = 8
"""As in `move.cl`."""
MOST_AXES = _MOST_OUTER_AXES + 2
_TINY_PLANE = 16
"""Finding a plane of so few elements would take longer than moving it."""


class View(NamedTuple):
    """Element `[i, j]` lies at `start + i * strides[0] + j * strides[1]`, counted in elements."""

    strides: Sequence[int]
    start: int = 0

    def starting_at(self, position: Sequence[int]) -> "View":
        skipped = sum(index * stride for index, stride in zip(position, self.strides, strict=True))
        return View(self.strides, self.start + skipped)

    def permuted(self, order: Sequence[int]) -> "View":
        return View([self.strides[axis] for axis in order], self.start)


def dense(shape: Sequence[int]) -> View:
    """An axis of size 1 has the stride 0, so that it can be broadcast."""
    return View([0 if size == 1 else math.prod(shape[axis + 1 :]) for axis, size in enumerate(shape)])


class _Axis(NamedTuple):
    """As in `move.cl`."""

    size: int
    target_stride: int
    source_stride: int


_NO_AXIS = _Axis(1, 0, 0)


class StridedCopy(NamedTuple):
    shape: Sequence[int]
    target: View
    source: View

    def prepare(self, function: OpenCLFunction, queue: CommandQueue, x: DeviceBuffer | None, y: DeviceBuffer) -> Launch:
        if 0 in self.shape:
            return lambda: None
        column, *outer = self._fewest_axes()
        row = outer.pop(_choose_row(column, outer))
        planes = math.prod(axis.size for axis in outer)
        is_transposed = abs(column.source_stride) > 1 and row.source_stride == 1
        blocks = cut_into_blocks(function.device, planes, row.size, column.size, is_transposed=is_transposed)

        strides = [self.target.start, self.source.start, *column, *row, len(outer)]
        for axis in outer + [_NO_AXIS] * (_MOST_OUTER_AXES - len(outer)):
            strides += axis
        return prepare_blocks(
            function, queue, COPY_STRIDED, blocks, y.dtype.itemsize, x, y, np.array(strides, np.int32)
        )

    def _fewest_axes(self) -> list[_Axis]:
        """At least two, the innermost first. An axis joins the one inside it if both views run on into it."""
        axes: list[_Axis] = []
        for axis in reversed(list(map(_Axis, self.shape, self.target.strides, self.source.strides))):
            if axis.size == 1:
                continue
            if axes and _continues(axes[-1], axis):
                axes[-1] = axes[-1]._replace(size=axes[-1].size * axis.size)
            else:
                axes.append(axis)
        return axes + [_NO_AXIS] * (2 - len(axes))


def transposing(shape: Sequence[int], order: Sequence[int]) -> StridedCopy:
    permuted_shape = [shape[axis] for axis in order]
    return StridedCopy(permuted_shape, dense(permuted_shape), dense(shape).permuted(order))


def copying_whole(count: int) -> StridedCopy:
    return StridedCopy([count], dense([count]), dense([count]))


def _continues(inner: _Axis, outer: _Axis) -> bool:
    return (
        outer.target_stride == inner.target_stride * inner.size
        and outer.source_stride == inner.source_stride * inner.size
    )


def _choose_row(column: _Axis, others: Sequence[_Axis]) -> int:
    """Which of the other axes makes planes with the columns."""
    source_strides = [axis.source_stride for axis in others]
    sizes = [axis.size for axis in others]
    # Along this one the source's elements are adjacent.
    nearest = source_strides.index(1) if abs(column.source_stride) > 1 and 1 in source_strides else 0
    if column.size * sizes[nearest] < _TINY_PLANE:
        return sizes.index(max(sizes))
    return nearest

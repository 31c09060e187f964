"""Gathers and scatters, in two steps: indices become offsets, and then slices move. And NonZero.

Say that `x` is [5, 4, 2], and GatherND has the index (3, -1). Its axes have strides of 8 and 2 elements, so the offset
is 3 * 8 + 3 * 2 = 30, and the *slice* is the 2 elements there.
"""

from typing import NamedTuple

from graphrt.backend.params.elementwise import Operation
from graphrt_numba.common.kernels.byte_moves import copy_bytes
from graphrt_numba.common.kernels.elements import Element, Typed, load_as_floats
from graphrt_numba.common.kernels.strided import Loops, Strided, block_of, corner_of
from graphrt_numba.layers.kernels.integers import combine_integers
from graphrt_numba.layers.kernels.scans import combine_floats
from graphrt_numba.native.kernel import Kernel
from graphrt_numba.simd import (
    LANES,
    Bytes,
    Ints,
    Window,
    as_floats,
    as_int32s,
    as_ints,
    inline,
    lane_bits,
    lowest_bit,
)


class IndexedAxes(NamedTuple):
    """The axes of `x` that an index addresses. It has `depth` adjacent numbers, one for each."""

    sizes: Ints
    strides: Ints
    depth: int


@Kernel
def locate(window: Window, loops: Loops, offsets: Strided, indices: Strided, own: Strided, axes: IndexedAxes) -> bool:
    """Fails on an index that is out of range.

    `own` has no data. Its strides say how far into `x` a position leads, along the axes that no index addresses.
    """
    for item in range(window.start, window.stop):
        block = block_of(loops, item)
        y = as_ints(offsets.data) + corner_of(offsets, loops, block)
        given = as_ints(indices.data) + corner_of(indices, loops, block)
        own_offset = corner_of(own, loops, block)
        for _ in range(block.rows):
            for column in range(block.columns):
                offset = own_offset + column * own.column_stride
                for axis in range(axes.depth):
                    index = given[column * indices.column_stride + axis]
                    size = axes.sizes[axis]
                    if not -size <= index < size:
                        return True
                    if index < 0:
                        index += size
                    offset += index * axes.strides[axis]
                y[column * offsets.column_stride] = offset
            y += offsets.row_stride
            given += indices.row_stride
            own_offset += own.row_stride
    return False


class Slices(NamedTuple):
    offsets: Ints
    """In elements."""
    number: int
    elements: int
    """In each slice."""
    element_bytes: int


@inline
def _move_slice(target: Bytes, source: Bytes, size: int) -> None:
    if size == 4:
        as_int32s(target)[0] = as_int32s(source)[0]
    elif size == 8:
        as_ints(target)[0] = as_ints(source)[0]
    else:
        copy_bytes(target, source, size)


@Kernel
def gather_slices(window: Window, y: Bytes, x: Bytes, slices: Slices) -> None:
    """A work item is one slice."""
    size = slices.elements * slices.element_bytes
    for item in range(window.start, window.stop):
        _move_slice(y + item * size, x + slices.offsets[item] * slices.element_bytes, size)


@Kernel
def scatter_slices(window: Window, y: Bytes, updates: Bytes, slices: Slices) -> None:
    """There is one work item, as two slices may go to the same place. The later one then stays."""
    size = slices.elements * slices.element_bytes
    for number in range(slices.number):
        _move_slice(y + slices.offsets[number] * slices.element_bytes, updates + number * size, size)


@Kernel
def combine_slices(window: Window, y: Bytes, updates: Typed, slices: Slices, operation: Operation) -> None:
    """As `scatter_slices`, for updates that are combined with what is there. Both are float32, or both int64."""
    for number in range(slices.number):
        for element in range(slices.elements):
            to = slices.offsets[number] + element
            at = number * slices.elements + element
            if updates.element == Element.FLOAT32:
                as_floats(y)[to] = combine_floats(operation, as_floats(y)[to], as_floats(updates.data)[at])
            else:
                as_ints(y)[to] = combine_integers(operation, as_ints(y)[to], as_ints(updates.data)[at])


@inline
def _spread_over_axes(y: Ints, found: int, sizes: Ints, rank: int) -> None:
    """Turns the flat positions in the first row of `y`, which rise, into a row for each axis."""
    last_size = sizes[rank - 1]
    line_start = 0
    line_stop = 0
    for number in range(found):
        flat = y[number]
        if flat < line_stop:  # Only the last axis differs from the one before, which saves the divisions.
            for axis in range(rank - 1):
                y[axis * found + number] = y[axis * found + number - 1]
        else:
            line = flat // last_size
            line_start = line * last_size
            line_stop = line_start + last_size
            for axis in range(rank - 2, -1, -1):
                y[axis * found + number] = line % sizes[axis]
                line //= sizes[axis]
        y[(rank - 1) * found + number] = flat - line_start


@Kernel
def non_zero(window: Window, y: Ints, found: Ints, x: Typed, count: int, sizes: Ints, rank: int) -> None:
    """Of `count` floats or bytes. `y` becomes a dense [rank, found[0]]. There is one work item."""
    total = 0
    for at in range(0, count, LANES):
        hits = lane_bits(load_as_floats(x, at, count - at) != 0.0)
        while hits:
            y[total] = at + lowest_bit(hits)
            total += 1
            hits &= hits - 1
    found[0] = total
    if rank > 1:
        _spread_over_axes(y, total, sizes, rank)

"""Kernels that walk arrays of any rank and strides: copies, and arithmetic with broadcasting.

The two innermost axes are *rows* and *columns*, and are cut into blocks. Say that the shape is [2, 100, 64] and a block
has up to 64 rows of 64 columns. Then there are 4 work items: rows 0-63 and rows 64-99, at each of 2 *outer* positions.
"""

from typing import NamedTuple

from graphrt.backend.params.elementwise import Operation
from graphrt_numba.common.kernels.arithmetic import divide_round_up
from graphrt_numba.common.kernels.byte_moves import copy_byte_rows, copy_bytes_transposed, fill_bytes
from graphrt_numba.common.kernels.vectors import copy_floats, fill_floats, maximum, transpose_floats
from graphrt_numba.integer_simd import move_bytes
from graphrt_numba.native.kernel import Kernel
from graphrt_numba.simd import (
    LANES,
    Bytes,
    Floats,
    Ints,
    StaticEnum,
    Vec,
    Window,
    as_bytes,
    as_floats,
    inline,
    lane_bits,
    load_first,
    power,
    remainder,
    select,
    splat,
    sqrt,
    store_first,
)


class Loops(NamedTuple):
    """A shape, and the size of its blocks. A work item is one block."""

    outer_sizes: Ints
    outer_axes: int
    rows: int
    columns: int
    block_rows: int
    block_columns: int


class Strided(NamedTuple):
    """An array that the loops walk. Strides count elements, whose type is the kernel's to say."""

    data: Bytes
    outer_strides: Ints
    row_stride: int
    column_stride: int


class Block(NamedTuple):
    outer: int
    """The position along all outer axes, as one number."""
    first_row: int
    first_column: int
    rows: int
    columns: int


@inline
def block_of(loops: Loops, item: int) -> Block:
    blocks_across = divide_round_up(loops.columns, loops.block_columns)
    blocks_down = divide_round_up(loops.rows, loops.block_rows)
    outer = item // (blocks_across * blocks_down)
    first_row = item // blocks_across % blocks_down * loops.block_rows
    first_column = item % blocks_across * loops.block_columns
    rows = min(loops.block_rows, loops.rows - first_row)
    columns = min(loops.block_columns, loops.columns - first_column)
    return Block(outer, first_row, first_column, rows, columns)


@inline
def corner_of(array: Strided, loops: Loops, block: Block) -> int:
    """How many elements into the array the block starts."""
    offset = block.first_row * array.row_stride + block.first_column * array.column_stride
    rest = block.outer
    for axis in range(loops.outer_axes - 1, -1, -1):
        offset += rest % loops.outer_sizes[axis] * array.outer_strides[axis]
        rest //= loops.outer_sizes[axis]
    return offset


@inline
def floats_at(array: Strided, loops: Loops, block: Block) -> Floats:
    return as_floats(array.data) + corner_of(array, loops, block)


@inline
def _copy_pairs(y: Floats, target: Strided, x: Floats, source: Strided, rows: int) -> None:
    """Two words are one 8-byte element."""
    for row in range(rows):
        move_bytes(as_bytes(y + row * target.row_stride), as_bytes(x + row * source.row_stride), 8)


@inline
def _copy_by_columns(y: Floats, target: Strided, x: Floats, source: Strided, block: Block) -> None:
    """For a narrow block, so that the inner loop is the long one."""
    for column in range(block.columns):
        to = y + column * target.column_stride
        start = x + column * source.column_stride
        for row in range(block.rows):
            to[row * target.row_stride] = start[row * source.row_stride]


@inline
def _copy_by_rows(y: Floats, target: Strided, x: Floats, source: Strided, block: Block) -> None:
    for row in range(block.rows):
        to = y + row * target.row_stride
        start = x + row * source.row_stride
        if target.column_stride == 1 and source.column_stride == 1:
            copy_floats(to, start, block.columns)
        elif target.column_stride == 1 and source.column_stride == 0:
            fill_floats(to, start[0], block.columns)
        else:
            for column in range(block.columns):
                to[column * target.column_stride] = start[column * source.column_stride]


@Kernel
def copy(window: Window, loops: Loops, target: Strided, source: Strided) -> None:
    """Moves 4-byte words and never computes with them, so they need not be floats."""
    for item in range(window.start, window.stop):
        block = block_of(loops, item)
        y = floats_at(target, loops, block)
        x = floats_at(source, loops, block)
        if target.column_stride == 1 and source.row_stride == 1 and source.column_stride > 1:
            transpose_floats(y, target.row_stride, x, source.column_stride, block.rows, block.columns)
        elif block.columns == 2 and target.column_stride == 1 and source.column_stride == 1:
            _copy_pairs(y, target, x, source, block.rows)
        elif block.columns < LANES <= block.rows:
            _copy_by_columns(y, target, x, source, block)
        else:
            _copy_by_rows(y, target, x, source, block)


@Kernel
def copy_bytewise(window: Window, loops: Loops, target: Strided, source: Strided) -> None:
    """For elements that are smaller than a word."""
    for item in range(window.start, window.stop):
        block = block_of(loops, item)
        y = target.data + corner_of(target, loops, block)
        x = source.data + corner_of(source, loops, block)
        if target.column_stride == 1 and source.column_stride == 1:
            copy_byte_rows(y, target.row_stride, x, source.row_stride, block.rows, block.columns)
        elif target.column_stride == 1 and source.column_stride == 0:
            for row in range(block.rows):
                fill_bytes(y + row * target.row_stride, x[row * source.row_stride], block.columns)
        elif target.column_stride == 1 and source.row_stride == 1:
            copy_bytes_transposed(y, target.row_stride, x, source.column_stride, block.rows, block.columns)
        else:
            for _ in range(block.rows):
                for column in range(block.columns):
                    y[column * target.column_stride] = x[column * source.column_stride]
                y += target.row_stride
                x += source.row_stride


@inline
def _modulo(a: Vec, b: Vec) -> Vec:
    rest = remainder(a, b)
    has_other_sign = ((rest < 0.0) & (b > 0.0)) | ((rest > 0.0) & (b < 0.0))
    zero_like_b = select(b < 0.0, -splat(0.0), 0.0)
    return select(has_other_sign, rest + b, select(rest == 0.0, zero_like_b, rest))


@inline
def _combine(operation: Operation, a: Vec, b: Vec) -> Vec:
    if operation == Operation.ADD:
        return a + b
    if operation == Operation.SUBTRACT:
        return a - b
    if operation == Operation.MULTIPLY:
        return a * b
    if operation == Operation.DIVIDE:
        return a / b
    if operation == Operation.MAXIMUM:
        return maximum(a, b)
    if operation == Operation.MINIMUM:
        return -maximum(-a, -b)
    if operation == Operation.POWER:
        is_square = lane_bits(b != 2.0) == 0
        return a * a if is_square else power(a, b)
    if operation == Operation.LEAK:
        return select(a < 0.0, a * b, a)
    if operation == Operation.REMAINDER:
        return remainder(a, b)
    return _modulo(a, b)


@Kernel
def binary(
    window: Window, loops: Loops, result: Strided, first: Strided, second: Strided, operation: StaticEnum[Operation]
) -> None:
    """Of floats. The result's columns are adjacent, and an operand's are adjacent or all the same."""
    for item in range(window.start, window.stop):
        block = block_of(loops, item)
        y = floats_at(result, loops, block)
        a = floats_at(first, loops, block)
        b = floats_at(second, loops, block)
        for _ in range(block.rows):
            same_a = splat(a[0])
            same_b = splat(b[0])
            for at in range(0, block.columns, LANES):
                rest = block.columns - at
                left = load_first(a + at, rest, 0.0) if first.column_stride else same_a
                right = load_first(b + at, rest, 0.0) if second.column_stride else same_b
                store_first(y + at, _combine(operation, left, right), rest)
            y += result.row_stride
            a += first.row_stride
            b += second.row_stride


@Kernel
def batch_norm_factors(window: Window, factors: Floats, scale: Floats, variance: Floats, epsilon: float) -> None:
    for channel in range(window.start, window.stop):
        factors[channel] = scale[channel] / sqrt(variance[channel] + epsilon)

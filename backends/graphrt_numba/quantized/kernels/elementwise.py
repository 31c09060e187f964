"""Tables, and arithmetic on two tensors."""

from typing import NamedTuple

from graphrt.backend.params.elementwise import Operation
from graphrt_numba.common.kernels.byte_moves import load_first_of_bytes, store_first_of_bytes
from graphrt_numba.common.kernels.scratch import Scratch, floats_of
from graphrt_numba.common.kernels.strided import Block, Loops, Strided, block_of, corner_of
from graphrt_numba.integer_simd import VECTOR_BYTES, look_up
from graphrt_numba.native.kernel import Kernel
from graphrt_numba.quantized.kernels.operands import Operand, load_centred, stage_floats, zero_level
from graphrt_numba.quantized.kernels.output import Output, store_results
from graphrt_numba.simd import LANES, Bytes, Floats, Window, as_floats, inline, load, load_first, outlined, splat, store


@Kernel
def look_up_table(window: Window, y: Bytes, x: Bytes, count: int, table: Bytes) -> None:
    """A work item is one vector of bytes."""
    for at in range(window.start * VECTOR_BYTES, window.stop * VECTOR_BYTES, VECTOR_BYTES):
        store_first_of_bytes(y + at, look_up(table, load_first_of_bytes(x + at, count - at)), count - at)


class Term(NamedTuple):
    """An operand whose value is `(level - zero) * scale`, or that has floats. Its columns are adjacent or all one."""

    strides: Strided
    levels: Operand
    is_float: bool
    scale: float


@outlined
def _stage_block(target: Floats, term: Term, loops: Loops, block: Block) -> None:
    """As dense rows, not yet scaled. Spare lanes spill onto the next row, which comes later."""
    floats = as_floats(term.strides.data)
    at = corner_of(term.strides, loops, block)
    for _ in range(block.rows):
        if term.strides.column_stride == 0:
            if not term.is_float:
                store(target, load_centred(term.levels, at, zero_level(term.levels)))
            same = splat(floats[at] if term.is_float else target[0])
            for column in range(0, block.columns, LANES):
                store(target + column, same)
        elif term.is_float:
            for column in range(0, block.columns, LANES):
                store(target + column, load_first(floats + (at + column), block.columns - column, 0.0))
        else:
            stage_floats(target, term.levels, at, block.columns)
        target += block.columns
        at += term.strides.row_stride


@inline
def _combine(
    operation: Operation, a: Floats, a_scale: float, b: Floats, b_scale: float, factor: float, count: int
) -> None:
    """Into `a`. It rounds as the separate nodes do, since a sum may be far smaller than its terms."""
    for at in range(0, count, LANES):
        left = load(a + at) * a_scale
        right = load(b + at) * b_scale
        store(a + at, (left * right if operation == Operation.MULTIPLY else left + right) * factor)


@Kernel
def combine_levels(
    window: Window,
    y: Output,
    loops: Loops,
    result: Strided,
    a: Term,
    b: Term,
    operation: Operation,
    factor: float,
    scratch: Scratch,
) -> None:
    """The sum or the product, times `factor`. `common/kernels/strided.py` explains the loops."""
    first = floats_of(scratch, window)
    second = first + scratch.floats_per_thread // 2
    for item in range(window.start, window.stop):
        block = block_of(loops, item)
        _stage_block(first, a, loops, block)
        _stage_block(second, b, loops, block)
        _combine(operation, first, a.scale, second, b.scale, factor, block.rows * block.columns)
        store_results(y, corner_of(result, loops, block), result.row_stride, first, block.rows, block.columns)

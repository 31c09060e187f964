"""Tables, and Add, Sub and Mul of levels."""

import math
from typing import cast

import numpy as np

from graphrt import Node, Op, ops
from graphrt.arithmetic import divide_round_up, round_up
from graphrt.backend import Context, Factory
from graphrt.backend.params.elementwise import Operation
from graphrt_numba.common.functions.strided import dense, loops_over
from graphrt_numba.common.kernels.strided import Strided
from graphrt_numba.function import NativeFunction, table
from graphrt_numba.integer_simd import VECTOR_BYTES
from graphrt_numba.native.kernel import Work
from graphrt_numba.quantized.functions.ends import operand, output_of
from graphrt_numba.quantized.fused import QuantizedArithmetic, Table
from graphrt_numba.quantized.grid import Grid
from graphrt_numba.quantized.kernels.elementwise import Term, combine_levels, look_up_table
from graphrt_numba.quantized.kernels.output import SLACK
from graphrt_numba.simd import LANES

_BLOCK = 2048
"""The most elements of each operand that are staged at once."""
_CYCLES_PER_LOOKUP = 20


def _table(node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    count = node.outputs[0].nbytes
    vectors = divide_round_up(count, VECTOR_BYTES)
    entries = table(np.frombuffer(cast(Table, node.op).entries, np.uint8), np.uint8)
    f.add(look_up_table(Work(vectors, cycles=vectors * _CYCLES_PER_LOOKUP), f.output(), f.input("x"), count, entries))
    f.may_overwrite("x")
    return f


def _term(f: NativeFunction, position: int, strides: Strided, grid: Grid | None, sign: int) -> Term:
    levels = operand(f.node.operands[position], f.input(position), table([grid.zero_point if grid else 0]))
    return Term(strides, levels, is_float=grid is None, scale=sign * (grid.scales[0] if grid else 1.0))


def _arithmetic(node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    op = cast(QuantizedArithmetic, node.op)
    shape = node.outputs[0].sizes
    views = [dense(f.input(position), x.sizes, len(shape)) for position, x in enumerate(node.operands)]
    work, loops, (result, first, second) = loops_over(shape, dense(f.output(), shape), *views, block=_BLOCK)
    work = work._replace(cycles=math.prod(shape) * 10 / LANES)
    y, (divisor,) = output_of(f)
    call = combine_levels(
        work,
        y=y,
        loops=loops,
        result=result,
        a=_term(f, 0, first, op.a_grid, sign=1),
        b=_term(f, 1, second, op.b_grid, sign=-1 if isinstance(op.layer, ops.Sub) else 1),
        operation=Operation.MULTIPLY if isinstance(op.layer, ops.Mul) else Operation.ADD,
        factor=1 / divisor,
        scratch=f.per_thread(work, ints=0, floats=2 * (round_up(min(math.prod(shape), _BLOCK), LANES) + SLACK)),
    )
    f.add(call)
    return f


FUNCTIONS: dict[type[Op], Factory] = {Table: Factory(_table), QuantizedArithmetic: Factory(_arithmetic)}

"""Arithmetic on integers. Every op here is one or more steps of one kernel."""

import math
from collections.abc import Sequence

import numpy as np

from graphrt import Node, Op, ops
from graphrt.backend import Context, Factory, checks
from graphrt.backend.params.elementwise import Operation, operation_of
from graphrt.tensor import INT64
from graphrt_numba.common.functions.elements import copy_whole, only_integers
from graphrt_numba.common.functions.strided import View, dense, loops_over, repeated
from graphrt_numba.function import NativeFunction, Place, table
from graphrt_numba.layers.functions.casts import input_as, output_as
from graphrt_numba.layers.kernels import integers
from graphrt_numba.native.kernel import Call

_CYCLES_PER_ELEMENT = 3


def integer_binary(operation: Operation, shape: Sequence[int], y: Place, a: View, b: View) -> Call:
    """Of int64. `y` is dense."""
    work, loops, (result, first, second) = loops_over(shape, dense(y, shape), a, b)
    work = work._replace(cycles=math.prod(shape) * _CYCLES_PER_ELEMENT)
    return integers.integer_binary(work, loops, result, first, second, operation)


def _arithmetic(node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    shape = node.outputs[0].sizes
    if len(node.operands) == 1:
        f.add(copy_whole(node.outputs[0], f.output(), f.input(0)))
        return f
    operands = [dense(input_as(f, position, INT64), x.sizes, len(shape)) for position, x in enumerate(node.operands)]
    with output_as(f, INT64) as y:
        so_far = operands[0]
        for operand in operands[1:]:
            f.add(integer_binary(operation_of(node.op), shape, y, so_far, operand))
            so_far = dense(y, shape)
    if isinstance(node.op, ops.Div | ops.Mod):
        f.explain = checks.check_divisor
    return f


def _number(value: int) -> View:
    return repeated(table([value], np.int64), rank=1)


def _bound(f: NativeFunction, role: str, if_left_out: int) -> View:
    if f.node.input(role) is None:
        return _number(if_left_out)
    return repeated(input_as(f, role, INT64), rank=1)


def _unary(node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    shape = [math.prod(node.outputs[0].sizes)]
    x = dense(input_as(f, "x", INT64), shape)
    with output_as(f, INT64) as result:
        y = dense(result, shape)
        if isinstance(node.op, ops.Neg):
            steps = [(Operation.SUBTRACT, _number(0), x)]
        elif isinstance(node.op, ops.Abs):
            steps = [(Operation.SUBTRACT, _number(0), x), (Operation.MAXIMUM, y, x)]
        elif isinstance(node.op, ops.Relu):
            steps = [(Operation.MAXIMUM, x, _number(0))]
        elif isinstance(node.op, ops.Sign):
            steps = [(Operation.MAXIMUM, x, _number(-1)), (Operation.MINIMUM, y, _number(1))]
        else:
            low = _bound(f, "min", if_left_out=np.iinfo(INT64).min)
            high = _bound(f, "max", if_left_out=np.iinfo(INT64).max)
            steps = [(Operation.MAXIMUM, x, low), (Operation.MINIMUM, y, high)]
        for operation, a, b in steps:
            f.add(integer_binary(operation, shape, result, a, b))
    return f


_ARITHMETIC = (ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Mod, ops.Max, ops.Min, ops.Sum)
_UNARY = (ops.Neg, ops.Abs, ops.Relu, ops.Sign, ops.Clip)

FUNCTIONS: dict[type[Op], Factory] = {
    **dict.fromkeys(_ARITHMETIC, Factory(_arithmetic, only_integers)),
    **dict.fromkeys(_UNARY, Factory(_unary, only_integers)),
}

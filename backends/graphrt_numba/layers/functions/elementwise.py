"""Ops that work on each float on its own. Integers have `integers.py`."""

import math
from collections.abc import Sequence

import numpy as np

from graphrt import Node, Op, ops
from graphrt.arithmetic import divide_round_up
from graphrt.backend import Context, Factory
from graphrt.backend.layer_helpers import create_activation, create_arithmetic, create_formula
from graphrt.backend.params.elementwise import (
    ACTIVATION_OPS,
    ARITHMETIC_OPS,
    FORMULA_OPS,
    Activation,
    ArithmeticParams,
    FormulaParams,
    Operation,
)
from graphrt.tensor import FLOAT
from graphrt_numba.common.functions.strided import View, binary, copy, dense
from graphrt_numba.common.kernels import strided
from graphrt_numba.function import NativeFunction
from graphrt_numba.layers.functions.casts import input_as
from graphrt_numba.layers.kernels import unary
from graphrt_numba.native.kernel import Work
from graphrt_numba.simd import LANES

_LONG_ROW = 32
_FEWEST_TO_REPEAT = 256


def only_float32(node: Node) -> str | None:
    for role, tensor in zip(node.roles, node.inputs):
        if tensor is not None and role not in node.op.value_inputs and tensor.dtype != FLOAT:
            return f"computes only in float32, not {tensor.dtype}"
    return None


def _each_vector(count: int) -> Work:
    return Work(divide_round_up(count, LANES), cycles=count / 2)


def _activation(activation: Activation, node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    count = math.prod(node.outputs[0].sizes)
    f.add(unary.activation(_each_vector(count), f.output(), f.input("x"), count, activation))
    f.may_overwrite("x")
    return f


def _formula(p: FormulaParams, node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    count = math.prod(node.outputs[0].sizes)
    f.add(unary.mathematics(_each_vector(count), f.output(), f.input("x"), count, p.formula, p.coefficients))
    f.may_overwrite("x")
    return f


def _can_raise(node: Node) -> str | None:
    """Exporters write `x ** 2` with an integer too."""
    base, exponent = node.operands
    if base.dtype == FLOAT and exponent.value is not None and np.all(exponent.value.astype(FLOAT) == exponent.value):
        return None
    return only_float32(node)


def _with_long_rows(f: NativeFunction, shape: Sequence[int], x: View) -> View:
    """The kernel is slow on rows shorter than a vector, as in [100, 48, 2] + [100, 1, 2].

    So an operand is first repeated along as many of the last axes as make a long row together.
    """
    if 2 * shape[-1] > LANES or math.prod(shape) < _FEWEST_TO_REPEAT:
        return x
    first = len(shape) - 1
    while first > 0 and math.prod(shape[first:]) < _LONG_ROW:
        first -= 1
    if all(x.strides[first:]) or not any(x.strides[first:]):
        return x
    sizes = [size if stride or axis >= first else 1 for axis, (size, stride) in enumerate(zip(shape, x.strides))]
    repeated = dense(f.scratch(math.prod(sizes)), sizes)
    f.add(copy(sizes, repeated, x))
    return repeated


def _arithmetic(p: ArithmeticParams, node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    y = dense(f.output(), p.shape)
    operands = [View(input_as(f, position, FLOAT), strides) for position, strides in p.operands]
    so_far, *others = [_with_long_rows(f, p.shape, operand) for operand in operands]
    if not others:
        f.add(copy(p.shape, y, so_far))
    for operation, operand in zip(p.operations, others):
        f.add(binary(operation, p.shape, y.data, so_far, operand))
        so_far = y
    # A third operand is read only after the output has been written once.
    shape = node.outputs[0].sizes
    first_two = enumerate(node.inputs[:2])
    f.may_overwrite(*(position for position, x in first_two if x and x.sizes == shape and x.dtype == FLOAT))
    return f


def _batch_normalization(node: Node, context: Context) -> NativeFunction:
    assert isinstance(node.op, ops.BatchNormalization)
    f = NativeFunction(node, context)
    shape = node.outputs[0].sizes
    channels = shape[1]
    per_channel = [0, 1] + [0] * (len(shape) - 2)
    x = dense(f.input("x"), shape)
    y = dense(f.output(), shape)
    factors = f.scratch(channels)
    f.add(
        strided.batch_norm_factors(Work(channels), factors, f.input("scale"), f.input("variance"), node.op.epsilon),
        binary(Operation.SUBTRACT, shape, y.data, x, View(f.input("mean"), per_channel)),
        binary(Operation.MULTIPLY, shape, y.data, y, View(factors, per_channel)),
        binary(Operation.ADD, shape, y.data, y, View(f.input("bias"), per_channel)),
    )
    f.may_overwrite("x")
    return f


_ACTIVATION = create_activation(_activation, only_float32)
_ARITHMETIC = create_arithmetic(_arithmetic, only_float32)

FUNCTIONS: dict[type[Op], Factory | list[Factory]] = {
    **dict.fromkeys(ACTIVATION_OPS, _ACTIVATION),
    **dict.fromkeys(FORMULA_OPS, create_formula(_formula, only_float32)),
    **dict.fromkeys(ARITHMETIC_OPS, _ARITHMETIC),
    ops.Clip: [_ACTIVATION, _ARITHMETIC],
    ops.Pow: create_arithmetic(_arithmetic, _can_raise),
    ops.BatchNormalization: Factory(_batch_normalization),
}

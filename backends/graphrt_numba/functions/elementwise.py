"""Ops that work on each element on its own."""

import math
from typing import cast

from graphrt import Node, Op, ops
from graphrt.backend import Context, Factory
from graphrt.tensor import FLOAT
from graphrt_numba.function import NativeFunction
from graphrt_numba.functions.strided import View, binary, copy, dense
from graphrt_numba.kernels import strided, vectors
from graphrt_numba.kernels.vectors import Activation
from graphrt_numba.native.kernel import Work
from graphrt_numba.simd import LANES

ACTIVATIONS: dict[type[Op], int] = {
    ops.Relu: vectors.RELU,
    ops.LeakyRelu: vectors.LEAKY_RELU,
    ops.Sigmoid: vectors.SIGMOID,
}
ARITHMETIC: dict[type[Op], int] = {
    ops.Add: strided.ADD,
    ops.Sub: strided.SUBTRACT,
    ops.Mul: strided.MULTIPLY,
    ops.Div: strided.DIVIDE,
    ops.Max: strided.MAXIMUM,
    ops.Min: strided.MINIMUM,
}


def only_float32(node: Node) -> str | None:
    dtype = node.operands[0].dtype
    return None if dtype == FLOAT else f"computes only in float32, not {dtype}"


def activation_of(op: Op | None) -> Activation:
    return Activation() if op is None else Activation(ACTIVATIONS[type(op)], getattr(op, "alpha", 0.0))


def _activation(node: Node, context: Context) -> NativeFunction:
    f, count = NativeFunction(node, context), math.prod(node.outputs[0].sizes)
    f.add(strided.unary(Work(-(-count // LANES), count / 3), f.output(), f.input(0), count, activation_of(node.op)))
    f.in_place = (0,)
    return f


def _arithmetic(node: Node, context: Context) -> NativeFunction:
    f, shape = NativeFunction(node, context), node.outputs[0].sizes
    first, *rest = (dense(f.input(position), x.sizes, len(shape)) for position, x in enumerate(node.operands))
    if not rest:
        f.add(copy(shape, dense(f.output(), shape), first))
    for other in rest:
        f.add(binary(ARITHMETIC[type(node.op)], shape, f.output(), first, other))
        first = dense(f.output(), shape)
    f.in_place = [position for position, x in enumerate(node.operands[:2]) if x.sizes == shape]
    return f


def _batch_normalization(node: Node, context: Context) -> NativeFunction:
    f, shape = NativeFunction(node, context), node.outputs[0].sizes
    x, scale, bias, mean, variance = map(f.input, range(5))
    y, factors = dense(f.output(), shape), f.scratch(shape[1])
    per_channel = [int(axis == 1) for axis in range(len(shape))]
    f.add(
        strided.batch_norm_factors(
            Work(shape[1]), factors, scale, variance, cast(ops.BatchNormalization, node.op).epsilon
        ),
        binary(strided.SUBTRACT, shape, y.data, dense(x, shape), View(mean, per_channel)),
        binary(strided.MULTIPLY, shape, y.data, y, View(factors, per_channel)),
        binary(strided.ADD, shape, y.data, y, View(bias, per_channel)),
    )
    f.in_place = (0,)
    return f


FUNCTIONS = {
    **dict.fromkeys(ACTIVATIONS, Factory(_activation, only_float32)),
    **dict.fromkeys(ARITHMETIC, Factory(_arithmetic, only_float32)),
    ops.BatchNormalization: Factory(_batch_normalization),
}

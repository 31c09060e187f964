"""Layers that work on each element on its own."""

from functools import reduce

import numpy as np

from graphrt import InputError, ops
from graphrt_numpy.table import Array, Table


def div(op: ops.Div, a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        return a / b
    if a.size and not b.all():
        raise InputError("an integer is divided by zero")
    return (a - np.fmod(a, b)) // b


FUNCTIONS: Table = {
    ops.Relu: lambda op, x: np.maximum(x, 0),
    ops.LeakyRelu: lambda op, x: np.where(x < 0, x * op.alpha, x),
    ops.Sigmoid: lambda op, x: 1 / (1 + np.exp(-x)),
    ops.Add: lambda op, a, b: a + b,
    ops.Sub: lambda op, a, b: a - b,
    ops.Mul: lambda op, a, b: a * b,
    ops.Div: div,
    ops.Max: lambda op, *inputs: reduce(np.maximum, inputs),
    ops.Min: lambda op, *inputs: reduce(np.minimum, inputs),
}

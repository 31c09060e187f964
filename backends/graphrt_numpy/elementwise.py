"""Layers that work on each element on its own."""

from functools import reduce

import numpy as np

from graphrt import InputError, ops
from graphrt_numpy.table import Array, Table


def _check_divisor(a: Array, b: Array) -> None:
    if a.dtype.kind != "f" and a.size and not b.all():
        raise InputError("an integer is divided by zero")


def div(op: ops.Div, a: Array, b: Array) -> Array:
    _check_divisor(a, b)
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def mod(op: ops.Mod, a: Array, b: Array) -> Array:
    _check_divisor(a, b)
    return np.fmod(a, b) if op.fmod else np.mod(a, b)


def power(op: ops.Pow, a: Array, b: Array) -> Array:
    is_exact = a.dtype == b.dtype and (a.dtype.kind == "f" or (b >= 0).all())
    return np.power(a, b if is_exact else b.astype(np.float64)).astype(a.dtype)


def _along(op: ops.QuantizeLinear | ops.DequantizeLinear, x: Array, values: Array) -> Array:
    return values.reshape(()) if values.size == 1 else values.reshape(-1, *[1] * (x.ndim - 1 - op.axis % x.ndim))


def quantize(op: ops.QuantizeLinear, x: Array, scale: Array, zero_point: Array = None) -> Array:
    zero_point = np.zeros((), np.uint8) if zero_point is None else _along(op, x, zero_point)
    limits = np.iinfo(zero_point.dtype)
    return np.clip(np.rint(x / _along(op, x, scale)) + zero_point, limits.min, limits.max).astype(zero_point.dtype)


def dequantize(op: ops.DequantizeLinear, x: Array, scale: Array, zero_point: Array = None) -> Array:
    steps = x.astype(np.int64) - (0 if zero_point is None else _along(op, x, zero_point).astype(np.int64))
    return steps.astype(np.float32) * _along(op, x, scale)


FUNCTIONS: Table = {
    ops.Add: lambda op, a, b: a + b,
    ops.Sub: lambda op, a, b: a - b,
    ops.Mul: lambda op, a, b: a * b,
    ops.Div: div,
    ops.Mod: mod,
    ops.Pow: power,
    ops.PRelu: lambda op, x, slope: np.where(x < 0, x * slope, x),
    ops.Max: lambda op, *inputs: reduce(np.maximum, inputs),
    ops.Min: lambda op, *inputs: reduce(np.minimum, inputs),
    ops.Sum: lambda op, *inputs: reduce(np.add, inputs),
    ops.Equal: lambda op, a, b: a == b,
    ops.Greater: lambda op, a, b: a > b,
    ops.GreaterOrEqual: lambda op, a, b: a >= b,
    ops.Less: lambda op, a, b: a < b,
    ops.LessOrEqual: lambda op, a, b: a <= b,
    ops.And: lambda op, a, b: a & b,
    ops.Or: lambda op, a, b: a | b,
    ops.Xor: lambda op, a, b: a ^ b,
    ops.Not: lambda op, x: ~x,
    ops.IsNaN: lambda op, x: np.isnan(x),
    ops.IsInf: lambda op, x: (np.isneginf(x) & op.detect_negative) | (np.isposinf(x) & op.detect_positive),
    ops.Where: lambda op, condition, a, b: np.where(condition, a, b),
    ops.Cast: lambda op, x: x.astype(op.to),
    ops.QuantizeLinear: quantize,
    ops.DequantizeLinear: dequantize,
}

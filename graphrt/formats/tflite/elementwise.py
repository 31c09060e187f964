"""Operators that work element by element: arithmetic, activations, comparisons and changes of type."""

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from graphrt import ops
from graphrt.errors import GraphError
from graphrt.formats.calls import call, cast, ints
from graphrt.formats.tflite.grids import grid_of
from graphrt.formats.tflite.operands import scalar_like
from graphrt.formats.tflite.operation import Adapter, Adapters, Operation, activated
from graphrt.formats.unsupported import NotSupported
from graphrt.op import Op
from graphrt.tensor import FLOAT, Tensor


def _of_reals(count: int, compute: Op | Callable[..., Tensor]) -> Adapter:
    """For an operator that is this function of its `count` inputs, whether they are quantised or not."""
    function = partial(call, compute) if isinstance(compute, Op) else compute

    def adapt(operation: Operation) -> Tensor:
        return operation.finished(function(*map(operation.real, range(count))))

    return adapt


def _square(x: Tensor) -> Tensor:
    return call(ops.Mul(), x, x)


def _rsqrt(x: Tensor) -> Tensor:
    return call(ops.Reciprocal(), call(ops.Sqrt(), x))


def _squared_difference(a: Tensor, b: Tensor) -> Tensor:
    return _square(call(ops.Sub(), a, b))


def _not_equal(a: Tensor, b: Tensor) -> Tensor:
    return call(ops.Not(), call(ops.Equal(), a, b))


def _floor_mod(a: Tensor, b: Tensor) -> Tensor:
    """The remainder with the sign of `b`. For reals, ONNX has only the one with the sign of `a`."""
    if a.dtype.kind != "f":
        return call(ops.Mod(), a, b)
    remainder = call(ops.Mod(fmod=True), a, b)
    has_wrong_sign = call(ops.Less(), call(ops.Mul(), remainder, call(ops.Sign(), b)), scalar_like(a, 0))
    return call(ops.Where(), has_wrong_sign, call(ops.Add(), remainder, b), remainder)


def _floor_div(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype.kind == "f":
        return call(ops.Floor(), call(ops.Div(), a, b))
    return call(ops.Div(), call(ops.Sub(), a, call(ops.Mod(), a, b)), b)


def _atan2(y: Tensor, x: Tensor) -> Tensor:
    zero = scalar_like(x, 0)
    is_origin = call(ops.And(), call(ops.Equal(), x, zero), call(ops.Equal(), y, zero))
    angle = call(ops.Where(), is_origin, zero, call(ops.Atan(), call(ops.Div(), y, x)))
    half_turn = call(ops.Where(), _has_sign_bit(y), scalar_like(x, -math.pi), scalar_like(x, math.pi))
    return call(ops.Where(), _has_sign_bit(x), call(ops.Add(), angle, half_turn), angle)


def _has_sign_bit(x: Tensor) -> Tensor:
    """The reciprocal tells -0 from 0."""
    return call(ops.Less(), call(ops.Add(), x, call(ops.Reciprocal(), x)), scalar_like(x, 0))


def _leaky_relu(operation: Operation) -> Tensor:
    return call(ops.LeakyRelu(alpha=operation.options["alpha"]), operation.real(0))


def _gelu(operation: Operation) -> Tensor:
    return call(ops.Gelu(approximate="tanh" if operation.options["approximate"] else "none"), operation.real(0))


def _extreme(op: Op, operation: Operation) -> Tensor:
    return call(op, operation.real_on_output_grid(0), operation.real_on_output_grid(1))


def _add_n(operation: Operation) -> Tensor:
    return reduce(partial(call, ops.Add()), map(operation.real, range(len(operation.inputs))))


def _select(operation: Operation) -> Tensor:
    """A condition of one axis chooses whole rows."""
    condition = operation.stored(0)
    a = operation.stored(1)
    if condition.rank == 1 and a.rank > 1:
        condition = call(ops.Unsqueeze(), condition, ints(*range(1, a.rank)))
    return call(ops.Where(), condition, a, operation.stored(2))


def _select_broadcasting(operation: Operation) -> Tensor:
    return call(ops.Where(), *map(operation.stored, range(3)))


def _cast(operation: Operation) -> Tensor:
    """Of the stored values: a grid counts on neither side."""
    if operation.output_records[0].type == "float16":
        return call(ops.Cast(to="float16"), operation.stored(0))
    return cast(operation.stored(0), operation.output_dtype())


def _quantize(operation: Operation) -> Tensor:
    """From reals, or from another grid."""
    grid = operation.output_grid()
    if grid is None:
        raise NotSupported(
            f"an output of {operation.output_records[0].type} that is wider than 16 bits or has no scale"
        )
    return operation.stored(0) if grid.agrees_with(operation.grid(0)) else grid.quantize(operation.real(0))


def _dequantize(operation: Operation) -> Tensor:
    """Float16 has been widened already."""
    x = operation.stored(0)
    if x.dtype == FLOAT:
        return x
    grid = grid_of(operation.record(0), x.dtype)
    if grid is None:
        raise GraphError(f"its input {x} has no scale")
    return grid.dequantize(x)


def _fake_quant(operation: Operation) -> Tensor:
    """Rounds to the levels of a range that is first moved so that 0 is one of them. Halves round up."""
    options = operation.options
    low = np.float32(options["min"])
    high = np.float32(options["max"])
    if options["narrow_range"]:
        raise NotSupported("option 'narrow_range', which LiteRT refuses too")
    if not (2 <= options["num_bits"] <= 16 and 0 < float(high) - float(low) < np.finfo(FLOAT).max):
        raise GraphError(f"cannot divide {low} to {high} into levels of {options['num_bits']} bits")
    top = np.float32(2 ** options["num_bits"] - 1)
    with np.errstate(all="ignore"):
        step = (high - low) / top
        zero_point = np.floor(np.clip(-low / step, 0, top) + np.float32(0.5))
        low = -zero_point * step
        high = (top - zero_point) * step
        levels_per_unit = 1 / step
    above_low = call(ops.Sub(), call(ops.Clip(), operation.stored(0), low, high), low)
    level = call(ops.Floor(), call(ops.Add(), call(ops.Mul(), above_low, levels_per_unit), 0.5))
    return call(ops.Add(), call(ops.Mul(), level, step), low)


_UNARY: dict[str, Op | Callable[[Tensor], Tensor]] = {
    "ABS": ops.Abs(),
    "CEIL": ops.Ceil(),
    "COS": ops.Cos(),
    "ELU": ops.Elu(),
    "EXP": ops.Exp(),
    "FLOOR": ops.Floor(),
    "HARD_SWISH": ops.HardSwish(),
    "LOG": ops.Log(),
    "LOGICAL_NOT": ops.Not(),
    "LOGISTIC": ops.Sigmoid(),
    "NEG": ops.Neg(),
    "ROUND": ops.Round(),
    "RSQRT": _rsqrt,
    "SIGN": ops.Sign(),
    "SIN": ops.Sin(),
    "SQRT": ops.Sqrt(),
    "SQUARE": _square,
    "TANH": ops.Tanh(),
    **{name: partial(activated, activation=name) for name in ("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1")},
}
_BINARY: dict[str, Op | Callable[[Tensor, Tensor], Tensor]] = {
    "ADD": ops.Add(),
    "ATAN2": _atan2,
    "DIV": ops.Div(),
    "EQUAL": ops.Equal(),
    "FLOOR_DIV": _floor_div,
    "FLOOR_MOD": _floor_mod,
    "GREATER": ops.Greater(),
    "GREATER_EQUAL": ops.GreaterOrEqual(),
    "LESS": ops.Less(),
    "LESS_EQUAL": ops.LessOrEqual(),
    "LOGICAL_AND": ops.And(),
    "LOGICAL_OR": ops.Or(),
    "MUL": ops.Mul(),
    "NOT_EQUAL": _not_equal,
    "POW": ops.Pow(),
    "PRELU": ops.PRelu(),
    "SQUARED_DIFFERENCE": _squared_difference,
    "SUB": ops.Sub(),
}
ADAPTERS: Adapters = {
    **{name: _of_reals(1, compute) for name, compute in _UNARY.items()},
    **{name: _of_reals(2, compute) for name, compute in _BINARY.items()},
    "ADD_N": _add_n,
    "CAST": _cast,
    "DENSIFY": lambda operation: operation.stored(0),  # Constants are dense once they are read.
    "DEQUANTIZE": _dequantize,
    "FAKE_QUANT": _fake_quant,
    "GELU": _gelu,
    "LEAKY_RELU": _leaky_relu,
    "MAXIMUM": partial(_extreme, ops.Max()),
    "MINIMUM": partial(_extreme, ops.Min()),
    "QUANTIZE": _quantize,
    "SELECT": _select,
    "SELECT_V2": _select_broadcasting,
}

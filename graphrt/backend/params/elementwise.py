"""Ops on each element, in three families: activations, other functions of one tensor, and arithmetic."""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from graphrt import ops
from graphrt.op import Node, Op


class ActivationKind(IntEnum):
    """What a convolution can apply itself, from the cheapest to the dearest. Kernels may rely on this order."""

    IDENTITY = 0
    RELU = 1
    LEAKY_RELU = 2
    """`alpha * x` below 0."""
    CLIP = 3
    """Between `alpha` and `beta`."""
    HARD_SIGMOID = 4
    """`alpha * x + beta`, between 0 and 1."""
    HARD_SWISH = 5
    """`x` times the hard sigmoid."""
    SIGMOID = 6
    """Of `alpha * x`."""
    SWISH = 7
    """`x` times the sigmoid."""


class Activation(NamedTuple):
    """`scale * kind(x) + shift`. Only `fuse_epilogues` sets the last two."""

    kind: ActivationKind = ActivationKind.IDENTITY
    alpha: float = 0.0
    beta: float = 0.0
    scale: float = 1.0
    shift: float = 0.0


class Formula(IntEnum):
    """Each is the op of its name. ELU is also Selu, with a `gamma`."""

    ABS = 0
    NEG = 1
    SIGN = 2
    FLOOR = 3
    CEIL = 4
    ROUND = 5
    RECIPROCAL = 6
    SQRT = 7
    EXP = 8
    LOG = 9
    SIN = 10
    COS = 11
    TAN = 12
    ATAN = 13
    TANH = 14
    ERF = 15
    GELU = 16
    GELU_TANH = 17
    SOFTPLUS = 18
    SOFTSIGN = 19
    MISH = 20
    ELU = 21
    CELU = 22
    THRESHOLDED_RELU = 23


class Coefficients(NamedTuple):
    """Of the formulas from ELU on, named as the ops name them."""

    alpha: float = 1.0
    gamma: float = 1.0


class FormulaParams(NamedTuple):
    formula: Formula
    coefficients: Coefficients


class Operation(IntEnum):
    ADD = 0
    SUBTRACT = 1
    MULTIPLY = 2
    DIVIDE = 3
    MAXIMUM = 4
    MINIMUM = 5
    POWER = 6
    LEAK = 7
    """`a`, times `b` where it is negative."""
    REMAINDER = 8
    """With the sign of `a`."""
    MODULO = 9
    """With the sign of `b`."""


class Operand(NamedTuple):
    position: int
    """Among the node's inputs."""
    strides: tuple[int, ...]
    """In elements, along each axis of the params' `shape`. They are 0 where it is broadcast."""


class ArithmeticParams(NamedTuple):
    """The first operand, combined with each further one in turn by that one's operation."""

    shape: tuple[int, ...]
    """Of the output, with neighbouring axes merged where every operand allows. It has at least one axis."""
    operands: tuple[Operand, ...]
    operations: tuple[Operation, ...]


_FORMULAS: dict[type[Op], Formula] = {
    ops.Abs: Formula.ABS,
    ops.Atan: Formula.ATAN,
    ops.Ceil: Formula.CEIL,
    ops.Celu: Formula.CELU,
    ops.Cos: Formula.COS,
    ops.Elu: Formula.ELU,
    ops.Erf: Formula.ERF,
    ops.Exp: Formula.EXP,
    ops.Floor: Formula.FLOOR,
    ops.Gelu: Formula.GELU,
    ops.Log: Formula.LOG,
    ops.Mish: Formula.MISH,
    ops.Neg: Formula.NEG,
    ops.Reciprocal: Formula.RECIPROCAL,
    ops.Round: Formula.ROUND,
    ops.Selu: Formula.ELU,
    ops.Sign: Formula.SIGN,
    ops.Sin: Formula.SIN,
    ops.Softplus: Formula.SOFTPLUS,
    ops.Softsign: Formula.SOFTSIGN,
    ops.Sqrt: Formula.SQRT,
    ops.Tan: Formula.TAN,
    ops.Tanh: Formula.TANH,
    ops.ThresholdedRelu: Formula.THRESHOLDED_RELU,
}
_OPERATIONS: dict[type[Op], Operation] = {
    ops.Add: Operation.ADD,
    ops.Sub: Operation.SUBTRACT,
    ops.Mul: Operation.MULTIPLY,
    ops.Div: Operation.DIVIDE,
    ops.Mod: Operation.MODULO,
    ops.Max: Operation.MAXIMUM,
    ops.Min: Operation.MINIMUM,
    ops.Pow: Operation.POWER,
    ops.PRelu: Operation.LEAK,
    ops.Sum: Operation.ADD,
}

ACTIVATION_OPS = (ops.Relu, ops.LeakyRelu, ops.Clip, ops.HardSigmoid, ops.HardSwish, ops.Sigmoid, ops.Swish)
FORMULA_OPS = tuple(_FORMULAS)
ARITHMETIC_OPS = (*_OPERATIONS, ops.Clip)
"""Clip is here too, for bounds that are no constants."""


def _constant_bound(node: Node, role: str, if_left_out: float) -> float | None:
    """None if an epilogue cannot use it, as it is computed or is NaN."""
    tensor = node.input(role)
    if tensor is None:
        return if_left_out
    if tensor.value is None or math.isnan(tensor.value.item()):
        return None
    return float(tensor.value.item())


def activation_of(node: Node) -> Activation | None:
    """The node as an epilogue, if it can be one."""
    op = node.op
    if type(op) not in ACTIVATION_OPS:
        return None
    if isinstance(op, ops.Relu):
        return Activation(ActivationKind.RELU)
    if isinstance(op, ops.LeakyRelu):
        return Activation(ActivationKind.LEAKY_RELU, op.alpha)
    if isinstance(op, ops.HardSigmoid):
        return Activation(ActivationKind.HARD_SIGMOID, op.alpha, op.beta)
    if isinstance(op, ops.HardSwish):
        return Activation(ActivationKind.HARD_SWISH, 1 / 6, 0.5)
    if isinstance(op, ops.Sigmoid):
        return Activation(ActivationKind.SIGMOID, 1.0)
    if isinstance(op, ops.Swish):
        return Activation(ActivationKind.SWISH, op.alpha)
    low = _constant_bound(node, "min", if_left_out=-math.inf)
    high = _constant_bound(node, "max", if_left_out=math.inf)
    if low is None or high is None:
        return None
    return Activation(ActivationKind.CLIP, low, high)


def _formula_of(op: Op) -> Formula:
    if isinstance(op, ops.Gelu) and op.approximate == "tanh":
        return Formula.GELU_TANH
    return _FORMULAS[type(op)]


def _coefficients_of(op: Op) -> Coefficients:
    if isinstance(op, ops.Selu):
        return Coefficients(op.alpha, op.gamma)
    if isinstance(op, ops.Elu | ops.Celu | ops.ThresholdedRelu):
        return Coefficients(op.alpha)
    return Coefficients()


def formula_params(op: Op, node: Node) -> FormulaParams:
    return FormulaParams(_formula_of(op), _coefficients_of(op))


def operation_of(op: Op) -> Operation:
    if isinstance(op, ops.Mod) and op.fmod:
        return Operation.REMAINDER
    return _OPERATIONS[type(op)]


def arithmetic_params(op: Op, node: Node) -> ArithmeticParams:
    shapes = {position: x.sizes for position, x in enumerate(node.inputs) if x is not None}
    if isinstance(op, ops.Clip):
        bounds = list(shapes)[1:]
        shapes |= dict.fromkeys(bounds, ())  # Each is one value, of whatever rank.
        operations = [Operation.MAXIMUM if node.roles[bound] == "min" else Operation.MINIMUM for bound in bounds]
    else:
        operations = [operation_of(op)] * (len(shapes) - 1)
    shape, *merged = _merge_axes(node.outputs[0].sizes, list(shapes.values()))
    operands = [Operand(position, _strides(sizes)) for position, sizes in zip(shapes, merged)]
    return ArithmeticParams(shape, tuple(operands), tuple(operations))


def _merge_axes(output: Sequence[int], inputs: Sequence[Sequence[int]]) -> list[tuple[int, ...]]:
    """The output's shape and then each input's. [2, 3, 4] and [1, 1, 4] become [6, 4] and [1, 4]."""
    aligned = [(1,) * (len(output) - len(sizes)) + tuple(sizes) for sizes in (output, *inputs)]
    axes: list[list[int]] = []
    for sizes in zip(*aligned):
        if sizes[0] == 1:
            continue
        if axes and all((earlier == 1) == (size == 1) for earlier, size in zip(axes[-1], sizes)):
            axes[-1] = [earlier * size for earlier, size in zip(axes[-1], sizes)]
        else:
            axes.append(list(sizes))
    return list(zip(*axes)) if axes else [(1,)] * len(aligned)


def _strides(sizes: Sequence[int]) -> tuple[int, ...]:
    return tuple(0 if size == 1 else math.prod(sizes[axis + 1 :]) for axis, size in enumerate(sizes))

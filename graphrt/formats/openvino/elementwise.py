"""Arithmetic, activations and conversions, element by element."""

import math
from functools import partial

import numpy as np

from graphrt import ops
from graphrt.formats.calls import Build, call, cast, constant_number, ints, per_channel, sizes_along
from graphrt.formats.openvino.attributes import Adapter, Adapters, Attributes, without_attributes
from graphrt.formats.openvino.dequantizing import as_dequantize, bytes_behind, narrowed, widened
from graphrt.formats.openvino.operands import BOOLEANS, REALS, only_on, read_broadcasting
from graphrt.op import Op
from graphrt.tensor import Constant, Tensor, as_dtype


def _same_as(op: Op) -> Adapter:
    def adapt(attributes: Attributes) -> Build:
        read_broadcasting(attributes)
        return partial(call, op)

    return adapt


def _rounding(op: Op) -> Adapter:
    return without_attributes(lambda x: call(op, x) if x.dtype.kind == "f" else x)


def _not_equal(attributes: Attributes) -> Build:
    read_broadcasting(attributes)
    return lambda a, b: call(ops.Not(), call(ops.Equal(), a, b))


def _squared_difference(attributes: Attributes) -> Build:
    read_broadcasting(attributes)

    def build(a: Tensor, b: Tensor) -> Tensor:
        difference = call(ops.Sub(), a, b)
        return call(ops.Mul(), difference, difference)

    return build


def _subtract(attributes: Attributes) -> Build:
    read_broadcasting(attributes)
    # The subtraction of a zero point is not folded, so that the Multiply after it finds the bytes.
    return lambda a, b: ops.Sub()(a, b) if bytes_behind(a) else call(ops.Sub(), a, b)


def _multiply(attributes: Attributes) -> Build:
    read_broadcasting(attributes)
    return lambda a, b: as_dequantize(a, b) or as_dequantize(b, a) or call(ops.Mul(), a, b)


def _divide(attributes: Attributes) -> Build:
    read_broadcasting(attributes)
    rounds_down = attributes.flag("m_pythondiv", True)

    def build(dividend: Tensor, divisor: Tensor) -> Tensor:
        if rounds_down and dividend.dtype.kind == "i":
            # Div rounds towards zero, so it is given an exact multiple.
            dividend = call(ops.Sub(), dividend, call(ops.Mod(), dividend, divisor))
        return call(ops.Div(), dividend, divisor)

    return build


def _clamp(attributes: Attributes) -> Build:
    low = attributes.real("min")
    high = attributes.real("max")

    def build(x: Tensor) -> Tensor:
        if x.dtype.kind == "f":
            return call(ops.Clip(), x, Constant(low, x.dtype), Constant(high, x.dtype))
        # For integers, the bounds move inwards to whole numbers that the type can hold.
        integers = np.iinfo(x.dtype)
        whole_low = math.ceil(min(max(low, integers.min), integers.max))
        whole_high = math.floor(min(max(high, integers.min), integers.max))
        return call(ops.Clip(), x, Constant(whole_low, x.dtype), Constant(whole_high, x.dtype))

    return build


def _elu(attributes: Attributes) -> Build:
    return partial(call, ops.Elu(alpha=attributes.real("alpha")))


def _gelu(attributes: Attributes) -> Build:
    mode = attributes.choice("approximation_mode", "erf", "tanh")
    return partial(call, ops.Gelu(approximate="tanh" if mode == "tanh" else "none"))


def _hard_sigmoid(x: Tensor, alpha: Tensor, beta: Tensor) -> Tensor:
    return call(ops.HardSigmoid(alpha=constant_number(alpha, "alpha"), beta=constant_number(beta, "beta")), x)


def _swish(x: Tensor, beta: Tensor | None = None) -> Tensor:
    return call(ops.Swish(alpha=1 if beta is None else constant_number(beta, "beta")), x)


def _prelu(x: Tensor, slope: Tensor) -> Tensor:
    """A vector with a slope for each channel runs along the channels. Any other slope broadcasts as in NumPy."""
    if slope.rank == 1 and x.rank > 2:
        fits_channels = call(ops.Equal(), sizes_along(x, [1]), sizes_along(slope, [0]))
        if fits_channels.value is None:
            ones = [1] * (x.rank - 2)
            shape = call(ops.Where(), fits_channels, ints(-1, *ones), ints(*ones, -1))
            slope = call(ops.Reshape(), slope, shape)
        elif fits_channels.value.item():
            slope = per_channel(slope, x.rank)
    return call(ops.PRelu(), x, slope)


def _convert(attributes: Attributes) -> Build:
    # Half precision is only how the file stores its numbers, so nothing is rounded to it.
    dtype = as_dtype(attributes.dtype("destination_type"))

    def build(x: Tensor) -> Tensor:
        if isinstance(x, Constant) and dtype.kind == "f":  # Compressed weights, however large.
            return widened(x, dtype)
        return narrowed(x, dtype) or cast(x, dtype)

    return build


ADAPTERS: Adapters = {
    # Arithmetic
    "Abs": _same_as(ops.Abs()),
    "Add": _same_as(ops.Add()),
    "Ceiling": _rounding(ops.Ceil()),
    "Divide": _divide,
    "Floor": _rounding(ops.Floor()),
    "FloorMod": _same_as(ops.Mod()),
    "Maximum": _same_as(ops.Max()),
    "Minimum": _same_as(ops.Min()),
    "Mod": _same_as(ops.Mod(fmod=True)),
    "Multiply": _multiply,
    "Negative": _same_as(ops.Neg()),
    "Power": _same_as(ops.Pow()),
    "Sign": _same_as(ops.Sign()),
    "SquaredDifference": _squared_difference,
    "Subtract": _subtract,
    # Comparisons and logic
    "BitwiseAnd": only_on(BOOLEANS, _same_as(ops.And())),
    "BitwiseNot": only_on(BOOLEANS, _same_as(ops.Not())),
    "BitwiseOr": only_on(BOOLEANS, _same_as(ops.Or())),
    "BitwiseXor": only_on(BOOLEANS, _same_as(ops.Xor())),
    "Equal": _same_as(ops.Equal()),
    "Greater": _same_as(ops.Greater()),
    "GreaterEqual": _same_as(ops.GreaterOrEqual()),
    "Less": _same_as(ops.Less()),
    "LessEqual": _same_as(ops.LessOrEqual()),
    "LogicalAnd": _same_as(ops.And()),
    "LogicalNot": _same_as(ops.Not()),
    "LogicalOr": _same_as(ops.Or()),
    "LogicalXor": _same_as(ops.Xor()),
    "NotEqual": _not_equal,
    "Select": _same_as(ops.Where()),
    # Functions of real numbers
    "Atan": only_on(REALS, _same_as(ops.Atan())),
    "Cos": only_on(REALS, _same_as(ops.Cos())),
    "Erf": only_on(REALS, _same_as(ops.Erf())),
    "Exp": only_on(REALS, _same_as(ops.Exp())),
    "Log": only_on(REALS, _same_as(ops.Log())),
    "Sin": only_on(REALS, _same_as(ops.Sin())),
    "Sqrt": only_on(REALS, _same_as(ops.Sqrt())),
    "Tanh": only_on(REALS, _same_as(ops.Tanh())),
    # Activations
    "Clamp": _clamp,
    "Elu": _elu,
    "Gelu": _gelu,
    "HardSigmoid": without_attributes(_hard_sigmoid),
    "HSigmoid": _same_as(ops.HardSigmoid(alpha=1 / 6)),
    "HSwish": _same_as(ops.HardSwish()),
    "Mish": _same_as(ops.Mish()),
    "PReLU": without_attributes(_prelu),
    "ReLU": _same_as(ops.Relu()),
    "Sigmoid": only_on(REALS, _same_as(ops.Sigmoid())),
    "SoftPlus": _same_as(ops.Softplus()),
    "Swish": without_attributes(_swish),
    # Conversions
    "Convert": _convert,
}

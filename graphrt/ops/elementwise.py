"""Layers that work on each element on its own, with NumPy's broadcasting."""

from typing import Annotated

from graphrt.dims import broadcast
from graphrt.errors import GraphError
from graphrt.op import Op
from graphrt.tensor import BOOL, FLOAT, Tensor, common_dtype, expect


class _Activation(Op):
    def infer(self, x: Tensor) -> Tensor:
        expect(x, "x", dtype=x.dtype if x.dtype.kind == "f" else FLOAT)
        return Tensor(x.shape, x.dtype)


class Relu(Op):
    """`max(x, 0)`."""

    def infer(self, x: Tensor) -> Tensor:
        return _arithmetic(x)


class LeakyRelu(_Activation):
    """`x` if it is positive, else `alpha * x`."""

    alpha: Annotated[float, "the slope below 0"] = 0.01


class Sigmoid(_Activation):
    """`1 / (1 + exp(-x))`."""


def _arithmetic(*operands: Tensor) -> Tensor:
    dtype = common_dtype(*operands)
    if dtype == BOOL:
        raise GraphError("the inputs are bool, expected numbers")
    return Tensor(broadcast(*(operand.shape for operand in operands)), dtype)


class _Binary(Op):
    def infer(self, a: Tensor, b: Tensor) -> Tensor:
        return _arithmetic(a, b)


class Add(_Binary):
    """`a + b`."""


class Sub(_Binary):
    """`a - b`."""


class Mul(_Binary):
    """`a * b`."""


class Div(_Binary):
    """`a / b`; for integers, rounded towards zero."""


class _Variadic(Op):
    def infer(self, *inputs: Tensor) -> Tensor:
        return _arithmetic(*inputs)


class Max(_Variadic):
    """The largest of the inputs; NaN if one is."""


class Min(_Variadic):
    """The smallest of the inputs; NaN if one is."""

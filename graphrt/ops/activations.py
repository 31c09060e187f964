"""Functions of one tensor, element by element."""

from typing import Annotated, Literal

from graphrt.attributes import Above
from graphrt.errors import GraphError
from graphrt.op import Op
from graphrt.ops._common import expect_real, expect_scalar
from graphrt.tensor import BOOL, Tensor


class _OfNumbers(Op):
    def infer(self, x: Tensor) -> Tensor:
        if x.dtype == BOOL:
            raise GraphError("input 'x' is bool, expected numbers")
        return Tensor(x.shape, x.dtype)


class _OfReals(Op):
    def infer(self, x: Tensor) -> Tensor:
        return expect_real(x)


class Clip(_OfNumbers, onnx=True):
    """`x` raised to `min` and then lowered to `max`, each a tensor of one element."""

    def infer(self, x: Tensor, min: Tensor | None = None, max: Tensor | None = None) -> Tensor:
        for role, bound in (("min", min), ("max", max)):
            if bound is not None:
                expect_scalar(bound, role, x.dtype)
        return super().infer(x)


class Abs(_OfNumbers, onnx=True):
    """`|x|`."""


class Neg(_OfNumbers, onnx=True):
    """`-x`."""


class Sign(_OfNumbers, onnx=True):
    """-1, 0 or 1."""


class Relu(_OfNumbers, onnx=True):
    """`max(x, 0)`."""


class LeakyRelu(_OfReals, onnx=True):
    """`x` if it is positive, else `alpha * x`."""

    alpha: Annotated[float, "the slope below 0"] = 0.01


class ThresholdedRelu(_OfReals, onnx=True):
    """`x` if it is above `alpha`, else 0."""

    alpha: Annotated[float, "the threshold"] = 1.0


class Elu(_OfReals, onnx=True):
    """`x` if it is positive, else `alpha * (exp(x) - 1)`."""

    alpha: Annotated[float, "the result tends to `-alpha` far below 0"] = 1.0


class Selu(_OfReals, onnx=True):
    """`gamma` times Elu."""

    alpha: Annotated[float, "Elu's `alpha`"] = 1.6732632423543772
    gamma: Annotated[float, "scales the result"] = 1.0507009873554805


class Celu(_OfReals, onnx=True):
    """`x` if it is positive, else `alpha * (exp(x / alpha) - 1)`."""

    alpha: Annotated[float, Above(0), "the result tends to `-alpha` far below 0"] = 1.0


class Sigmoid(_OfReals, onnx=True):
    """`1 / (1 + exp(-x))`."""


class HardSigmoid(_OfReals, onnx=True):
    """`alpha * x + beta`, limited to [0, 1]."""

    alpha: Annotated[float, "the slope"] = 0.2
    beta: Annotated[float, "the value at 0"] = 0.5


class Swish(_OfReals, onnx=True):
    """`x * sigmoid(alpha * x)`, also called SiLU."""

    alpha: Annotated[float, "scales `x` inside the sigmoid"] = 1.0


class HardSwish(_OfReals, onnx=True):
    """`x` times `x / 6 + 0.5` limited to [0, 1]."""


class Mish(_OfReals, onnx=True):
    """`x * tanh(softplus(x))`."""


class Gelu(_OfReals, onnx=True):
    """`x * (1 + erf(x / sqrt(2))) / 2`."""

    approximate: Annotated[Literal["none", "tanh"], "`tanh` uses the usual cubic"] = "none"


class Softplus(_OfReals, onnx=True):
    """`log(1 + exp(x))`."""


class Softsign(_OfReals, onnx=True):
    """`x / (1 + |x|)`."""


class Tanh(_OfReals, onnx=True):
    """The hyperbolic tangent."""


class Erf(_OfReals, onnx=True):
    """The error function."""


class Exp(_OfReals, onnx=True):
    """`e^x`."""


class Log(_OfReals, onnx=True):
    """The natural logarithm."""


class Sqrt(_OfReals, onnx=True):
    """The square root."""


class Reciprocal(_OfReals, onnx=True):
    """`1 / x`."""


class Floor(_OfReals, onnx=True):
    """Rounded down."""


class Ceil(_OfReals, onnx=True):
    """Rounded up."""


class Round(_OfReals, onnx=True):
    """Rounded, with halves to even."""


class Sin(_OfReals, onnx=True):
    """The sine."""


class Cos(_OfReals, onnx=True):
    """The cosine."""


class Tan(_OfReals, onnx=True):
    """The tangent."""


class Atan(_OfReals, onnx=True):
    """The arc tangent."""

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


class Clip(Op):
    """`x` raised to `min` and then lowered to `max`, each a tensor of one element."""

    def infer(self, x: Tensor, min: Tensor | None = None, max: Tensor | None = None) -> Tensor:
        for role, bound in (("min", min), ("max", max)):
            if bound is not None:
                expect_scalar(bound, role, x.dtype)
        return Relu().infer(x)


class Abs(_OfNumbers):
    """`|x|`."""


class Neg(_OfNumbers):
    """`-x`."""


class Sign(_OfNumbers):
    """-1, 0 or 1."""


class Relu(_OfNumbers):
    """`max(x, 0)`."""


class LeakyRelu(_OfReals):
    """`x` if it is positive, else `alpha * x`."""

    alpha: Annotated[float, "the slope below 0"] = 0.01


class ThresholdedRelu(_OfReals):
    """`x` if it is above `alpha`, else 0."""

    alpha: Annotated[float, "see above"] = 1.0


class Elu(_OfReals):
    """`x` if it is positive, else `alpha * (exp(x) - 1)`."""

    alpha: Annotated[float, "see above"] = 1.0


class Selu(_OfReals):
    """`gamma` times Elu."""

    alpha: Annotated[float, "see above"] = 1.6732632423543772
    gamma: Annotated[float, "see above"] = 1.0507009873554805


class Celu(_OfReals):
    """`x` if it is positive, else `alpha * (exp(x / alpha) - 1)`."""

    alpha: Annotated[float, Above(0), "see above"] = 1.0


class Sigmoid(_OfReals):
    """`1 / (1 + exp(-x))`."""


class HardSigmoid(_OfReals):
    """`alpha * x + beta`, limited to [0, 1]."""

    alpha: Annotated[float, "see above"] = 0.2
    beta: Annotated[float, "see above"] = 0.5


class Swish(_OfReals):
    """`x * sigmoid(alpha * x)`, also called SiLU."""

    alpha: Annotated[float, "see above"] = 1.0


class HardSwish(_OfReals):
    """`x` times `x / 6 + 0.5` limited to [0, 1]."""


class Mish(_OfReals):
    """`x * tanh(softplus(x))`."""


class Gelu(_OfReals):
    """`x * (1 + erf(x / sqrt(2))) / 2`."""

    approximate: Annotated[Literal["none", "tanh"], "`tanh` uses the usual cubic"] = "none"


class Softplus(_OfReals):
    """`log(1 + exp(x))`."""


class Softsign(_OfReals):
    """`x / (1 + |x|)`."""


class Tanh(_OfReals):
    """The hyperbolic tangent."""


class Erf(_OfReals):
    """The error function."""


class Exp(_OfReals):
    """`e^x`."""


class Log(_OfReals):
    """The natural logarithm."""


class Sqrt(_OfReals):
    """The square root."""


class Reciprocal(_OfReals):
    """`1 / x`."""


class Floor(_OfReals):
    """Rounded down."""


class Ceil(_OfReals):
    """Rounded up."""


class Round(_OfReals):
    """Rounded, with halves to even."""


class Sin(_OfReals):
    """The sine."""


class Cos(_OfReals):
    """The cosine."""


class Tan(_OfReals):
    """The tangent."""


class Atan(_OfReals):
    """The arc tangent."""

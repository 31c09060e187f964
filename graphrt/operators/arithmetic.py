"""The op for each operator, or several where ONNX's meaning is not NumPy's."""

from collections.abc import Callable

from graphrt import ops
from graphrt.errors import GraphError
from graphrt.operators.operands import cast, promoted
from graphrt.tensor import BOOL, INT32, Constant, Tensor

_UNARY: dict[str, Callable[[Tensor], Tensor]] = {"+": ops.Identity(), "-": ops.Neg(), "abs": ops.Abs(), "~": ops.Not()}


def unary(symbol: str, x: Tensor) -> Tensor:
    if symbol == "-" and x.dtype.kind == "u":
        return 0 - x  # ONNX negates only signed numbers.
    return _UNARY[symbol](x)


def binary(symbol: str, left: object, right: object) -> Tensor:
    a, b = promoted(left, right, to_reals=symbol == "/")
    if symbol in _LOGICAL and a.dtype != BOOL:
        raise GraphError(
            f"`{symbol}` takes booleans, got {a.dtype}; comparisons need parentheses, as in `(x > 0) {symbol} (x < 1)`"
        )
    if symbol in _COMPARISONS and a.dtype == BOOL:
        return _COMPARISONS[symbol](cast(a, INT32), cast(b, INT32))  # ONNX orders only numbers.
    if symbol == "**" and a.dtype.kind == "i":
        _check_whole_exponent(right if isinstance(right, Tensor) else b)
    return _BINARY[symbol](a, b)


def _check_whole_exponent(exponent: Tensor) -> None:
    """NumPy refuses a negative one, where Pow would round the result to 0."""
    may_be_negative = exponent.dtype.kind == "i" if exponent.value is None else (exponent.value < 0).any()
    if may_be_negative:
        raise GraphError(
            "an integer's exponent must be unsigned, or a constant >= 0; for any other, make the base a real number"
        )


def _is_zero(x: Tensor) -> Tensor:
    return ops.Equal()(x, Constant(0))


def _went_up(remainder: Tensor, divisor: Tensor) -> Tensor:
    """Where a quotient that was rounded towards zero, and left this remainder, is above the true one."""
    return ~_is_zero(remainder) & ((remainder < 0) ^ (divisor < 0))


def _remainder(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype.kind != "f":
        return ops.Mod()(a, b)
    # For reals, ONNX has only the remainder with the sign of `a`.
    remainder = ops.Mod(fmod=True)(a, b)
    return remainder + ops.Where()(_went_up(remainder, b), b, Constant(0))


def _floor_quotient(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype.kind == "f":
        return _real_floor_quotient(a, b)
    quotient = ops.Div()(a, b)
    if a.dtype.kind == "u":
        return quotient
    return quotient - _went_up(a - quotient * b, b)


def _real_floor_quotient(a: Tensor, b: Tensor) -> Tensor:
    """Not the floor of `a / b`, which may have been rounded up to a whole number: `1 // 0.1` is 9."""
    remainder = ops.Mod(fmod=True)(a, b)
    nearly_whole = (a - remainder) / b - _went_up(remainder, b)
    below = ops.Floor()(nearly_whole)
    nearest = below + (nearly_whole - below > 0.5)
    return ops.Where()(_is_zero(b), a / b, nearest)


_Table = dict[str, Callable[[Tensor, Tensor], Tensor]]
_LOGICAL: _Table = {"&": ops.And(), "|": ops.Or(), "^": ops.Xor()}
_COMPARISONS: _Table = {"<": ops.Less(), "<=": ops.LessOrEqual(), ">": ops.Greater(), ">=": ops.GreaterOrEqual()}
_BINARY: _Table = {
    "+": ops.Add(),
    "-": ops.Sub(),
    "*": ops.Mul(),
    "/": ops.Div(),
    "//": _floor_quotient,
    "%": _remainder,
    "**": ops.Pow(),
    "@": ops.MatMul(),
    **_LOGICAL,
    **_COMPARISONS,
}

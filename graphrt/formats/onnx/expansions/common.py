"""What the expansions share: their error, and short names for the ops that they use most."""

from typing import Any

from graphrt import ops
from graphrt.formats.calls import call
from graphrt.tensor import Tensor

TO_THE_END = 2**31 - 1
"""A count or a position beyond any size, also for runtimes that hold them in 32 bits."""


class Inexact(Exception):
    """Says what has no exact counterpart."""


def add(a: Any, b: Any) -> Tensor:
    return call(ops.Add(), a, b)


def subtract(a: Any, b: Any) -> Tensor:
    return call(ops.Sub(), a, b)


def multiply(a: Any, b: Any) -> Tensor:
    return call(ops.Mul(), a, b)


def divide(a: Any, b: Any) -> Tensor:
    return call(ops.Div(), a, b)


def gather(x: Tensor, indices: Any, axis: int = 0) -> Tensor:
    return call(ops.Gather(axis=axis), x, indices)


def cast(x: Tensor, dtype: str) -> Tensor:
    return call(ops.Cast(to=dtype), x)

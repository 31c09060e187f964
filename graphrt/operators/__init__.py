"""What a tensor's operators and brackets build. They mean what NumPy's do, and add only ordinary ops."""

import traceback

import numpy as np

from graphrt.dims import Unknown
from graphrt.errors import GraphError
from graphrt.op import Node, building, current_site
from graphrt.operators.arithmetic import binary, unary
from graphrt.operators.indexing import indexed
from graphrt.tensor import BOOL, Condition, Tensor

_KNOWN_OPERANDS = (Tensor, Unknown, np.ndarray, np.generic, int, float, list, tuple)


def apply(symbol: str, *operands: object) -> Tensor:
    """`symbol` is the operator as it is written, or `[]`. The nodes and the errors belong to the user's line."""
    first, *others = operands
    with building(*current_site()):
        if isinstance(first, Tensor) and not others:
            result = unary(symbol, first)
        elif isinstance(first, Tensor) and symbol == "[]":
            result = indexed(first, *others)
        elif any(map(_is_foreign, operands)):
            return NotImplemented  # type: ignore[no-any-return]
        else:
            result = binary(symbol, *operands)
    if result.dtype == BOOL:
        result.__class__ = Condition
    return result


def _is_foreign(operand: object) -> bool:
    """Whether it is of another program's class, which may have an operator of its own for tensors."""
    return not isinstance(operand, _KNOWN_OPERANDS) and type(operand).__module__ != "builtins"


def truth() -> bool:
    """Of a Condition. Only an op that is checking its inputs may ask, as it means whether one was given."""
    if any(frame.f_code is Node._infer.__code__ for frame, _ in traceback.walk_stack(None)):
        return True
    raise GraphError(
        "a condition has no value until the graph runs, so `if`, `and`, `or`, `not`, `min` and `max` cannot use it; "
        "write `(0 < x) & (x < 1)` for `0 < x < 1`, and choose with ops.Where, ops.Min or ops.Max",
        current_site().origin,
    )

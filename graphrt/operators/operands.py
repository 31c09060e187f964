"""Turns what stands beside an operator into tensors of one dtype."""

from contextlib import suppress

import numpy as np

from graphrt import ops
from graphrt.dims import Unknown
from graphrt.errors import GraphError
from graphrt.tensor import Array, Constant, DType, Tensor, as_dtype

_FLOAT64 = np.dtype("float64")


def refuse_lookalikes(value: object) -> None:
    """Two things that seem to stand for a tensor's values, and do not."""
    if isinstance(value, bool):
        raise GraphError(
            f"got a plain {value}, as `==` and `!=` give, which only tell whether two tensors are the same object; "
            "ops.Equal()(a, b) compares their elements"
        )
    if isinstance(value, Unknown):
        raise GraphError(
            f"the size {value} is not known until the graph runs; ops.Shape()(x)[axis] gives it as a tensor"
        )


def as_array(value: object, expected: str) -> Array:
    with suppress(ValueError, TypeError):  # From lists that are uneven, or hold tensors.
        array = np.asarray(value)
        if array.dtype.kind in "biuf":
            return array
    raise GraphError(f"expected {expected}, got {value!r:.60}")


def cast(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype == dtype else ops.Cast(to=dtype.name)(x)


def promoted(a: object, b: object, *, to_reals: bool = False) -> tuple[Tensor, Tensor]:
    """Both in the dtype that NumPy would compute in, except that only a tensor can widen a tensor of reals."""
    operands = [_read(a), _read(b)]
    tensors = [x for x in operands if isinstance(x, Tensor) and not _adapts(x)]
    if tensors and all(x.dtype.kind == "f" for x in tensors):
        dtype = np.result_type(*(x.dtype for x in tensors))
    else:
        dtype = _numpy_dtype(*operands)
    if to_reals and dtype.kind != "f":
        dtype = _FLOAT64  # As in NumPy. float32 would lose digits of an int32.
    first, second = (_converted(x, dtype) for x in operands)
    return first, second


def _read(operand: object) -> Tensor | Array | float:
    refuse_lookalikes(operand)
    if isinstance(operand, Tensor | int | float) and not isinstance(operand, np.generic):
        return operand
    return as_array(operand, "a tensor, a number or an array of numbers")


def _adapts(x: object) -> bool:
    return isinstance(x, Constant) and x.adapts


def _example(x: Tensor | Array | float) -> DType | float:
    """What NumPy promotes by. Of a Python number that is only its kind, for which 0 or 0.0 stands."""
    if isinstance(x, int) or _adapts(x):
        return 0
    return 0.0 if isinstance(x, float) else x.dtype


def _numpy_dtype(*operands: Tensor | Array | float) -> DType:
    examples = [_example(x) for x in operands]
    dtype = as_dtype(np.result_type(*examples))
    if dtype.kind == "f" and all(np.result_type(example).kind != "f" for example in examples):
        raise GraphError(f"no dtype holds both {examples[0]} and {examples[1]}; convert one with ops.Cast")
    return dtype


def _converted(x: Tensor | Array | float, dtype: DType) -> Tensor:
    if isinstance(x, Constant) and x.adapts:
        return _constant(x.value, dtype, x.name)
    return cast(x, dtype) if isinstance(x, Tensor) else _constant(x, dtype)


def _constant(value: Array | float, dtype: DType, name: str | None = None) -> Constant:
    """Reals are rounded to the dtype, but none becomes infinite."""
    try:
        with np.errstate(over="raise", under="ignore"):
            return Constant(np.asarray(value, dtype) if dtype.kind == "f" else np.asarray(value), dtype, name=name)
    except (OverflowError, FloatingPointError, GraphError):
        is_short = np.ndim(value) == 0 and np.asarray(value).dtype != object  # Python's integers have no bound.
        what = value if is_short else "a value"
        raise GraphError(f"{what} does not fit {dtype}; convert the tensor to a wider dtype with ops.Cast") from None

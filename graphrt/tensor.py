"""The edges of a graph: a shape and a dtype, with the node or the constant behind them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Self, SupportsIndex, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from graphrt import limits
from graphrt.dims import Dim, Shape, Unknown, capacity, differ, show
from graphrt.errors import GraphError, unknown

if TYPE_CHECKING:
    from graphrt.op import Node

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Operand: TypeAlias = "Tensor | float | np.number[Any] | np.bool_ | Array | Sequence[Any]"
Index: TypeAlias = "Tensor | SupportsIndex | slice | EllipsisType | Array | Sequence[Any] | None"

FLOAT, INT32, INT64, BOOL = (np.dtype(name) for name in ("float32", "int32", "int64", "bool"))
DTYPES = ("float32", "float64", "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
_SUPPORTED = frozenset(map(np.dtype, DTYPES))
_MOST_AXES = 32
_UNCHECKED_BYTES = 1024
"""Reading the limit on bytes for every small tensor would slow planning."""


def as_dtype(dtype: DTypeLike) -> DType:
    """One of the dtypes that a graph can hold; float16 widens to float32."""
    if isinstance(dtype, str) and dtype not in (*DTYPES, "float16"):
        raise GraphError(unknown("dtype", dtype, DTYPES))
    try:
        result = np.dtype(dtype).newbyteorder("=")
    except (TypeError, ValueError):
        raise GraphError(unknown("dtype", dtype, DTYPES)) from None
    if result == np.float16:
        return FLOAT
    if result not in _SUPPORTED:
        raise GraphError(unknown("dtype", str(result), DTYPES))
    return result


def _apply(symbol: str, *operands: object) -> Tensor:
    from graphrt.operators import apply

    return apply(symbol, *operands)


def _unary(symbol: str) -> Callable[[Tensor], Tensor]:
    return lambda self: _apply(symbol, self)


def _binary(symbol: str) -> Callable[[Tensor, Operand], Tensor]:
    return lambda self, other: _apply(symbol, self, other)


def _reflected(symbol: str) -> Callable[[Tensor, Operand], Tensor]:
    return lambda self, other: _apply(symbol, other, self)


class Tensor:
    """A value in a graph. Calling an op on tensors gives more of them, and so do NumPy's operators and indexing.

    `==` compares by identity, as tensors are keys of dictionaries.
    """

    node: Node | None = None
    """The one that computes it."""
    value: Array | None = None
    """Only a Constant has one."""

    def __init__(self, shape: Sequence[Dim], dtype: DType = FLOAT) -> None:
        self.shape: Shape = tuple(shape)
        self.dtype = dtype
        self.name: str | None = None

    def named(self, name: str) -> Self:
        """Set the name under which the tensor is saved and can be asked for."""
        self.name = name
        return self

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_static(self) -> bool:
        """Whether all its sizes are known."""
        return Unknown not in map(type, self.shape)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The shape, where it is known in full: always so for the inputs of a node being configured."""
        if not self.is_static:
            raise GraphError(f"the shape {show(self.shape)} is not known yet")
        return cast(tuple[int, ...], self.shape)

    @property
    def room(self) -> tuple[int, ...]:
        """The shape with each unknown size at its capacity, or at 0 if it has none."""
        return tuple([dim if isinstance(dim, int) else capacity(dim) or 0 for dim in self.shape])

    @property
    def nbytes(self) -> int:
        return math.prod(self.room) * self.dtype.itemsize

    def check_size(self, role: str) -> None:
        """An axis of 0 counts as 1, since loops and tables still follow the others. Unknown sizes wait for a run."""
        if self.rank > _MOST_AXES:
            raise GraphError(f"{role} has {self.rank} axes; the most is {_MOST_AXES}")
        size = math.prod([dim or 1 for dim in self.shape if isinstance(dim, int)]) * self.dtype.itemsize
        if size > _UNCHECKED_BYTES and size > limits.limit("tensor_bytes"):  # Only then is the message worded.
            limits.check("tensor_bytes", size, f"{role} {show(self.shape)} takes {{}} bytes")

    def __repr__(self) -> str:
        return f"{self.dtype}{show(self.shape)}"

    def __getitem__(self, index: Index) -> Tensor:
        return _apply("[]", self, index)

    __add__, __radd__ = _binary("+"), _reflected("+")
    __sub__, __rsub__ = _binary("-"), _reflected("-")
    __mul__, __rmul__ = _binary("*"), _reflected("*")
    __truediv__, __rtruediv__ = _binary("/"), _reflected("/")
    __floordiv__, __rfloordiv__ = _binary("//"), _reflected("//")
    __mod__, __rmod__ = _binary("%"), _reflected("%")
    __pow__, __rpow__ = _binary("**"), _reflected("**")
    __matmul__, __rmatmul__ = _binary("@"), _reflected("@")
    __and__, __rand__ = _binary("&"), _reflected("&")
    __or__, __ror__ = _binary("|"), _reflected("|")
    __xor__, __rxor__ = _binary("^"), _reflected("^")
    __lt__ = _binary("<")
    __le__ = _binary("<=")
    __gt__ = _binary(">")
    __ge__ = _binary(">=")
    __neg__ = _unary("-")
    __pos__ = _unary("+")
    __abs__ = _unary("abs")
    __invert__ = _unary("~")

    # Or Python would iterate by indexing, which never ends on an open size.
    __iter__ = None
    # An array on the left then leaves the operator to the tensor.
    __array_ufunc__ = None

    def __array_function__(self, function: Any, types: object, arguments: object, keywords: object) -> Shape:
        """NumPy must not take it for one number, or `np.mean(x)` would be `x / 1`."""
        if function is not np.shape:
            raise TypeError(f"the tensor {self} is no array; use graphrt.ops on it, not np.{function.__name__}")
        return self.shape


class Condition(Tensor):
    """A boolean result of an operator. Until a Graph holds it, it refuses `if x > 0:` and `0 < x < 1`.

    Any other tensor is true, which code relies on to tell it from an input that was left out.
    """

    def __bool__(self) -> bool:
        from graphrt.operators import truth

        return truth()


class Input(Tensor):
    """A tensor given to each run. A string in `shape` names a size that is chosen then.

    `default` is the shape to plan for when none is given.
    """

    name: str

    def __init__(
        self,
        name: str,
        shape: Sequence[Dim | str],
        dtype: DTypeLike = "float32",
        *,
        default: Sequence[int] | None = None,
    ) -> None:
        if not isinstance(name, str) or not name:
            raise GraphError(f"an input's name must be a non-empty string, got {name!r}")
        try:
            super().__init__(_read_shape(shape), as_dtype(dtype))
            self.check_size("its shape")
            self.default = None if default is None else Tensor(_read_shape(default)).sizes
            if self.default is not None and not fits(self.default, self.shape):
                raise GraphError(f"the default shape {show(self.default)} does not fit {show(self.shape)}")
        except GraphError as error:
            raise GraphError(f"input {name!r}: {error.message}") from None
        self.name = name


def _read_shape(shape: object) -> list[Dim]:
    if not isinstance(shape, list | tuple):
        raise GraphError(f"a shape is a list of sizes and names, got {shape!r}")
    dims: list[Dim] = []
    for size in shape:
        if isinstance(size, Unknown):
            dims.append(size)
        elif isinstance(size, str) and size.isidentifier():
            dims.append(Unknown(name=size))
        elif isinstance(size, int | np.integer) and not isinstance(size, bool) and size >= 0:
            dims.append(int(size))
        else:
            raise GraphError(f"a size is a whole number >= 0 or a name such as 'N', got {size!r}")
    return dims


class Constant(Tensor):
    """A tensor whose value is part of the graph.

    Without a `dtype`, reals become float32. Plain Python whole numbers become int64, or whatever the op
    that reads them needs, so that `[[0, 0, 15, 15]]` can be an anchor and `[1, -1]` a shape.
    """

    value: Array

    def __init__(self, value: ArrayLike, dtype: DTypeLike | None = None, *, name: str | None = None) -> None:
        if isinstance(value, tuple) and (names := getattr(value, "_fields", ())) and isinstance(value[0], Tensor):
            raise GraphError(f"got all the outputs of a node; choose one, such as .{names[0]}")
        try:
            array = np.asarray(value)
        except TypeError:  # As from a list of tensors.
            raise GraphError(f"a constant holds numbers, got {value!r:.60}") from None
        except (ValueError, OverflowError):
            raise GraphError("a constant is a number or evenly nested lists of numbers") from None
        if array.dtype.kind not in "biuf":
            raise GraphError(f"a constant holds numbers, got {value!r:.60}")
        is_literal = dtype is None and not isinstance(value, np.ndarray | np.generic)
        self.adapts = is_literal and (array.dtype.kind == "i" or array.size == 0)
        """Whether it takes the dtype that its reader needs."""
        if dtype is None:
            dtype = FLOAT if array.dtype.kind == "f" else array.dtype
        super().__init__(array.shape, as_dtype(dtype))
        # A read-only array is taken as it is, which spares a copy of every weight.
        is_dense = array.flags.c_contiguous and array.flags.aligned
        if array.flags.writeable or array.dtype != self.dtype or not is_dense:
            with np.errstate(all="ignore"):
                converted = array.astype(self.dtype, order="C")
            if self.dtype.kind != "f" and not np.array_equal(converted, array):
                raise GraphError(f"the constant's values do not fit {self.dtype}")
            array = frozen(converted)
        self.value = array
        self.name = name


def frozen(array: Array) -> Array:
    """Make an array that nobody else holds read-only, so that a Constant need not copy it."""
    array.flags.writeable = False
    return array


def fits(shape: Sequence[Dim], pattern: Sequence[Dim | str]) -> bool:
    """Whether they may be the same shape. A string, or an unknown size, fits any size."""
    return len(shape) == len(pattern) and not any(map(differ, shape, pattern))


class WrongDtype(GraphError):
    """Raised by `expect`, so that a constant without a dtype of its own can be given the wanted one."""

    def __init__(self, tensor: Tensor, role: str, wanted: DType) -> None:
        super().__init__(f"input {role!r} has dtype {tensor.dtype}, expected {wanted}")
        self.tensor = tensor
        self.wanted = wanted


def expect(tensor: Tensor, role: str, *patterns: Sequence[Dim | str], dtype: DType | None = FLOAT) -> Shape:
    """Check an op's input against a dtype and any one of some shapes, in which a string stands for any size."""
    if patterns and not any(fits(tensor.shape, pattern) for pattern in patterns):
        expected = " or ".join(dict.fromkeys(map(show, patterns)))
        ranks = {len(pattern) for pattern in patterns}
        rank = "" if tensor.rank in ranks else f" (rank {tensor.rank})"
        raise GraphError(f"input {role!r} has shape {show(tensor.shape)}{rank}, expected {expected}")
    if dtype is not None and tensor.dtype != dtype:
        raise WrongDtype(tensor, role, dtype)
    return tensor.shape


def common_dtype(*tensors: Tensor) -> DType:
    """The dtype that all of an op's operands must share."""
    deciding = [tensor for tensor in tensors if not (isinstance(tensor, Constant) and tensor.adapts)]
    dtype = (deciding or tensors)[0].dtype
    for position, tensor in enumerate(tensors):
        expect(tensor, tensor.name or f"#{position + 1}", dtype=dtype)
    return dtype

"""Layers that summarise or search along axes."""

from typing import Annotated, ClassVar, NamedTuple

from graphrt.dims import Dim, Unknown, at_most, normalize_axes, normalize_axis, product
from graphrt.errors import GraphError
from graphrt.op import Op
from graphrt.ops._common import expect_indices, expect_scalar, int_list, known_length
from graphrt.tensor import INT64, Tensor


class _Reduce(Op):
    value_inputs: ClassVar[tuple[str, ...]] = ("axes",)

    keepdims: Annotated[bool, "reduced axes stay, with size 1"] = True
    noop_with_empty_axes: Annotated[bool, "no `axes` means none, not all"] = False

    def reduced(self, rank: int, axes: list[int] | None) -> tuple[int, ...]:
        return normalize_axes(axes or (() if self.noop_with_empty_axes else range(rank)), rank)

    def infer(self, x: Tensor, axes: Tensor | None = None) -> Tensor:
        if x.dtype.kind == "b" and not isinstance(self, ReduceMax | ReduceMin):
            raise GraphError("input 'x' has dtype bool, expected numbers")
        count = 0 if axes is None else known_length(axes, "axes")
        listed = int_list(axes, "axes") if axes and count else []
        if listed is None:  # The axes are computed, so only the rank is known.
            return Tensor([Unknown() for _ in range(x.rank - (0 if self.keepdims else count))], x.dtype)
        gone = self.reduced(x.rank, listed)
        if self.keepdims:
            return Tensor([1 if axis in gone else size for axis, size in enumerate(x.shape)], x.dtype)
        return Tensor([size for axis, size in enumerate(x.shape) if axis not in gone], x.dtype)


class ReduceSum(_Reduce, onnx=True):
    """The sum over `axes`. Integers wrap around, as in NumPy and ONNX's reference; onnxruntime saturates."""


class ReduceMean(_Reduce, onnx=True):
    """The mean over `axes`."""


class ReduceMax(_Reduce, onnx=True):
    """The largest value over `axes`."""


class ReduceMin(_Reduce, onnx=True):
    """The smallest value over `axes`."""


class ReduceProd(_Reduce, onnx=True):
    """The product over `axes`. Integers wrap around, as in NumPy and ONNX's reference; onnxruntime saturates."""


class ReduceL1(_Reduce, onnx=True):
    """The sum of magnitudes over `axes`."""


class ReduceL2(_Reduce, onnx=True):
    """The Euclidean norm over `axes`."""


class ReduceSumSquare(_Reduce, onnx=True):
    """The sum of squares over `axes`."""


class ReduceLogSum(_Reduce, onnx=True):
    """The logarithm of the sum over `axes`."""


class ReduceLogSumExp(_Reduce, onnx=True):
    """The logarithm of the sum of exponentials over `axes`."""


class _Search(Op):
    axis: Annotated[int, "counted from the end if negative"] = 0
    keepdims: Annotated[bool, "the axis stays, with size 1"] = True
    select_last_index: Annotated[bool, "ties go to the last"] = False

    def infer(self, x: Tensor) -> Tensor:
        axis = normalize_axis(self.axis, x.rank)
        if x.shape[axis] == 0:
            raise GraphError(f"axis {axis} is empty")
        kept = (1,) if self.keepdims else ()
        return Tensor((*x.shape[:axis], *kept, *x.shape[axis + 1 :]), INT64)


class ArgMax(_Search, onnx=True):
    """The position of the largest value, as int64."""


class ArgMin(_Search, onnx=True):
    """The position of the smallest value, as int64."""


class Ranked(NamedTuple):
    values: Tensor
    indices: Tensor


class TopK(Op, onnx=True):
    """The `k` largest values along an axis, in order, and their int64 positions. Ties go to the first; NaN is last."""

    value_inputs: ClassVar[tuple[str, ...]] = ("k",)

    axis: Annotated[int, "counted from the end if negative"] = -1
    largest: Annotated[bool, "if false, the smallest"] = True
    sorted: Annotated[bool, "the result is in order either way"] = True

    def infer(self, x: Tensor, k: Tensor) -> Ranked:
        axis = normalize_axis(self.axis, x.rank)
        count = expect_scalar(k, "k", INT64)
        size = x.shape[axis]
        if count is not None and (count < 0 or (isinstance(size, int) and count > size)):
            raise GraphError(f"input 'k' is {count}, expected 0 to {size}")
        shape: list[Dim] = list(x.shape)
        shape[axis] = at_most(size) if count is None else count
        return Ranked(Tensor(shape, x.dtype), Tensor(shape, INT64))


class CumSum(Op, onnx=True):
    """Running sums along the axis that the one element of `axis` names."""

    exclusive: Annotated[bool, "a sum leaves out its own element"] = False
    reverse: Annotated[bool, "from the end"] = False

    def infer(self, x: Tensor, axis: Tensor) -> Tensor:
        expect_indices(axis, "axis")
        normalize_axis(expect_scalar(axis, "axis", axis.dtype) or 0, x.rank)
        return Tensor(x.shape, x.dtype)


class NonZero(Op, onnx=True):
    """The positions of the elements other than 0, in order: int64 `[rank, count]`."""

    def infer(self, x: Tensor) -> Tensor:
        return Tensor((max(x.rank, 1), at_most(product(x.shape))), INT64)

"""Layers that read or write at positions given as data.

A negative index counts from the end; one out of range is an error.
"""

from typing import Annotated, Literal

from graphrt.attributes import AtLeast
from graphrt.dims import Shape, differ, normalize_axis, show
from graphrt.errors import GraphError
from graphrt.op import Op
from graphrt.ops._common import expect_indices
from graphrt.tensor import Tensor, expect


class _AlongAxis(Op):
    axis: Annotated[int, "counted from the end if negative"] = 0

    def _elements(self, x: Tensor, indices: Tensor) -> Shape:
        """The shape of `indices`, which along the other axes may be no larger than `x`."""
        axis = normalize_axis(self.axis, x.rank)
        shape = expect_indices(indices)
        pairs = [pair for at, pair in enumerate(zip(shape, x.shape)) if at != axis]
        if len(shape) != x.rank or any(isinstance(a, int) and isinstance(b, int) and a > b for a, b in pairs):
            raise GraphError(f"input 'indices' has shape {show(shape)}, which does not fit within {show(x.shape)}")
        return shape


def _addressed_shape(x: Tensor, indices: Tensor, batch_dims: int) -> Shape:
    """Of the slices that `indices` address. Their last axis has `depth` numbers, one for each axis that is indexed."""
    shape = expect_indices(indices)
    wrong = GraphError(f"input 'indices' has shape {show(shape)}, which does not index {show(x.shape)}")
    if len(shape) <= batch_dims:
        raise wrong
    *positions, depth = shape
    if not isinstance(depth, int) or not 0 < depth <= x.rank - batch_dims:
        raise wrong
    if any(map(differ, positions[:batch_dims], x.shape)):
        raise wrong
    return (*positions, *x.shape[batch_dims + depth :])


class Gather(_AlongAxis, onnx=True):
    """The slices of `x` along an axis at `indices`, whose shape takes that axis's place."""

    def infer(self, x: Tensor, indices: Tensor) -> Tensor:
        axis = normalize_axis(self.axis, x.rank)
        return Tensor((*x.shape[:axis], *expect_indices(indices), *x.shape[axis + 1 :]), x.dtype)


class GatherElements(_AlongAxis, onnx=True):
    """For each element of `indices`, that of `x` at the same place but for its position along the axis."""

    def infer(self, x: Tensor, indices: Tensor) -> Tensor:
        return Tensor(self._elements(x, indices), x.dtype)


class GatherND(Op, onnx=True):
    """The slices of `x` that the last axis of `indices` addresses."""

    batch_dims: Annotated[int, AtLeast(0), "leading axes that both share"] = 0

    def infer(self, x: Tensor, indices: Tensor) -> Tensor:
        return Tensor(_addressed_shape(x, indices, self.batch_dims), x.dtype)


class _Scattering(Op):
    reduction: Annotated[Literal["none", "add", "mul", "max", "min"], "how an update meets what is there"] = "none"


class ScatterElements(_AlongAxis, _Scattering, onnx=True):
    """`x` with `updates` where GatherElements would read."""

    def infer(self, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
        expect(updates, "updates", self._elements(x, indices), dtype=x.dtype)
        return Tensor(x.shape, x.dtype)


class ScatterND(_Scattering, onnx=True):
    """`x` with `updates` where GatherND would read."""

    def infer(self, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
        expect(updates, "updates", _addressed_shape(x, indices, 0), dtype=x.dtype)
        return Tensor(x.shape, x.dtype)

"""Layers that give the same elements another shape or order."""

import itertools
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np

from graphrt.attributes import AtLeast
from graphrt.dims import Dim, Unknown, differ, is_multiple, normalize_axes, normalize_axis, product, show, total
from graphrt.errors import GraphError
from graphrt.op import Op
from graphrt.ops._common import int_list, known_length, partial_list
from graphrt.tensor import Array, Tensor, common_dtype, expect


def shuffle_order(channels: int, groups: int) -> Array:
    """The source of each channel when groups are interleaved, as in ShuffleNet: 6 in 2 groups give 0 3 1 4 2 5."""
    return np.arange(channels, dtype=np.int64).reshape(groups, channels // groups).T.ravel()


class _View(Op):
    def part_offsets(self, inputs: Sequence[Tensor]) -> Sequence[int] | None:
        return (0,)


class Identity(_View, onnx=True):
    """Its input."""

    def infer(self, x: Tensor) -> Tensor:
        return Tensor(x.shape, x.dtype)


class Flatten(_View, onnx=True):
    """A matrix, whose rows are the axes before `axis` and whose columns are the rest."""

    axis: Annotated[int, "counted from the end if negative"] = 1

    def infer(self, x: Tensor) -> Tensor:
        axis = self.axis if self.axis == x.rank else normalize_axis(self.axis, x.rank)
        return Tensor((product(x.shape[:axis]), product(x.shape[axis:])), x.dtype)


class Reshape(_View, onnx=True):
    """`x` in the int64 `shape`, where one -1 stands for the rest and a 0 copies that axis of `x`."""

    value_inputs: ClassVar[tuple[str, ...]] = ("shape",)

    allowzero: Annotated[bool, "a 0 in `shape` is a size of 0"] = False

    def infer(self, x: Tensor, shape: Tensor) -> Tensor:
        target = int_list(shape, "shape")
        if target is None:  # What a 0 or a -1 stands for is left for the run.
            return Tensor([size if size and size > 0 else Unknown() for size in partial_list(shape, "shape")], x.dtype)
        copied = [] if self.allowzero else [axis for axis, size in enumerate(target) if size == 0]
        wrong = GraphError(f"cannot reshape {show(x.shape)} to {target}")
        if target.count(-1) > 1 or min(target, default=0) < -1 or max(copied, default=-1) >= x.rank:
            raise wrong
        dims: list[Dim] = [x.shape[axis] if axis in copied else size for axis, size in enumerate(target)]
        if -1 in target:
            # Copied axes cancel, so that [R, 6] to [0, -1, 2] is known to be [R, 3, 2], for zero rows too.
            rest = product(dim for axis, dim in enumerate(x.shape) if axis not in copied)
            given = product(size for axis, size in enumerate(target) if size != -1 and axis not in copied)
            if given == 0:
                raise wrong
            dims[target.index(-1)] = rest // given
        if differ(product(dims), product(x.shape)):
            raise wrong
        return Tensor(dims, x.dtype)


class Transpose(Op, onnx=True):
    """`x` with its axes in another order."""

    perm: Annotated[Sequence[int] | None, AtLeast(0), "the input's axis for each of the output's; else reversed"] = None

    def order(self, rank: int) -> tuple[int, ...]:
        return tuple(reversed(range(rank)) if self.perm is None else self.perm)

    def infer(self, x: Tensor) -> Tensor:
        order = self.order(x.rank)
        if sorted(order) != list(range(x.rank)):
            raise GraphError(f"attribute 'perm' is {list(order)}, expected an order of the input's {x.rank} axes")
        return Tensor([x.shape[axis] for axis in order], x.dtype)


class Concat(Op, onnx=True):
    """The inputs joined along an axis."""

    axis: Annotated[int, "counted from the end if negative"]

    def infer(self, *inputs: Tensor) -> Tensor:
        dims = list(inputs[0].shape)
        axis = normalize_axis(self.axis, len(dims))
        for tensor in inputs:
            if tensor.rank != len(dims) or any(differ(dims[i], d) for i, d in enumerate(tensor.shape) if i != axis):
                expected = show([*dims[:axis], "any", *dims[axis + 1 :]])
                raise GraphError(f"an input has shape {show(tensor.shape)}, expected {expected}")
            dims = [ours if isinstance(ours, int) else theirs for ours, theirs in zip(dims, tensor.shape)]
        dims[axis] = total(tensor.shape[axis] for tensor in inputs)
        return Tensor(dims, common_dtype(*inputs))

    def part_offsets(self, inputs: Sequence[Tensor]) -> Sequence[int] | None:
        # With an axis before the joined one that is longer than 1, the parts would be interleaved.
        if all(tensor.is_static for tensor in inputs) and product(inputs[0].shape[: self.axis]) == 1:
            return [0, *itertools.accumulate(tensor.nbytes for tensor in inputs[:-1])]
        return None


class Squeeze(_View, onnx=True):
    """`x` without the given axes of size 1, or without all of them."""

    value_inputs: ClassVar[tuple[str, ...]] = ("axes",)

    def infer(self, x: Tensor, axes: Tensor | None = None) -> Tensor:
        if axes is None and not x.is_static:
            raise GraphError("needs the input 'axes', because unknown sizes would leave the output's rank unknown")
        if axes is None:
            return Tensor([size for size in x.shape if size != 1], x.dtype)
        listed = int_list(axes, "axes")
        if listed is None:
            return Tensor([Unknown() for _ in range(x.rank - known_length(axes, "axes"))], x.dtype)
        gone = normalize_axes(listed, x.rank)
        if any(differ(x.shape[axis], 1) for axis in gone):
            raise GraphError(f"axes {listed} of {show(x.shape)} are not all of size 1")
        return Tensor([size for axis, size in enumerate(x.shape) if axis not in gone], x.dtype)


class Unsqueeze(_View, onnx=True):
    """`x` with new axes of size 1, at these positions of the output."""

    value_inputs: ClassVar[tuple[str, ...]] = ("axes",)

    def infer(self, x: Tensor, axes: Tensor) -> Tensor:
        listed = int_list(axes, "axes")
        rank = x.rank + known_length(axes, "axes")
        if listed is None:
            return Tensor([Unknown() for _ in range(rank)], x.dtype)
        added = normalize_axes(listed, rank)
        sizes = iter(x.shape)
        return Tensor([1 if axis in added else next(sizes) for axis in range(rank)], x.dtype)


class Rearrangement(NamedTuple):
    """Reshape to `split`, then transpose by `order`."""

    split: tuple[int, ...]
    order: tuple[int, ...]


class _Blocks(Op):
    blocksize: Annotated[int, AtLeast(1), "b, the side of a block in pixels"]
    mode: Annotated[Literal["DCR", "CRD"], "`DCR`: a block's position is the slow part of a channel's number"] = "DCR"


class DepthToSpace(_Blocks, onnx=True):
    """`[N, C*b*b, H, W]` to `[N, C, H*b, W*b]`."""

    def rearrangement(self, shape: Sequence[int]) -> Rearrangement:
        n, c, h, w = shape
        b = self.blocksize
        if self.mode == "DCR":
            return Rearrangement((n, b, b, c // b**2, h, w), (0, 3, 4, 1, 5, 2))
        return Rearrangement((n, c // b**2, b, b, h, w), (0, 1, 4, 2, 5, 3))

    def infer(self, x: Tensor) -> Tensor:
        n, c, h, w = expect(x, "x", "NCHW", dtype=None)
        b = self.blocksize
        if not is_multiple(c, b**2):
            raise GraphError(f"input 'x' has {c} channels, expected a multiple of {b**2}")
        return Tensor((n, c // b**2, h * b, w * b), x.dtype)


class SpaceToDepth(_Blocks, onnx=True):
    """`[N, C, H*b, W*b]` to `[N, C*b*b, H, W]`."""

    def rearrangement(self, shape: Sequence[int]) -> Rearrangement:
        n, c, h, w = shape
        b = self.blocksize
        return Rearrangement(
            (n, c, h // b, b, w // b, b), (0, 3, 5, 1, 2, 4) if self.mode == "DCR" else (0, 1, 3, 5, 2, 4)
        )

    def infer(self, x: Tensor) -> Tensor:
        n, c, h, w = expect(x, "x", "NCHW", dtype=None)
        b = self.blocksize
        if not (is_multiple(h, b) and is_multiple(w, b)):
            raise GraphError(f"input 'x' is {h} x {w}, expected multiples of {b}")
        return Tensor((n, c * b**2, h // b, w // b), x.dtype)

"""Layers that give the same elements another shape or order."""

import itertools
from collections.abc import Sequence
from typing import Annotated, ClassVar

from graphrt.attributes import AtLeast
from graphrt.dims import Dim, Unknown, differ, normalize_axis, product, show, total
from graphrt.errors import GraphError
from graphrt.op import Op
from graphrt.ops._common import int_list, known_length
from graphrt.tensor import Tensor, common_dtype


class _View(Op):
    def part_offsets(self, inputs: Sequence[Tensor]) -> Sequence[int] | None:
        return (0,)


class Identity(_View):
    """Its input."""

    def infer(self, x: Tensor) -> Tensor:
        return Tensor(x.shape, x.dtype)


class Flatten(_View):
    """A matrix, whose rows are the axes before `axis` and whose columns are the rest."""

    axis: Annotated[int, "counted from the end if negative"] = 1

    def infer(self, x: Tensor) -> Tensor:
        axis = self.axis if self.axis == x.rank else normalize_axis(self.axis, x.rank)
        return Tensor((product(x.shape[:axis]), product(x.shape[axis:])), x.dtype)


class Reshape(_View):
    """`x` in the int64 `shape`, where one -1 stands for the rest and a 0 copies that axis of `x`."""

    value_inputs: ClassVar[tuple[str, ...]] = ("shape",)

    allowzero: Annotated[bool, "a 0 in `shape` is a size of 0"] = False

    def infer(self, x: Tensor, shape: Tensor) -> Tensor:
        target = int_list(shape, "shape")
        if target is None:
            return Tensor([Unknown() for _ in range(known_length(shape, "shape"))], x.dtype)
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


class Transpose(Op):
    """`x` with its axes in another order."""

    perm: Annotated[Sequence[int] | None, AtLeast(0), "the input's axis for each of the output's; else reversed"] = None

    def order(self, rank: int) -> tuple[int, ...]:
        return tuple(reversed(range(rank)) if self.perm is None else self.perm)

    def infer(self, x: Tensor) -> Tensor:
        order = self.order(x.rank)
        if sorted(order) != list(range(x.rank)):
            raise GraphError(f"attribute 'perm' is {list(order)}, expected an order of the input's {x.rank} axes")
        return Tensor([x.shape[axis] for axis in order], x.dtype)


class Concat(Op):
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
        if all(tensor.is_static for tensor in inputs) and product(inputs[0].shape[: self.axis]) == 1:
            return [0, *itertools.accumulate(tensor.nbytes for tensor in inputs[:-1])]
        return None

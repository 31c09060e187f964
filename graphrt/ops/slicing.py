"""Layers that take regular parts of a tensor, or extend it."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

from graphrt.arithmetic import divide_round_up
from graphrt.attributes import AtLeast
from graphrt.dims import Dim, Unknown, at_most, broadcast, differ, normalize_axes, normalize_axis, show
from graphrt.errors import GraphError
from graphrt.op import Op
from graphrt.ops._common import expect_least_rank, expect_scalar, int_list, known_length, sizes_from
from graphrt.tensor import INT64, Tensor

_MOST_PARTS = 65_536


class Slice(Op, onnx=True):
    """`x[start:end:step]` along each of `axes`, by default the first ones."""

    value_inputs: ClassVar[tuple[str, ...]] = ("starts", "ends", "axes", "steps")

    @staticmethod
    def taken(size: int, start: int, end: int, step: int) -> range:
        # Unlike Python, ONNX moves a start before the beginning onto it when stepping backwards.
        return range(size)[max(start, -size) : end : step]

    def ranges(self, shape: Sequence[int], *arguments: Sequence[int] | None) -> list[range]:
        """What is taken of every axis, given the values of the other inputs."""
        starts, ends, axes, steps = (*arguments, None, None)[:4]
        ranges = list(map(range, shape))
        for at, (start, end) in enumerate(zip(starts or (), ends or ())):
            axis = axes[at] if axes else at
            ranges[axis] = self.taken(shape[axis], start, end, steps[at] if steps else 1)
        return ranges

    def infer(
        self, x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, steps: Tensor | None = None
    ) -> Tensor:
        count = known_length(starts, "starts")
        # Each of these is None if it is computed.
        firsts = int_list(starts, "starts")
        stops = int_list(ends, "ends")
        listed = list(range(count)) if axes is None else int_list(axes, "axes")
        strides = [1] * count if steps is None else int_list(steps, "steps")
        if any(tensor and differ(tensor.shape[0], count) for tensor in (ends, axes, steps)) or 0 in (strides or ()):
            raise GraphError("'starts', 'ends', 'axes' and 'steps' must be equally long, and no step 0")
        shape = list(x.shape)
        for at, axis in enumerate(normalize_axes(range(x.rank) if listed is None else listed, x.rank)):
            size = shape[axis]
            if isinstance(size, int) and firsts and stops and listed and strides:
                shape[axis] = len(self.taken(size, firsts[at], stops[at], strides[at]))
            else:
                shape[axis] = at_most(size)
        return Tensor(shape, x.dtype)


class Split(Op, onnx=True):
    """`x` cut along an axis into parts of the sizes in `split`, or `num_outputs` equal ones (the last may be less)."""

    value_inputs: ClassVar[tuple[str, ...]] = ("split",)

    axis: Annotated[int, "counted from the end if negative"] = 0
    num_outputs: Annotated[int | None, AtLeast(1), "in place of `split`"] = None

    def infer(self, x: Tensor, split: Tensor | None = None) -> tuple[Tensor, ...]:
        axis = normalize_axis(self.axis, x.rank)
        size = x.shape[axis]
        count = self.num_outputs or 0
        if (split is None) == (count == 0) or count > _MOST_PARTS:
            raise GraphError(
                f"needs either the input 'split' or the attribute 'num_outputs', of at most {_MOST_PARTS:,}"
            )
        parts: list[Dim]
        if split is not None:
            parts = sizes_from(split, "split")
        elif isinstance(size, int):
            each = divide_round_up(size, count)
            parts = [max(0, min(each, size - each * index)) for index in range(count)]
        else:
            parts = [at_most(size) for _ in range(count)]
        if not parts or differ(sum(parts), size):
            raise GraphError(f"'split' is {show(parts)}, which does not add up to {size}")
        return tuple(Tensor((*x.shape[:axis], part, *x.shape[axis + 1 :]), x.dtype) for part in parts)


class Pad(Op, onnx=True):
    """`x` extended by `pads`: before each of `axes` (by default all), then after each. A negative amount crops."""

    value_inputs: ClassVar[tuple[str, ...]] = ("pads", "axes")

    mode: Annotated[Literal["constant", "reflect", "edge", "wrap"], "`constant` fills with `value`, or 0"] = "constant"

    @staticmethod
    def amounts(rank: int, pads: Sequence[int], axes: Sequence[int] | None) -> list[tuple[int, int]]:
        """Before and after every axis."""
        listed = normalize_axes(range(rank) if axes is None else axes, rank)
        if len(pads) != 2 * len(listed):
            raise GraphError(f"input 'pads' has {len(pads)} values, expected {2 * len(listed)}")
        given = dict(zip(listed, zip(pads, pads[len(listed) :])))
        return [given.get(axis, (0, 0)) for axis in range(rank)]

    def infer(self, x: Tensor, pads: Tensor, value: Tensor | None = None, axes: Tensor | None = None) -> Tensor:
        if value is not None:
            expect_scalar(value, "value", x.dtype)
        values = int_list(pads, "pads")
        listed = None if axes is None else int_list(axes, "axes")
        if values is None or (axes is not None and listed is None):
            return Tensor([Unknown() for _ in x.shape], x.dtype)
        shape = []
        for size, (before, after) in zip(x.shape, self.amounts(x.rank, values, listed)):
            if self.mode != "constant" and max(before, after) > 0:
                least_size = 1 - min(before, after, 0)  # Something must be left to repeat.
            else:
                least_size = -(before + after)
            if isinstance(size, int) and size < least_size:
                raise GraphError(f"pads {values} leave nothing of an axis of {show(x.shape)}")
            shape.append(size + (before + after))
        return Tensor(shape, x.dtype)


class Expand(Op, onnx=True):
    """`x` broadcast against `shape`."""

    value_inputs: ClassVar[tuple[str, ...]] = ("shape",)

    def infer(self, x: Tensor, shape: Tensor) -> Tensor:
        return Tensor(broadcast(x.shape, tuple(sizes_from(shape, "shape"))), x.dtype)


class Tile(Op, onnx=True):
    """`x` repeated along each axis."""

    value_inputs: ClassVar[tuple[str, ...]] = ("repeats",)

    def infer(self, x: Tensor, repeats: Tensor) -> Tensor:
        times = sizes_from(repeats, "repeats")
        if len(times) != x.rank:
            raise GraphError(f"input 'repeats' has {len(times)} values, expected {x.rank}")
        return Tensor([size * count for size, count in zip(x.shape, times)], x.dtype)


class Trilu(Op, onnx=True):
    """Each matrix with zeros on one side of its diagonal number `k`."""

    upper: Annotated[bool, "the upper triangle stays"] = True

    def infer(self, x: Tensor, k: Tensor | None = None) -> Tensor:
        expect_least_rank(x, 2, "a matrix, or a stack of them")
        if k is not None:
            expect_scalar(k, "k", INT64)
        return Tensor(x.shape, x.dtype)

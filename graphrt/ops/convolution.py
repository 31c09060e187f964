"""Layers that slide a window over the axes after the batch and the channels."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from graphrt import limits
from graphrt.arithmetic import divide_round_up
from graphrt.attributes import AtLeast, NotEmpty
from graphrt.dims import Dim, Shape, Unknown, differ, is_multiple, show
from graphrt.errors import GraphError
from graphrt.op import Op
from graphrt.ops._common import expect_least_rank, expect_real
from graphrt.tensor import FLOAT, Tensor, expect


class SlidingAxis(NamedTuple):
    """How a window moves along one axis, with `auto_pad` and `ceil_mode` resolved."""

    size: int
    kernel: int
    stride: int
    dilation: int
    pad_before: int
    pad_after: int
    out: int

    @property
    def reach(self) -> int:
        """The length that all windows cover, from the start of the padding."""
        return (self.out - 1) * self.stride + (self.kernel - 1) * self.dilation + 1


class _Steps(NamedTuple):
    """The attributes of one axis, with their defaults filled in."""

    stride: int
    dilation: int
    pad_before: int
    pad_after: int


class _Sliding(Op):
    strides: Annotated[Sequence[int], AtLeast(1), "for each axis; 1 if not given"] = ()
    dilations: Annotated[Sequence[int], AtLeast(1), "for each axis; 1 if not given"] = ()
    pads: Annotated[Sequence[int], AtLeast(0), "before each axis, then after each"] = ()
    auto_pad: Annotated[Literal["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"], "in place of `pads`"] = "NOTSET"

    def check(self) -> None:
        if self.auto_pad != "NOTSET" and any(self.pads):
            raise GraphError(f"give 'pads' or 'auto_pad: {self.auto_pad}', not both")

    def _per_axis(self, rank: int) -> list[_Steps]:
        for name, length in (("strides", rank), ("dilations", rank), ("pads", 2 * rank)):
            if len(values := getattr(self, name)) not in (0, length):
                raise GraphError(f"attribute {name!r} is {list(values)}, expected {length} values")
        strides = self.strides or [1] * rank
        dilations = self.dilations or [1] * rank
        pads = self.pads or [0] * (2 * rank)
        return [_Steps(strides[axis], dilations[axis], pads[axis], pads[rank + axis]) for axis in range(rank)]

    def sliding(self, sizes: Sequence[int], kernel: Sequence[int]) -> list[SlidingAxis]:
        return [self._slide(size, k, steps) for size, k, steps in zip(sizes, kernel, self._per_axis(len(kernel)))]

    def _slide(self, size: int, kernel: int, steps: _Steps) -> SlidingAxis:
        stride, dilation, before, after = steps
        span = (kernel - 1) * dilation + 1
        if self.auto_pad.startswith("SAME"):
            padding = max(0, (divide_round_up(size, stride) - 1) * stride + span - size)
            before = divide_round_up(padding, 2) if self.auto_pad == "SAME_LOWER" else padding // 2
            after = padding - before
        slack = size + before + after - span
        out = slack // stride + 1
        # Rounding up adds a window that overhangs the end, unless it would start in the padding.
        if getattr(self, "ceil_mode", False):
            out = divide_round_up(slack, stride) + 1
            if (out - 1) * stride >= size + before:
                out -= 1
        if out < 1 or size < 1:
            raise GraphError(f"a window of {span} does not fit an axis of {size} with {before + after} of padding")
        return SlidingAxis(size, kernel, stride, dilation, before, after, out)

    def _spatial_shape(self, sizes: Shape, kernel: Shape) -> Shape:
        shape: list[Dim] = []
        spans = []  # Kernels may copy a map with its padding, and compute addresses as far as a window or a step goes.
        for size, k, steps in zip(sizes, kernel, self._per_axis(len(kernel))):
            padded = size + steps.pad_before + steps.pad_after
            if isinstance(size, int) and isinstance(k, int) and isinstance(padded, int):
                shape.append(self._slide(size, k, steps).out)
                spans.append(max(padded, (k - 1) * steps.dilation, steps.stride))
            else:
                shape.append(padded // steps.stride + 1)  # An upper bound.
        limits.check("tensor_bytes", FLOAT.itemsize * math.prod(spans), "with its padding, one map takes {} bytes")
        return tuple(shape)


def _expect_map(x: Tensor) -> Shape:
    expect_least_rank(x, 3, "[N, C, H, W] or another rank of at least 3")
    return x.shape


class _Convolving(_Sliding):
    group: Annotated[int, AtLeast(1), "channels are split into this many groups"] = 1
    kernel_shape: Annotated[Sequence[int], AtLeast(1), "if given, must be that of `weights`"] = ()

    def _check_operands(self, x: Tensor, weights: Tensor) -> None:
        expect(x, "x")
        spatial: Sequence[Dim | str] = self.kernel_shape or ["k"] * (len(_expect_map(x)) - 2)
        shape = expect(weights, "weights", ("M", "C", *spatial))
        if weights.rank != x.rank or 0 in shape:
            raise GraphError(f"input 'weights' has shape {show(shape)}, expected rank {x.rank} and no size of 0")
        if not is_multiple(shape[0], self.group):
            raise GraphError(f"'group' is {self.group}, which does not divide the weights' first size, {shape[0]}")


class Conv(_Convolving, onnx=True):
    """Convolution of `x [N, C, ...]` with `weights [M, C / group, ...]`, plus `bias [M]`."""

    def infer(self, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
        self._check_operands(x, weights)
        filters, depth, *kernel = weights.shape
        if differ(x.shape[1], depth * self.group):
            raise GraphError(f"input 'x' has {x.shape[1]} channels, expected {depth * self.group} for these weights")
        if bias is not None:
            expect(bias, "bias", [filters])
        return Tensor((x.shape[0], filters, *self._spatial_shape(x.shape[2:], tuple(kernel))))


class ConvTranspose(_Convolving, onnx=True):
    """The transpose of Conv, with `weights [C, M / group, ...]`. `pads` are taken off the output."""

    output_padding: Annotated[Sequence[int], AtLeast(0), "added to the end of each axis of the output"] = ()
    output_shape: Annotated[Sequence[int], AtLeast(1), "the output's sizes, in place of `pads`"] = ()

    def spreading(self, sizes: Sequence[int], kernel: Sequence[int]) -> list[SlidingAxis]:
        """Input i and tap k add to output `i * stride + k * dilation - pad_before`."""
        return [self._spread(axis, size, k, len(kernel)) for axis, (size, k) in enumerate(zip(sizes, kernel))]

    def _spread(self, axis: int, size: int, kernel: int, rank: int) -> SlidingAxis:
        stride, dilation, before, after = self._per_axis(rank)[axis]
        full = (size - 1) * stride + (kernel - 1) * dilation + 1
        if self.output_padding:
            full += self.output_padding[axis]
        out = full - before - after
        if self.output_shape or self.auto_pad.startswith("SAME"):
            # From the end, as `output_shape` may have the batch and the channels too.
            out = self.output_shape[axis - rank] if self.output_shape else size * stride
            excess = max(0, full - out)
            before = excess // 2 if self.auto_pad == "SAME_UPPER" else divide_round_up(excess, 2)
        if out < 1 or size < 1:
            raise GraphError(f"an axis of {size} gives an output of {out}")
        line_bytes = FLOAT.itemsize * max(full, stride, dilation)
        limits.check("tensor_bytes", line_bytes, "before it is cropped, one line takes {} bytes")
        return SlidingAxis(size, kernel, stride, dilation, before, full - out - before, out)

    def infer(self, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
        self._check_operands(x, weights)
        channels, filters_of_group, *kernel = weights.shape
        filters = filters_of_group * self.group
        rank = x.rank - 2
        expect(x, "x", ("N", channels, *x.shape[2:]))
        if bias is not None:
            expect(bias, "bias", [filters])
        if len(self.output_padding) not in (0, rank) or len(self.output_shape) not in (0, rank, rank + 2):
            raise GraphError(f"'output_padding' and 'output_shape' need {rank} values")
        sizes = [
            self._spread(axis, size, k, rank).out if isinstance(size, int) and isinstance(k, int) else Unknown()
            for axis, (size, k) in enumerate(zip(x.shape[2:], kernel))
        ]
        return Tensor((x.shape[0], filters, *sizes))


class _Pooling(_Sliding):
    kernel_shape: Annotated[Sequence[int], AtLeast(1), NotEmpty, "the window"]
    ceil_mode: Annotated[bool, "round the output size up"] = False

    def infer(self, x: Tensor) -> Tensor:
        batch, channels, *sizes = _expect_map(x)
        if len(sizes) != len(self.kernel_shape):
            raise GraphError(f"'kernel_shape' is {list(self.kernel_shape)}, expected {len(sizes)} values")
        dtype = x.dtype if isinstance(self, MaxPool) and x.dtype.kind != "b" else expect_real(x).dtype
        return Tensor((batch, channels, *self._spatial_shape(tuple(sizes), tuple(self.kernel_shape))), dtype)


class MaxPool(_Pooling, onnx=True):
    """The largest value in each window; NaN if the window holds one."""


class AveragePool(_Pooling, onnx=True):
    """The mean of each window."""

    count_include_pad: Annotated[bool, "padding counts as zeros"] = False


class _GlobalPooling(Op):
    def infer(self, x: Tensor) -> Tensor:
        if 0 in _expect_map(x)[2:]:
            raise GraphError("input 'x' is an empty map")
        return Tensor((*expect(x, "x")[:2], *[1] * (x.rank - 2)))


class GlobalAveragePool(_GlobalPooling, onnx=True):
    """The mean of each channel."""


class GlobalMaxPool(_GlobalPooling, onnx=True):
    """The largest value of each channel."""

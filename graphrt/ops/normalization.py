"""Layers that rescale values by their neighbours or by stored statistics."""

from collections.abc import Sequence
from typing import Annotated

from graphrt.attributes import AtLeast, NotEmpty
from graphrt.dims import normalize_axes, normalize_axis
from graphrt.op import Op
from graphrt.ops._common import expect_broadcast, expect_least_rank
from graphrt.tensor import Tensor, expect


class BatchNormalization(Op, onnx=True):
    """`(x - mean) / sqrt(variance + epsilon) * scale + bias`, with one of each for every channel of `x [N, C, ...]`."""

    epsilon: Annotated[float, AtLeast(0), "added to the variance"] = 1e-5
    momentum: Annotated[float, "used in training only"] = 0.9

    def infer(self, x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        expect(x, "x")
        expect_least_rank(x, 2, "[N, C, ...]")
        channels = x.shape[1]
        for role, tensor in (("scale", scale), ("bias", bias), ("mean", mean), ("variance", variance)):
            (length,) = expect(tensor, role, [channels])
            if isinstance(length, int):  # Where the channels are open, the four must still agree.
                channels = length
        return Tensor(x.shape)


class _AlongAxis(Op):
    axis: Annotated[int, "counted from the end if negative"] = -1

    def infer(self, x: Tensor) -> Tensor:
        normalize_axis(self.axis, x.rank)
        return Tensor(expect(x, "x"))


class Softmax(_AlongAxis, onnx=True):
    """`exp(x)`, scaled to add up to 1 along an axis."""


class L2Normalize(Op):
    """`x / sqrt(sum(x * x) + epsilon)`, as in SSD's Normalize layer. ONNX's LpNormalization has no epsilon."""

    axes: Annotated[Sequence[int], NotEmpty, "what the sum runs over"] = (1,)
    epsilon: Annotated[float, AtLeast(0), "added to the sum"] = 1e-10

    def infer(self, x: Tensor) -> Tensor:
        normalize_axes(self.axes, x.rank)
        return Tensor(expect(x, "x"))


class LogSoftmax(_AlongAxis, onnx=True):
    """The logarithm of Softmax."""


class LayerNormalization(Op, onnx=True):
    """`(x - mean) / sqrt(variance + epsilon) * scale + bias`, with the statistics of the axes from `axis` on."""

    axis: Annotated[int, "counted from the end if negative"] = -1
    epsilon: Annotated[float, AtLeast(0), "added to the variance"] = 1e-5

    def infer(self, x: Tensor, scale: Tensor, bias: Tensor | None = None) -> Tensor:
        normalize_axis(self.axis, x.rank)
        expect_broadcast(scale, "scale", x.shape)
        if bias is not None:
            expect_broadcast(bias, "bias", x.shape)
        return Tensor(expect(x, "x"))


class InstanceNormalization(Op, onnx=True):
    """BatchNormalization with the statistics of each channel of each image."""

    epsilon: Annotated[float, AtLeast(0), "added to the variance"] = 1e-5

    def infer(self, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
        expect_least_rank(x, 3, "[N, C, H, W] or another rank of at least 3")
        expect(x, "x")
        expect(scale, "scale", [x.shape[1]])
        expect(bias, "bias", [x.shape[1]])
        return Tensor(x.shape)


class LRN(Op, onnx=True):
    """`x / (bias + alpha * mean(x * x)) ^ beta`, over neighbouring channels, with zeros beyond the ends."""

    size: Annotated[int, AtLeast(1), "how many channels"]
    alpha: Annotated[float, "scales the mean of the squares"] = 1e-4
    beta: Annotated[float, "the exponent of the divisor"] = 0.75
    bias: Annotated[float, "added to the scaled mean"] = 1.0

    def infer(self, x: Tensor) -> Tensor:
        expect_least_rank(x, 2, "[N, C, ...]")
        return Tensor(expect(x, "x"))

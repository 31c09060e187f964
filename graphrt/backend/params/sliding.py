"""The sizes of a convolution or pooling, always in two dimensions. A layer over one axis has a single row.

`down` and `across` have `size`, `kernel`, `stride`, `dilation`, `pad_before`, `pad_after` and `out`. Tap k of output i
reads input `i * stride + k * dilation - pad_before`. In a transposed convolution, input and output change places there.
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

from graphrt import ops
from graphrt.backend.channels_last import ChannelsLast
from graphrt.backend.params.elementwise import Activation
from graphrt.op import Node, Op
from graphrt.ops.convolution import SlidingAxis
from graphrt.tensor import Tensor

CONVOLUTION_OPS = (ops.Conv, ops.ConvTranspose)
POOLING_OPS = (ops.MaxPool, ops.AveragePool, ops.GlobalMaxPool, ops.GlobalAveragePool)


class ConvolutionParams(NamedTuple):
    """Of a node whose inputs are `x`, `weights`, `bias` and `residual`. The last two may be left out."""

    weights: Tensor
    """`[groups * filters, depth, ...]`, or if it is transposed `[groups * depth, filters, ...]`."""
    images: int
    down: SlidingAxis
    across: SlidingAxis
    groups: int
    depth: int
    """The input channels of one group."""
    filters: int
    """The output channels of one group."""
    is_transposed: bool
    planar_input: bool = False
    planar_output: bool = False
    """A planar map is NCHW, and any other NHWC. Both maps are planar unless the node is a `ChannelsLast`."""
    has_residual: bool = False
    activation: Activation = Activation()

    @property
    def channels(self) -> int:
        """Of the input."""
        return self.groups * self.depth

    @property
    def area(self) -> int:
        """Of a filter, in pixels."""
        return self.down.kernel * self.across.kernel

    @property
    def is_depthwise(self) -> bool:
        """Whether each of several channels has one filter to itself."""
        return self.groups > 1 and self.depth == self.filters == 1 and not self.is_transposed


class PoolingParams(NamedTuple):
    images: int
    channels: int
    down: SlidingAxis
    across: SlidingAxis
    takes_max: bool
    """Or else the mean."""
    padding_counts: bool
    """As zeros in a mean. What a window covers beyond the padding never counts."""
    is_planar: bool = False
    """The maps are NCHW, not NHWC."""


def whole_axis(size: int) -> SlidingAxis:
    """One window, over all of an axis."""
    return SlidingAxis(size=size, kernel=size, stride=1, dilation=1, pad_before=0, pad_after=0, out=1)


def _down_and_across(axes: Sequence[SlidingAxis]) -> tuple[SlidingAxis, SlidingAxis]:
    if len(axes) == 1:
        return whole_axis(1), axes[0]
    down, across = axes
    return down, across


def describe_convolution(op: Op, x: Tensor, weights: Tensor) -> ConvolutionParams:
    """For NHWC maps. `x` has the shape that the public op sees: NCHW."""
    layer = cast(ops.Conv | ops.ConvTranspose, op)
    images, channels, *map_sizes = x.sizes
    window = weights.sizes[2:]
    if isinstance(layer, ops.ConvTranspose):
        down, across = _down_and_across(layer.spreading(map_sizes, window))
        filters = weights.sizes[1]
    else:
        down, across = _down_and_across(layer.sliding(map_sizes, window))
        filters = weights.sizes[0] // layer.group
    is_transposed = isinstance(layer, ops.ConvTranspose)
    return ConvolutionParams(
        weights, images, down, across, layer.group, channels // layer.group, filters, is_transposed
    )


def describe_pooling(op: Op, x: Tensor) -> PoolingParams:
    """For NHWC maps. `x` has the shape that the public op sees: NCHW."""
    images, channels, *map_sizes = x.sizes
    if isinstance(op, ops.MaxPool | ops.AveragePool):
        down, across = _down_and_across(op.sliding(map_sizes, op.kernel_shape))
    else:
        down, across = _down_and_across([whole_axis(size) for size in map_sizes])
    takes_max = isinstance(op, ops.MaxPool | ops.GlobalMaxPool)
    padding_counts = isinstance(op, ops.AveragePool) and op.count_include_pad
    return PoolingParams(images, channels, down, across, takes_max, padding_counts)


def convolution_params(op: Op, node: Node) -> ConvolutionParams:
    x, weights, *_ = node.operands
    if not isinstance(op, ChannelsLast):
        return describe_convolution(op, x, weights)._replace(planar_input=True, planar_output=True)
    return describe_convolution(op.layer, op.as_layer_sees(x), weights)._replace(
        planar_input=op.planar_input,
        has_residual=node.input("residual") is not None,
        activation=op.activation or Activation(),
    )


def pooling_params(op: Op, node: Node) -> PoolingParams:
    (x,) = node.operands
    if isinstance(op, ChannelsLast):
        return describe_pooling(op.layer, op.as_layer_sees(x))
    return describe_pooling(op, x)._replace(is_planar=True)

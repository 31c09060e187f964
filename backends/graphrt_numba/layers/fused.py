"""Private layers, which this backend's passes put in."""

from graphrt import Node, Op, Tensor, backend, ops
from graphrt.passes.nodes import required_input


def is_depthwise(op: Op, weights: Tensor) -> bool:
    return isinstance(op, ops.Conv) and op.group > 1 and weights.shape[:2] == (op.group, 1)


class ChannelsLast(backend.ChannelsLast, private=True):
    parts: int = 1
    """The channels of `x` are in so many equal parts, which are stacked one after another like further images."""

    def takes_residual(self, node: Node) -> bool:
        """The depthwise kernels take none, and a ConvTranspose's phases are not laid out like its output."""
        return isinstance(self.layer, ops.Conv) and not is_depthwise(self.layer, required_input(node, "weights"))

    def as_layer_sees(self, x: Tensor) -> Tensor:
        """A stand-in for `x`, in NCHW and in one part."""
        if self.parts > 1:
            images, height, width, channels = x.shape
            x = Tensor((images // self.parts, height, width, channels * self.parts))
        return super().as_layer_sees(x)


def parts_of(node: Node) -> int:
    """In how many parts a convolution's input comes."""
    return node.op.parts if isinstance(node.op, ChannelsLast) else 1


class Separable(Op, private=True):
    """`pointwise(depthwise(x))`. The `weights`, `bias` and `residual` are the pointwise layer's."""

    depthwise: ChannelsLast
    pointwise: ChannelsLast

    @property
    def label(self) -> str:
        return self.pointwise.label

    def infer(
        self,
        x: Tensor,
        weights: Tensor,
        bias: Tensor | None = None,
        residual: Tensor | None = None,
        depthwise_weights: Tensor | None = None,
        depthwise_bias: Tensor | None = None,
    ) -> Tensor:
        between = self.depthwise.infer(x, depthwise_weights, depthwise_bias)
        return self.pointwise.infer(between, weights, bias)


class ActivatedGemm(backend.ActivatedGemm, private=True):
    pass

"""The op that a convolution or pooling becomes when its maps are moved to NHWC."""

from graphrt import ops
from graphrt.backend.params.elementwise import Activation
from graphrt.op import Node, Op
from graphrt.tensor import Tensor


def as_planar(x: Tensor) -> Tensor:
    """A stand-in for an NHWC map, with the NCHW shape that a public op's `infer` expects."""
    images, height, width, channels = x.shape
    return Tensor((images, channels, height, width))


class ChannelsLast(Op, private=True):
    """`activation(layer(x) + residual)` on float32 NHWC maps. The weights keep their layout.

    A backend declares a private subclass, so that no other backend takes its nodes.
    """

    layer: Op
    """A convolution or pooling. Pooling has neither an activation nor a residual."""
    activation: Activation | None = None
    planar_input: bool = False
    """`x` is still NCHW. Only a backend's own rule sets this."""
    residual_is_last: bool = False
    """It is `activation(layer(x)) + residual`. Only where `takes_residual` allows one after an activation."""

    @property
    def label(self) -> str:
        return self.layer.op_name

    def takes_residual(self, node: Node) -> bool:
        """Whether the backend can do an Add that follows `node`, which is of this op."""
        return isinstance(self.layer, ops.Conv) and self.activation is None

    def as_layer_sees(self, x: Tensor) -> Tensor:
        """A stand-in for `x`, in NCHW."""
        return x if self.planar_input else as_planar(x)

    def infer(
        self, x: Tensor, weights: Tensor | None = None, bias: Tensor | None = None, residual: Tensor | None = None
    ) -> Tensor:
        parameters = [tensor for tensor in (weights, bias) if tensor is not None]
        images, channels, height, width = self.layer.infer(self.as_layer_sees(x), *parameters).shape
        return Tensor((images, height, width, channels))

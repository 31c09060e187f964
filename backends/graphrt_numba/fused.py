"""This backend's private ops, which its passes put in."""

from graphrt import Op, Tensor


class ChannelsLast(Op, private=True):
    """`activation(layer(x) + residual)` on NHWC, for a convolution or pooling. The weights keep their layout."""

    layer: Op
    activation: Op | None = None
    planar_input: bool = False
    """`x` is still NCHW."""

    def infer(
        self, x: Tensor, weights: Tensor | None = None, bias: Tensor | None = None, residual: Tensor | None = None
    ) -> Tensor:
        planar = x if self.planar_input else Tensor([x.shape[axis] for axis in (0, 3, 1, 2)])
        n, c, h, w = self.layer.infer(planar, *filter(None, (weights, bias))).shape
        return Tensor((n, h, w, c))

    @property
    def label(self) -> str:
        return self.layer.op_name

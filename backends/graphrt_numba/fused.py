"""This backend's private ops, which its passes put in."""

from graphrt import Op, Tensor
from graphrt_numba.kernels.activations import Activation


def _as_planar(x: Tensor) -> Tensor:
    return Tensor([x.shape[axis] for axis in (0, 3, 1, 2)])


class _Wrapper(Op):
    layer: Op

    @property
    def label(self) -> str:
        return self.layer.op_name


class ChannelsLast(_Wrapper, private=True):
    """`activation(layer(x) + residual)` on NHWC, for a convolution or pooling. The weights keep their layout."""

    activation: Activation | None = None
    planar_input: bool = False
    """`x` is still NCHW."""
    parts: int = 1
    """The channels of `x` are in so many equal parts, which lie one after another like further images."""

    def infer(
        self, x: Tensor, weights: Tensor | None = None, bias: Tensor | None = None, residual: Tensor | None = None
    ) -> Tensor:
        if self.parts > 1:
            x = Tensor((x.shape[0] // self.parts, *x.shape[1:3], x.shape[3] * self.parts))
        n, c, h, w = self.layer.infer(x if self.planar_input else _as_planar(x), *filter(None, (weights, bias))).shape
        return Tensor((n, h, w, c))


class Separable(_Wrapper, private=True):
    """Two ChannelsLast ops: the depthwise `first`, and the pointwise `layer` on its result."""

    first: Op

    @property
    def label(self) -> str:
        return self.layer.label

    def infer(
        self,
        x: Tensor,
        weights: Tensor,
        bias: Tensor | None = None,
        residual: Tensor | None = None,
        first_weights: Tensor | None = None,
        first_bias: Tensor | None = None,
    ) -> Tensor:
        return Tensor(self.layer.infer(self.first.infer(x, first_weights, first_bias), weights, bias).shape)


class RoisOfChannelsLast(_Wrapper, private=True):
    """Roi pooling of NHWC maps with at least a vector of channels. The output keeps its layout."""

    def infer(self, *inputs: Tensor) -> Tensor:
        return Tensor(self.layer.infer(*map(_as_planar, inputs[:-1]), inputs[-1]).shape)


class Activated(_Wrapper, private=True):
    """`activation(layer(a, b, c))`, for a Gemm."""

    activation: Activation

    def infer(self, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
        return Tensor(self.layer.infer(a, b, c).shape)


class Suppressed(_Wrapper, private=True):
    """The MulticlassNMS `layer` on a `head`'s candidates. Their number then stays inside one native walk."""

    head: Op
    has_landmarks: bool

    @property
    def label(self) -> str:
        return f"{self.head.op_name}+{self.layer.op_name}"

    def infer(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.layer.infer(*self.head.infer(*tensors)[: 3 + self.has_landmarks]))

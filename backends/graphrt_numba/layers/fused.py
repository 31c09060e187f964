"""Private layers, which this backend's passes put in."""

from graphrt import Node, Op, Tensor, backend, ops
from graphrt.passes.nodes import required_input
from graphrt_numba.layers.pieces import Join


def is_depthwise(op: Op, weights: Tensor) -> bool:
    return isinstance(op, ops.Conv) and op.group > 1 and weights.shape[:2] == (op.group, 1)


class ChannelsLast(backend.ChannelsLast, private=True):
    def takes_residual(self, node: Node) -> bool:
        """The depthwise kernels take none, and a ConvTranspose's phases are not laid out like its output."""
        return isinstance(self.layer, ops.Conv) and not is_depthwise(self.layer, required_input(node, "weights"))


class ConvOfPieces(ChannelsLast, private=True):
    """A 1x1 Conv of `join(*sources)`, which reads the pieces where they lie. `x` is the first source again."""

    join: Join

    def as_layer_sees(self, x: Tensor) -> Tensor:
        return super().as_layer_sees(self.join.infer(x))

    def infer(
        self,
        x: Tensor,
        weights: Tensor | None = None,
        bias: Tensor | None = None,
        residual: Tensor | None = None,
        *sources: Tensor,
    ) -> Tensor:
        return super().infer(x, weights, bias)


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

"""Private layers, which this backend's passes put in."""

from collections.abc import Sequence
from typing import NamedTuple

from graphrt import Node, Op, Tensor, backend, ops
from graphrt.op import Site
from graphrt.passes.nodes import required_input
from graphrt_numba.layers.pieces import Join


def is_depthwise(op: Op, weights: Tensor) -> bool:
    return isinstance(op, ops.Conv) and op.group > 1 and weights.shape[:2] == (op.group, 1)


class Rounding(NamedTuple):
    """A value of channel c becomes a level from 0 to 255, `round(value / scales[c]) + zero_levels[c]`.

    The layer then meets `(level - zero_level) * step`.
    """

    scales: tuple[float, ...]
    zero_levels: tuple[int, ...]
    step: float
    zero_level: int

    def of_channels(self, positions: Sequence[int]) -> "Rounding":
        scales = tuple(self.scales[position] for position in positions)
        return self._replace(scales=scales, zero_levels=tuple(self.zero_levels[position] for position in positions))


class ChannelsLast(backend.ChannelsLast, private=True):
    rounding: Rounding | None = None
    """What a dense Conv with 8-bit weights first does to `x`. `quantized/rounding.py` sets it."""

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


class Link(NamedTuple):
    """A layer of a `Chain`."""

    op: ChannelsLast
    positions: tuple[int | None, ...]
    """Where its inputs are among the chain's. None for one that is left out, and for an `x` from the layer before."""


class Chain(Op, private=True):
    """Layers of which each reads the one before."""

    links: Sequence[Link]

    @property
    def label(self) -> str:
        return self.links[0].op.label

    def layers(self, inputs: Sequence[Tensor]) -> list[Node]:
        """The nodes that this one stands for. They are in no graph."""
        nodes: list[Node] = []
        for op, positions in self.links:
            own = [None if position is None else inputs[position] for position in positions]
            if nodes:
                own[0] = nodes[-1].outputs[0]
            nodes.append(Node(op, own, Site(None)))
        return nodes

    def infer(self, *inputs: Tensor) -> Tensor:
        return Tensor(self.layers(inputs)[-1].outputs[0].shape)


class ActivatedGemm(backend.ActivatedGemm, private=True):
    pass

"""Describes a map by where its channels come from, whatever Splits, Slices, Gathers and Concats brought them there.

Take two NHWC maps `a` and `b` of four channels each. They are concatenated and shuffled, and the second half is taken:

    Concat     a0 a1 a2 a3 b0 b1 b2 b3
    Gather     a0 b0 a1 b1 a2 b2 a3 b3
    Split                  a2 b2 a3 b3

`a` and `b` are the *sources*. A *piece* is a run of adjacent channels of one source, so this result has four pieces of
one channel. In *stored order* it would be `a2 a3 b2 b3`, which is two pieces of two.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple, TypeAlias

from graphrt import Node, Op, Tensor, ops
from graphrt.passes.nodes import values_of
from graphrt.tensor import FLOAT

CHANNEL_AXIS = 3

Channel: TypeAlias = tuple[Tensor, int]
"""A source, and a position along its channels."""


class Piece(NamedTuple):
    source: int
    """Its position among the node's sources."""
    first: int
    channels: int


class Join(Op, private=True):
    """The map whose channels are these pieces of the sources."""

    pieces: Sequence[Piece]

    @property
    def label(self) -> str:
        return "Concat" if any(piece.source for piece in self.pieces) else "Gather"

    def infer(self, *sources: Tensor) -> Tensor:
        return Tensor((*sources[0].shape[:CHANNEL_AXIS], sum(piece.channels for piece in self.pieces)))


def is_map(tensor: Tensor) -> bool:
    """Whether it is of the kind that a Join reads and writes."""
    return tensor.rank == 4 and tensor.dtype == FLOAT and tensor.is_static and tensor.nbytes > 0


def own_channels(source: Tensor) -> list[Channel]:
    return [(source, position) for position in range(source.sizes[CHANNEL_AXIS])]


def channels_of(x: Tensor) -> list[Channel]:
    """Those that it was joined from, or else its own."""
    if x.node is None or not isinstance(x.node.op, Join):
        return own_channels(x)
    sources = x.node.operands
    pieces = x.node.op.pieces
    return [(sources[source], first + step) for source, first, channels in pieces for step in range(channels)]


def _piece_starts(channels: Sequence[Channel]) -> list[int]:
    expected = [None, *((source, position + 1) for source, position in channels)]
    return [at for at, channel in enumerate(channels) if channel != expected[at]]


def joined(channels: Sequence[Channel]) -> Tensor:
    """The map of these channels: a Join, unless they are just a source."""
    sources: dict[Tensor, int] = {}
    starts = _piece_starts(channels)
    pieces = []
    for start, stop in zip(starts, [*starts[1:], len(channels)]):
        source, first = channels[start]
        pieces.append(Piece(sources.setdefault(source, len(sources)), first, stop - start))
    first_source = channels[0][0]
    if pieces == [Piece(0, 0, first_source.sizes[CHANNEL_AXIS])]:
        return first_source
    return Join(pieces=pieces)(*sources)


def stored_order(channels: Sequence[Channel]) -> list[int]:
    """The positions in `channels`, sorted by source and position there if that gives fewer pieces."""
    ranks = {source: rank for rank, source in enumerate(dict(channels))}
    keys = [(ranks[source], position) for source, position in channels]
    given = list(range(len(channels)))
    order = sorted(given, key=keys.__getitem__)
    if order == given:
        return given
    # Sorting would take apart a piece that is there twice.
    return order if len(_piece_starts([channels[at] for at in order])) < len(_piece_starts(channels)) else given


def moves_channels(node: Node) -> bool:
    """Whether the node only selects or joins channels of maps, in a way that is known now."""
    op = node.op
    if not isinstance(op, ops.Concat | ops.Split | ops.Slice | ops.Gather) or not all(map(is_map, node.outputs)):
        return False
    if isinstance(op, ops.Concat):
        return op.axis % 4 == CHANNEL_AXIS and all(map(is_map, node.operands))
    x, *settings = node.operands
    if not is_map(x) or any(tensor.value is None for tensor in settings):
        return False
    if isinstance(op, ops.Slice):
        return _ranges(op, node)[:CHANNEL_AXIS] == [range(size) for size in x.sizes[:CHANNEL_AXIS]]
    if op.axis % 4 != CHANNEL_AXIS:
        return False
    if isinstance(op, ops.Split):
        return True
    size = x.sizes[CHANNEL_AXIS]
    return all(-size <= index < size for index in values_of(node, "indices"))  # The run reports any other.


def moved_channels(node: Node, known: Mapping[Tensor, list[Channel]]) -> dict[Tensor, list[Channel]]:
    """Those of each output of a node that `moves_channels`. An input whose channels are not `known` is a source."""
    inputs = node.operands if isinstance(node.op, ops.Concat) else node.operands[:1]
    channels = [channel for x in inputs for channel in known.get(x) or channels_of(x)]
    if isinstance(node.op, ops.Concat | ops.Split):
        starts = accumulate((y.sizes[CHANNEL_AXIS] for y in node.outputs), initial=0)
        return {y: channels[start : start + y.sizes[CHANNEL_AXIS]] for y, start in zip(node.outputs, starts)}
    taken = _ranges(node.op, node)[CHANNEL_AXIS] if isinstance(node.op, ops.Slice) else values_of(node, "indices")
    return {node.outputs[0]: [channels[position] for position in taken]}


def _ranges(op: ops.Slice, node: Node) -> list[range]:
    settings = [values_of(node, name) for name in op.value_inputs]
    return op.ranges(node.operands[0].sizes, *settings)

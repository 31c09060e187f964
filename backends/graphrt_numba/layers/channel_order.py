"""Replaces the Splits, Slices, Gathers and Concats around convolutions by Joins of a few long pieces.

`pieces.py` explains the terms. Two things make the pieces long, or the Join needless:

- A dense Conv can take its channels in any order, if its weights do. So it reads them in stored order. A depthwise
  layer, a pool or an activation on the way hands that order on.
- A Conv can write its channels in any order. So those that go to the same readers are put side by side.

A Join that is left is one copy. `read_pieces` later drops those that only 1x1 layers read.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple, cast

from graphrt import Graph, Node, Tensor
from graphrt.backend.layout import ELEMENTWISE
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt_numba.layers.fused import ChannelsLast
from graphrt_numba.layers.pieces import (
    Channel,
    joined,
    moved_channels,
    moves_channels,
    own_channels,
    stored_order,
)
from graphrt_numba.layers.reordering import channelwise_input, is_dense, on_channels, with_depth, with_filters


def join_channels(graph: Graph, is_mine: Callable[[Node], bool]) -> Graph:
    if not any(map(moves_channels, graph.nodes)):
        return graph
    survey = _Survey(graph, is_mine)
    return rewrite(graph, _Rules(graph, survey)) if survey.moves else graph


class _Reordered(NamedTuple):
    """Channel i of `stored` is channel `order[i]` of the map that it stands for."""

    stored: Tensor
    order: list[int]


class _Survey:
    """Who reads which channels, in the graph as it was given."""

    def __init__(self, graph: Graph, is_mine: Callable[[Node], bool]) -> None:
        self._is_mine = is_mine
        self.moves: set[Node] = set()
        """The nodes that move channels towards a layer. Any other may be moving what are no channels at all."""
        self._readers: dict[Tensor, list[Node]] = defaultdict(list)
        self._outputs = set(graph.outputs.values())
        self._needed_in_order = set(self._outputs)
        """The tensors whose channels cannot be taken in another order, here or further on."""
        for node in reversed(graph.nodes):
            self._note_reader(node)

        self._channels: dict[Tensor, list[Channel]] = {}
        self._users: dict[Channel, list[Tensor]] = defaultdict(list)
        """For each channel of a source: the maps that it is moved into for a layer to read."""
        for node in filter(self.moves.__contains__, graph.nodes):
            self._note_move(node)

    def _note_reader(self, node: Node) -> None:
        is_free = self._needed_in_order.isdisjoint(node.outputs)
        in_any_order: list[Tensor | None] = []
        if moves_channels(node) and (is_free or any(map(self._reaches_a_layer, node.outputs))) and self._is_mine(node):
            self.moves.add(node)
            in_any_order += node.operands if is_free else []
        elif is_dense(node) and isinstance(node.op, ChannelsLast) and not node.op.planar_input:
            in_any_order.append(node.operands[0])
        elif is_free and (x := channelwise_input(node)) and self._is_mine(node):
            in_any_order.append(x)
        for tensor in node.operands:
            self._readers[tensor].append(node)
            if tensor not in in_any_order:
                self._needed_in_order.add(tensor)

    def _reaches_a_layer(self, x: Tensor) -> bool:
        return any(
            node in self.moves or (isinstance(node.op, ChannelsLast) and not node.op.planar_input)
            for node in self._readers[x]
        )

    def _is_only_moved(self, x: Tensor) -> bool:
        return x not in self._outputs and self.moves.issuperset(self._readers[x])

    def _note_move(self, node: Node) -> None:
        for y, channels in moved_channels(node, self._channels).items():
            self._channels[y] = channels
            if not self._is_only_moved(y):
                for channel in channels:
                    self._users[channel].append(y)

    def is_needed_as_it_is(self, y: Tensor) -> bool:
        """Whether `y` has to be a map, with its channels in the given order."""
        return y in self._needed_in_order and not self._is_only_moved(y)

    def better_order(self, y: Tensor) -> list[int] | None:
        """In which to write the channels of `y`, if another than the given one is both better and possible."""
        if y in self._needed_in_order or not self._is_only_moved(y) or not self._comes_from_a_conv(y):
            return None
        by_users: dict[tuple[Tensor, ...], list[int]] = defaultdict(list)
        for position, channel in enumerate(own_channels(y)):
            by_users[tuple(self._users[channel])].append(position)
        order = [position for positions in by_users.values() for position in positions]
        return None if order == sorted(order) else order

    def _comes_from_a_conv(self, y: Tensor) -> bool:
        """Whether a dense Conv makes `y`, perhaps through elementwise ops, and makes nothing else."""
        node = y.node
        while node and isinstance(node.op, ELEMENTWISE) and self._is_mine(node):
            x = channelwise_input(node)
            if x is None or x in self._outputs or set(self._readers[x]) != {node}:
                return False
            node = x.node
        return node is not None and is_dense(node)


class _Rules:
    """Where channels can come in any order, a node is only noted and left as it is. Its readers go round it."""

    def __init__(self, graph: Graph, survey: _Survey) -> None:
        self._survey = survey
        self._originals = {name: node for node, name in graph.node_names.items()}
        self._channels: dict[Tensor, list[Channel]] = {}
        """Where those of the noted nodes' outputs are to be found."""
        self._as_stored: dict[Tensor, _Reordered] = {}

    def __call__(self, node: Node, read_once: ReadOnce) -> Replacement:
        survey = self._survey
        original = self._originals[node.name]
        if original in survey.moves:
            self._channels.update(moved_channels(node, self._channels))
            is_needed = map(survey.is_needed_as_it_is, original.outputs)
            return [joined(self._channels[y]) if needed else y for y, needed in zip(node.outputs, is_needed)]

        y = self._reading_stored_order(node)
        if better_order := survey.better_order(original.outputs[0]):
            self._note(y, _written_in(better_order, y))
        return None if y is node.outputs[0] else y

    def _reading_stored_order(self, node: Node) -> Tensor:
        """The node's output. If its input was noted, a dense Conv is made anew, and any other node is noted too."""
        y = node.outputs[0]
        x = next((x for x in node.operands if x in self._channels), None)
        if x is None:
            return y
        stored, order = self._in_stored_order(x)
        if is_dense(node):
            return with_depth(node, stored, order).outputs[0]
        self._note(y, _Reordered(on_channels(node, stored, order), order))
        return y

    def _in_stored_order(self, x: Tensor) -> _Reordered:
        if x not in self._as_stored:
            channels = self._channels[x]
            order = stored_order(channels)
            self._as_stored[x] = _Reordered(joined([channels[position] for position in order]), order)
        return self._as_stored[x]

    def _note(self, y: Tensor, reordered: _Reordered) -> None:
        by_position = dict(zip(reordered.order, own_channels(reordered.stored)))
        self._channels[y] = [by_position[position] for position in range(len(by_position))]


def _written_in(order: list[int], y: Tensor) -> _Reordered:
    """`y` again, from a Conv and the elementwise ops after it that have their channels in this order."""
    chain = [cast(Node, y.node)]
    while x := channelwise_input(chain[0]):
        chain.insert(0, cast(Node, x.node))
    conv, *elementwise = chain
    stored = with_filters(conv, conv.operands[0], order)
    for node in elementwise:
        stored = on_channels(node, stored, order)
    return _Reordered(stored, order)

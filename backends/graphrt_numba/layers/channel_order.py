"""Replaces the Splits, Slices, Gathers and Concats around convolutions by Joins of a few long pieces.

`pieces.py` explains the terms. Three things make the pieces long, or the Join needless:

- A dense Conv can take its channels in any order, if its weights do. So it reads them in stored order. A depthwise
  layer, a pool or an activation on the way hands that order on.
- A Conv can write its channels in any order. So those that go to the same readers are put side by side.
- A 1x1 Conv whose output is cut up becomes one Conv for each part that has to be a map of its own.

A Join that is left is one copy. `read_pieces` later drops those that only 1x1 layers read.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import cast

from graphrt import Graph, Node, Tensor
from graphrt.backend.layout import ELEMENTWISE
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt_numba.layers import methods
from graphrt_numba.layers.fused import ChannelsLast
from graphrt_numba.layers.pieces import (
    CHANNEL_AXIS,
    Channel,
    Join,
    channels_of,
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


class _Survey:
    """Who reads which channels, in the graph as it was given."""

    def __init__(self, graph: Graph, is_mine: Callable[[Node], bool]) -> None:
        self._is_mine = is_mine
        self.moves: set[Node] = set()
        """The nodes that move channels towards a layer. Any other may be moving what are no channels at all."""
        self._readers: dict[Tensor, list[Node]] = defaultdict(list)
        self._outputs = set(graph.outputs.values())
        self.needed_in_order = set(self._outputs)
        """The tensors whose channels cannot be taken in another order, here or further on."""
        for node in reversed(graph.nodes):
            self._note_reader(node)

        self._channels: dict[Tensor, list[Channel]] = {}
        self._uses: dict[Tensor, dict[Tensor, list[int]]] = defaultdict(lambda: defaultdict(list))
        """For each source: the maps made from it that are not just moved on, and the channels that each takes."""
        for node in filter(self.moves.__contains__, graph.nodes):
            self._note_move(node)

    def _note_reader(self, node: Node) -> None:
        is_free = self.needed_in_order.isdisjoint(node.outputs)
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
                self.needed_in_order.add(tensor)

    def _reaches_a_layer(self, x: Tensor) -> bool:
        return any(
            node in self.moves or (isinstance(node.op, ChannelsLast) and not node.op.planar_input)
            for node in self._readers[x]
        )

    def _layers_reading(self, x: Tensor) -> list[Node]:
        return [node for node in self._readers[x] if node not in self.moves]

    def _note_move(self, node: Node) -> None:
        moved = moved_channels(node, lambda x: self._channels.get(x) or own_channels(x))
        for y, channels in zip(node.outputs, moved):
            self._channels[y] = channels
            if y in self._outputs or self._layers_reading(y):
                for source, position in channels:
                    self._uses[source][y].append(position)

    def best_parts(self, source: Tensor) -> list[list[int]] | None:
        """The maps in which the source's channels would best be written, if not as they are."""
        uses = self._uses.get(source)
        if not uses or source in self._outputs or self._layers_reading(source):
            return None
        conv = self._conv_behind(source)
        if conv is None:
            return None
        users: list[tuple[Tensor, ...]] = [()] * source.sizes[CHANNEL_AXIS]
        for y, positions in uses.items():
            for position in positions:
                users[position] += (y,)
        groups: dict[tuple[Tensor, ...], list[int]] = defaultdict(list)
        for position, its_users in enumerate(users):
            groups[its_users].append(position)

        parts = list(groups.values())
        spares_a_copy = any(self._is_copy_of(y, positions) and positions in parts for y, positions in uses.items())
        if spares_a_copy and len(parts) > 1 and methods.splits_filters(conv, [len(part) for part in parts]):
            return parts
        order = [position for part in parts for position in part]
        return None if source in self.needed_in_order or order == sorted(order) else [order]

    def _is_copy_of(self, y: Tensor, positions: list[int]) -> bool:
        """Whether `y` has no other channels than these, and has to be a map of its own."""
        reads_pieces = all(map(methods.is_pointwise, self._layers_reading(y)))
        return len(positions) == y.sizes[CHANNEL_AXIS] and (y in self._outputs or not reads_pieces)

    def _conv_behind(self, x: Tensor) -> Node | None:
        """The dense Conv that makes `x`, perhaps through elementwise ops, and makes nothing else."""
        node = x.node
        while node and isinstance(node.op, ELEMENTWISE) and self._is_mine(node):
            before = channelwise_input(node)
            if before is None or before in self._outputs or set(self._readers[before]) != {node}:
                return None
            node = before.node
        return node if node and is_dense(node) else None


class _Rules:
    """Each result has the channels of the tensor that it replaces, in the same order. A Join may be what orders them.

    The next layer looks through that Join, so that it is never computed.
    """

    def __init__(self, graph: Graph, survey: _Survey) -> None:
        self._survey = survey
        self._originals = {name: node for node, name in graph.node_names.items()}
        self._as_stored: dict[Tensor, tuple[Tensor, list[int]]] = {}

    def __call__(self, node: Node, read_once: ReadOnce) -> Replacement:
        survey = self._survey
        original = self._originals[node.name]
        if original in survey.moves:
            return [joined(channels) for channels in moved_channels(node, channels_of)]
        y = self._in_stored_order(node, original) or node.outputs[0]
        if parts := survey.best_parts(original.outputs[0]):
            return _written_in(parts, y)
        return None if y is node.outputs[0] else y

    def _in_stored_order(self, node: Node, original: Node) -> Tensor | None:
        """The node's result, from an input that has been spared a reordering."""
        for x, original_x in zip(node.operands, original.operands):
            if not (x.node and isinstance(x.node.op, Join)) or original_x in self._survey.needed_in_order:
                continue
            if x not in self._as_stored:
                channels = channels_of(x)
                order = stored_order(channels)
                self._as_stored[x] = joined([channels[position] for position in order]), order
            stored, order = self._as_stored[x]
            if is_dense(node):
                return with_depth(node, stored, order).outputs[0]
            return _in_given_order([on_channels(node, stored, order)], [order])
        return None


def _written_in(parts: list[list[int]], y: Tensor) -> Tensor:
    """`y` again, from a copy of its Conv and of the elementwise ops after that for each of the parts."""
    chain = [cast(Node, y.node)]
    while before := channelwise_input(chain[0]):
        chain.insert(0, cast(Node, before.node))
    conv, *elementwise = chain
    maps = []
    for positions in parts:
        part = with_filters(conv, positions)
        for node in elementwise:
            part = on_channels(node, part, positions)
        maps.append(part)
    return _in_given_order(maps, parts)


def _in_given_order(maps: list[Tensor], parts: list[list[int]]) -> Tensor:
    """The map whose channels at the positions `parts[i]` are those of `maps[i]`."""
    channels: dict[int, Channel] = {}
    for x, positions in zip(maps, parts):
        channels.update(zip(positions, own_channels(x)))
    return joined([channels[position] for position in range(len(channels))])

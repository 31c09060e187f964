"""Joins layers into chains, which `kernels/chain.py` runs a band of rows at a time, and says where that pays."""

import math
from collections.abc import Callable, Sequence
from itertools import count, pairwise
from typing import NamedTuple, cast

from graphrt import Graph, Node, Tensor, ops
from graphrt.arithmetic import divide_round_up, round_up
from graphrt.backend.params.sliding import convolution_params, pooling_params
from graphrt.ops.convolution import SlidingAxis
from graphrt.passes.nodes import required_input
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt_numba.layers.fused import Chain, ChannelsLast, ConvOfPieces, Link
from graphrt_numba.layers.methods import Method, choose_method, choose_tile, is_pointwise
from graphrt_numba.quantized.kernels.rounded import TILE_PIXELS

_SMALLEST_MAP = 5_000
"""In floats, like all these sizes. Before a 1x1 layer a chain computes nothing twice, and saves threads a barrier."""
_SMALLEST_MAP_UNDER_A_WINDOW = 1_000_000
"""Rows must be kept for the next window, which costs more than it saves while a map fits the last-level cache."""
_MOST_OVERLAPPING_WINDOWS = 2
"""Each makes the layers before it compute more rows twice."""
_MOST_HELD = 150_000
"""About a second-level cache."""

_BAND_FLOATS = 32_000
"""For all maps between a chain's layers together. Other sizes near it gain a network 2% at most."""
_BAND_OVERHEAD_FLOATS = 1_000
"""Starting a band takes as long as computing so many outputs."""

_FEWEST_ROWS_PER_THREAD = 4
_STRIP_ROWS = 64
"""Enough for the rows at its ends not to matter."""


class Layer(NamedTuple):
    """What a chain needs to know of a node."""

    node: Node
    method: Method | None
    """None for pooling."""
    down: SlidingAxis
    rows: int
    """Of the output, counted through the batch."""
    pixels: int
    """In an output row."""
    channels: int
    """Of the output."""

    @property
    def is_dense(self) -> bool:
        return self.method in (Method.TILES, Method.ROUNDED)

    @property
    def tile_pixels(self) -> int:
        """How many it computes at once, through the ends of rows."""
        if self.method is Method.TILES:
            return choose_tile(self.channels).rows
        return TILE_PIXELS if self.method is Method.ROUNDED else 1

    @property
    def row_floats(self) -> int:
        return self.pixels * self.channels

    @property
    def shared_rows(self) -> int:
        """The input rows that are under the windows of both an output row and the next."""
        return max(0, (self.down.kernel - 1) * self.down.dilation + 1 - self.down.stride)


def as_layer(node: Node) -> Layer | None:
    """None unless its kernel can compute any range of rows by itself."""
    op = node.op
    if not isinstance(op, ChannelsLast) or not all(x.is_static and x.nbytes for x in (*node.operands, *node.outputs)):
        return None
    images, height, width, channels = node.outputs[0].sizes
    if height == 1:
        return None  # It has no bands, and may be a global pool, which has a way of its own.
    if isinstance(op.layer, ops.MaxPool | ops.AveragePool):
        return Layer(node, None, pooling_params(op, node).down, images * height, width, channels)
    if not isinstance(op.layer, ops.Conv):
        return None
    conv = convolution_params(op, node)
    method = choose_method(conv, op)
    if method not in (Method.TILES, Method.ROUNDED, Method.DEPTHWISE, Method.DEPTHWISE_STAGED):
        return None
    return Layer(node, method, conv.down, images * height, width, channels)


def layers_of(node: Node) -> list[Layer]:
    """Those of a Chain, or the node itself if it could start one."""
    nodes = node.op.layers(node.operands) if isinstance(node.op, Chain) else [node]
    return [layer for layer in map(as_layer, nodes) if layer]


def chain_layers(graph: Graph, is_mine: Callable[[Node], bool]) -> Graph:
    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        layer = as_layer(node)
        if layer is None or isinstance(node.op, ConvOfPieces) or not is_mine(node):
            return None
        between = required_input(node, "x")
        if between.node is None or not read_once(between) or not is_mine(between.node):
            return None
        earlier = layers_of(between.node)
        if not earlier or not _pays_to_join(earlier, layer):
            return None
        return _joined(between.node, node).outputs

    return rewrite(graph, rule) if any(isinstance(node.op, ChannelsLast) for node in graph.nodes) else graph


def _joined(first: Node, second: Node) -> Node:
    """`first` may be a Chain already."""
    inputs: list[Tensor] = []

    def link(node: Node, own_inputs: Sequence[Tensor | None]) -> Link:
        numbers = count(len(inputs))
        inputs.extend(tensor for tensor in own_inputs if tensor is not None)
        positions = tuple(None if tensor is None else next(numbers) for tensor in own_inputs)
        return Link(cast(ChannelsLast, node.op), positions)

    if isinstance(first.op, Chain):
        inputs += first.operands
        links = [*first.op.links]
    else:
        links = [link(first, first.inputs)]
    links.append(link(second, [None, *second.inputs[1:]]))
    return Node(Chain(links=links), inputs, second.site)


def _pays_to_join(earlier: Sequence[Layer], layer: Layer) -> bool:
    before = earlier[-1]
    floats_between = before.rows * before.row_floats
    if layer.is_dense:
        # A larger window may need a padded copy of the whole map, and two dense layers are not short of data.
        return is_pointwise(layer.node) and not before.is_dense and floats_between >= _SMALLEST_MAP
    layers = [*earlier, layer]
    if sum(each.shared_rows > 0 for each in layers[1:]) > _MOST_OVERLAPPING_WINDOWS:
        return False
    return floats_between >= _SMALLEST_MAP_UNDER_A_WINDOW and _floats_held(layers) <= _MOST_HELD


def _floats_held(layers: Sequence[Layer]) -> int:
    """About: the weights, and the rows that each layer reads and writes at a time."""
    weights = [layer.node.input("weights") for layer in layers]
    held = sum(layer.row_floats * (reader.down.kernel + reader.shared_rows) for layer, reader in pairwise(layers))
    return held + sum(math.prod(tensor.sizes) for tensor in weights if tensor)


def has_rows_for_all(layers: Sequence[Layer], threads: int) -> bool:
    """If not, the layers run one after another, since their kernels can cut the work finer than into rows."""
    return layers[-1].rows >= _FEWEST_ROWS_PER_THREAD * threads


def choose_band_rows(layers: Sequence[Layer], threads: int) -> list[int]:
    """For each layer. One that a 1x1 layer follows has the same bands as that."""
    most_floats = _BAND_FLOATS // (len(layers) - 1)
    band_rows = [_cheapest_band(layers[-1], most_floats, threads)]
    for layer, reader in reversed(list(pairwise(layers))):
        band_rows.insert(0, band_rows[0] if reader.is_dense else _cheapest_band(layer, most_floats, 1))
    return band_rows


def _cheapest_band(layer: Layer, most_floats: int, threads: int) -> int:
    """Weighs a last tile that is partly empty, the price of a band, and threads that get one band fewer."""
    widest = max(layer.channels, required_input(layer.node, "x").sizes[-1] if is_pointwise(layer.node) else 0)
    most_rows = max(1, most_floats // (layer.pixels * widest))

    def cost(rows: int) -> float:
        bands_of_a_thread = divide_round_up(divide_round_up(layer.rows, rows), threads)
        share = min(bands_of_a_thread, layer.rows / rows)
        return share * (round_up(rows * layer.pixels, layer.tile_pixels) * layer.channels + _BAND_OVERHEAD_FLOATS)

    return min(range(1, min(most_rows, layer.rows) + 1), key=cost)


def choose_strips(layers: Sequence[Layer], bands: int, threads: int) -> int:
    """Into how many the last layer's bands are cut. Rows at the ends of a strip may be computed or staged twice."""
    if not any(layer.shared_rows for layer in layers[1:]) and layers[0].method is not Method.DEPTHWISE_STAGED:
        return bands
    return min(bands, threads * max(1, layers[-1].rows // (threads * _STRIP_ROWS)))

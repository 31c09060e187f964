"""Computes a head's boxes, keypoints and mask coefficients only at the cells whose scores pass its threshold.

`needs.py` finds the nodes for which that is enough. Of those, the convolutions and the softmax over a box's bins are
replaced. The others cost little, and still do all cells.
"""

import math
from collections.abc import Callable
from typing import cast

from graphrt import Graph, Node, Tensor, ops
from graphrt.backend.layout import nlc_behind
from graphrt.backend.params.elementwise import Activation
from graphrt.ops.heads import HEADS, Head
from graphrt.passes.nodes import rebuilt, required_input
from graphrt.passes.rewrite import replaced
from graphrt_numba.detection.fused import AtCells, BinMeansAtCells, PassingCells
from graphrt_numba.detection.needs import Need, as_layer_of_cells, needs_of_nodes, same_size_convolution
from graphrt_numba.layers.fused import ChannelsLast

_FEWEST_PRODUCTS_PER_CELL = 2000
"""With less to save than this, listing the cells and clearing the others would cost as much."""


def convolve_at_passing_cells(graph: Graph, is_mine: Callable[[Node], bool]) -> Graph:
    heads = [node for node in graph.nodes if isinstance(node.op, HEADS)]
    if len(heads) != 1 or not is_mine(heads[0]):
        return graph
    needs = needs_of_nodes(graph, heads[0], is_mine)
    layers = {node: need for node, need in needs.items() if as_layer_of_cells(node, need)}
    passing = {scores: _passing(heads[0], scores) for scores in dict.fromkeys(need.scores for need in needs.values())}
    products = sum(need.cells * math.prod(required_input(node, "weights").sizes) for node, need in layers.items())
    if products <= _FEWEST_PRODUCTS_PER_CELL * sum(marks.sizes[1] for marks in passing.values()):
        return graph

    # Not by `rewrite`, which would reach a box's layers before the scores that they must now wait for.
    read_whole = {x for node in graph.nodes if node not in layers for x in node.operands}
    new: dict[Tensor, Tensor] = {}
    for old in graph.nodes:
        node = old.with_inputs(replaced(old.inputs, new)) if any(x in new for x in old.operands) else old
        need = needs.get(old)
        if need and old in layers:
            layer = cast(ChannelsLast, old.op)
            op = AtCells(layer=layer, first_cell=need.first, reach=need.reach, clears=old.outputs[0] in read_whole)
            node = rebuilt(node, op, passing=passing[need.scores])
        elif need and (rows := _rows_of_bins(node, need, is_mine)):
            inputs = [rows, required_input(node, "weights"), passing[need.scores]]
            node = Node(BinMeansAtCells(first_cell=need.first), inputs, node.site)
        if node is not old:
            for before, after in zip(old.outputs, node.outputs):
                after.name = before.name
                new[before] = after
    return Graph({name: new.get(y, y) for name, y in graph.outputs.items()}, inputs=list(graph.inputs.values()))


def _passing(head: Node, scores: Tensor) -> Tensor:
    decoder = cast(Head, head.op)
    op = PassingCells(threshold=decoder.score_threshold, logits=decoder.scores == "logits")
    return op.named(f"{head.name}:passing")(scores)


def _rows_of_bins(node: Node, need: Need, is_mine: Callable[[Node], bool]) -> Tensor | None:
    """`[N, cells, sides * bins]`, if the node is the 1x1 Conv that weighs the softmax of those rows' bins."""
    conv = same_size_convolution(node)
    if conv is None or conv.area * conv.filters != 1 or len(node.operands) > 2 or conv.activation != Activation():
        return None
    if cast(ChannelsLast, node.op).rounding:
        return None
    x = node.operands[0]
    images, sides, cells, _ = node.outputs[0].sizes
    if (need.cells, need.step, need.reach) != (cells, 1, 0):
        return None
    # Where the images, sides, cells and bins are in `x`, which goes back through the graph.
    # It must meet one Softmax, along the bins, and end at a Reshape to [images, sides, bins, cells].
    axes = [0, 2, 3, 1] if conv.planar_input else [0, 1, 2, 3]
    softmax_axes = []
    while x.node and isinstance(x.node.op, ops.Transpose | ops.Softmax) and is_mine(x.node):
        if isinstance(x.node.op, ops.Transpose):
            axes = [x.node.op.order(4)[axis] for axis in axes]
        else:
            softmax_axes.append(axes.index(x.node.op.axis % 4))
        x = x.node.operands[0]
    if softmax_axes != [3] or axes != [0, 1, 3, 2] or not (x.node and isinstance(x.node.op, ops.Reshape)):
        return None
    columns = x.node.operands[0]
    return nlc_behind(columns) if columns.shape == (images, sides * conv.channels, cells) else None

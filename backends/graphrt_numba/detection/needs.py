"""Which tensors are needed only at the cells whose scores pass a head's threshold.

A head reads nothing else of the other cells. That *need* is followed backwards from the head, as here in a YOLOv8:

    head  <-  decoding  <-  Concat of levels  <-  1x1 Conv  <-  3x3 Conv  <-  3x3 Conv  <-  the neck's map
              the passing cells                   the same      the same      within 1      all, for the scores too

It goes through each node that keeps the cells apart, and ends at a tensor that anything else reads.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

from graphrt import Graph, Node, Tensor, ops
from graphrt.backend.layout import ELEMENTWISE
from graphrt.backend.params.sliding import ConvolutionParams, convolution_params
from graphrt.ops.heads import Head
from graphrt.passes.nodes import VIEWS, required_input
from graphrt.tensor import FLOAT
from graphrt_numba.layers.fused import ChannelsLast


class Need(NamedTuple):
    """Element i of an image's tensor is needed if cell `first + i // step % cells` of `scores` passes."""

    scores: Tensor
    first: int
    cells: int
    step: int
    reach: int = 0
    """Or a cell so near to it. Only a map that a convolution reads has a reach."""


_Needs = dict[Tensor, Need | None]
"""None is for a tensor of which all is needed."""


def needs_of_nodes(graph: Graph, head: Node, is_mine: Callable[[Node], bool]) -> dict[Node, Need]:
    """For each node of whose output only some cells are needed."""
    if not all(map(_is_plain, head.operands)):
        return {}
    needs: _Needs = dict.fromkeys(graph.outputs.values())
    found = {}
    for node in reversed(graph.nodes):
        of_inputs = _head_needs(head) if node is head else {}
        need = _need_of_outputs(node, needs)
        if need and is_mine(node):
            found[node] = need
            if conv := as_layer_of_cells(node, need):
                of_inputs = {0: _widened(need, conv)}
            elif not need.reach:
                of_inputs = _passed_back(node, need)
        for position, x in enumerate(node.operands):
            asked = of_inputs.get(position)
            needs[x] = _united(needs.get(x, asked), asked)
    return found


def _is_plain(x: Tensor) -> bool:
    return x.is_static and x.nbytes > 0 and x.dtype == FLOAT and x.rank >= 3


def _head_needs(head: Node) -> dict[int, Need]:
    """By the inputs' positions. Each level's scores must have a tensor to themselves."""
    op = cast(Head, head.op)
    gate = "objectness" if "objectness" in "+".join(op.contents) else "classes"
    background_passes_all = gate == "classes" and op.background_label >= 0
    if op.layout != "NHWC" or gate not in op.contents or background_passes_all:
        return {}
    needs = {}
    for position, x in enumerate(head.operands):
        place_in_level = position % len(op.contents)
        scores = head.operands[position - place_in_level + op.contents.index(gate)]
        if x is not scores and x.sizes[:-1] == scores.sizes[:-1]:
            needs[position] = Need(scores, first=0, cells=math.prod(x.sizes[1:-1]), step=x.sizes[-1])
    return needs


def _united(one: Need | None, other: Need | None) -> Need | None:
    """What two readers of a tensor need together."""
    if one is None or other is None or one._replace(reach=other.reach) != other:
        return None
    return one._replace(reach=max(one.reach, other.reach))


def _need_of_outputs(node: Node, needs: _Needs) -> Need | None:
    """That of the first output, if all of a Split's parts are needed at the same cells."""
    need = needs.get(node.outputs[0])
    if need is None or not all(map(_is_plain, node.outputs)):
        return None
    if len(node.outputs) == 1:
        return need
    axis = _axis_of_cells(node.outputs[0], need)
    return need if axis and all(needs.get(y) == _along(y, axis, need) for y in node.outputs) else None


def _axis_of_cells(x: Tensor, need: Need) -> int | None:
    """It is never the first, which has the images."""
    for axis in range(1, x.rank):
        if x.sizes[axis] == need.cells and math.prod(x.sizes[axis + 1 :]) == need.step:
            return axis
    return None


def _along(x: Tensor, axis: int, need: Need) -> Need:
    """The need of a tensor that has the cells along this axis."""
    return need._replace(cells=x.sizes[axis], step=math.prod(x.sizes[axis + 1 :]))


def same_size_convolution(node: Node) -> ConvolutionParams | None:
    op = node.op
    if not (type(op) is ChannelsLast and isinstance(op.layer, ops.Conv)):
        return None
    if not _is_plain(node.operands[0]) or required_input(node, "weights").value is None:
        return None
    conv = convolution_params(op, node)
    keeps_size = all(axis.stride == 1 and axis.out == axis.size for axis in (conv.down, conv.across))
    return conv if keeps_size and conv.groups == 1 and not conv.has_residual else None


def as_layer_of_cells(node: Node, need: Need) -> ConvolutionParams | None:
    """A convolution whose pixels, in and out, are the cells."""
    conv = same_size_convolution(node)
    if conv is None or conv.planar_input:
        return None
    return conv if (need.cells, need.step) == (conv.down.size * conv.across.size, conv.filters) else None


def _widened(need: Need, conv: ConvolutionParams) -> Need:
    """What the convolution needs of its input."""
    beyond = max(max(axis.pad_before, axis.pad_after) for axis in (conv.down, conv.across))
    return need._replace(step=conv.channels, reach=need.reach + beyond)


def _passed_back(node: Node, need: Need) -> dict[int, Need]:
    """What a node needs of its inputs, by their positions. Of those that are left out, it needs all."""
    op = node.op
    x = node.operands[0]
    y = node.outputs[0]
    if isinstance(op, ELEMENTWISE):
        return {position: need for position, operand in enumerate(node.operands) if operand.shape == y.shape}
    if not _is_plain(x) or x.sizes[0] != y.sizes[0]:
        return {}
    if isinstance(op, VIEWS):
        return {0: need}
    axis = _axis_of_cells(y, need)
    if axis is None:
        return {}
    if isinstance(op, ops.Transpose):
        order = op.order(x.rank)
        return {0: _along(x, order[axis], need)} if order[0] == 0 else {}
    if isinstance(op, ops.Concat):
        return _concat_needs(node.operands, axis, need, joins_cells=op.axis % y.rank == axis)
    conv = same_size_convolution(node)
    if conv and conv.area == 1 and axis < 3:  # Such as the one that weighs the bins of a box's sides.
        return {0: _along(x, axis + 1 if conv.planar_input else axis, need)}
    return {0: _along(x, axis, need)} if _leaves_alone(node, axis) else {}


def _concat_needs(parts: Sequence[Tensor], axis: int, need: Need, *, joins_cells: bool) -> dict[int, Need]:
    if not all(map(_is_plain, parts)):
        return {}
    needs = {}
    first = need.first
    for position, part in enumerate(parts):
        needs[position] = _along(part, axis, need)._replace(first=first)
        first += part.sizes[axis] if joins_cells else 0
    return needs


def _leaves_alone(node: Node, axis: int) -> bool:
    """Whether the node neither moves nor mixes the places along this axis, or the images."""
    op = node.op
    y = node.outputs[0]
    if isinstance(op, ops.Softmax):
        return op.axis % y.rank not in (0, axis)
    if isinstance(op, ops.Split | ops.Slice):
        steps = node.input("steps")
        goes_forward = steps is None or (steps.value is not None and bool((steps.value > 0).all()))
        return goes_forward and node.operands[0].sizes[axis] == y.sizes[axis]
    return False

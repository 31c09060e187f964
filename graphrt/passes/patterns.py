"""Finds what exporters write out as several nodes, and puts the one op in its place.

Each finder is given the last node of a possible pattern, and returns the tensor that replaces its output, or None.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from graphrt import ops
from graphrt.graph import Graph
from graphrt.op import Node, Op
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt.passes.shuffles import channel_shuffle
from graphrt.tensor import FLOAT, INT64, Constant, Tensor

_MOST_FOCUSED_CHANNELS = 16
"""With more, Winograd on the original convolution is faster."""


def merge_patterns(graph: Graph, same_owner: Callable[[Node, Node], bool]) -> Graph:
    """A pattern is merged only if its first node, its last and the new one would all go to one backend."""

    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        if not node.operands:
            return None
        for find in _FINDERS:
            merged = find(node)
            if merged is None or merged.node is None:
                continue
            absorbed = [x.node for x in node.operands if x.node and x not in merged.node.operands]
            if all(same_owner(node, other) for other in (merged.node, *absorbed)):
                return merged
        return None

    return rewrite(graph, rule)


def _made_by(tensor: Tensor | None, kind: type[Op]) -> Node | None:
    return tensor.node if tensor and tensor.node and isinstance(tensor.node.op, kind) else None


def _is_number(tensor: Tensor | None, number: float) -> bool:
    """As near as float32 can hold it."""
    value = None if tensor is None else tensor.value
    return value is not None and value.size == 1 and math.isclose(value.item(), number, rel_tol=1e-6)


def _both_orders(node: Node) -> list[tuple[Tensor, Tensor]]:
    a, b = node.operands
    return [(a, b), (b, a)]


def _operand_beside(node: Node, number: float) -> Tensor | None:
    """x, if the node's operands are x and that number, and its result is shaped like x."""
    for x, other in _both_orders(node):
        if _is_number(other, number) and x.rank >= other.rank:
            return x
    return None


def _under_shifted_relu6(gate: Tensor) -> Tensor | None:
    """x, if `gate` is `clip(x + 3, 0, 6)`."""
    clip = _made_by(gate, ops.Clip)
    if clip is None or not (_is_number(clip.input("min"), 0) and _is_number(clip.input("max"), 6)):
        return None
    add = _made_by(clip.operands[0], ops.Add)
    return None if add is None else _operand_beside(add, 3)


def _swish(node: Node) -> Tensor | None:
    """x times a sigmoid or hard sigmoid of x."""
    if not isinstance(node.op, ops.Mul):
        return None
    for x, gate in _both_orders(node):
        if gate.node is None or gate.node.operands[:1] != [x]:
            continue
        op = gate.node.op
        if isinstance(op, ops.Sigmoid):
            return ops.Swish()(x)
        if isinstance(op, ops.HardSigmoid) and math.isclose(op.alpha, 1 / 6, rel_tol=1e-5) and op.beta == 0.5:
            return ops.HardSwish()(x)
    return None


def _spelled_out_hard_sigmoid(node: Node) -> Tensor | None:
    """`clip(x + 3, 0, 6) / 6`, perhaps times x before the division."""
    dividend = None
    if isinstance(node.op, ops.Mul):
        dividend = _operand_beside(node, 1 / 6)
    elif isinstance(node.op, ops.Div) and _operand_beside(node, 6) is node.operands[0]:
        dividend = node.operands[0]
    if dividend is None or dividend.dtype != FLOAT:
        return None
    if x := _under_shifted_relu6(dividend):
        return ops.HardSigmoid(alpha=1 / 6)(x)
    if product := _made_by(dividend, ops.Mul):
        for x, gate in _both_orders(product):
            if _under_shifted_relu6(gate) is x:
                return ops.HardSwish()(x)
    return None


def _padded_convolution(node: Node) -> Tensor | None:
    """A convolution of a map that a Pad has surrounded with zeros."""
    conv = node.op
    if not isinstance(conv, ops.Conv) or conv.auto_pad not in ("NOTSET", "VALID"):
        return None
    pad = _made_by(node.operands[0], ops.Pad)
    if pad is None or pad.op != ops.Pad() or pad.input("axes"):
        return None
    value = pad.input("value")
    pads = pad.operands[1].value
    if pads is None or (value and not _is_number(value, 0)):
        return None
    before_and_after = pads.reshape(2, -1)
    if pads.min() < 0 or before_and_after[:, :2].any():
        return None  # It crops, or pads the batch or the channels.
    total = before_and_after[:, 2:].ravel() + (conv.pads or 0)
    return conv.replace(pads=total, auto_pad="NOTSET")(pad.operands[0], *node.operands[1:])


def _slice_arguments(node: Node | None) -> list[list[int]] | None:
    """The starts, ends, axes and steps of a Slice that has all four as constants."""
    if node is None or not isinstance(node.op, ops.Slice):
        return None
    values = [tensor.value.tolist() for tensor in node.operands[1:] if tensor.value is not None]
    return values if len(values) == 4 else None


def _real_cuts(x: Tensor, arguments: list[list[int]]) -> list[tuple[int, int, int, int]]:
    """A Slice's start, end, axis and step for each axis that it does not keep whole. TFLite lists those too."""
    cuts = []
    for start, end, axis, step in zip(*arguments):
        size = x.shape[axis]
        if not isinstance(size, int) or ops.Slice.taken(size, start, end, step) != range(size):
            cuts.append((start, end, axis, step))
    return cuts


def _double_slice(node: Node) -> Tensor | None:
    """Two Slices along different axes."""
    second = _slice_arguments(node)
    if second is None:
        return None
    source = node.operands[0].node
    first = _slice_arguments(source)
    if source is None or first is None:
        return None
    cuts = [*_real_cuts(source.operands[0], first), *_real_cuts(node.operands[0], second)]
    if not cuts:
        return None
    starts, ends, axes, steps = zip(*cuts)
    if len({axis % node.outputs[0].rank for axis in axes}) < len(axes):
        return None
    return ops.Slice()(source.operands[0], *(Constant(values, INT64) for values in (starts, ends, axes, steps)))


class _Quarter(NamedTuple):
    """All channels of a map at every other row and column, from this first one."""

    source: Tensor
    row: int
    column: int


def _as_quarter(tensor: Tensor) -> _Quarter | None:
    node = tensor.node
    arguments = _slice_arguments(node)
    if node is None or arguments is None or tensor.rank != 4 or not node.operands[0].is_static:
        return None
    x = node.operands[0]
    images, channels, rows, columns = ops.Slice().ranges(x.sizes, *arguments)
    if images != range(x.sizes[0]) or channels != range(x.sizes[1]):
        return None
    if not all(taken.step == 2 and 2 * len(taken) == size for taken, size in zip((rows, columns), x.sizes[2:])):
        return None
    return _Quarter(x, rows.start, columns.start)


def _focus_convolution(node: Node) -> Tensor | None:
    """YOLO's Focus moves each 2 x 2 cell into the channels. Its convolution is one twice as wide of the picture."""
    conv = node.op
    if not isinstance(conv, ops.Conv):
        return None
    concat = _made_by(node.operands[0], ops.Concat)
    if concat is None or concat.op != ops.Concat(axis=1) or len(concat.operands) != 4:
        return None
    quarters = [quarter for quarter in map(_as_quarter, concat.operands) if quarter]
    if len(set(quarters)) < 4 or len({quarter.source for quarter in quarters}) > 1:
        return None
    weights = node.operands[1].value
    is_plain = conv.group == 1 and conv.auto_pad == "NOTSET" and max(conv.dilations, default=1) == 1
    if weights is None or not is_plain or weights.shape[1] > _MOST_FOCUSED_CHANNELS:
        return None

    filters, depth, height, width = weights.shape
    wide = np.empty((filters, depth // 4, 2 * height, 2 * width), FLOAT)
    for quarter, its_weights in zip(quarters, np.split(weights, 4, axis=1)):
        wide[:, :, quarter.row :: 2, quarter.column :: 2] = its_weights
    doubled = ops.Conv(strides=[2 * step for step in conv.strides or (1, 1)], pads=[2 * pad for pad in conv.pads])
    return doubled(quarters[0].source, Constant(wide), *node.operands[2:])


_FINDERS = (_swish, _spelled_out_hard_sigmoid, _padded_convolution, _double_slice, channel_shuffle, _focus_convolution)

"""Finds what exporters write out as several nodes, and puts the one op in its place."""

import math
from collections.abc import Callable

import numpy as np

from graphrt import ops
from graphrt.graph import Graph
from graphrt.op import Node, Op
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt.tensor import FLOAT, INT64, Constant, Tensor


def merge_patterns(graph: Graph, same_owner: Callable[[Node, Node], bool]) -> Graph:
    """A pattern is merged only if its first node, its last and the new one would all go to one backend."""

    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        for find in (_gated, _sixth, _padded, _sliced_twice, _shuffled, _focused):
            y = find(node)
            sources = [
                tensor.node
                for tensor in node.operands
                if tensor.node and y and y.node and tensor not in y.node.operands
            ]
            if y and y.node and all(same_owner(node, other) for other in (y.node, *sources)):
                return y
        return None

    return rewrite(graph, rule)


def _made_by(tensor: Tensor | None, kind: type[Op]) -> Node | None:
    return tensor.node if tensor and tensor.node and isinstance(tensor.node.op, kind) else None


def _is(tensor: Tensor | None, number: float) -> bool:
    value = None if tensor is None else tensor.value
    return value is not None and value.size == 1 and math.isclose(value.item(), number, rel_tol=1e-6)


def _other_than(node: Node | None, number: float) -> Tensor | None:
    """The operand beside that number, if the result is shaped like it."""
    pairs = (node.operands, node.operands[::-1]) if node else ()
    return next((x for x, other in pairs if node and _is(other, number) and x.rank >= other.rank), None)


def _under_relu6(gate: Tensor | None) -> Tensor | None:
    """x, if `gate` is `clip(x + 3, 0, 6)`."""
    clip = _made_by(gate, ops.Clip)
    is_relu6 = clip and _is(clip.input("min"), 0) and _is(clip.input("max"), 6)
    return _other_than(_made_by(clip.operands[0], ops.Add), 3) if clip and is_relu6 else None


def _gated(node: Node) -> Tensor | None:
    """x times a sigmoid or hard sigmoid of x."""
    for x, gate in (node.operands, node.operands[::-1]) if isinstance(node.op, ops.Mul) else ():
        op = gate.node.op if gate.node and gate.node.operands[:1] == [x] else None
        if isinstance(op, ops.Sigmoid):
            return ops.Swish()(x)
        if isinstance(op, ops.HardSigmoid) and math.isclose(op.alpha, 1 / 6, rel_tol=1e-5) and op.beta == 0.5:
            return ops.HardSwish()(x)
    return None


def _sixth(node: Node) -> Tensor | None:
    """`clip(x + 3, 0, 6) / 6`, perhaps times x before the division."""
    whole = _other_than(node, 1 / 6) if isinstance(node.op, ops.Mul) else None
    if isinstance(node.op, ops.Div) and _other_than(node, 6) is node.operands[0]:
        whole = node.operands[0]
    if whole is None or whole.dtype != FLOAT:
        return None
    if x := _under_relu6(whole):
        return ops.HardSigmoid(alpha=1 / 6)(x)
    product = _made_by(whole, ops.Mul)
    pairs = (product.operands, product.operands[::-1]) if product else ()
    return next((ops.HardSwish()(x) for x, gate in pairs if _under_relu6(gate) is x), None)


def _padded(node: Node) -> Tensor | None:
    """A convolution of a map that a Pad has surrounded with zeros."""
    op, pad = node.op, _made_by(node.operands[0], ops.Pad) if node.operands else None
    if not (isinstance(op, ops.Conv) and op.auto_pad in ("NOTSET", "VALID") and pad and pad.op == ops.Pad()):
        return None
    x, pads, value = pad.operands[0], pad.operands[1].value, pad.input("value")
    if (
        pads is None
        or pad.input("axes")
        or (value and not _is(value, 0))
        or pads.min() < 0
        or pads.reshape(2, -1)[:, :2].any()
    ):
        return None
    total = pads.reshape(2, -1)[:, 2:].ravel() + (op.pads or 0)
    return op.replace(pads=total, auto_pad="NOTSET")(x, *node.operands[1:])


def _sliced_twice(node: Node) -> Tensor | None:
    """Two Slices along different axes."""
    first = _made_by(node.operands[0], ops.Slice) if isinstance(node.op, ops.Slice) else None
    if first is None or not all(
        len(n.operands) == 5 and all(t.value is not None for t in n.operands[1:]) for n in (first, node)
    ):
        return None
    joined = [
        np.concatenate([np.asarray(t.value) for t in pair]) for pair in zip(first.operands[1:], node.operands[1:])
    ]
    is_apart = len(set(joined[2] % node.outputs[0].rank)) == len(joined[2])
    return ops.Slice()(first.operands[0], *(Constant(values, INT64) for values in joined)) if is_apart else None


def _shuffled(node: Node) -> Tensor | None:
    """ShuffleNet's channel shuffle, as a Gather that a backend can do in any layout."""
    swap = _made_by(node.operands[0], ops.Transpose) if isinstance(node.op, ops.Reshape) else None
    split = _made_by(swap.operands[0], ops.Reshape) if swap and swap.op == ops.Transpose(perm=(0, 2, 1, 3, 4)) else None
    if split is None or not (split.operands[0].is_static and split.outputs[0].is_static):
        return None
    x, (images, groups, each, *sizes) = split.operands[0], split.outputs[0].sizes
    if not x.shape == node.outputs[0].shape == (images, groups * each, *sizes):
        return None
    return ops.Gather(axis=1)(x, Constant(np.arange(groups * each).reshape(groups, each).T.ravel(), INT64))


def _every_other(tensor: Tensor) -> tuple[Tensor, tuple[int, int]] | None:
    """The map and the first row and column, if this is all its channels at every other row and column."""
    node = tensor.node
    if not (node and isinstance(node.op, ops.Slice) and tensor.rank == 4 and node.operands[0].is_static):
        return None
    values = [None if x is None or x.value is None else x.value.tolist() for x in node.inputs[1:]]
    if len(values) < 4 or None in values:
        return None
    x, (images, channels, rows, columns) = node.operands[0], node.op.ranges(node.operands[0].sizes, *values)
    is_whole = (images, channels) == tuple(map(range, x.sizes[:2]))
    is_half = all(part.step == 2 and 2 * len(part) == size for part, size in zip((rows, columns), x.sizes[2:]))
    return (x, (rows.start, columns.start)) if is_whole and is_half else None


def _focused(node: Node) -> Tensor | None:
    """A convolution of a picture whose 2 x 2 cells were moved into the channels is one twice as wide of the picture."""
    op, concat = node.op, _made_by(node.operands[0], ops.Concat) if node.operands else None
    if not (isinstance(op, ops.Conv) and concat and concat.op == ops.Concat(axis=1) and len(concat.operands) == 4):
        return None
    parts, weights = [part for part in map(_every_other, concat.operands) if part], node.operands[1].value
    if len(set(parts)) < 4 or len({x for x, _ in parts}) > 1 or weights is None:
        return None
    # With more channels, Winograd on the original is faster.
    if op.group > 1 or op.auto_pad != "NOTSET" or max(op.dilations, default=1) > 1 or weights.shape[1] > 16:
        return None
    filters, depth, height, width = weights.shape
    wide = np.empty((filters, depth // 4, 2 * height, 2 * width), FLOAT)
    for (_, (row, column)), some in zip(parts, np.split(weights, 4, axis=1)):
        wide[:, :, row::2, column::2] = some
    doubled = ops.Conv(strides=[2 * step for step in op.strides or (1, 1)], pads=[2 * pad for pad in op.pads])
    return doubled(parts[0][0], Constant(wide), *node.operands[2:])

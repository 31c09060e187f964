"""Folds constant per-channel scales and shifts into the Conv or BatchNormalization before them, or the Conv after."""

import math
from collections.abc import Callable
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from graphrt import ops
from graphrt.graph import Graph
from graphrt.op import Node
from graphrt.passes.dequantized import Dequantized, scaled_constant
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt.tensor import FLOAT, Array, Constant, Tensor

_LARGEST_SCALE = 1e6
_LARGEST_SHIFT = 1e3
"""It covers a picture's mean. A larger one may cancel most digits of `x`, and is then exact only where it was."""


def fold_affine(graph: Graph, may_merge: Callable[[Node, Node], bool]) -> Graph:
    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        if isinstance(node.op, ops.Conv):
            return _with_affines_before(node.op, node, lambda x: read_once(x) and may_merge(cast(Node, x.node), node))
        affine = as_affine(node)
        if affine is None:
            return None
        x, scale, shift = affine
        producer = x.node
        if producer is None or not isinstance(producer.op, ops.Conv | ops.BatchNormalization):
            return None
        source, *parameters = producer.operands
        values = [tensor.value for tensor in parameters if tensor.value is not None]
        is_finite = np.isfinite(scale).all() and np.isfinite(shift).all()
        if len(values) < len(parameters) or not (is_finite and read_once(x) and may_merge(producer, node)):
            return None
        # Both ops take a per-channel factor, then a per-channel term.
        old_factor = parameters[0]
        old_term = values[1] if len(values) > 1 else np.zeros(len(values[0]))
        factor = scaled_constant(old_factor, scale.reshape(-1, *[1] * (old_factor.rank - 1)).astype(FLOAT))
        term = old_term * scale + shift
        return producer.op.named(producer.name)(source, factor, Constant(term), *parameters[2:])

    with np.errstate(all="ignore"):
        return rewrite(graph, rule)


def _with_affines_before(op: ops.Conv, conv: Node, may_absorb: Callable[[Tensor], bool]) -> Tensor | None:
    """The convolution of what comes before a run of scales and shifts, such as those after an activation."""
    x, weights, *bias = conv.operands
    if x.dtype != FLOAT or isinstance(weights, Dequantized) or any(tensor.value is None for tensor in (weights, *bias)):
        return None
    is_padded = any(op.pads) or op.auto_pad.startswith("SAME")
    scale = np.ones(1)
    shift = np.zeros(1)
    while x.node and (affine := as_affine(x.node)) and may_absorb(x):
        source, earlier_scale, earlier_shift = affine
        if is_padded and earlier_shift.any():
            break  # The padding would be shifted too.
        both = scale * earlier_scale, shift + scale * earlier_shift
        if not is_moderate(*both):
            break
        x = source
        scale, shift = both
    if x is conv.operands[0]:
        return None

    filters, depth, *_ = weights.sizes
    grouped = np.asarray(weights.value).reshape(op.group, filters // op.group, depth, math.prod(weights.sizes[2:]))
    by_channel = (op.group, 1, depth, 1)
    term = (grouped * np.resize(shift, by_channel)).sum(axis=(2, 3)).ravel() + (bias[0].value if bias else 0)
    factor = (grouped * np.resize(scale, by_channel)).reshape(weights.sizes)
    if not all(np.isfinite(values.astype(FLOAT)).all() for values in (factor, term)):
        return None
    return op.named(conv.name)(x, Constant(factor), Constant(term))


def is_moderate(scale: ArrayLike, shift: ArrayLike) -> bool:
    """Whether they can be multiplied into other numbers, without leaving float32's range or losing its digits."""
    size = np.abs(scale)
    is_in_range = (size >= 1 / _LARGEST_SCALE) & (size <= _LARGEST_SCALE)
    return bool(is_in_range.all() and np.all(np.abs(shift) <= _LARGEST_SHIFT))


def as_affine(node: Node) -> tuple[Tensor, Array, Array] | None:
    """(x, scale, shift) if the node computes `x * scale + shift` with one constant of each per channel."""
    op = node.op
    operands = node.operands
    if isinstance(op, ops.BatchNormalization):
        values = [tensor.value.astype(np.float64) for tensor in operands[1:] if tensor.value is not None]
        if len(values) < 4:
            return None
        gamma, beta, mean, variance = values
        scale = gamma / np.sqrt(variance + op.epsilon)
        return operands[0], scale, beta - mean * scale
    if not isinstance(op, ops.Add | ops.Sub | ops.Mul | ops.Div):
        return None
    x, other = operands
    if isinstance(op, ops.Add | ops.Mul) and x.value is not None:
        x, other = other, x
    if other.value is None or x.dtype != FLOAT or x.rank < max(2, other.rank):
        return None
    batch, channels, *rest = (1,) * (x.rank - other.rank) + other.sizes
    if channels not in (1, x.shape[1]) or any(size != 1 for size in (batch, *rest)):
        return None
    value = other.value.astype(np.float64).reshape(-1)
    if isinstance(op, ops.Add | ops.Sub):
        return x, np.ones(1), value if isinstance(op, ops.Add) else -value
    return x, value if isinstance(op, ops.Mul) else 1 / value, np.zeros(1)

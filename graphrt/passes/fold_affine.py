"""Folds constant per-channel scales and shifts into the Conv or BatchNormalization before them, or the Conv after.

Scales and shifts are computed in float64, and rounded once, when they become a Constant.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, cast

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


class Affine(NamedTuple):
    """`x * scale + shift`. The two arrays have a number for each channel, or one for all."""

    x: Tensor
    scale: Array
    shift: Array


def fold_affine(graph: Graph, same_owner: Callable[[Node, Node], bool]) -> Graph:
    """Two nodes are merged only if both would go to one backend."""

    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        def may_absorb(x: Tensor) -> bool:
            return read_once(x) and same_owner(cast(Node, x.node), node)

        if isinstance(node.op, ops.Conv):
            return _with_affines_before(node.op, node, may_absorb)
        affine = as_affine(node)
        return None if affine is None else _producer_with(affine, may_absorb)

    with np.errstate(all="ignore"):
        return rewrite(graph, rule)


def _producer_with(affine: Affine, may_absorb: Callable[[Tensor], bool]) -> Tensor | None:
    """The Conv or BatchNormalization that computes `affine.x`, with the scale and the shift in its constants."""
    x, scale, shift = affine
    producer = x.node
    if producer is None or not isinstance(producer.op, ops.Conv | ops.BatchNormalization):
        return None
    source, *parameters = producer.operands
    values = [tensor.value for tensor in parameters if tensor.value is not None]
    is_finite = np.isfinite(scale).all() and np.isfinite(shift).all()
    if len(values) < len(parameters) or not (is_finite and may_absorb(x)):
        return None
    # Both ops take a per-channel factor, then a per-channel term.
    old_factor = parameters[0]
    old_term = values[1] if len(values) > 1 else np.zeros(len(values[0]))
    factor = scaled_constant(old_factor, scale.reshape(-1, *[1] * (old_factor.rank - 1)).astype(FLOAT))
    term = old_term * scale + shift
    return producer.op.named(producer.name)(source, factor, Constant(term), *parameters[2:])


def _with_affines_before(op: ops.Conv, conv: Node, may_absorb: Callable[[Tensor], bool]) -> Tensor | None:
    """The convolution of what comes before a run of scales and shifts, such as those after an activation."""
    x, weights, *bias = conv.operands
    if x.dtype != FLOAT or isinstance(weights, Dequantized) or any(tensor.value is None for tensor in (weights, *bias)):
        return None
    is_padded = any(op.pads) or op.auto_pad.startswith("SAME")
    scale = np.ones(1)
    shift = np.zeros(1)
    while x.node and (affine := as_affine(x.node)) and may_absorb(x):
        if is_padded and affine.shift.any():
            break  # The padding would be shifted too.
        joint_scale = scale * affine.scale
        joint_shift = shift + scale * affine.shift
        if not is_moderate(joint_scale, joint_shift):
            break
        x = affine.x
        scale = joint_scale
        shift = joint_shift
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


def as_affine(node: Node) -> Affine | None:
    """If the node only scales and shifts each channel by constants."""
    if isinstance(node.op, ops.BatchNormalization):
        return _norm_as_affine(node.op, node)
    if isinstance(node.op, ops.Add | ops.Sub | ops.Mul | ops.Div):
        return _arithmetic_as_affine(node)
    return None


def _norm_as_affine(op: ops.BatchNormalization, node: Node) -> Affine | None:
    x, *parameters = node.operands
    values = [tensor.value.astype(np.float64) for tensor in parameters if tensor.value is not None]
    if len(values) < len(parameters):
        return None
    gamma, beta, mean, variance = values
    scale = gamma / np.sqrt(variance + op.epsilon)
    return Affine(x, scale, shift=beta - mean * scale)


def _arithmetic_as_affine(node: Node) -> Affine | None:
    op = node.op
    x, other = node.operands
    if isinstance(op, ops.Add | ops.Mul) and x.value is not None:
        x, other = other, x
    if other.value is None or x.dtype != FLOAT or x.rank < max(2, other.rank):
        return None
    batch, channels, *rest = (1,) * (x.rank - other.rank) + other.sizes
    if channels not in (1, x.shape[1]) or any(size != 1 for size in (batch, *rest)):
        return None
    value = other.value.astype(np.float64).reshape(-1)
    if isinstance(op, ops.Add | ops.Sub):
        return Affine(x, scale=np.ones(1), shift=value if isinstance(op, ops.Add) else -value)
    return Affine(x, scale=value if isinstance(op, ops.Mul) else 1 / value, shift=np.zeros(1))

"""Joins the many small nodes in which exporters write a transformer's layers.

Each finder is given the last node of a possible pattern, and returns the tensor that replaces its output, or None.
"""

import math
from collections.abc import Callable
from typing import TypeAlias, cast

from graphrt import Graph, Node, Op, Tensor, ops
from graphrt.backend.layout import in_nhwc
from graphrt.backend.params.elementwise import activation_of
from graphrt.passes.nodes import rebuilt, required_input, reshaped
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt.tensor import INT64
from graphrt_numba.layers.kernels.attention import QUERIES_AT_ONCE
from graphrt_numba.layers.transformer_ops import Attention, DeformableAttention, Linear

_Absorbable: TypeAlias = Callable[[Tensor, type[Op]], Node | None]
"""The node that makes a tensor, if its op is of that kind, it is this backend's, and the tensor has no other reader."""

_FARTHEST_SCALE = 1e6
"""Factors beyond this, or below its reciprocal, are left where they are, as they might overflow elsewhere."""


def fuse_transformer_layers(graph: Graph, is_mine: Callable[[Node], bool]) -> Graph:
    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        def absorbable(x: Tensor, kind: type[Op]) -> Node | None:
            return x.node if x.node and isinstance(x.node.op, kind) and read_once(x) and is_mine(x.node) else None

        for find in (_linear, _attention, _deformable_attention, _gather_of_rows):
            if (fused := find(node, absorbable)) and is_mine(node):
                return fused
        return None

    has_any = any(isinstance(node.op, ops.MatMul | ops.GridSample | ops.GatherElements) for node in graph.nodes)
    return rewrite(graph, rule) if has_any else graph


def _linear(node: Node, absorbable: _Absorbable) -> Tensor | None:
    """A MatMul by one matrix, and then a bias, a residual or an activation."""
    activation = activation_of(node)
    if not (activation or isinstance(node.op, ops.Add)):
        return None
    for position, y in enumerate(node.operands):
        product = absorbable(y, ops.MatMul) or absorbable(y, Linear)
        if product is None or required_input(product, "b").rank != 2 or y.shape != node.outputs[0].shape:
            continue
        op = product.op if isinstance(product.op, Linear) else Linear(layer=ops.MatMul())
        if op.activation or not y.is_static:
            continue
        if activation:
            return rebuilt(product, op.replace(activation=activation)).outputs[0]
        term = node.operands[1 - position]
        is_one_row = term.is_static and term.sizes[-1:] == y.sizes[-1:] == (math.prod(term.sizes),)
        if is_one_row and not product.input("bias"):
            return rebuilt(product, op, bias=term).outputs[0]
        if term.shape == y.shape and not product.input("residual"):
            return rebuilt(product, op, residual=term).outputs[0]
    return None


def _swap(rank: int) -> ops.Transpose:
    """Of the last two axes."""
    return ops.Transpose(perm=(*range(rank - 2), rank - 1, rank - 2))


def _number_in(tensor: Tensor | None) -> float | None:
    """Of a constant with one element."""
    return None if tensor is None or tensor.value is None or tensor.value.size != 1 else float(tensor.value.item())


def _unscaled(y: Tensor, absorbable: _Absorbable) -> tuple[Tensor, float]:
    """A tensor and a number whose product is `y`. The number may have come before a Transpose."""
    if transpose := absorbable(y, ops.Transpose):
        x, earlier = _unscaled(transpose.operands[0], absorbable)
        return transpose.op(x), earlier
    scaling = absorbable(y, ops.Mul) or absorbable(y, ops.Div)
    if scaling is None:
        return y, 1.0
    x, number = scaling.operands
    if isinstance(scaling.op, ops.Mul) and number.value is None:
        x, number = number, x
    factor = _number_in(number)
    if factor is None or not 1 / _FARTHEST_SCALE < factor < _FARTHEST_SCALE or x.shape != y.shape:
        return y, 1.0
    return x, factor if isinstance(scaling.op, ops.Mul) else 1 / factor


def _attention(node: Node, absorbable: _Absorbable) -> Tensor | None:
    """`softmax(queries @ keys) @ values`, or `values @ softmax(queries @ keys).T`, with any constant factors."""
    rank = node.outputs[0].rank
    if not isinstance(node.op, ops.MatMul) or rank < 2 or any(x.rank != rank for x in node.operands):
        return None
    swap = _swap(rank)
    left, right = node.operands
    transpose = absorbable(right, ops.Transpose)
    if transpose and transpose.op == swap and (attended := _attended(transpose.operands[0], left, absorbable)):
        return attended
    attended = _attended(left, swap(right), absorbable)
    return swap(attended) if attended else None


def _attended(weights: Tensor, values: Tensor, absorbable: _Absorbable) -> Tensor | None:
    """`values @ weights.T`, if the weights are the softmax of a product."""
    softmax = absorbable(weights, ops.Softmax)
    if softmax is None or softmax.op not in (ops.Softmax(axis=-1), ops.Softmax(axis=weights.rank - 1)):
        return None
    scores, scale = _unscaled(softmax.operands[0], absorbable)
    product = absorbable(scores, ops.MatMul)
    if product is None:
        return None
    for x in (*product.operands, values):
        if not (x.is_static and x.nbytes) or x.rank != weights.rank or x.shape[:-2] != weights.shape[:-2]:
            return None
    if 2 * weights.sizes[-2] < QUERIES_AT_ONCE:
        return None  # Most lanes would be empty.
    queries, query_scale = _unscaled(product.operands[0], absorbable)
    keys, key_scale = _unscaled(product.operands[1], absorbable)
    swap = _swap(weights.rank)
    return Attention(scale=scale * query_scale * key_scale)(swap(queries), swap(keys), values)


def _deformable_attention(node: Node, absorbable: _Absorbable) -> Tensor | None:
    """GridSamples [N, C, query, point] of several maps, joined along the points, weighted, and summed over those."""
    if not isinstance(node.op, ops.ReduceSum) or _number_in(node.input("axes")) not in (-1, 3):
        return None
    product = absorbable(node.operands[0], ops.Mul)
    if product is None or product.outputs[0].rank != 4 or not product.outputs[0].is_static:
        return None
    images, channels, queries, points = product.outputs[0].sizes
    for samples, weights in (product.operands, product.operands[::-1]):
        if samples.shape != (images, channels, queries, points) or weights.shape != (images, 1, queries, points):
            continue
        samplers = _samplers_of(samples, absorbable)
        if samplers and all(sampler.op == samplers[0].op for sampler in samplers):
            levels = [x for sampler in samplers for x in (in_nhwc(sampler.operands[0]), sampler.operands[1])]
            sums = DeformableAttention(sampler=cast(ops.GridSample, samplers[0].op))(weights, *levels)
            return reshaped(_swap(3)(sums), node.outputs[0].sizes)
    return None


def _samplers_of(samples: Tensor, absorbable: _Absorbable) -> list[Node]:
    """The GridSamples whose points lie side by side in `samples`. Empty if anything else does."""
    if sampler := absorbable(samples, ops.GridSample):
        # With a size unknown, only the nodes themselves would notice that it does not fit.
        return [sampler] if samples.nbytes and all(x.is_static for x in sampler.operands) else []
    # `torch.stack` and `flatten` go by way of a fifth axis.
    if view := absorbable(samples, ops.Reshape) or absorbable(samples, ops.Unsqueeze):
        x = view.operands[0]
        keeps_points_last = x.is_static and x.rank >= 4 and x.shape[:3] == samples.shape[:3]
        return _samplers_of(x, absorbable) if keeps_points_last else []
    concat = absorbable(samples, ops.Concat)
    if concat is None or concat.op not in (ops.Concat(axis=3), ops.Concat(axis=3 - samples.rank)):
        return []
    parts = [_samplers_of(part, absorbable) for part in concat.operands]
    return [sampler for part in parts for sampler in part] if all(parts) else []


def _gather_of_rows(node: Node, absorbable: _Absorbable) -> Tensor | None:
    """DETRs pick their best queries from [N, query, C] with each index repeated C times."""
    if node.op != ops.GatherElements(axis=1) or node.outputs[0].rank != 3:
        return None
    x, repeated = node.operands
    repeat = absorbable(repeated, ops.Tile) or absorbable(repeated, ops.Expand)
    if repeat is None or not (x.is_static and repeated.is_static) or repeated.shape[::2] != x.shape[::2]:
        return None
    indices = repeat.operands[0]
    if indices.shape != (*repeated.shape[:2], 1) or indices.dtype != INT64:
        return None
    return ops.GatherND(batch_dims=1)(x, indices)

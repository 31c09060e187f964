"""Layers that sum or search along axes: reductions, normalisations, the matrix product and attention."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from graphrt import ops
from graphrt.dims import normalize_axes
from graphrt.formats.calls import Build, call, cast, constant_list, ints, sizes_along
from graphrt.formats.openvino.attributes import Adapter, Adapters, Attributes
from graphrt.formats.openvino.operands import FLOAT32, int64_vector, only_on
from graphrt.formats.unsupported import NotSupported
from graphrt.op import Op
from graphrt.tensor import Constant, Tensor


def _reduction(kind: type[Op]) -> Adapter:
    def adapt(attributes: Attributes) -> Build:
        op = kind(keepdims=attributes.flag("keep_dims"), noop_with_empty_axes=True)
        return lambda x, axes: call(op, x, int64_vector(axes))

    return adapt


def _softmax(attributes: Attributes) -> Build:
    return partial(call, ops.Softmax(axis=attributes.integer("axis", 1)))


def _batch_norm(attributes: Attributes) -> Build:
    op = ops.BatchNormalization(epsilon=attributes.real("epsilon"))
    if attributes.opset >= 5:
        return partial(call, op)
    return lambda scale, bias, x, mean, variance: call(op, x, scale, bias, mean, variance)


def _normalize_l2(attributes: Attributes) -> Build:
    epsilon = attributes.real("eps")
    mode = attributes.choice("eps_mode", "add", "max")

    def build(x: Tensor, axes: Tensor) -> Tensor:
        listed = constant_list(axes, "axes")
        if not listed:  # Each element is divided by itself, and 0 stays 0.
            return cast(call(ops.Not(), call(ops.Equal(), x, 0.0)), x.dtype)
        if mode == "add":
            return call(ops.L2Normalize(axes=listed, epsilon=epsilon), x)
        sum_of_squares = call(ops.ReduceSum(), call(ops.Mul(), x, x), int64_vector(axes))
        norm = call(ops.Sqrt(), call(ops.Max(), sum_of_squares, epsilon))
        return call(ops.Div(), x, norm)

    return build


def _mvn(attributes: Attributes) -> Build:
    """Mean-variance normalisation, which is how layer, group and instance normalisation are written."""
    epsilon = attributes.real("eps")
    divides = attributes.flag("normalize_variance")
    is_inside_root = attributes.choice("eps_mode", "inside_sqrt", "outside_sqrt") == "inside_sqrt"

    def normalize(x: Tensor, axes: Sequence[int]) -> Tensor:
        first = x.rank - len(axes)
        are_last = bool(axes) and sorted(normalize_axes(axes, x.rank)) == list(range(first, x.rank))
        if are_last and divides and is_inside_root:
            return call(ops.LayerNormalization(axis=first, epsilon=epsilon), x, Constant(1.0))
        mean = ops.ReduceMean(noop_with_empty_axes=True)
        centred = call(ops.Sub(), x, call(mean, x, ints(*axes)))
        if not divides:
            return centred
        variance = call(mean, call(ops.Mul(), centred, centred), ints(*axes))
        if is_inside_root:
            return call(ops.Div(), centred, call(ops.Sqrt(), call(ops.Add(), variance, epsilon)))
        return call(ops.Div(), centred, call(ops.Add(), call(ops.Sqrt(), variance), epsilon))

    if attributes.opset >= 6:
        return lambda x, axes: normalize(x, constant_list(axes, "axes"))
    attributes.ignore("reduction_axes")  # OpenVINO writes what follows from `across_channels`.
    first_axis = 1 if attributes.flag("across_channels") else 2
    return lambda x: normalize(x, range(first_axis, x.rank))


def _attention(attributes: Attributes) -> Build:
    if attributes.flag("causal"):
        raise NotSupported("attribute 'causal'")

    def build(
        query: Tensor,
        key: Tensor,
        value: Tensor,
        mask: Tensor | None = None,
        scale: Tensor | None = None,
        sink: Tensor | None = None,
    ) -> Tensor:
        if sink is not None:
            raise NotSupported("the input 'sink'")
        if scale is None:
            depth = cast(sizes_along(query, [query.rank - 1]), query.dtype)
            scale = call(ops.Reciprocal(), call(ops.Sqrt(), depth))
        logits = call(ops.MatMul(), call(ops.Mul(), query, scale), _transposed(key))
        if mask is not None and mask.rank > 0:  # A scalar only holds the place, so that a scale can follow.
            if mask.dtype.kind == "b":
                mask = call(ops.Where(), mask, np.float32(0), np.finfo(np.float32).min)
            logits = call(ops.Add(), logits, mask)
        return call(ops.MatMul(), call(ops.Softmax(axis=-1), logits), value)

    return build


def _cum_sum(attributes: Attributes) -> Build:
    op = ops.CumSum(exclusive=attributes.flag("exclusive"), reverse=attributes.flag("reverse"))
    return lambda x, axis: call(op, x, int64_vector(axis))


def _mat_mul(attributes: Attributes) -> Build:
    transpose_a = attributes.flag("transpose_a")
    transpose_b = attributes.flag("transpose_b")

    def build(a: Tensor, b: Tensor) -> Tensor:
        if transpose_a:
            a = _transposed(a)
        if transpose_b:
            b = _transposed(b)
        return call(ops.MatMul(), a, b)

    return build


def _transposed(x: Tensor) -> Tensor:
    """With its last two axes swapped. A vector stays as it is."""
    if x.rank < 2:
        return x
    return call(ops.Transpose(perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2]), x)


ADAPTERS: Adapters = {
    "BatchNormInference": only_on(FLOAT32, _batch_norm),
    "CumSum": _cum_sum,
    "MatMul": _mat_mul,
    "MVN": only_on(FLOAT32, _mvn),
    "NormalizeL2": only_on(FLOAT32, _normalize_l2),
    "ReduceL1": _reduction(ops.ReduceL1),
    "ReduceL2": _reduction(ops.ReduceL2),
    "ReduceLogicalAnd": _reduction(ops.ReduceMin),
    "ReduceLogicalOr": _reduction(ops.ReduceMax),
    "ReduceMax": _reduction(ops.ReduceMax),
    "ReduceMean": _reduction(ops.ReduceMean),
    "ReduceMin": _reduction(ops.ReduceMin),
    "ReduceProd": _reduction(ops.ReduceProd),
    "ReduceSum": _reduction(ops.ReduceSum),
    "ScaledDotProductAttention": only_on(FLOAT32, _attention),
    "SoftMax": only_on(FLOAT32, _softmax),
}

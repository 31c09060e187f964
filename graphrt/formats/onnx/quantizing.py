"""Adapters for QuantizeLinear and DequantizeLinear, with their blocks, narrow types and dynamic form."""

from collections.abc import Callable

import numpy as np

from graphrt import ops
from graphrt.arithmetic import divide_round_up
from graphrt.dims import Dim, normalize_axis
from graphrt.errors import GraphError
from graphrt.formats.calls import Build, call, ints, reshape
from graphrt.formats.onnx.grids import as_reals, is_single
from graphrt.formats.onnx.narrow import NARROW_TYPES, NarrowType, narrow_type
from graphrt.formats.onnx.source_node import SourceNode
from graphrt.formats.onnx.tensors import dtype_name
from graphrt.ops.elementwise import check_scale
from graphrt.tensor import FLOAT, INT32, INT64, Constant, Tensor, expect

_HIGHEST_UINT8 = 255.0


def _block_size(node: SourceNode) -> int:
    size: int = node.take("block_size", 0)
    if size < 0:
        raise GraphError(f"attribute 'block_size' is {size}, expected at least 0")
    return size


def _for_each_element(values: Tensor, role: str, x: Tensor, axis: int, block_size: int) -> Tensor:
    """`values` has one for each block of `x` along `axis`."""
    axis = normalize_axis(axis, x.rank)
    length = x.shape[axis]
    blocks: Dim | str = divide_round_up(length, block_size) if isinstance(length, int) else "blocks"
    expect(values, role, (*x.shape[:axis], blocks, *x.shape[axis + 1 :]), dtype=None)
    stop = reshape(call(ops.Shape(start=axis, end=axis + 1), x))
    positions = call(ops.Range(), Constant(0, INT64), stop, Constant(1, INT64))
    return ops.Gather(axis=axis)(values, call(ops.Div(), positions, ints(block_size)))


def dequantize_blocks(x: Tensor, scale: Tensor, zero_point: Tensor | None, axis: int, block_size: int) -> Tensor:
    """All steps stay nodes, so that a converted file holds the integers."""
    check_scale(scale, "scale", may_be_zero=True)
    steps = as_reals(x)
    if zero_point is not None:
        offsets = zero_point if zero_point.dtype == FLOAT else as_reals(zero_point)
        steps = ops.Sub()(steps, _for_each_element(offsets, "zero_point", x, axis, block_size))
    return ops.Mul()(steps, _for_each_element(scale, "scale", x, axis, block_size))


def _quantize_blocks(x: Tensor, scale: Tensor, zero_point: Tensor, axis: int, block_size: int) -> Tensor:
    check_scale(scale, "scale", may_be_zero=x.value is not None)
    steps = ops.Round()(ops.Div()(x, _for_each_element(scale, "scale", x, axis, block_size)))
    levels = ops.Add()(steps, _for_each_element(as_reals(zero_point), "zero_point", x, axis, block_size))
    return ops.QuantizeLinear()(levels, Constant(1.0), Constant(0, zero_point.dtype))


def _dequantize_linear(node: SourceNode) -> Build:
    block_size = _block_size(node)
    op = node.take_op(ops.DequantizeLinear)

    def build(x: Tensor, scale: Tensor, zero_point: Tensor | None = None) -> Tensor:
        if zero_point is not None:
            expect(zero_point, "zero_point", dtype=x.dtype)
        if block_size and not is_single(scale):
            return dequantize_blocks(x, scale, zero_point, op.axis, block_size)
        if block_size:
            scale = reshape(scale)
            zero_point = zero_point and reshape(zero_point)
        # Weights and biases stay integers, however small. Other constants may be sizes, which `infer` must see.
        is_parameter = x.rank > 1 or x.dtype == INT32
        return op(x, scale, zero_point) if is_parameter else call(op, x, scale, zero_point)

    return build


def _quantize_linear(node: SourceNode) -> Build:
    block_size = _block_size(node)
    code = node.take("output_dtype", 0)
    declared = NARROW_TYPES.get(code)
    dtype = declared.held_in if declared else dtype_name(code) if code else "uint8"
    op = node.take_op(ops.QuantizeLinear)

    def build(x: Tensor, scale: Tensor, zero_point: Tensor | None = None) -> Tensor:
        narrow = declared if zero_point is None else narrow_type(zero_point)
        if zero_point is None:  # The op takes its output's dtype from the zero point.
            zero_point = Constant(np.zeros(scale.sizes), dtype)
        elif code and (narrow != declared or zero_point.dtype != dtype):
            given = narrow.name if narrow else zero_point.dtype
            wanted = declared.name if declared else dtype
            raise GraphError(f"input 'zero_point' has dtype {given}, but 'output_dtype' is {wanted}")
        if not block_size:
            y = _by_channel(x, scale, zero_point) or call(op, x, scale, zero_point)
        elif is_single(scale):
            y = call(op, x, reshape(scale), reshape(zero_point))
        else:
            y = _quantize_blocks(x, scale, zero_point, op.axis, block_size)
        return _saturated(y, narrow) if narrow else y

    return build


def _by_channel(x: Tensor, scale: Tensor, zero_point: Tensor) -> Tensor | None:
    """One node for a Div by each channel's scale and then a scale of 1, which is how graphrt writes that node."""
    if x.node is None or not isinstance(x.node.op, ops.Div) or zero_point.value is None:
        return None
    if not all(tensor.value is not None and tensor.rank == 0 for tensor in (scale, zero_point)) or scale.value != 1:
        return None
    dividend, divisor = x.node.operands
    steps = divisor.value
    if steps is None or steps.size < 2 or len(steps) != steps.size or not (np.isfinite(steps) & (steps > 0)).all():
        return None
    axis = dividend.rank - divisor.rank
    if axis < 0 or dividend.shape[axis] != steps.size:
        return None
    zero_points = Constant(np.full(steps.size, zero_point.value))
    return ops.QuantizeLinear(axis=axis)(dividend, Constant(steps.reshape(-1), name=divisor.name), zero_points)


def _saturated(y: Tensor, narrow: NarrowType) -> Tensor:
    return call(ops.Clip(), y, *(Constant(bound, y.dtype) for bound in narrow.bounds))


def quantize_dynamically(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`x` in uint8, with the scale and the zero point that just cover its values and 0."""
    expect(x, "x")
    lowest = call(ops.Min(), call(ops.ReduceMin(keepdims=False), x), 0.0)
    highest = call(ops.Max(), call(ops.ReduceMax(keepdims=False), x), 0.0)
    step = call(ops.Div(), call(ops.Sub(), highest, lowest), _HIGHEST_UINT8)
    scale = call(ops.Where(), call(ops.Equal(), step, 0.0), 1.0, step)
    zero_point = call(ops.QuantizeLinear(), call(ops.Neg(), lowest), scale)
    return call(ops.QuantizeLinear(), x, scale, zero_point), scale, zero_point


ADAPTERS: dict[str, Callable[[SourceNode], Build]] = {
    "DequantizeLinear": _dequantize_linear,
    "DynamicQuantizeLinear": lambda node: quantize_dynamically,
    "QuantizeLinear": _quantize_linear,
    "com.microsoft.DequantizeLinear": _dequantize_linear,
    "com.microsoft.QuantizeLinear": _quantize_linear,
}

"""Layers that ONNX lacks in the opset that is written, or that its runtimes misread."""

import numpy as np

from graphrt import ops
from graphrt.dims import normalize_axis
from graphrt.formats.calls import call, ints
from graphrt.formats.onnx.expansions.common import add, divide, gather, multiply
from graphrt.op import Node
from graphrt.ops.shapes import shuffle_order
from graphrt.tensor import Constant, Tensor


def l2_normalize(op: ops.L2Normalize, node: Node) -> Tensor:
    (x,) = node.operands
    total = call(ops.ReduceSumSquare(), x, ints(*op.axes))
    return divide(x, call(ops.Sqrt(), add(total, op.epsilon)))


def quantize_linear(op: ops.QuantizeLinear, node: Node) -> Tensor | None:
    """A scale for each channel of an activation is written as a Div, which gives the same bits.

    onnxruntime would join the node with the layer before it, and then fail in the run, as that takes one scale only.
    """
    x, scale, *rest = node.operands
    zero_point = rest[0].value if rest else np.zeros(1, np.uint8)
    if x.value is not None or scale.value is None or scale.value.size < 2 or zero_point is None:
        return None
    if (zero_point != zero_point[0]).any():
        return None
    later_axes = x.rank - 1 - normalize_axis(op.axis, x.rank)
    levels = divide(x, Constant(scale.value.reshape(-1, *[1] * later_axes), name=scale.name))
    return ops.QuantizeLinear()(levels, Constant(1.0), Constant(zero_point[0]))


def swish(op: ops.Swish, node: Node) -> Tensor:
    (x,) = node.operands
    scaled = x if op.alpha == 1 else multiply(x, Constant(op.alpha, x.dtype))
    return multiply(x, call(ops.Sigmoid(), scaled))


def space_to_depth(op: ops.SpaceToDepth, node: Node) -> Tensor | None:
    if op.mode == "DCR":
        return None
    order = shuffle_order(node.outputs[0].room[1], groups=op.blocksize**2)
    return gather(call(op.replace(mode="DCR"), node.operands[0]), order, axis=1)


def with_explicit_pads(op: ops.MaxPool | ops.AveragePool, node: Node) -> Tensor | None:
    """onnxruntime works out a pool's `SAME` padding as if it had no dilation."""
    (x,) = node.operands
    sizes = [size for size in x.shape[2:] if isinstance(size, int)]
    is_misread = op.auto_pad.startswith("SAME") and max(op.dilations, default=1) > 1
    if not is_misread or len(sizes) != len(op.kernel_shape):
        return None
    axes = op.sliding(sizes, op.kernel_shape)
    pads = [axis.pad_before for axis in axes] + [axis.pad_after for axis in axes]
    return call(op.replace(auto_pad="NOTSET", pads=pads, ceil_mode=False), x)

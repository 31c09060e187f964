"""Moves layers to NHWC, between Transposes that the core cancels in pairs.

Convolution and pooling always move. Any other op follows only if an input is in NHWC already, so that this

    Conv -> Relu -> MaxPool

becomes this, with no Transpose between the layers:

    to NHWC -> ChannelsLast(Conv) -> Relu -> ChannelsLast(MaxPool) -> to NCHW

All that it makes are ordinary ops, except the `ChannelsLast` nodes. A node stays as it is if its backend would refuse
the NHWC form.
"""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from graphrt import ops
from graphrt.backend.channels_last import ChannelsLast
from graphrt.backend.params.elementwise import ACTIVATION_OPS, ARITHMETIC_OPS, FORMULA_OPS
from graphrt.backend.params.sliding import CONVOLUTION_OPS, POOLING_OPS
from graphrt.graph import Graph
from graphrt.op import Node
from graphrt.ops.heads import HEADS
from graphrt.passes.fold_affine import as_affine
from graphrt.passes.nodes import rebuilt, required_input, reshaped
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt.tensor import FLOAT, Constant, Tensor

ELEMENTWISE = (*ACTIVATION_OPS, *FORMULA_OPS, *ARITHMETIC_OPS)
"""The ops that work on each element alone, and so in any layout."""

_TO_NHWC = ops.Transpose(perm=(0, 2, 3, 1))
_TO_NCHW = ops.Transpose(perm=(0, 3, 1, 2))
_NHWC_AXIS = (0, 3, 1, 2)
"""Where each NCHW axis is in NHWC."""

# A flattened map is [N, C, L] or [N, L, C], with L pixels.
SWAP_NCL_NLC = ops.Transpose(perm=(0, 2, 1))
_NLC_AXIS = (0, 2, 1)


def to_channels_last(
    graph: Graph,
    is_mine: Callable[[Node], bool],
    kind: type[ChannelsLast],
    own_rule: Callable[[Node], Replacement] | None = None,
) -> Graph:
    """`own_rule` is asked first about each of the backend's nodes. It returns tensors to use instead, or None."""

    def accepts(results: Sequence[Tensor]) -> bool:
        return all(y.node is None or is_mine(y.node) for y in results)

    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        if not node.operands or not is_mine(node):
            return None
        if own_rule and (replacement := own_rule(node)):
            return replacement
        if (results := _read_from_nhwc(node)) and accepts(results):
            return results
        rank = node.outputs[0].rank
        if rank == 3 and node.op == SWAP_NCL_NLC and (flat := nlc_behind(node.operands[0])):
            return flat  # Left as a swap, it would look to a later Concat like a map with an NLC form.
        if rank == 3 and (flat := _result_in_nlc(node)) and accepts([flat]):
            return SWAP_NCL_NLC.named(f"{node.name}:ncl")(flat)
        if rank == 4 and (results := _results_in_nhwc(node, kind)) and accepts(results):
            return [back_to_nchw(y, node) for y in results]
        return None

    with np.errstate(all="ignore"):
        return rewrite(graph, rule)


def back_to_nchw(y: Tensor, node: Node) -> Tensor:
    """What replaces the node's output, if `y` is its NHWC form."""
    return _TO_NCHW.named(f"{node.name}:nchw")(y)


def _read_from_nhwc(node: Node) -> Sequence[Tensor] | None:
    """For an op whose outputs are no maps, and so keep their layout."""
    if isinstance(node.op, HEADS) and node.op.layout == "NCHW" and all(map(has_nhwc, node.operands)):
        return Node(node.op.replace(layout="NHWC"), [in_nhwc(x) for x in node.operands], node.site).outputs
    if _is_extreme_of_all(node) and has_nhwc(node.operands[0]):
        return rebuilt(node, node.op, x=in_nhwc(node.operands[0])).outputs
    return None


def _is_extreme_of_all(node: Node) -> bool:
    """As dynamic quantisation finds a map's range. The order of the axes does not matter to it."""
    return isinstance(node.op, ops.ReduceMax | ops.ReduceMin) and node.outputs[0].rank == 0


def has_nhwc(tensor: Tensor) -> bool:
    """Whether an NHWC form of the tensor is at hand."""
    return tensor.node is not None and tensor.node.op == _TO_NCHW


def in_nhwc(tensor: Tensor) -> Tensor:
    """The NHWC form of an NCHW map, or of a constant that broadcasts to one."""
    if tensor.node and has_nhwc(tensor):
        return tensor.node.operands[0]
    if tensor.value is not None:
        broadcast = tensor.value.reshape((1,) * (4 - tensor.rank) + tensor.sizes)
        return Constant(np.moveaxis(broadcast, 1, 3), tensor.dtype)
    if tensor.node and isinstance(tensor.node.op, ops.DequantizeLinear):  # Bytes are less to move than floats.
        return _quantizing_in_nhwc(tensor.node)
    return _TO_NHWC.named(f"{tensor.name}:nhwc")(tensor)


def _quantizing_in_nhwc(node: Node) -> Tensor:
    """The result of a QuantizeLinear or DequantizeLinear."""
    op = cast(ops.QuantizeLinear | ops.DequantizeLinear, node.op)
    x, scale, *_ = node.operands
    has_one_scale = scale.shape in ((), (1,))  # Its `axis` may then be anything.
    return rebuilt(node, op if has_one_scale else op.replace(axis=_NHWC_AXIS[op.axis]), x=in_nhwc(x)).outputs[0]


def _results_in_nhwc(node: Node, kind: type[ChannelsLast]) -> Sequence[Tensor] | None:
    """The node's outputs in NHWC, or None if it stays as it is."""
    op = node.op
    x, *parameters = node.operands
    if isinstance(op, CONVOLUTION_OPS + POOLING_OPS):
        return [kind(layer=op)(in_nhwc(x), *parameters)] if x.dtype == FLOAT else None
    if not any(map(has_nhwc, node.operands)):
        return None
    if isinstance(op, (*ELEMENTWISE, ops.Concat)):
        if not all(tensor.rank == 4 or tensor.value is not None for tensor in node.operands):
            return None
        if isinstance(op, ops.Concat):
            op = op.replace(axis=_NHWC_AXIS[op.axis])
        inputs = [None if tensor is None else in_nhwc(tensor) for tensor in node.inputs]
        return Node(op, inputs, node.site).outputs
    if isinstance(op, ops.QuantizeLinear | ops.DequantizeLinear):
        return [_quantizing_in_nhwc(node)]
    if x.rank == 4 and all(tensor.value is not None for tensor in parameters):
        return _with_axes_moved(node, in_nhwc(x), kind)
    return None


def _with_axes_moved(node: Node, x: Tensor, kind: type[ChannelsLast]) -> Sequence[Tensor] | None:
    """For an op of one map, whose other inputs are constants. `x` is that map in NHWC."""
    op = node.op
    axes = node.input("axes")
    if isinstance(op, ops.Softmax | ops.Split | ops.Gather):
        return rebuilt(node, op.replace(axis=_NHWC_AXIS[op.axis]), x=x).outputs
    # Kernels want its axes to be adjacent in NHWC too.
    if isinstance(op, ops.L2Normalize) and sorted(axis % 4 for axis in op.axes) in ([1], [2, 3], [1, 2, 3]):
        return rebuilt(node, op.replace(axes=_moved(op.axes)), x=x).outputs
    if isinstance(op, ops.DepthToSpace | ops.SpaceToDepth) and x.is_static:
        return [_rearranged(op, node, x)]
    if isinstance(op, ops.Resize):
        return rebuilt(node, op.replace(axes=_moved(op.resized_axes(4))), x=x).outputs
    if isinstance(op, ops.Slice | ops.Pad):
        count = 4 if isinstance(op, ops.Pad) else required_input(node, "starts").sizes[0]
        listed = range(count) if axes is None else _values(axes)
        return rebuilt(node, op, x=x, axes=Constant(_moved(listed), "int64")).outputs
    if isinstance(op, ops.ReduceMean) and op.keepdims and axes and sorted(op.reduced(4, _values(axes))) == [2, 3]:
        return [kind(layer=ops.GlobalAveragePool())(x)] if x.dtype == FLOAT else None
    # It has no attribute for the channels' axis, but constants broadcast along the last.
    if isinstance(op, ops.BatchNormalization) and (affine := as_affine(node)):
        return [ops.Add()(ops.Mul()(x, Constant(affine.scale)), Constant(affine.shift))]
    return None


def _rearranged(op: ops.DepthToSpace | ops.SpaceToDepth, node: Node, x: Tensor) -> Tensor:
    """The op splits its input into six axes and reorders those. In NHWC, the channels' axes come last on both sides."""
    split, order = op.rearrangement(node.operands[0].sizes)
    three_last = (0, 4, 5, 1, 2, 3)  # On the side with more channels, three of the six axes are theirs.
    one_last = (0, 2, 3, 4, 5, 1)
    before, after = (three_last, one_last) if isinstance(op, ops.DepthToSpace) else (one_last, three_last)
    reorder = ops.Transpose(perm=[before.index(order[axis]) for axis in after]).named(node.name)
    images, channels, height, width = node.outputs[0].sizes
    return reshaped(reorder(reshaped(x, [split[axis] for axis in before])), [images, height, width, channels])


def _moved(axes: Sequence[int]) -> list[int]:
    return [_NHWC_AXIS[axis] for axis in axes]


def _values(constant: Tensor) -> list[int]:
    return [int(value) for value in np.asarray(constant.value).flat]


def nlc_behind(tensor: Tensor) -> Tensor | None:
    """The NLC form of a flattened map, if one is at hand."""
    return tensor.node.operands[0] if tensor.node and tensor.node.op == SWAP_NCL_NLC else None


def _result_in_nlc(node: Node) -> Tensor | None:
    """Heads flatten their maps to [N, C, L], join them, and often swap the last two axes again."""
    x = node.operands[0]
    y = node.outputs[0]
    if isinstance(node.op, ops.Reshape) and has_nhwc(x) and x.is_static and y.is_static:
        images, channels, pixels = y.sizes
        return reshaped(in_nhwc(x), [images, pixels, channels]) if x.sizes[:2] == (images, channels) else None
    if isinstance(node.op, ops.Concat):
        parts = [flat for flat in map(nlc_behind, node.operands) if flat]
        if len(parts) == len(node.operands):
            return ops.Concat(axis=_NLC_AXIS[node.op.axis])(*parts)
    return None

"""Makes layers read or write their channels in another order, by taking their constants in that order."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from graphrt import Constant, Node, Tensor, ops
from graphrt.backend.layout import ELEMENTWISE
from graphrt.backend.params.resampling import resize_tables
from graphrt.backend.params.sliding import POOLING_OPS
from graphrt.passes.dequantized import taken_constant
from graphrt.passes.nodes import rebuilt, required_input, values_of
from graphrt_numba.layers.fused import ChannelsLast, is_depthwise
from graphrt_numba.layers.pieces import CHANNEL_AXIS, is_map

_FILTER_AXIS = 0
_DEPTH_AXIS = 1

_known: WeakKeyDictionary[Tensor, dict[tuple[int, tuple[int, ...]], Constant]] = WeakKeyDictionary()


def _taken(constant: Tensor, positions: Sequence[int], axis: int) -> Tensor:
    """Part of a constant, or all of it in another order. All plans share the result, and so its packing."""
    if list(positions) == list(range(constant.sizes[axis])):
        return constant
    known = _known.setdefault(constant, {})
    key = axis, tuple(positions)
    if key not in known:
        known[key] = taken_constant(constant, positions, axis)
    return known[key]


def _plain_conv(node: Node) -> ops.Conv | None:
    """If the node is a Conv with constant weights, and has no epilogue yet."""
    op = node.op
    if not (isinstance(op, ChannelsLast) and isinstance(op.layer, ops.Conv)) or op.activation:
        return None
    return op.layer if all(tensor.value is not None for tensor in node.operands[1:]) else None


def is_dense(node: Node) -> bool:
    """Whether it is such a Conv, in which each filter meets every channel."""
    conv = _plain_conv(node)
    return conv is not None and conv.group == 1


def channelwise_input(node: Node) -> Tensor | None:
    """The one input that is no constant, if each channel of the output comes from the same channel of that alone."""
    computed = {tensor for tensor in node.operands if tensor.value is None}
    if len(computed) != 1 or not is_map(x := computed.pop()) or not is_map(y := node.outputs[0]):
        return None
    op = node.op
    if isinstance(op, ELEMENTWISE):
        return x if x.shape == y.shape else None
    if x is not node.operands[0] or x.shape[CHANNEL_AXIS] != y.shape[CHANNEL_AXIS]:
        return None
    if isinstance(op, ChannelsLast):
        conv = _plain_conv(node)
        return x if isinstance(op.layer, POOLING_OPS) or (conv and is_depthwise(conv, node.operands[1])) else None
    if isinstance(op, ops.Pad):
        amounts = op.amounts(4, values_of(node, "pads"), values_of(node, "axes"))
        return None if any(amounts[CHANNEL_AXIS]) else x
    if isinstance(op, ops.Resize):
        tables = resize_tables(op, x.sizes, *(tensor.value if tensor else None for tensor in node.inputs[1:]))
        return x if all(table.axis in (1, 2) for table in tables) else None
    return None


def on_channels(node: Node, x: Tensor, order: Sequence[int]) -> Tensor:
    """What a node with a `channelwise_input` gives for `x`, which is that input with its channels in this order."""
    op = node.op
    if isinstance(op, ELEMENTWISE):
        inputs = [tensor and (x if tensor.value is None else _per_channel(tensor, order)) for tensor in node.inputs]
        return Node(op, inputs, node.site).outputs[0]
    if isinstance(op, ChannelsLast) and isinstance(op.layer, ops.Conv):
        return with_filters(node, x, order)
    return rebuilt(node, op, x=x).outputs[0]


def _per_channel(constant: Tensor, order: Sequence[int]) -> Tensor:
    is_broadcast = constant.shape[-1:] in ((), (1,))
    return constant if is_broadcast else _taken(constant, order, axis=constant.rank - 1)


def with_filters(conv: Node, x: Tensor, order: Sequence[int]) -> Tensor:
    """A dense or depthwise Conv of `x`, with its filters in this order."""
    parameters = [_taken(tensor, order, _FILTER_AXIS) for tensor in conv.operands[1:]]
    return Node(conv.op, [x, *parameters], conv.site).outputs[0]


def with_depth(conv: Node, x: Tensor, positions: Sequence[int]) -> Node:
    """A dense Conv of `x`, which has the channels at these positions of its input."""
    op = conv.op
    if isinstance(op, ChannelsLast) and op.rounding:
        op = op.replace(rounding=op.rounding.of_channels(positions))
    return rebuilt(conv, op, x=x, weights=_taken(required_input(conv, "weights"), positions, _DEPTH_AXIS))

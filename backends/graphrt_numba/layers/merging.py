"""Puts together again the convolutions that a converter to NHWC took apart.

TFLite has no attribute for padding by amounts, and had none for groups. Its files hide those forms between Transposes,
so they show only after the layout pass.
"""

from collections.abc import Callable

import numpy as np

from graphrt import Constant, Graph, Node, Tensor, ops
from graphrt.passes.nodes import rebuilt, values_of
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt_numba.layers.fused import ChannelsLast


def merge_convolutions(graph: Graph, is_mine: Callable[[Node], bool]) -> Graph:
    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        if isinstance(node.op, ops.Concat) and is_mine(node) and all(map(read_once, node.operands)):
            return _as_groups(node, is_mine)
        if isinstance(node.op, ChannelsLast) and isinstance(node.op.layer, ops.AveragePool):
            return _mean_with_its_padding(node, node.op.layer, is_mine)
        conv = _conv_of(node)
        return _with_its_padding(node, conv, is_mine) if conv else None

    has_candidates = any(isinstance(node.op, ops.Pad | ops.Split) for node in graph.nodes)
    return rewrite(graph, rule) if has_candidates else graph


def _conv_of(node: Node) -> ops.Conv | None:
    """If the node is a Conv of an NHWC map, and nothing more."""
    op = node.op
    if isinstance(op, ChannelsLast) and isinstance(op.layer, ops.Conv) and op == ChannelsLast(layer=op.layer):
        return op.layer
    return None


def _number(tensor: Tensor | None) -> float | None:
    """0 for an input that was left out, and None for one that is not a single constant."""
    if tensor is None:
        return 0
    return tensor.value.item() if tensor.value is not None and tensor.value.size == 1 else None


def _border_of(pad: Node, zero: float | None) -> list[int] | None:
    """Top, left, bottom and right, if the node only puts that `zero` around an NHWC map."""
    if pad.op != ops.Pad() or zero is None or _number(pad.input("value")) != zero:
        return None
    if any(tensor.value is None for tensor in pad.operands[1:]):
        return None
    amounts = ops.Pad.amounts(4, values_of(pad, "pads"), values_of(pad, "axes"))
    images, (top, bottom), (left, right), channels = amounts
    border = [top, left, bottom, right]
    return None if any(images) or any(channels) or min(border) < 0 else border


def _with_its_padding(node: Node, conv: ops.Conv, is_mine: Callable[[Node], bool]) -> Replacement:
    """Pad -> Conv, perhaps with a DequantizeLinear between them."""
    x = node.operands[0]
    dequantize = x.node if x.node and isinstance(x.node.op, ops.DequantizeLinear) else None
    pad = dequantize.operands[0].node if dequantize else x.node
    if pad is None or not is_mine(pad) or conv.auto_pad not in ("NOTSET", "VALID"):
        return None
    border = _border_of(pad, zero=_number(dequantize.input("zero_point")) if dequantize else 0)
    if border is None or (dequantize and dequantize.operands[1].shape not in ((), (1,))):
        return None
    x = rebuilt(dequantize, dequantize.op, x=pad.operands[0]).outputs[0] if dequantize else pad.operands[0]
    padded = conv.replace(pads=np.add(border, conv.pads or 0), auto_pad="NOTSET")
    return rebuilt(node, ChannelsLast(layer=padded), x=x).outputs


def _mean_with_its_padding(node: Node, pool: ops.AveragePool, is_mine: Callable[[Node], bool]) -> Replacement:
    """Pad -> AveragePool, which is how PyTorch 1 exports a mean that counts its padding."""
    pad = node.operands[0].node
    border = _border_of(pad, zero=0) if pad and is_mine(pad) else None
    if pad is None or border is None or any(pool.pads) or pool.ceil_mode or pool.auto_pad != "NOTSET":
        return None
    return ChannelsLast(layer=pool.replace(pads=border, count_include_pad=True))(pad.operands[0])


def _as_groups(concat: Node, is_mine: Callable[[Node], bool]) -> Replacement:
    """Split -> a Conv of each part -> Concat, along the channels."""
    layers = [y.node for y in concat.operands if y.node]
    conv = _conv_of(layers[0]) if len(layers) == len(concat.operands) > 1 else None
    if conv is None or conv.group > 1 or any(_conv_of(layer) != conv for layer in layers):
        return None
    split = layers[0].operands[0].node
    if not (split and isinstance(split.op, ops.Split) and is_mine(split)):
        return None
    assert isinstance(concat.op, ops.Concat)
    if {split.op.axis % 4, concat.op.axis % 4} != {3} or [layer.operands[0] for layer in layers] != [*split.outputs]:
        return None
    parameters = [layer.operands[1:] for layer in layers]
    shapes = {tuple(tensor.shape for tensor in its_own) for its_own in parameters}
    if len(shapes) > 1 or any(tensor.value is None for its_own in parameters for tensor in its_own):
        return None
    joined = [Constant(np.concatenate([np.asarray(part.value) for part in parts])) for parts in zip(*parameters)]
    return ChannelsLast(layer=conv.replace(group=len(layers)))(split.operands[0], *joined)

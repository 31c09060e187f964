"""Joins layers, so that what passes between them stays in registers or in cache. `methods.py` says where that pays."""

from collections.abc import Callable
from typing import cast

from graphrt import Graph, Node, Op, Tensor, ops
from graphrt.passes.nodes import rebuilt, required_input
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt_numba.layers import methods
from graphrt_numba.layers.fused import ChannelsLast, Separable

_JOIN_CHANNELS = ops.Concat(axis=3)


def _has(graph: Graph, kind: type[Op]) -> bool:
    return any(isinstance(node.op, kind) for node in graph.nodes)


def fuse_separable(graph: Graph, is_mine: Callable[[Node], bool]) -> Graph:
    """Join a depthwise convolution and the pointwise one after it."""

    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        if not isinstance(node.op, ChannelsLast):
            return None
        between = required_input(node, "x")
        depthwise = between.node
        if depthwise is None or not read_once(between) or not methods.runs_in_bands(depthwise, node):
            return None
        return rebuilt(
            node,
            Separable(depthwise=cast(ChannelsLast, depthwise.op), pointwise=node.op),
            x=depthwise.input("x"),
            depthwise_weights=depthwise.input("weights"),
            depthwise_bias=depthwise.input("bias"),
        ).outputs

    return rewrite(graph, rule) if _has(graph, ChannelsLast) else graph


def stack_concats(graph: Graph, is_mine: Callable[[Node], bool]) -> Graph:
    """Lay a Concat's maps end to end instead of interleaving their channels. The core then writes them in place."""
    if not _has(graph, ChannelsLast):
        return graph
    needed_interleaved = _needed_interleaved(graph, is_mine)
    stacks: dict[Tensor, Tensor] = {}

    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        if not methods.can_read_stacked(node):
            return None
        x = required_input(node, "x")
        concat = x.node
        if concat is None or concat.op != _JOIN_CHANNELS or not is_mine(concat) or x.name in needed_interleaved:
            return None
        parts = concat.operands
        if not all(part.is_static and part.shape == parts[0].shape for part in parts):
            return None
        if x not in stacks:
            stacks[x] = ops.Concat(axis=0).named(concat.name)(*parts)
        return rebuilt(node, node.op.replace(parts=len(parts)), x=stacks[x]).outputs

    return rewrite(graph, rule)


def _needed_interleaved(graph: Graph, is_mine: Callable[[Node], bool]) -> set[str]:
    """The tensors with a reader that takes no stack. They go by name, since a rewrite makes every tensor anew."""
    tensors = list(graph.outputs.values())
    for node in graph.nodes:
        takes_a_stack = methods.can_read_stacked(node) and is_mine(node)
        for name, tensor in zip(node.roles, node.inputs):
            if tensor is not None and not (takes_a_stack and name == "x"):
                tensors.append(tensor)
    return {graph.tensor_names[tensor] for tensor in tensors}

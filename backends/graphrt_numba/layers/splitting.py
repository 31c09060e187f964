"""Splits a layer in two where that is less work."""

from collections.abc import Callable

from graphrt import Graph, Node, ops
from graphrt.passes.nodes import required_input
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt_numba.layers.fused import ChannelsLast

_SMALLEST_SPLIT_WINDOW = 5


def split_max_pools(graph: Graph, is_mine: Callable[[Node], bool]) -> Graph:
    """The maximum of a 5x5 window is that of its rows' maxima. At stride 1 that reads 5 + 5 values, not 25."""

    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        pool = _large_max_pool(node)
        if pool is None:
            return None
        height, width = pool.kernel_shape
        top, left, bottom, right = pool.pads or (0, 0, 0, 0)
        across = ChannelsLast(layer=ops.MaxPool(kernel_shape=(1, width), pads=(0, left, 0, right)))
        down = ChannelsLast(layer=ops.MaxPool(kernel_shape=(height, 1), pads=(top, 0, bottom, 0)))
        return down(across(required_input(node, "x")))

    return rewrite(graph, rule) if any(map(_large_max_pool, graph.nodes)) else graph


def _large_max_pool(node: Node) -> ops.MaxPool | None:
    if not (isinstance(node.op, ChannelsLast) and isinstance(node.op.layer, ops.MaxPool)):
        return None
    pool = node.op.layer
    is_large = min(pool.kernel_shape) >= _SMALLEST_SPLIT_WINDOW
    moves_by_one = all(step == 1 for step in (*pool.strides, *pool.dilations))
    return pool if is_large and moves_by_one and pool.auto_pad == "NOTSET" else None

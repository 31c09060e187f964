"""Does a 1x1 Conv's work on an upsampled map before the upsampling, where there are fewer pixels.

A feature pyramid joins a coarse map with a fine one. With the weights cut in two along their depth,

    Conv(Concat(Resize(coarse), fine))        is        Conv(fine) + Resize(Conv(coarse))

The Add later becomes the residual of the first of those.
"""

import math
from collections.abc import Callable

from graphrt import Constant, Graph, Node, Tensor, ops
from graphrt.passes.nodes import rebuilt, required_input
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt_numba.layers import methods
from graphrt_numba.layers.pieces import CHANNEL_AXIS, Join, channels_of, joined
from graphrt_numba.layers.reordering import channelwise_input, is_dense, with_depth


def convolve_before_upsampling(graph: Graph, is_mine: Callable[[Node], bool]) -> Graph:
    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        resize = _upsampling_before(node, is_mine)
        return _in_two_sizes(node, resize) if resize else None

    return rewrite(graph, rule) if any(_upsampling_before(node, is_mine) for node in graph.nodes) else graph


def _upsampling_before(conv: Node, is_mine: Callable[[Node], bool]) -> Node | None:
    """A Resize that repeats pixels, if the node is a 1x1 Conv that reads its output among others."""
    join = conv.operands[0].node if conv.operands else None
    if not (join and isinstance(join.op, Join) and len(join.operands) > 1):
        return None
    for resize in (source.node for source in join.operands):
        if resize and isinstance(resize.op, ops.Resize) and _repeats_pixels(resize.op, resize) and is_mine(resize):
            return resize if is_dense(conv) and methods.is_pointwise(conv) else None
    return None


def _repeats_pixels(op: ops.Resize, node: Node) -> bool:
    is_plain = op.mode == "nearest" and op.keep_aspect_ratio_policy == "stretch"
    return is_plain and channelwise_input(node) is not None


def _in_two_sizes(conv: Node, resize: Node) -> Tensor | None:
    channels = channels_of(required_input(conv, "x"))
    coarse = required_input(resize, "x")
    upsampled = [at for at, (source, _) in enumerate(channels) if source.node is resize]
    others = [at for at, (source, _) in enumerate(channels) if source.node is not resize]
    growth = math.prod(resize.outputs[0].sizes) / math.prod(coarse.sizes)
    if not methods.convolves_early(len(upsampled), growth):
        return None
    coarse_channels = channels_of(coarse)
    on_coarse = with_depth(conv, joined([coarse_channels[channels[at][1]] for at in upsampled]), upsampled)
    sums = _resized_like(resize, rebuilt(on_coarse, on_coarse.op, bias=None).outputs[0])
    on_fine = with_depth(conv, joined([channels[at] for at in others]), others)
    return ops.Add()(on_fine.outputs[0], sums)


def _resized_like(resize: Node, x: Tensor) -> Tensor:
    """`x` may have another number of channels than the node's own input."""
    assert isinstance(resize.op, ops.Resize)
    sizes = resize.input("sizes")
    if sizes is not None and sizes.nbytes:
        shape = (*resize.outputs[0].sizes[:CHANNEL_AXIS], x.sizes[CHANNEL_AXIS])
        sizes = Constant([shape[axis] for axis in resize.op.resized_axes(x.rank)], sizes.dtype)
    return rebuilt(resize, resize.op, x=x, sizes=sizes).outputs[0]

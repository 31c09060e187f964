"""Finds a shuffle of channels that is written as Reshapes, Transposes and Gathers, and makes it one Gather.

A backend can do that in any layout. ShuffleNet has the first of these, and its lighter variants the second:

    [N, C, H, W] -> [N, 2, C / 2, H, W] -> [N, C / 2, 2, H, W] -> [N, C, H, W]
    [N, C, H, W] -> [N C / 2, 2, H W] -> [2, N C / 2, H W] -> [2, N, C / 2, H, W] -> [N, C / 2, H, W]

Such nodes move whole *planes* of H x W values. So they are tried on an array that has just a number for each plane.
"""

import math

import numpy as np

from graphrt import ops
from graphrt.op import Node
from graphrt.passes.nodes import VIEWS
from graphrt.tensor import INT64, Array, Constant, Tensor

_LONGEST_CHAIN = 6


def channel_shuffle(node: Node) -> Tensor | None:
    """The Gather, if `node` is the last of a shuffle."""
    chain = _chain_from_a_map(node)
    if len(chain) < 2 or all(isinstance(link.op, VIEWS) for link in chain):
        return None
    x = chain[0].operands[0]
    images, channels, height, width = x.sizes
    planes = np.arange(images * channels).reshape(images, channels)
    for link in chain:
        moved = _moved(planes, link, pixels=height * width)
        if moved is None:
            return None
        planes = moved
    taken = planes.reshape(images, -1) - channels * np.arange(images)[:, None]
    # If every image takes the same channels, those can only be its own.
    return ops.Gather(axis=1)(x, Constant(taken[0], INT64)) if (taken == taken[0]).all() else None


def _chain_from_a_map(last: Node) -> list[Node]:
    """The nodes up to `last` from a map that differs from its output in the channels at most. Empty if none does."""
    y = last.outputs[0]
    chain: list[Node] = []
    node: Node | None = last if y.rank == 4 else None
    while node and isinstance(node.op, (*VIEWS, ops.Transpose, ops.Gather)) and len(chain) < _LONGEST_CHAIN:
        x = node.operands[0]
        if not all(tensor.is_static and tensor.nbytes for tensor in (x, *node.outputs)):
            break
        chain.insert(0, node)
        if x.rank == 4 and x.shape[0] == y.shape[0] and x.shape[2:] == y.shape[2:]:
            return chain
        node = x.node
    return []


def _moved(planes: Array, node: Node, pixels: int) -> Array | None:
    """`planes` has the leading axes of the node's input, and the result those of its output. None if it cuts planes."""
    shape = node.outputs[0].sizes
    if isinstance(node.op, ops.Transpose):
        order = node.op.order(len(shape))
        keeps_planes = list(order[planes.ndim :]) == list(range(planes.ndim, len(shape)))
        return planes.transpose(order[: planes.ndim]) if keeps_planes else None
    if isinstance(node.op, ops.Gather):
        x, indices = node.operands
        axis = node.op.axis % x.rank
        size = x.sizes[axis]
        if indices.value is None or axis >= planes.ndim or indices.value.min() < -size or indices.value.max() >= size:
            return None
        return np.asarray(planes.take(indices.value, axis))
    for leading_axes in range(len(shape), -1, -1):
        if math.prod(shape[leading_axes:]) == pixels:
            return planes.reshape(shape[:leading_axes])
    return None

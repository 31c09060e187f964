"""GridSample, and deformable attention."""

import math
from collections.abc import Sequence
from typing import cast

from graphrt import Node, ops
from graphrt.arithmetic import divide_round_up, round_up
from graphrt.backend import Context, Factory
from graphrt_numba.common.functions.strided import View, copy, dense, permuted
from graphrt_numba.function import NativeFunction, Place, table
from graphrt_numba.layers.kernels.sampling import FLOATS_PER_POINT, QUERIES_AT_ONCE, Sampling, Weights, grid_sample
from graphrt_numba.layers.transformer_ops import DeformableAttention
from graphrt_numba.native.kernel import Work
from graphrt_numba.simd import LANES

_CYCLES_PER_VECTOR = 16
_LONGEST_SIDE = 2**24
"""The kernel counts cells in floats, which are exact up to here."""


def _can_sample(node: Node) -> str | None:
    op = cast(ops.GridSample, node.op)
    if node.outputs[0].rank != 4 or op.mode == "cubic" or op.padding_mode == "reflection":
        return "samples two axes, linearly or from the nearest cell, and does not reflect"
    return None if max(node.operands[0].room[2:]) <= _LONGEST_SIDE else "takes at most 2^24 cells along an axis"


def _sampling(op: ops.GridSample, maps: Place, nhwc: Sequence[int], grid: Place, queries: int, points: int) -> Sampling:
    _, height, width, channels = nhwc
    return Sampling(
        maps,
        height,
        width,
        channels,
        grid,
        queries,
        points,
        is_nearest=op.mode == "nearest",
        repeats_border=op.padding_mode == "border",
        align_corners=op.align_corners,
    )


def _add_sampling(f: NativeFunction, y: Place, sampling: Sampling, weights: Weights) -> None:
    images = f.node.outputs[0].sizes[0]
    vectors = images * sampling.queries * sampling.points * divide_round_up(sampling.channels, LANES)
    work = Work(images * divide_round_up(sampling.queries, QUERIES_AT_ONCE), cycles=vectors * _CYCLES_PER_VECTOR)
    scratch = f.per_thread(work, ints=0, floats=FLOATS_PER_POINT * round_up(QUERIES_AT_ONCE * sampling.points, LANES))
    f.add(grid_sample(work, y, sampling, weights, scratch))


def _nhwc(shape: Sequence[int]) -> list[int]:
    images, channels, height, width = shape
    return [images, height, width, channels]


def _channels_last(data: Place, shape: Sequence[int]) -> View:
    """A map that is stored as NHWC, with its strides in the order of `shape`, which is NCHW."""
    return permuted(dense(data, _nhwc(shape)), (0, 3, 1, 2))


def _grid_sample(node: Node, context: Context) -> NativeFunction:
    """Each output pixel is a query with one point, whose weight is 1."""
    f = NativeFunction(node, context)
    op = cast(ops.GridSample, node.op)
    x_shape = node.operands[0].sizes
    y_shape = node.outputs[0].sizes
    x = f.scratch(math.prod(x_shape))
    y = f.scratch(math.prod(y_shape))
    sampling = _sampling(op, x, _nhwc(x_shape), f.input("grid"), queries=math.prod(y_shape[2:]), points=1)
    f.add(copy(x_shape, _channels_last(x, x_shape), dense(f.input("x"), x_shape)))
    _add_sampling(f, y, sampling, Weights(table([1.0]), query_stride=0, adds_to_output=False))
    f.add(copy(y_shape, dense(f.output(), y_shape), _channels_last(y, y_shape)))
    return f


def _deformable_attention(node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    op = cast(DeformableAttention, node.op).sampler
    _, _, queries, all_points = node.operands[0].sizes
    points_done = 0
    for level in range(1, len(node.operands), 2):
        maps, grid = node.operands[level : level + 2]
        sampling = _sampling(op, f.input(level), maps.sizes, f.input(level + 1), queries, points=grid.sizes[2])
        weights = Weights(f.input("weights") + points_done, query_stride=all_points, adds_to_output=points_done > 0)
        _add_sampling(f, f.output(), sampling, weights)
        points_done += sampling.points
    return f


FUNCTIONS = {
    ops.GridSample: Factory(_grid_sample, _can_sample),
    DeformableAttention: Factory(_deformable_attention),
}

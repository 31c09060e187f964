"""Softmax and L2Normalize."""

import math

from graphrt import Node, ops
from graphrt.backend import Context, Factory
from graphrt_numba.function import NativeFunction
from graphrt_numba.kernels import normalize
from graphrt_numba.native.kernel import Work
from graphrt_numba.simd import LANES


def _axes(node: Node) -> list[int]:
    op, rank = node.op, node.outputs[0].rank
    return sorted(axis % rank for axis in ([op.axis] if isinstance(op, ops.Softmax) else vars(op)["axes"]))


def _adjacent_axes(node: Node) -> str | None:
    axes = _axes(node)
    return None if axes[-1] - axes[0] < len(axes) else f"needs adjacent axes, not {axes}"


def _normalize(node: Node, context: Context) -> NativeFunction:
    f, shape, axes = NativeFunction(node, context), node.outputs[0].sizes, _axes(node)
    outer, length = math.prod(shape[: axes[0]]), math.prod(shape[axes[0] : axes[-1] + 1])
    inner, cycles = math.prod(shape[axes[-1] + 1 :]), 2 * math.prod(shape)
    kind = isinstance(node.op, ops.Softmax), getattr(node.op, "epsilon", 0.0)
    if inner == 1 and length > LANES:
        f.add(normalize.along_rows(Work(outer, cycles), f.output(), f.input(0), length, *kind))
    else:
        groups, positions, stride = (1, outer, length) if inner == 1 else (outer, inner, 1)
        work = Work(groups * -(-positions // LANES), cycles)
        f.add(normalize.across_rows(work, f.output(), f.input(0), length, inner, positions, stride, *kind))
    f.in_place = (0,)
    return f


FUNCTIONS = {ops.Softmax: Factory(_normalize), ops.L2Normalize: Factory(_normalize, _adjacent_axes)}

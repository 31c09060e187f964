"""Matrix products, on the convolution's tile kernel. Each row of `a` is a patch, and each column of `b` a filter."""

import math
from collections.abc import Iterator
from typing import cast

import numpy as np

from graphrt import Node, ops
from graphrt.arithmetic import round_up
from graphrt.backend import Context, Factory
from graphrt.backend.params.elementwise import Activation, Operation
from graphrt.passes.nodes import required_input
from graphrt_numba.common.functions.strided import View, binary, dense
from graphrt_numba.function import NativeFunction, table
from graphrt_numba.layers.functions.elementwise import only_float32
from graphrt_numba.layers.functions.packing import Unpacked, packed, packed_bias, zero_bias
from graphrt_numba.layers.functions.patches import matrix_rows, patches
from graphrt_numba.layers.functions.product import epilogue_of, multiply
from graphrt_numba.layers.fused import ActivatedGemm
from graphrt_numba.layers.kernels.conv import Filters
from graphrt_numba.layers.methods import choose_tile
from graphrt_numba.layers.transformer_ops import Linear


def has_plain_bias(op: ops.Gemm, node: Node) -> bool:
    """Whether a Gemm is a product plus at most one value a column, which the tile kernel does alone."""
    if op.alpha != 1:
        return False
    c = node.input("c")
    columns = node.outputs[0].shape[1]
    return c is None or (op.beta == 1 and c.shape in ((columns,), (1, columns)))


def _gemm(node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    if not node.outputs[0].nbytes:
        return f
    if isinstance(node.op, ActivatedGemm):
        _add_gemm(f, node.op.layer, node.op.activation)
    else:
        _add_gemm(f, cast(ops.Gemm, node.op), Activation())
    return f


def _add_gemm(f: NativeFunction, op: ops.Gemm, activation: Activation) -> None:
    rows, columns = f.node.outputs[0].sizes
    if op.transA:
        depth, _ = required_input(f.node, "a").sizes
        a = patches(f.input("a"), origins=np.arange(rows), taps=np.arange(depth) * rows, run=1)
    else:
        _, depth = required_input(f.node, "a").sizes
        a = matrix_rows(f.input("a"), rows=rows, length=depth)
    if op.transB:
        b = Unpacked(filters=columns, filter_stride=depth, sizes=(depth,), strides=(1,))
    else:
        b = Unpacked(filters=columns, filter_stride=1, sizes=(depth,), strides=(columns,))
    weights = packed(f, "b", b)
    is_plain = has_plain_bias(op, f.node)
    bias = packed_bias(f, "c", filters=columns) if is_plain else zero_bias(filters=columns)
    filters = Filters(weights, bias, groups=1, per_group=columns)
    f.add(multiply(f.output(), a, filters, epilogue_of(activation), threads=f.context.threads))
    if not is_plain:
        _scale_and_add_c(f, op)


def _scale_and_add_c(f: NativeFunction, op: ops.Gemm) -> None:
    """Turns the product in the output into `alpha * product + beta * c`."""
    shape = f.node.outputs[0].sizes
    y = dense(f.output(), shape)
    if op.alpha != 1:
        f.add(binary(Operation.MULTIPLY, shape, f.output(), y, View(table([op.alpha]), (0, 0))))
    if c := f.node.input("c"):
        scaled = f.scratch(math.prod(c.sizes))
        beta = View(table([op.beta]), [0] * c.rank)
        f.add(binary(Operation.MULTIPLY, c.sizes, scaled, dense(f.input("c"), c.sizes), beta))
        f.add(binary(Operation.ADD, shape, f.output(), y, dense(scaled, c.sizes, rank=2)))


def _mat_mul(node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    if not node.outputs[0].nbytes:
        return f
    a_shape = required_input(node, "a").sizes
    b_shape = required_input(node, "b").sizes
    # A vector is one row on the left, and one column on the right.
    *a_batch, rows, depth = a_shape if len(a_shape) > 1 else (1, *a_shape)
    *b_batch, _, columns = b_shape if len(b_shape) > 1 else (*b_shape, 1)
    if math.prod(b_batch) == 1:  # All of `a` meets the same matrix, so it is one tall matrix itself.
        rows *= math.prod(a_batch)
        a_batch = []

    b = Unpacked(
        filters=columns,
        filter_stride=1,
        sizes=(depth,),
        strides=(columns,),
        groups=math.prod(b_batch),
        group_stride=depth * columns,
    )
    weights = packed(f, "b", b)
    packed_floats = round_up(columns, choose_tile(columns).width) * depth
    bias = zero_bias(filters=columns)
    epilogue = epilogue_of()
    if isinstance(node.op, Linear):
        bias = packed_bias(f, "bias", filters=columns)
        epilogue = epilogue_of(node.op.activation)
        if node.input("residual"):
            epilogue = epilogue._replace(residual=f.input("residual"), adds_first=True)
    for index, (a_index, b_index) in enumerate(_broadcast_pairs(a_batch, b_batch)):
        y = f.output() + index * rows * columns
        a = matrix_rows(f.input("a") + a_index * rows * depth, rows=rows, length=depth)
        filters = Filters(weights + b_index * packed_floats, bias, groups=1, per_group=columns)
        f.add(multiply(y, a, filters, epilogue, threads=context.threads))
    return f


def _broadcast_pairs(a_batch: list[int], b_batch: list[int]) -> Iterator[tuple[int, int]]:
    """For each matrix of the result, which of `a` and which of `b` make it."""
    a_indices = np.arange(math.prod(a_batch)).reshape(a_batch)
    b_indices = np.arange(math.prod(b_batch)).reshape(b_batch)
    for a_index, b_index in np.broadcast(a_indices, b_indices):
        yield int(a_index), int(b_index)


def _can_activate(node: Node) -> str | None:
    is_plain = has_plain_bias(cast(ActivatedGemm, node.op).layer, node)
    return None if is_plain else "applies an activation only to a product plus one value a column"


FUNCTIONS = {
    ops.MatMul: Factory(_mat_mul, only_float32),
    Linear: Factory(_mat_mul),
    ops.Gemm: Factory(_gemm),
    ActivatedGemm: Factory(_gemm, _can_activate),
}

"""Matrix products, on the convolution's tile kernel."""

from typing import Any

import numpy as np

from graphrt import Node, ops
from graphrt.backend import Context, Factory
from graphrt_numba.function import NativeFunction, table
from graphrt_numba.functions import product
from graphrt_numba.functions.elementwise import activation_of
from graphrt_numba.functions.strided import View, binary, dense
from graphrt_numba.fused import Activated
from graphrt_numba.kernels import conv, strided


def has_plain_bias(node: Node) -> bool:
    """Whether a Gemm is a product plus at most one value a column, which the tile kernel does alone."""
    op: Any = node.op.layer if isinstance(node.op, Activated) else node.op
    c, columns = node.input("c"), node.outputs[0].shape[1]
    return op.alpha == 1 and (c is None or (op.beta == 1 and c.shape in ((columns,), (1, columns))))


def _gemm(node: Node, context: Context) -> NativeFunction:
    f, shape = NativeFunction(node, context), node.outputs[0].sizes
    op: Any = node.op.layer if isinstance(node.op, Activated) else node.op
    (rows, columns), depth = shape, node.operands[0].sizes[not op.transA]
    if not rows * columns:
        return f
    weights = product.packed(f, 1, 1, columns, (depth,), (depth, 1) if op.transB else (1, columns))
    is_plain = has_plain_bias(node)
    filters = conv.Filters(weights, product.packed_bias(f, 2 if is_plain else None, 1, columns), 1, columns)
    if op.transA:
        origins, taps, run = np.arange(rows), np.arange(depth) * rows, 1
    else:
        origins, taps, run = np.arange(rows) * depth, np.arange(1), depth
    activation = activation_of(getattr(node.op, "activation", None))
    f.add(product.multiply(f.output(), f.input(0), origins, taps, run, 0, filters, context.threads, activation))
    y = dense(f.output(), shape)
    if op.alpha != 1:
        f.add(binary(strided.MULTIPLY, shape, y.data, y, View(table([op.alpha]), (0, 0))))
    if not is_plain and (c := node.input("c")):
        scaled = dense(f.scratch(c.nbytes // 4), c.sizes, 2)
        beta = View(table([op.beta]), [0] * c.rank)
        f.add(binary(strided.MULTIPLY, c.sizes, scaled.data, dense(f.input(2), c.sizes), beta))
        f.add(binary(strided.ADD, shape, y.data, y, scaled))
    return f


FUNCTIONS = {ops.Gemm: Factory(_gemm), Activated: Factory(_gemm)}

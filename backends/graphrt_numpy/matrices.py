"""Matrix products."""

from graphrt import ops
from graphrt_numpy.table import Array, Table


def gemm(op: ops.Gemm, a: Array, b: Array, c: Array = None) -> Array:
    product = op.alpha * ((a.T if op.transA else a) @ (b.T if op.transB else b))
    return product if c is None else product + op.beta * c


FUNCTIONS: Table = {ops.Gemm: gemm}

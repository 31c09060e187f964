"""What adapters do with their inputs.

Sizes are computed with ops. Where they are fixed, `call` makes the result a constant at once; otherwise it becomes one
when the graph is planned for a set of input shapes.
"""

from collections.abc import Sequence

import numpy as np

from graphrt import limits, ops
from graphrt.errors import GraphError
from graphrt.formats.calls import call, cast, reshape
from graphrt.tensor import INT64, Constant, Tensor

TO_NCHW = (0, 3, 1, 2)
TO_NHWC = (0, 2, 3, 1)


def scalar_like(x: Tensor, value: float) -> Constant:
    return Constant(value, x.dtype)


def int64_vector(x: Tensor) -> Tensor:
    """Sizes and axes, which TFLite has as int32. The parts of a Concat stay apart, so that fixed ones are seen."""
    if x.dtype.kind not in "iu":
        raise GraphError(f"sizes and positions must be integers, got {x}")
    if x.value is not None:
        return Constant(x.value.ravel(), INT64)
    if x.rank == 1 and x.node and isinstance(x.node.op, ops.Concat):
        return call(x.node.op, *(cast(part, INT64) for part in x.node.operands))
    return cast(x if x.rank == 1 else reshape(x, -1), INT64)


def joined(*vectors: Tensor) -> Tensor:
    return call(ops.Concat(axis=0), *vectors)


def expect_rank(x: Tensor, rank: int, what: str) -> Tensor:
    if x.rank != rank:
        raise GraphError(f"its {what} is {x}, expected {rank} axes")
    return x


def permuted(x: Tensor, order: Sequence[int]) -> Tensor:
    """A Transpose. Weights are rearranged at once, also behind a DequantizeLinear, which stays."""
    op = ops.Transpose(perm=order)
    op.infer(x)
    if x.value is not None:
        limits.add_constant(x.nbytes)
        return Constant(x.value.transpose(order), x.dtype, name=x.name)
    node = x.node
    if node and isinstance(node.op, ops.DequantizeLinear) and node.operands[0].value is not None:
        weights, scale, *zero_point = node.operands
        axis = list(order).index(node.op.axis % x.rank) if scale.rank else 1
        return ops.DequantizeLinear(axis=axis)(permuted(weights, order), scale, *zero_point)
    return op(x)


def known_entries(vector: Tensor) -> list[int | None]:
    """Those of an `int64_vector`, with None for each that is computed."""
    parts = vector.node.operands if vector.node and isinstance(vector.node.op, ops.Concat) else [vector]
    entries: list[int | None] = []
    for part in parts:
        entries += [None] * part.sizes[0] if part.value is None else np.ravel(part.value).tolist()
    return entries

"""Operators that read or write at positions given as data."""

from graphrt import ops
from graphrt.dims import normalize_axis
from graphrt.errors import GraphError
from graphrt.formats.calls import call, cast, ints, reshape
from graphrt.formats.tflite.operands import int64_vector, permuted, scalar_like
from graphrt.formats.tflite.operation import Adapters, Operation
from graphrt.tensor import INT64, Tensor


def _indices(tensor: Tensor) -> Tensor:
    if tensor.dtype.kind != "i":
        raise GraphError(f"its indices are {tensor}, expected signed integers")
    return cast(tensor, INT64)


def _picked_from(operation: Operation, position: int) -> Tensor:
    """A table of quantised weights may have a float result."""
    return operation.real(position) if operation.output_dtype().kind == "f" else operation.stored(position)


def _gather(operation: Operation) -> Tensor:
    """With `batch_dims`, that many leading axes are shared, and each image has indices of its own."""
    x = _picked_from(operation, 0)
    indices = _indices(operation.stored(1))
    axis = normalize_axis(operation.options["axis"], x.rank)
    shared = operation.options["batch_dims"]
    if shared < 0:
        shared += indices.rank
    if not 0 <= shared <= min(axis, indices.rank):
        raise GraphError(f"'batch_dims' is {operation.options['batch_dims']} for axis {axis} and indices {indices}")
    if not shared:
        return call(ops.Gather(axis=axis), x, indices)
    # GatherND reads the axis after the shared ones, so the axes before `axis` step aside.
    between = range(shared, axis)
    if between:
        x = permuted(x, [*range(shared), axis, *between, *range(axis + 1, x.rank)])
    y = call(ops.GatherND(batch_dims=shared), x, call(ops.Unsqueeze(), indices, ints(-1)))
    if not between:
        return y
    after = indices.rank + len(between)
    return permuted(
        y, [*range(shared), *range(indices.rank, after), *range(shared, indices.rank), *range(after, y.rank)]
    )


def _embedding_lookup(operation: Operation) -> Tensor:
    return call(ops.Gather(), _picked_from(operation, 1), _indices(operation.stored(0)))


def _gather_nd(operation: Operation) -> Tensor:
    return call(ops.GatherND(), operation.stored(0), _indices(operation.stored(1)))


def _scatter_nd(operation: Operation) -> Tensor:
    """Into zeros. Updates that meet are added."""
    updates = operation.real(1)
    zeros = call(ops.Expand(), scalar_like(updates, 0), int64_vector(operation.stored(2)))
    op = ops.ScatterND(reduction="max" if updates.dtype.kind == "b" else "add")
    return call(op, zeros, _indices(operation.stored(0)), updates)


def _sparse_to_dense(operation: Operation) -> Tensor:
    """Its inputs are indices, the shape, their values or one for all, and the value of the rest."""
    shape = int64_vector(operation.stored(1))
    indices = reshape(_indices(operation.stored(0)), -1, shape.sizes[0])
    values = call(ops.Expand(), operation.stored(2), call(ops.Shape(end=1), indices))
    return call(ops.ScatterND(), call(ops.Expand(), reshape(operation.stored(3)), shape), indices, values)


def _where(operation: Operation) -> Tensor:
    """A row for each element other than 0, with its position."""
    return permuted(call(ops.NonZero(), operation.stored(0)), (1, 0))


def _one_hot(operation: Operation) -> Tensor:
    indices = _indices(operation.stored(0))
    axis = normalize_axis(operation.options["axis"], indices.rank + 1)
    classes = call(ops.Range(), 0, reshape(_indices(operation.stored(1))), 1)
    along_axis = reshape(classes, -1, *[1] * (indices.rank - axis))
    is_hot = call(ops.Equal(), call(ops.Unsqueeze(), indices, ints(axis)), along_axis)
    return call(ops.Where(), is_hot, reshape(operation.stored(2)), reshape(operation.stored(3)))


ADAPTERS: Adapters = {
    "EMBEDDING_LOOKUP": _embedding_lookup,
    "GATHER": _gather,
    "GATHER_ND": _gather_nd,
    "ONE_HOT": _one_hot,
    "SCATTER_ND": _scatter_nd,
    "SPARSE_TO_DENSE": _sparse_to_dense,
    "WHERE": _where,
}

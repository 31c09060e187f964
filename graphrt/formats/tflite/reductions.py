"""Operators that summarise, normalise or search along axes."""

from collections.abc import Sequence
from functools import partial

from graphrt import ops
from graphrt.dims import normalize_axis
from graphrt.formats.calls import call, call_all, cast, constant_list, constant_number, ints, reshape
from graphrt.formats.tflite.operands import TO_NCHW, TO_NHWC, int64_vector, permuted
from graphrt.formats.tflite.operation import Adapters, Operation, dequantized
from graphrt.tensor import Tensor

_Reduction = ops.ReduceMax | ops.ReduceMean | ops.ReduceMin | ops.ReduceProd | ops.ReduceSum
_LEAST_NORM = 1e-6


def _axes(operation: Operation) -> list[int]:
    """An axis may be named twice."""
    rank = operation.stored(0).rank
    return sorted({normalize_axis(axis, rank) for axis in constant_list(operation.stored(1), "axes")}) if rank else []


def _reduce(kind: type[_Reduction], operation: Operation) -> Tensor:
    axes = _axes(operation)
    x = operation.real(0)
    return call(kind(keepdims=operation.options["keep_dims"]), x, ints(*axes)) if axes else x


def _mean(operation: Operation) -> Tensor:
    """The mean of each map is a pool, which has kernels of its own."""
    x = operation.stored(0)
    grid = operation.grid(0)
    if x.rank != 4 or _axes(operation) != [1, 2] or (x.dtype.kind != "f" and grid is None):
        return _reduce(ops.ReduceMean, operation)
    means = operation.as_output(call(ops.GlobalAveragePool(), dequantized(permuted(x, TO_NCHW), grid)))
    return permuted(means, TO_NHWC) if operation.options["keep_dims"] else reshape(means, 0, 0)


def _search(kind: type[ops.ArgMax | ops.ArgMin], operation: Operation) -> Tensor:
    op = kind(axis=constant_number(operation.stored(1), "axis"), keepdims=False)
    return cast(call(op, operation.real(0)), operation.output_dtype())


def _top_k(operation: Operation) -> Sequence[Tensor]:
    values, indices = call_all(ops.TopK(), operation.real_on_output_grid(0), int64_vector(operation.stored(1)))
    return values, cast(indices, operation.output_dtype(1))


def _cumsum(operation: Operation) -> Tensor:
    op = ops.CumSum(exclusive=operation.options["exclusive"], reverse=operation.options["reverse"])
    return call(op, operation.real(0), reshape(operation.stored(1)))


def _softmax(operation: Operation) -> Tensor:
    x = operation.real(0)
    beta = operation.options["beta"]
    return call(ops.Softmax(axis=-1), x if beta == 1 else call(ops.Mul(), x, beta))


def _log_softmax(operation: Operation) -> Tensor:
    return call(ops.LogSoftmax(axis=-1), operation.real(0))


def _l2_normalization(operation: Operation) -> Tensor:
    x = operation.real(0)
    norm = call(ops.Max(), call(ops.ReduceL2(), x, ints(-1)), _LEAST_NORM)
    return operation.finished(call(ops.Div(), x, norm))


ADAPTERS: Adapters = {
    "ARG_MAX": partial(_search, ops.ArgMax),
    "ARG_MIN": partial(_search, ops.ArgMin),
    "CUMSUM": _cumsum,
    "L2_NORMALIZATION": _l2_normalization,
    "LOG_SOFTMAX": _log_softmax,
    "MEAN": _mean,
    "REDUCE_ALL": partial(_reduce, ops.ReduceMin),
    "REDUCE_ANY": partial(_reduce, ops.ReduceMax),
    "REDUCE_MAX": partial(_reduce, ops.ReduceMax),
    "REDUCE_MIN": partial(_reduce, ops.ReduceMin),
    "REDUCE_PROD": partial(_reduce, ops.ReduceProd),
    "SOFTMAX": _softmax,
    "SUM": partial(_reduce, ops.ReduceSum),
    "TOPK_V2": _top_k,
}

"""Layers that summarise or search along axes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from graphrt import ops
from graphrt.dims import normalize_axis
from graphrt_numpy.table import Array, Table


def _extreme(x: Array, sign: int) -> Any:
    """What the maximum (-1) or minimum (1) of nothing is."""
    if x.dtype.kind in "iu":
        return np.iinfo(x.dtype).max if sign > 0 else np.iinfo(x.dtype).min
    return sign > 0 if x.dtype.kind == "b" else sign * np.inf


def _log_sum_exp(x: Array, axis: tuple[int, ...]) -> Array:
    largest = np.nan_to_num(x.max(axis, keepdims=True, initial=_extreme(x, -1)), posinf=0, neginf=0)
    return np.log(np.exp(x - largest).sum(axis)) + largest.squeeze(axis)


def reduce(function: Callable[..., Array], op: Any, x: Array, axes: Array = None) -> Array:
    gone = op.reduced(x.ndim, None if axes is None else axes.tolist())
    result = np.asarray(function(x, gone)).astype(x.dtype)
    return np.expand_dims(result, gone) if op.keepdims else result


def search(function: Callable[..., Array], op: Any, x: Array) -> Array:
    if op.select_last_index:
        return x.shape[op.axis] - 1 - function(np.flip(x, op.axis), op.axis, keepdims=op.keepdims)
    return function(x, op.axis, keepdims=op.keepdims)


def top_k(op: ops.TopK, x: Array, k: Array) -> tuple[Array, Array]:
    keys = x if not op.largest else -x if x.dtype.kind == "f" else ~x
    indices = np.argsort(keys, op.axis, kind="stable").take(np.arange(k.item()), op.axis)
    return np.take_along_axis(x, indices, op.axis), indices


def cum_sum(op: ops.CumSum, x: Array, axis: Array) -> Array:
    axis, step = normalize_axis(axis.item(), x.ndim), -1 if op.reverse else 1
    sums = np.moveaxis(x, axis, 0)[::step].cumsum(axis=0)
    if op.exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[::step], 0, axis)


_REDUCERS: Table = {
    ops.ReduceSum: np.sum,
    ops.ReduceMean: lambda x, axes: x.sum(axes) / np.prod([x.shape[axis] for axis in axes], dtype=np.float32),
    ops.ReduceMax: lambda x, axes: x.max(axes, initial=_extreme(x, -1)),
    ops.ReduceMin: lambda x, axes: x.min(axes, initial=_extreme(x, 1)),
    ops.ReduceProd: np.prod,
    ops.ReduceL1: lambda x, axes: np.abs(x).sum(axes),
    ops.ReduceL2: lambda x, axes: np.sqrt(np.square(x).sum(axes)),
    ops.ReduceSumSquare: lambda x, axes: np.square(x).sum(axes),
    ops.ReduceLogSum: lambda x, axes: np.log(x.sum(axes)),
    ops.ReduceLogSumExp: _log_sum_exp,
}

FUNCTIONS: Table = {
    **{op: partial(reduce, function) for op, function in _REDUCERS.items()},
    ops.ArgMax: partial(search, np.argmax),
    ops.ArgMin: partial(search, np.argmin),
    ops.TopK: top_k,
    ops.CumSum: cum_sum,
    ops.NonZero: lambda op, x: np.stack(np.nonzero(np.atleast_1d(x))),
}

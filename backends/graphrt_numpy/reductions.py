"""Layers that summarise or search along axes."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from graphrt import ops
from graphrt.dims import normalize_axis
from graphrt_numpy.sums import precise_sum
from graphrt_numpy.table import Array, Table


def _value_range(x: Array) -> tuple[Any, Any]:
    """The lowest and the highest value of the dtype, which are the maximum and the minimum of nothing."""
    if x.dtype.kind == "f":
        return -np.inf, np.inf
    if x.dtype.kind == "b":
        return False, True
    return np.iinfo(x.dtype).min, np.iinfo(x.dtype).max


def _maximum(x: Array, axes: tuple[int, ...]) -> Array:
    lowest, _ = _value_range(x)
    return x.max(axes, initial=lowest)


def _minimum(x: Array, axes: tuple[int, ...]) -> Array:
    _, highest = _value_range(x)
    return x.min(axes, initial=highest)


def _mean(x: Array, axes: tuple[int, ...]) -> Array:
    return precise_sum(x, axes) / math.prod(x.shape[axis] for axis in axes)


def _as_reals(x: Array) -> Array:
    """For results that are not whole numbers on the way, or that would wrap around."""
    return x if x.dtype.kind == "f" else x.astype(np.float64)


def _log_sum_exp(x: Array, axes: tuple[int, ...]) -> Array:
    x = _as_reals(x)
    # The largest value is taken out first, so that `exp` does not overflow.
    largest = x.max(axes, keepdims=True, initial=-np.inf)
    shift = np.where(np.isfinite(largest), largest, 0)
    return np.log(precise_sum(np.exp(x - shift), axes)) + shift.squeeze(axes)


def reduce(function: Callable[..., Array], op: Any, x: Array, axes: Array = None) -> Array:
    reduced_axes = op.reduced(x.ndim, None if axes is None else axes.tolist())
    result = np.asarray(function(x, reduced_axes)).astype(x.dtype)
    return np.expand_dims(result, reduced_axes) if op.keepdims else result


def search(find_first: Callable[..., Array], op: ops.ArgMax | ops.ArgMin, x: Array) -> Array:
    if op.select_last_index:
        from_the_end = find_first(np.flip(x, op.axis), op.axis, keepdims=op.keepdims)
        return x.shape[op.axis] - 1 - from_the_end
    return find_first(x, op.axis, keepdims=op.keepdims)


def _in_reverse_order(x: Array) -> Array:
    """Values that sort the other way round. `-x` would wrap for unsigned integers, and for the lowest signed one."""
    return -x if x.dtype.kind == "f" else ~x


def top_k(op: ops.TopK, x: Array, k: Array) -> tuple[Array, Array]:
    keys = _in_reverse_order(x) if op.largest else x
    order = np.argsort(keys, op.axis, kind="stable")
    indices = order.take(np.arange(k.item()), op.axis)
    return np.take_along_axis(x, indices, op.axis), indices


def cum_sum(op: ops.CumSum, x: Array, axis: Array) -> Array:
    axis = normalize_axis(axis.item(), x.ndim)
    rows = np.moveaxis(x, axis, 0)
    if op.reverse:
        rows = rows[::-1]
    sums = rows.cumsum(axis=0)
    if op.exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    if op.reverse:
        sums = sums[::-1]
    return np.moveaxis(sums, 0, axis)


_REDUCERS: Table = {
    ops.ReduceSum: precise_sum,
    ops.ReduceMean: _mean,
    ops.ReduceMax: _maximum,
    ops.ReduceMin: _minimum,
    ops.ReduceProd: np.prod,
    ops.ReduceL1: lambda x, axes: precise_sum(np.abs(x), axes),
    ops.ReduceL2: lambda x, axes: np.sqrt(precise_sum(np.square(_as_reals(x)), axes)),
    ops.ReduceSumSquare: lambda x, axes: precise_sum(np.square(x), axes),
    ops.ReduceLogSum: lambda x, axes: np.log(precise_sum(x, axes)),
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

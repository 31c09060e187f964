"""Convolution and pooling, as one array operation for each position in the window."""

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from graphrt import ops
from graphrt.ops.convolution import SlidingAxis
from graphrt_numpy.table import Array, Table


def _taps(x: Array, axes: Sequence[SlidingAxis], fill: float) -> Iterator[Array]:
    """For each position in the window, the input that all outputs see there."""
    padding = [(axis.pad_before, max(0, axis.reach - axis.pad_before - axis.size)) for axis in axes]
    padded = np.pad(x, [(0, 0), (0, 0), *padding], constant_values=fill)
    for tap in np.ndindex(*(axis.kernel for axis in axes)):
        starts = [k * axis.dilation for k, axis in zip(tap, axes)]
        yield padded[:, :, *(slice(at, at + axis.out * axis.stride, axis.stride) for at, axis in zip(starts, axes))]


def conv(op: ops.Conv, x: Array, weights: Array, bias: Array = None) -> Array:
    filters, depth, *kernel = weights.shape
    axes = op.sliding(x.shape[2:], kernel)
    sizes = [axis.out for axis in axes]
    weights = weights.reshape(op.group, filters // op.group, depth, -1)
    y = np.zeros((len(x), op.group, filters // op.group, math.prod(sizes)), np.float32)
    for position, tap in enumerate(_taps(x, axes, 0)):
        tap = tap.reshape(len(x), op.group, depth, math.prod(sizes))
        y += weights[..., position] * tap if depth == 1 else np.ascontiguousarray(weights[..., position]) @ tap
    if bias is not None:
        y += bias.reshape(op.group, -1, 1)
    return y.reshape(len(x), filters, *sizes)


def conv_transpose(op: ops.ConvTranspose, x: Array, weights: Array, bias: Array = None) -> Array:
    channels, each, *kernel = weights.shape
    axes = op.spreading(x.shape[2:], kernel)
    room = [max(axis.size * axis.stride + axis.kernel * axis.dilation, axis.pad_before + axis.out) for axis in axes]
    y = np.zeros((len(x), op.group * each, *room), np.float32)
    grouped = x.reshape(len(x), op.group, channels // op.group, math.prod(x.shape[2:]))
    for tap in np.ndindex(*kernel):
        matrices = weights[:, :, *tap].reshape(op.group, -1, each).transpose(0, 2, 1)
        reached = (slice(k * a.dilation, k * a.dilation + a.size * a.stride, a.stride) for k, a in zip(tap, axes))
        y[:, :, *reached] += (matrices @ grouped).reshape(*y.shape[:2], *x.shape[2:])
    y = y[:, :, *(slice(axis.pad_before, axis.pad_before + axis.out) for axis in axes)]
    return y if bias is None else y + bias.reshape(-1, *[1] * len(axes))


def max_pool(op: ops.MaxPool, x: Array) -> Array:
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    return functools.reduce(np.maximum, _taps(x, op.sliding(x.shape[2:], op.kernel_shape), lowest))


def average_pool(op: ops.AveragePool, x: Array) -> Array:
    axes = op.sliding(x.shape[2:], op.kernel_shape)
    # Padding may count, but what a rounded-up window covers beyond the padding never does.
    counted = axes
    if op.count_include_pad:
        counted = [axis._replace(size=axis.pad_before + axis.size + axis.pad_after, pad_before=0) for axis in axes]
    ones = np.ones((1, 1, *(axis.size for axis in counted)), x.dtype)
    return sum(_taps(x, axes, 0)) / sum(_taps(ones, counted, 0))


FUNCTIONS: Table = {
    ops.Conv: conv,
    ops.ConvTranspose: conv_transpose,
    ops.MaxPool: max_pool,
    ops.AveragePool: average_pool,
    ops.GlobalAveragePool: lambda op, x: x.mean(axis=tuple(range(2, x.ndim)), keepdims=True),
    ops.GlobalMaxPool: lambda op, x: x.max(axis=tuple(range(2, x.ndim)), keepdims=True),
}

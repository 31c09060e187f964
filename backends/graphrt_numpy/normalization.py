"""Layers that rescale values by their neighbours or by stored statistics."""

import math

import numpy as np

from graphrt import ops
from graphrt.dims import normalize_axis
from graphrt_numpy.axes import along_axis
from graphrt_numpy.sums import precise_sum
from graphrt_numpy.table import Array, Table


def batch_normalization(
    op: ops.BatchNormalization, x: Array, scale: Array, bias: Array, mean: Array, variance: Array
) -> Array:
    centred = x - along_axis(mean, 1, x.ndim)
    deviation = np.sqrt(along_axis(variance, 1, x.ndim) + op.epsilon)
    return centred / deviation * along_axis(scale, 1, x.ndim) + along_axis(bias, 1, x.ndim)


def _less_the_largest(x: Array, axis: int) -> Array:
    """This leaves a softmax as it is, and keeps `exp` from overflowing."""
    return x - x.max(axis=axis, keepdims=True, initial=-np.inf)


def softmax(op: ops.Softmax, x: Array) -> Array:
    powers = np.exp(_less_the_largest(x, op.axis))
    return powers / precise_sum(powers, op.axis, keepdims=True)


def log_softmax(op: ops.LogSoftmax, x: Array) -> Array:
    shifted = _less_the_largest(x, op.axis)
    return shifted - np.log(precise_sum(np.exp(shifted), op.axis, keepdims=True))


def _standardised(x: Array, first_axis: int, epsilon: float) -> Array:
    """With a mean of 0 and a variance of 1 over the axes from `first_axis` on."""
    axes = tuple(range(first_axis, x.ndim))
    count = math.prod(x.shape[first_axis:])
    centred = x - precise_sum(x, axes, keepdims=True) / count
    variance = precise_sum(np.square(centred), axes, keepdims=True) / count
    return centred / np.sqrt(variance + epsilon)


def layer_normalization(op: ops.LayerNormalization, x: Array, scale: Array, bias: Array = None) -> Array:
    y = _standardised(x, normalize_axis(op.axis, x.ndim), op.epsilon) * scale
    return y if bias is None else y + bias


def instance_normalization(op: ops.InstanceNormalization, x: Array, scale: Array, bias: Array) -> Array:
    return _standardised(x, 2, op.epsilon) * along_axis(scale, 1, x.ndim) + along_axis(bias, 1, x.ndim)


def lrn(op: ops.LRN, x: Array) -> Array:
    channels = x.shape[1]
    # A window of even size reaches one channel further up than down. Beyond the last channel it would add only zeros.
    below = min((op.size - 1) // 2, channels)
    above = min(op.size // 2, channels)
    padding = [(0, 0)] * x.ndim
    padding[1] = (below, above)
    squares = np.pad(np.square(x), padding)
    sums = sum(squares[:, start : start + channels] for start in range(below + above + 1))
    return x / (op.bias + op.alpha / op.size * sums) ** op.beta


def l2_normalize(op: ops.L2Normalize, x: Array) -> Array:
    return x / np.sqrt(precise_sum(np.square(x), op.axes, keepdims=True) + op.epsilon)


FUNCTIONS: Table = {
    ops.BatchNormalization: batch_normalization,
    ops.InstanceNormalization: instance_normalization,
    ops.L2Normalize: l2_normalize,
    ops.LayerNormalization: layer_normalization,
    ops.LogSoftmax: log_softmax,
    ops.LRN: lrn,
    ops.Softmax: softmax,
}

"""Layers that rescale values by their neighbours or by stored statistics."""

import math

import numpy as np

from graphrt import ops
from graphrt_numpy.table import Array, Table


def batch_normalization(op: ops.BatchNormalization, x: Array, *statistics: Array) -> Array:
    scale, bias, mean, variance = (values.reshape(-1, *[1] * (x.ndim - 2)) for values in statistics)
    return (x - mean) / np.sqrt(variance + op.epsilon) * scale + bias


def softmax(op: ops.Softmax, x: Array) -> Array:
    powers = np.exp(x - x.max(axis=op.axis, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axis=op.axis, keepdims=True)


def log_softmax(op: ops.LogSoftmax, x: Array) -> Array:
    shifted = x - x.max(axis=op.axis, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(axis=op.axis, keepdims=True))


def _standardised(x: Array, first_axis: int, epsilon: float) -> Array:
    axes, count = tuple(range(first_axis, x.ndim)), math.prod(x.shape[first_axis:])
    centred = x - x.sum(axes, keepdims=True) / count
    return centred / np.sqrt(np.square(centred).sum(axes, keepdims=True) / count + epsilon)


def layer_normalization(op: ops.LayerNormalization, x: Array, scale: Array, bias: Array = 0) -> Array:
    return _standardised(x, op.axis % x.ndim, op.epsilon) * scale + bias


def instance_normalization(op: ops.InstanceNormalization, x: Array, scale: Array, bias: Array) -> Array:
    per_channel = (-1, *[1] * (x.ndim - 2))
    return _standardised(x, 2, op.epsilon) * scale.reshape(per_channel) + bias.reshape(per_channel)


def lrn(op: ops.LRN, x: Array) -> Array:
    before, after = (min(reach, x.shape[1]) for reach in ((op.size - 1) // 2, op.size // 2))
    squares = np.pad(np.square(x), [(0, 0), (before, after), *[(0, 0)] * (x.ndim - 2)])
    sums = sum(squares[:, start : start + x.shape[1]] for start in range(before + after + 1))
    return x / (op.bias + op.alpha / op.size * sums) ** op.beta


FUNCTIONS: Table = {
    ops.InstanceNormalization: instance_normalization,
    ops.LayerNormalization: layer_normalization,
    ops.LogSoftmax: log_softmax,
    ops.LRN: lrn,
    ops.BatchNormalization: batch_normalization,
    ops.Softmax: softmax,
    ops.L2Normalize: lambda op, x: x / np.sqrt(np.square(x).sum(axis=op.axes, keepdims=True) + op.epsilon),
}

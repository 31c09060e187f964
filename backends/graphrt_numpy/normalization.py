"""Layers that rescale values by their neighbours or by stored statistics."""

import numpy as np

from graphrt import ops
from graphrt_numpy.table import Array, Table


def batch_normalization(op: ops.BatchNormalization, x: Array, *statistics: Array) -> Array:
    scale, bias, mean, variance = (values.reshape(-1, *[1] * (x.ndim - 2)) for values in statistics)
    return (x - mean) / np.sqrt(variance + op.epsilon) * scale + bias


def softmax(op: ops.Softmax, x: Array) -> Array:
    powers = np.exp(x - x.max(axis=op.axis, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axis=op.axis, keepdims=True)


FUNCTIONS: Table = {
    ops.BatchNormalization: batch_normalization,
    ops.Softmax: softmax,
    ops.L2Normalize: lambda op, x: x / np.sqrt(np.square(x).sum(axis=op.axes, keepdims=True) + op.epsilon),
}

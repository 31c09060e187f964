"""Caffe's layers that work on each element on its own."""

import math
from typing import Any

from graphrt import ops
from graphrt.errors import GraphError
from graphrt.formats.caffe.layer import Layer, Layers
from graphrt.tensor import Tensor


def relu(layer: Layer) -> Tensor:
    slope = layer.spec.relu_param.negative_slope
    return ops.LeakyRelu(alpha=slope)(layer.x) if slope else ops.Relu()(layer.x)


def dropout(layer: Layer) -> Tensor:
    param = layer.spec.dropout_param
    if param.scale_train:
        return ops.Identity()(layer.x)
    # py-faster-rcnn's Caffe can leave the scaling to inference.
    return ops.Mul()(layer.x, layer.constant("scale", 1 - param.dropout_ratio))


def _affine(layer: Layer, x: Tensor, scale: float, shift: float = 0) -> Tensor:
    x = x if scale == 1 else ops.Mul()(x, layer.constant("scale", scale))
    return ops.Add()(x, layer.constant("shift", shift)) if shift else x


def power(layer: Layer) -> Tensor:
    param = layer.spec.power_param
    x = _affine(layer, layer.x, param.scale, param.shift)
    return ops.Identity()(x) if param.power == 1 else ops.Pow()(x, layer.constant("power", param.power))


def _log_of_base(param: Any) -> float:
    if param.base != -1 and (param.base <= 0 or param.base == 1):
        raise GraphError(f"'base' is {param.base}, expected -1 (for e) or a positive number other than 1")
    return 1.0 if param.base == -1 else math.log(param.base)


def exp(layer: Layer) -> Tensor:
    param = layer.spec.exp_param
    return ops.Exp()(_affine(layer, layer.x, param.scale * _log_of_base(param), param.shift * _log_of_base(param)))


def log(layer: Layer) -> Tensor:
    param = layer.spec.log_param
    return _affine(layer, ops.Log()(_affine(layer, layer.x, param.scale, param.shift)), 1 / _log_of_base(param))


def prelu(layer: Layer) -> Tensor:
    (slopes,) = layer.blobs([1 if layer.spec.prelu_param.channel_shared else layer.channels()])
    return ops.PRelu()(layer.x, layer.constant("slope", slopes.reshape(-1, *[1] * (layer.x.rank - 2))))


def _clip(layer: Layer, low: float, high: float) -> Tensor:
    return ops.Clip()(layer.x, layer.constant("min", low), layer.constant("max", high))


def threshold(layer: Layer) -> Tensor:
    return ops.Cast(to="float32")(ops.Greater()(layer.x, layer.constant("level", layer.spec.threshold_param.threshold)))


LAYERS: Layers = {
    "AbsVal": lambda layer: ops.Abs()(layer.x),
    "BNLL": lambda layer: ops.Softplus()(layer.x),
    "Clip": lambda layer: _clip(layer, layer.spec.clip_param.min, layer.spec.clip_param.max),
    "Dropout": dropout,
    "ELU": lambda layer: ops.Elu(alpha=layer.spec.elu_param.alpha)(layer.x),
    "Exp": exp,
    "Log": log,
    "Power": power,
    "PReLU": prelu,
    "ReLU": relu,
    "ReLU6": lambda layer: _clip(layer, 0, 6),
    "Sigmoid": lambda layer: ops.Sigmoid()(layer.x),
    "Swish": lambda layer: ops.Swish(alpha=layer.spec.swish_param.beta)(layer.x),
    "TanH": lambda layer: ops.Tanh()(layer.x),
    "Threshold": threshold,
}

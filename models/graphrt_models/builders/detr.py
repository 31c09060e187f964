"""DETR with a ResNet of bottleneck blocks, from weights named as in `facebook/detr-resnet-50`.

It is also the example of a large graph in Python. Depths and widths are read off the weights.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphrt import Constant, Graph, GraphError, Input, Tensor, ops
from graphrt.tensor import Array

_BACKBONE = "model.backbone.conv_encoder.model"
_ASSUMED = {"activation_function": "relu", "position_embedding_type": "sine", "dilation": False}


def build(weights: Mapping[str, Array], config: Mapping[str, Any]) -> Graph:
    """From `pixel_values` to `logits` and `pred_boxes`. Pictures of a batch have one size, so nothing is masked."""
    for key, value in _ASSUMED.items():
        if config.get(key, value) != value:
            raise GraphError(f"config.json has {key} {config[key]!r}, but only {value!r} is built")
    net = _Layers(weights)
    pixels = Input("pixel_values", ["N", 3, "H", "W"], default=[1, 3, 800, 1066])
    features = net.convolution("model.input_projection", _resnet(net, pixels))
    width = len(net.array("model.input_projection.bias"))
    memory = ops.Reshape()(ops.Transpose(perm=[0, 2, 3, 1])(features), _ints(0, -1, width))
    places = _positions(features, width)

    heads = config.get("encoder_attention_heads", 8)
    for layer in net.numbered("model.encoder.layers"):
        placed = memory + places
        memory = _attention(net, f"{layer}.self_attn", heads, memory, query=placed, key=placed, value=memory)
        memory = _feed_forward(net, layer, memory)

    queries = net.constant("model.query_position_embeddings.weight")
    images = ops.Shape(end=1)(pixels)
    x = ops.Expand()(Constant(0.0), ops.Concat(axis=0)(images, _ints(*queries.sizes)))
    keys = memory + places
    heads = config.get("decoder_attention_heads", 8)
    for layer in net.numbered("model.decoder.layers"):
        placed = x + queries
        x = _attention(net, f"{layer}.self_attn", heads, x, query=placed, key=placed, value=x)
        x = _attention(net, f"{layer}.encoder_attn", heads, x, query=x + queries, key=keys, value=memory)
        x = _feed_forward(net, layer, x)
    x = boxes = net.layer_norm("model.decoder.layernorm", x)

    *hidden, last = net.numbered("bbox_predictor.layers")
    for layer in hidden:
        boxes = ops.Relu()(net.linear(layer, boxes))
    return Graph(
        {"logits": net.linear("class_labels_classifier", x), "pred_boxes": ops.Sigmoid()(net.linear(last, boxes))}
    )


def labels(config: Mapping[str, Any]) -> Sequence[str]:
    names = config.get("id2label")
    if not isinstance(names, dict):
        return Path(__file__).with_name("detr_labels.txt").read_text().splitlines()
    return [str(names.get(str(index), index)) for index in range(len(names))]


def _ints(*values: int) -> Constant:
    return Constant(values, "int64")


class _Layers:
    """Layers with weights, each called after them."""

    def __init__(self, weights: Mapping[str, Array]) -> None:
        self._weights = weights

    def has(self, prefix: str) -> bool:
        return any(name.startswith(f"{prefix}.") for name in self._weights)

    def numbered(self, prefix: str) -> Iterator[str]:
        yield f"{prefix}.0"
        yield from itertools.takewhile(self.has, (f"{prefix}.{index}" for index in itertools.count(1)))

    def array(self, name: str) -> Array:
        if name not in self._weights:
            raise GraphError(f"the weights have no {name!r}; expected those of a DETR with a timm ResNet-50 or -101")
        return self._weights[name]

    def constant(self, name: str) -> Constant:
        return Constant(self.array(name), name=name)

    def convolution(self, name: str, x: Tensor, stride: int = 1) -> Tensor:
        weights = self.constant(f"{name}.weight")
        bias = self.constant(f"{name}.bias") if f"{name}.bias" in self._weights else None
        return ops.Conv(strides=[stride] * 2, pads=[weights.sizes[-1] // 2] * 4).named(name)(x, weights, bias)

    def batch_norm(self, name: str, x: Tensor) -> Tensor:
        parts = (self.constant(f"{name}.{part}") for part in ("weight", "bias", "running_mean", "running_var"))
        return ops.BatchNormalization().named(name)(x, *parts)

    def layer_norm(self, name: str, x: Tensor) -> Tensor:
        return ops.LayerNormalization().named(name)(x, self.constant(f"{name}.weight"), self.constant(f"{name}.bias"))

    def linear(self, name: str, x: Tensor, factor: float = 1) -> Tensor:
        weights, bias = (Constant(self.array(f"{name}.{part}").T * factor) for part in ("weight", "bias"))
        return ops.MatMul().named(name)(x, weights) + bias


def _resnet(net: _Layers, x: Tensor) -> Tensor:
    x = ops.Relu()(net.batch_norm(f"{_BACKBONE}.bn1", net.convolution(f"{_BACKBONE}.conv1", x, stride=2)))
    x = ops.MaxPool(kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)(x)
    for stage in (1, 2, 3, 4):
        for index, block in enumerate(net.numbered(f"{_BACKBONE}.layer{stage}")):
            x = _bottleneck(net, block, x, stride=2 if stage > 1 and index == 0 else 1)
    return x


def _bottleneck(net: _Layers, name: str, x: Tensor, stride: int) -> Tensor:
    y = ops.Relu()(net.batch_norm(f"{name}.bn1", net.convolution(f"{name}.conv1", x)))
    y = ops.Relu()(net.batch_norm(f"{name}.bn2", net.convolution(f"{name}.conv2", y, stride)))
    if net.has(f"{name}.downsample"):
        x = net.batch_norm(f"{name}.downsample.1", net.convolution(f"{name}.downsample.0", x, stride))
    return ops.Relu()(x + net.batch_norm(f"{name}.bn3", net.convolution(f"{name}.conv3", y)))


def _positions(features: Tensor, width: int) -> Tensor:
    """[H * W, width]: sines and cosines of the row, then of the column. It folds away once the size is known."""
    index = np.arange(width)
    half = width // 2
    frequencies = 2 * math.pi / 10_000 ** (index % half // 2 * 4 / width)  # Each serves a sine and a cosine.
    angles = []
    for axis, shape, is_for_axis in ((2, _ints(-1, 1, 1), index < half), (3, _ints(-1, 1), index >= half)):
        size = ops.Cast(to="float32")(ops.Shape()(features)[axis])
        fractions = ops.Range()(Constant(1.0), size + 0.5, Constant(1.0)) / size
        angles.append(ops.Reshape()(fractions, shape) * np.where(is_for_axis, frequencies, 0))
    quarter_turns = Constant(index % 2 * math.pi / 2)  # They make every other sine a cosine.
    return ops.Reshape()(ops.Sin()(ops.Sum()(*angles, quarter_turns)), _ints(-1, width))


def _attention(net: _Layers, name: str, heads: int, x: Tensor, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """With its residual `x` and its normalisation."""
    width = len(net.array(f"{name}.q_proj.bias"))
    if not isinstance(heads, int) or heads < 1 or width % heads:
        raise GraphError(f"{heads!r} attention heads do not divide the width {width}")

    def by_head(part: str, rows: Tensor, order: Sequence[int], factor: float = 1) -> Tensor:
        projected = net.linear(f"{name}.{part}_proj", rows, factor)
        return ops.Transpose(perm=order)(ops.Reshape()(projected, _ints(0, 0, heads, width // heads)))

    scores = ops.MatMul().named(f"{name}.scores")(
        by_head("q", query, [0, 2, 1, 3], (width // heads) ** -0.5), by_head("k", key, [0, 2, 3, 1])
    )
    mixed = ops.MatMul().named(f"{name}.mix")(ops.Softmax(axis=-1)(scores), by_head("v", value, [0, 2, 1, 3]))
    joined = ops.Reshape()(ops.Transpose(perm=[0, 2, 1, 3])(mixed), _ints(0, 0, width))
    return net.layer_norm(f"{name}_layer_norm", x + net.linear(f"{name}.out_proj", joined))


def _feed_forward(net: _Layers, name: str, x: Tensor) -> Tensor:
    y = net.linear(f"{name}.fc2", ops.Relu()(net.linear(f"{name}.fc1", x)))
    return net.layer_norm(f"{name}.final_layer_norm", x + y)

"""Networks with random weights, each laid out like a family of published detectors."""

import math
from collections.abc import Callable, Sequence

import numpy as np

import graphrt
from graphrt import Constant, Tensor, ops

Activation = Callable[[Tensor], Tensor]


class _Layers:
    """Makes layers whose weights keep the signal's size, the same in each run."""

    def __init__(self, activation: Activation) -> None:
        self.activation = activation
        self._rng = np.random.default_rng(0)

    def linear(
        self, x: Tensor, filters: int, size: int = 1, stride: int = 1, groups: int = 1, gain: float = 1
    ) -> Tensor:
        shape = (filters, x.sizes[1] // groups, size, size)
        weights = self._rng.normal(0, math.sqrt(gain / math.prod(shape[1:])), shape)
        conv = ops.Conv(strides=[stride] * 2, pads=[size // 2] * 4, group=groups)
        return conv(x, weights, self._rng.normal(0, 0.1, filters))

    def conv(self, x: Tensor, filters: int, size: int = 1, stride: int = 1, groups: int = 1) -> Tensor:
        return self.activation(self.linear(x, filters, size, stride, groups, gain=2))

    def depthwise(self, x: Tensor, size: int, stride: int = 1) -> Tensor:
        return self.conv(x, x.sizes[1], size, stride, groups=x.sizes[1])

    def linear_depthwise(self, x: Tensor, size: int, stride: int = 1) -> Tensor:
        return self.linear(x, x.sizes[1], size, stride, groups=x.sizes[1])

    def separable(self, x: Tensor, filters: int, size: int, stride: int = 1) -> Tensor:
        return self.conv(self.depthwise(x, size, stride), filters)

    def doubling(self, x: Tensor, filters: int) -> Tensor:
        channels = x.sizes[1]
        weights = self._rng.normal(0, math.sqrt(2 / channels), (channels, filters, 2, 2))
        return ops.ConvTranspose(strides=[2, 2])(x, weights, self._rng.normal(0, 0.1, filters))

    def scaled_and_shifted(self, x: Tensor) -> Tensor:
        scaled = ops.Mul()(Constant(self._rng.uniform(0.9, 1.1, 1)), x)
        return ops.Add()(scaled, Constant(self._rng.normal(0, 0.1, 1)))

    def excited(self, x: Tensor) -> Tensor:
        channels = x.sizes[1]
        squeezed = ops.Relu()(self.linear(ops.GlobalAveragePool()(x), channels // 4))
        return ops.Mul()(x, ops.HardSigmoid()(self.linear(squeezed, channels)))


def _reshaped(x: Tensor, *sizes: int) -> Tensor:
    return ops.Reshape()(x, Constant(sizes, "int64"))


def _upsampled(x: Tensor, factor: int = 2) -> Tensor:
    resize = ops.Resize(mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    return resize(x, None, Constant([1, 1, factor, factor]))


def _pyramid_and_heads(layers: _Layers, maps: Sequence[Tensor], width: int, depth: int, outputs: int) -> graphrt.Graph:
    """Three levels are mixed downwards and upwards, and each gets a head. All is 5x5 depthwise into 1x1."""

    def mixed(first: Tensor, second: Tensor) -> Tensor:
        return layers.separable(layers.conv(ops.Concat(axis=1)(first, second), width), width, size=5)

    fine, middle, coarse = (layers.conv(x, width) for x in maps)
    middle = mixed(_upsampled(coarse), middle)
    fine = mixed(_upsampled(middle), fine)
    middle = mixed(layers.separable(fine, width, size=5, stride=2), middle)
    coarse = mixed(layers.separable(middle, width, size=5, stride=2), coarse)
    rows = []
    for x in (fine, middle, coarse):
        for _ in range(depth):
            x = layers.separable(x, width, size=5)
        rows.append(_reshaped(layers.linear(x, outputs), 1, outputs, -1))
    return graphrt.Graph({"y": ops.Transpose(perm=[0, 2, 1])(ops.Concat(axis=2)(*rows))})


def shufflenet() -> graphrt.Graph:
    """ShuffleNet V2, whose branches have 58, 116 and 232 channels, as in NanoDet."""
    layers = _Layers(ops.LeakyRelu(alpha=0.1))

    def branch(x: Tensor, channels: int, stride: int) -> Tensor:
        return layers.conv(layers.linear_depthwise(layers.conv(x, channels), 3, stride), channels)

    def shuffled(left: Tensor, right: Tensor) -> Tensor:
        _, half, height, width = left.sizes
        halves = _reshaped(ops.Concat(axis=1)(left, right), 1, 2, half, height, width)
        return _reshaped(ops.Transpose(perm=[0, 2, 1, 3, 4])(halves), 1, 2 * half, height, width)

    x = layers.conv(graphrt.Input("x", [1, 3, 416, 416]), 24, size=3, stride=2)
    x = ops.MaxPool(kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)(x)
    maps = []
    for channels, units in ((58, 4), (116, 8), (232, 4)):
        x = shuffled(layers.conv(layers.linear_depthwise(x, 3, stride=2), channels), branch(x, channels, stride=2))
        for _ in range(units - 1):
            kept, changed = ops.Split(axis=1, num_outputs=2)(x)
            x = shuffled(kept, branch(changed, channels, stride=1))
        maps.append(x)
    return _pyramid_and_heads(layers, maps, width=96, depth=2, outputs=112)


def _lcnet_maps(layers: _Layers, x: Tensor, widths: Sequence[int], last_units: int) -> list[Tensor]:
    """PP-LCNet's maps at strides 4, 8, 16 and 32."""
    x = layers.separable(layers.conv(x, 16, size=3, stride=2), widths[0], size=3)
    maps = []
    for width in widths[1:4]:
        x = layers.separable(x, width, size=3, stride=2)
        for size in [5] * 4 if width == widths[3] else [3]:
            x = layers.separable(x, width, size)
        maps.append(x)
    for stride in (2, 1):
        x = layers.conv(layers.excited(layers.depthwise(x, 5, stride)), widths[4])
    for _ in range(last_units):
        x = layers.separable(x, widths[4], size=5)
    return [*maps, x]


def lcnet_v3() -> graphrt.Graph:
    """PP-LCNet V3, with a scale and shift after each activation, and a pyramid with squeeze-and-excite."""
    layers = _Layers(lambda x: layers.scaled_and_shifted(ops.HardSwish()(x)))
    maps = _lcnet_maps(layers, graphrt.Input("x", [1, 3, 640, 640]), (32, 48, 96, 192, 384), last_units=2)
    outputs = {}
    above = None
    for stride, x in zip((32, 16, 8), reversed(maps)):
        x = layers.linear(x, 96)
        x = ops.Add()(x, layers.excited(x))
        above = x if above is None else ops.Add()(x, _upsampled(above))
        outputs[f"stride{stride}"] = layers.linear(above, 24, size=3)
    return graphrt.Graph(outputs)


def deconv_head() -> graphrt.Graph:
    """A slim MobileNet V2, whose maps are doubled by 2x2 ConvTransposes, as in CenterFace and DBNet."""
    layers = _Layers(ops.Relu())
    x = layers.conv(graphrt.Input("x", [1, 3, 640, 640]), 16, size=3, stride=2)
    x = layers.linear(layers.depthwise(x, 3), 8)
    maps = []
    for width, units in ((16, 2), (24, 3), (48, 3), (80, 2)):
        for unit in range(units):
            expanded = layers.conv(x, 4 * x.sizes[1])
            projected = layers.linear(layers.depthwise(expanded, 3, stride=1 if unit else 2), width)
            x = ops.Add()(x, projected) if unit else projected
        maps.append(x)
    x = layers.conv(maps.pop(), 24)
    for finer in reversed(maps):
        x = ops.Add()(ops.Relu()(layers.doubling(x, 24)), layers.conv(finer, 24))
    x = ops.Relu()(layers.doubling(layers.conv(x, 24, size=3), 24))
    return graphrt.Graph({"y": ops.Sigmoid()(layers.doubling(x, 1))})


def picodet_wide() -> graphrt.Graph:
    """A PicoDet for pages at 800 x 608, most of which is 5x5 depthwise into 1x1 on large maps."""
    layers = _Layers(ops.HardSwish())
    maps = _lcnet_maps(layers, graphrt.Input("x", [1, 3, 800, 608]), (32, 64, 128, 256, 512), last_units=0)
    return _pyramid_and_heads(layers, maps[1:], width=128, depth=4, outputs=37)


RANDOM_NETWORKS = (shufflenet, lcnet_v3, deconv_head, picodet_wide)

"""Caffe's layers with weights or windows."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from graphrt import ops
from graphrt.dims import Dim, normalize_axis, show
from graphrt.errors import GraphError
from graphrt.formats.caffe.layer import Layer, Layers
from graphrt.formats.calls import UPSAMPLE, ints
from graphrt.tensor import Constant, Tensor


def _per_axis(param: Any, field: str, rank: int, default: int | None) -> list[int]:
    """A size that is given once, once for each axis, or as `_h` and `_w`."""
    stem = field.removesuffix("_size")
    if field != "dilation" and (param.HasField(f"{stem}_h") or param.HasField(f"{stem}_w")):
        return [getattr(param, f"{stem}_h"), getattr(param, f"{stem}_w")]
    value = getattr(param, field)
    values = ([value] if param.HasField(field) else []) if isinstance(value, int) else list(value)
    if not values and default is not None:
        values = [default]
    if len(values) not in (1, rank):
        raise GraphError(f"{field!r} has {len(values)} values, expected 1 or {rank}")
    return values * (rank // len(values))


def _window(param: Any, x: Tensor) -> dict[str, Any]:
    if x.rank < 3:
        raise GraphError(f"its bottom has shape {show(x.shape)}, expected [N, C, H, W]")
    rank = x.rank - 2
    window = {
        "kernel_shape": _per_axis(param, "kernel_size", rank, None),
        "strides": _per_axis(param, "stride", rank, 1),
        "pads": _per_axis(param, "pad", rank, 0) * 2,
    }
    if hasattr(param, "dilation"):
        window["dilations"] = _per_axis(param, "dilation", rank, 1)
    return window


def _weights_and_bias(layer: Layer, param: Any, shape: Sequence[Dim]) -> list[Constant]:
    blobs = layer.blobs(shape, *[[param.num_output]] * param.bias_term)
    return [layer.constant(role, blob) for role, blob in zip(("weights", "bias"), blobs)]


def convolution(layer: Layer, kind: type[ops.Conv | ops.ConvTranspose] = ops.Conv) -> Tensor:
    param = layer.spec.convolution_param
    if normalize_axis(param.axis, layer.x.rank) != 1:
        raise GraphError(f"'axis: {param.axis}' is not supported; channels must be axis 1")
    op = kind(group=param.group, **_window(param, layer.x))
    first, second = (param.num_output, layer.channels()) if kind is ops.Conv else (layer.channels(), param.num_output)
    shape = (first, second // op.group, *op.kernel_shape)
    return op(layer.x, *_weights_and_bias(layer, param, shape))


def pooling(layer: Layer) -> Tensor:
    param = layer.spec.pooling_param
    is_max = param.pool == 0
    if param.global_pooling:
        return (ops.GlobalMaxPool() if is_max else ops.GlobalAveragePool())(layer.x)
    window = _window(param, layer.x) | {"ceil_mode": param.ceil_mode and param.round_mode == 0}
    return (ops.MaxPool(**window) if is_max else ops.AveragePool(count_include_pad=True, **window))(layer.x)


def batch_norm(layer: Layer) -> Tensor:
    param, channels = layer.spec.batch_norm_param, [layer.channels()]
    if not param.use_global_stats:
        raise GraphError("'use_global_stats: false' is for training, and is not supported")
    mean, variance, count = layer.blobs(channels, channels, [1])
    factor = 1 / count[0] if count[0] else 0
    statistics = {
        "scale": np.ones_like(mean),
        "bias": np.zeros_like(mean),
        "mean": mean * factor,
        "variance": variance * factor,
    }
    return ops.BatchNormalization(epsilon=param.eps)(layer.x, *(layer.constant(*item) for item in statistics.items()))


def _broadcast_operands(layer: Layer, param: Any, extra: int) -> list[Tensor]:
    """Of Scale and Bias: the second bottom or else a blob, and `extra` more blobs, lined up from `axis` on."""
    x, *given = layer.expect_bottoms(1, 2)
    axis = normalize_axis(param.axis, x.rank)
    shape = given[0].shape if given else x.shape[axis : None if param.num_axes < 0 else axis + param.num_axes]
    trailing = [1] * (x.rank - axis - len(shape))
    blobs = layer.blobs(*[shape] * count) if (count := (not given) + extra) else []
    stored = [layer.constant(f"blob{at}", blob.reshape([*blob.shape, *trailing])) for at, blob in enumerate(blobs)]
    return [*(ops.Reshape()(y, ints(*[0] * y.rank, *trailing)) for y in given), *stored]


def scale(layer: Layer) -> Tensor:
    factor, *bias = _broadcast_operands(layer, layer.spec.scale_param, layer.spec.scale_param.bias_term)
    return reduce(ops.Add(), bias, ops.Mul()(layer.bottoms[0], factor))


def bias(layer: Layer) -> Tensor:
    (term,) = _broadcast_operands(layer, layer.spec.bias_param, 0)
    return ops.Add()(layer.bottoms[0], term)


def inner_product(layer: Layer) -> Tensor:
    param, x = layer.spec.inner_product_param, layer.x
    axis = normalize_axis(param.axis, x.rank)
    rows = ops.Flatten(axis=axis)(x)
    shape = (rows.shape[1], param.num_output) if param.transpose else (param.num_output, rows.shape[1])
    y = ops.Gemm(transB=not param.transpose)(rows, *_weights_and_bias(layer, param, shape))
    return y if axis == 1 else ops.Reshape()(y, ops.Concat(axis=0)(ops.Shape(end=axis)(x), ints(param.num_output)))


def lrn(layer: Layer) -> Tensor:
    param, x, size = layer.spec.lrn_param, layer.x, layer.spec.lrn_param.local_size
    if size % 2 == 0:
        raise GraphError(f"'local_size' is {size}, expected an odd number")
    if param.norm_region == 0:
        return ops.LRN(size=size, alpha=param.alpha, beta=param.beta, bias=param.k)(x)
    # Within a channel, Caffe adds 1 whatever `k` is.
    mean = ops.AveragePool(kernel_shape=[size] * 2, pads=[size // 2] * 4, count_include_pad=True)(ops.Mul()(x, x))
    base = ops.Add()(ops.Mul()(mean, layer.constant("alpha", param.alpha)), layer.constant("one", 1))
    return ops.Div()(x, ops.Pow()(base, layer.constant("beta", param.beta)))


def upsample(layer: Layer) -> Tensor:
    return UPSAMPLE(layer.x, None, layer.constant("scales", [1, 1, *[layer.spec.upsample_param.scale] * 2]))


def interp(layer: Layer) -> Tensor:
    param, (x, *like) = layer.spec.interp_param, layer.expect_bottoms(1, 2)
    if like or param.height:
        sizes = ops.Shape(start=2)(like[0]) if like else ints(param.height, param.width)
    else:  # Zooming keeps the outer pixels.
        sizes = ops.Sub()(ops.Mul()(ops.Shape(start=2)(x), ints(param.zoom_factor)), ints(param.zoom_factor - 1))
    return ops.Resize(mode="linear", coordinate_transformation_mode="align_corners", axes=(2, 3))(x, None, None, sizes)


def normalize(layer: Layer) -> Tensor:
    param, x = layer.spec.norm_param, layer.x
    (factors,) = layer.blobs([1 if param.channel_shared else layer.channels()])
    y = ops.L2Normalize(axes=range(1, x.rank if param.across_spatial else 2), epsilon=param.eps)(x)
    return ops.Mul()(y, layer.constant("scale", factors.reshape(-1, *[1] * (x.rank - 2))))


def eltwise(layer: Layer) -> Tensor:
    param, terms = layer.spec.eltwise_param, layer.bottoms
    combine: Any = (ops.Mul, ops.Add, ops.Max)[param.operation]()
    if len(terms) < 2:
        raise GraphError(f"has {len(terms)} bottom(s), expected at least 2")
    if param.coeff:
        if len(param.coeff) != len(terms) or not isinstance(combine, ops.Add):
            raise GraphError("'coeff' needs the operation SUM, and one value for each bottom")
        terms = [x if c == 1 else ops.Mul()(x, layer.constant("coeff", c)) for x, c in zip(terms, param.coeff)]
    return reduce(combine, terms)


LAYERS: Layers = {
    "BatchNorm": batch_norm,
    "Bias": bias,
    "Convolution": convolution,
    "Deconvolution": lambda layer: convolution(layer, ops.ConvTranspose),
    "DepthwiseConvolution": convolution,
    "Eltwise": eltwise,
    "InnerProduct": inner_product,
    "Interp": interp,
    "LRN": lrn,
    "Normalize": normalize,
    "Pooling": pooling,
    "Scale": scale,
    "Softmax": lambda layer: ops.Softmax(axis=layer.spec.softmax_param.axis)(layer.x),
    "Upsample": upsample,
}

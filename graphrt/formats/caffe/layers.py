"""Each Caffe layer type as op calls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from graphrt import ops
from graphrt.dims import Dim, normalize_axis, show
from graphrt.errors import GraphError
from graphrt.formats.caffe.caffemodel import Weights
from graphrt.tensor import Array, Constant, Tensor


@dataclass(frozen=True)
class Layer:
    spec: Any
    bottoms: Sequence[Tensor]
    weights: Weights
    weights_name: str

    @property
    def x(self) -> Tensor:
        return self.expect_bottoms(1)[0]

    def expect_bottoms(self, *counts: int) -> Sequence[Tensor]:
        if len(self.bottoms) not in counts:
            raise GraphError(f"has {len(self.bottoms)} bottom(s), expected {' or '.join(map(str, counts))}")
        return self.bottoms

    def blobs(self, *shapes: Sequence[Dim]) -> list[Array]:
        return self.weights.blobs(self.weights_name, shapes)

    def constant(self, role: str, value: Any, dtype: str = "float32") -> Constant:
        return Constant(value, dtype, name=f"{self.spec.name}.{role}")

    def channels(self) -> Dim:
        if self.x.rank < 2:
            raise GraphError(f"its bottom has shape {show(self.x.shape)}, expected [N, C, ...]")
        return self.x.shape[1]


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


def convolution(layer: Layer) -> Tensor:
    param = layer.spec.convolution_param
    if normalize_axis(param.axis, layer.x.rank) != 1:
        raise GraphError(f"'axis: {param.axis}' is not supported; channels must be axis 1")
    op = ops.Conv(group=param.group, **_window(param, layer.x))
    shape = (param.num_output, layer.channels() // op.group, *op.kernel_shape)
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


def scale(layer: Layer) -> Tensor:
    param = layer.spec.scale_param
    x, *given = layer.expect_bottoms(1, 2)
    axis = normalize_axis(param.axis, x.rank)
    shape = given[0].shape if given else x.shape[axis : None if param.num_axes < 0 else axis + param.num_axes]
    trailing = [1] * (x.rank - axis - len(shape))
    count = (not given) + param.bias_term
    blobs = [blob.reshape([*blob.shape, *trailing]) for blob in (layer.blobs(*[shape] * count) if count else ())]
    if given:
        factor = _reshape(layer, given[0], [0] * len(shape) + trailing) if trailing else given[0]
    else:
        factor = layer.constant("scale", blobs[0])
    y = ops.Mul()(x, factor)
    return ops.Add()(y, layer.constant("bias", blobs[-1])) if param.bias_term else y


def normalize(layer: Layer) -> Tensor:
    param, x = layer.spec.norm_param, layer.x
    (factors,) = layer.blobs([1 if param.channel_shared else layer.channels()])
    y = ops.L2Normalize(axes=range(1, x.rank if param.across_spatial else 2), epsilon=param.eps)(x)
    return ops.Mul()(y, layer.constant("scale", factors.reshape(-1, *[1] * (x.rank - 2))))


def relu(layer: Layer) -> Tensor:
    slope = layer.spec.relu_param.negative_slope
    return ops.LeakyRelu(alpha=slope)(layer.x) if slope else ops.Relu()(layer.x)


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


def dropout(layer: Layer) -> Tensor:
    param = layer.spec.dropout_param
    if param.scale_train:
        return ops.Identity()(layer.x)
    # py-faster-rcnn's Caffe can leave the scaling to inference.
    return ops.Mul()(layer.x, layer.constant("scale", 1 - param.dropout_ratio))


def concat(layer: Layer) -> Tensor:
    param = layer.spec.concat_param
    return ops.Concat(axis=param.concat_dim if param.HasField("concat_dim") else param.axis)(*layer.bottoms)


def permute(layer: Layer) -> Tensor:
    order = list(layer.spec.permute_param.order)
    return ops.Transpose(perm=order + [axis for axis in range(layer.x.rank) if axis not in order])(layer.x)


def _reshape(layer: Layer, x: Tensor, shape: Sequence[int]) -> Tensor:
    return ops.Reshape()(x, layer.constant("shape", shape, "int64"))


def _replace_axes(layer: Layer, start: int, stop: int, sizes: Sequence[int]) -> Tensor:
    """Reshape the axes from `start` to before `stop`, and leave the others."""
    x = layer.x
    if not 0 <= start <= stop <= x.rank:
        raise GraphError(f"axes {start} to {stop - 1} are out of range for shape {show(x.shape)}")
    keeps_rank = len(sizes) == stop - start
    rest = [0 if keeps_rank else dim if isinstance(dim, int) else -1 for dim in x.shape[stop:]]
    if [*sizes, *rest].count(-1) > 1 and list(sizes).count(-1) < 2:
        raise GraphError("changing the number of axes in front of a variable height or width is not supported")
    return _reshape(layer, x, [*[0] * start, *sizes, *rest])


def reshape(layer: Layer) -> Tensor:
    param, rank = layer.spec.reshape_param, layer.x.rank
    start = param.axis if param.axis >= 0 else rank + param.axis + 1
    return _replace_axes(layer, start, rank if param.num_axes < 0 else start + param.num_axes, param.shape.dim)


def flatten(layer: Layer) -> Tensor:
    param, rank = layer.spec.flatten_param, layer.x.rank
    start, last = normalize_axis(param.axis, rank), normalize_axis(param.end_axis, rank)
    return ops.Flatten()(layer.x) if (start, last) == (1, rank - 1) else _replace_axes(layer, start, last + 1, [-1])


def prior_box(layer: Layer) -> Tensor:
    param = layer.spec.prior_box_param
    image_size = (param.img_h or param.img_size, param.img_w or param.img_size)
    common = {
        "variances": list(param.variance) or [0.1],
        "clip": param.clip,
        "offset": param.offset,
        "step_w": param.step_w or param.step,
        "step_h": param.step_h or param.step,
        "image_size": image_size if all(image_size) else None,
    }
    if param.width or param.height:
        if param.min_size or param.max_size or param.aspect_ratio:
            raise GraphError("give 'width' and 'height', or sizes and aspect ratios, not both")
        return ops.PriorBoxClustered(widths=list(param.width), heights=list(param.height), **common)(*layer.bottoms)
    return ops.PriorBox(
        dialect="caffe",
        min_sizes=list(param.min_size),
        max_sizes=list(param.max_size),
        aspect_ratios=list(param.aspect_ratio),
        flip=param.flip,
        **common,
    )(*layer.bottoms)


def detection_output(layer: Layer) -> Tensor:
    param = layer.spec.detection_output_param
    # A fourth bottom is the picture, which Caffe reads only to draw on.
    loc, conf, priors = layer.expect_bottoms(3, 4)[:3]
    if param.clip and not param.normalized_bbox:
        raise GraphError("'clip' with 'normalized_bbox: false' is not supported")
    op = ops.DetectionOutput(
        num_classes=param.num_classes,
        share_location=param.share_location,
        background_label=param.background_label_id,
        code_type=("corner", "center_size")[param.code_type],
        variance_encoded_in_target=param.variance_encoded_in_target,
        score_threshold=param.confidence_threshold,
        iou_threshold=param.nms_param.nms_threshold,
        eta=param.nms_param.eta,
        nms_top_k=param.nms_param.top_k,
        keep_top_k=param.keep_top_k,
        clip_before_nms=param.clip,
        normalized=param.normalized_bbox,
    )
    loc, conf = (x if x.rank == 2 else ops.Flatten()(x) for x in (loc, conf))
    return op(loc, conf, priors).detections


LAYERS: dict[str, Callable[[Layer], Tensor | Sequence[Tensor]]] = {
    "BatchNorm": batch_norm,
    "Concat": concat,
    "Convolution": convolution,
    "DetectionOutput": detection_output,
    "Dropout": dropout,
    "Eltwise": eltwise,
    "Flatten": flatten,
    "Normalize": normalize,
    "Permute": permute,
    "Pooling": pooling,
    "PriorBox": prior_box,
    "ReLU": relu,
    "Reshape": reshape,
    "Scale": scale,
    "Sigmoid": lambda layer: ops.Sigmoid()(layer.x),
    "Softmax": lambda layer: ops.Softmax(axis=layer.spec.softmax_param.axis)(layer.x),
    "Split": lambda layer: [ops.Identity()(layer.x) for _ in layer.spec.top],
}

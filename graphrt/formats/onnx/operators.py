"""Each ONNX operator as op calls. Most are the op of the same name; the rest are older forms, or compositions."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from graphrt import ops
from graphrt.dims import normalize_axis
from graphrt.errors import GraphError, unknown
from graphrt.formats.calls import UPSAMPLE, Build, as_rois, call, call_all, ints, per_channel, reshape, value_of
from graphrt.formats.onnx.tensors import dtype_name
from graphrt.op import OPS
from graphrt.tensor import BOOL, Constant, Tensor

OWN_FAMILIES = ("heads", "pictures", "boxes", "control", "priors", "proposals", "rois", "suppression")
OWN_LAYERS = ("L2Normalize",)

_HARMLESS = {
    "BatchNormalization": {"spatial": (1,), "training_mode": (0,)},
    "Cast": {"saturate": (0, 1), "round_mode": ("up", "down", "nearest")},
    "CastLike": {"saturate": (0, 1), "round_mode": ("up", "down", "nearest")},
    "DequantizeLinear": {"block_size": (0,), "output_dtype": (0, 1)},
    "GroupNormalization": {"stash_type": (1,)},
    "LayerNormalization": {"stash_type": (1,)},
    "MaxPool": {"storage_order": (0, 1)},
    "QuantizeLinear": {"block_size": (0,), "saturate": (0, 1), "precision": (0, 1)},
    "RMSNormalization": {"stash_type": (1,)},
    "Range": {"stash_type": (1,)},
    "Attention": {"softcap": (0,), "qk_matmul_output_mode": (0,), "softmax_precision": (1,)},
}
"""Attributes that, at these values, change nothing in what graphrt supports."""

_WERE_ATTRIBUTES = {
    "Clip": (11, ("min", "max")),
    "Pad": (11, ("pads", "value")),
    "Slice": (10, ("starts", "ends", "axes")),
    "Split": (13, ("split",)),
    "Squeeze": (13, ("axes",)),
    "TopK": (10, ("k",)),
    "Unsqueeze": (13, ("axes",)),
    **{name: (13 if name == "ReduceSum" else 18, ("axes",)) for name in OPS if name.startswith("Reduce")},
}
"""The opset from which these are inputs."""


def is_standard(op: type) -> bool:
    package, _, family = op.__module__.rpartition(".")
    return package == "graphrt.ops" and family not in OWN_FAMILIES and op.__name__ not in OWN_LAYERS


class _Attributes(dict[str, Any]):
    """An adapter takes out what it understands; the rest is not supported."""

    name: str
    opset: int
    outputs: int

    def op(self, name: str | None = None) -> Any:
        """The op of this name, with all remaining attributes that it declares."""
        kind = OPS[name or self.name]
        return kind(**{key: self.pop(key) for key in list(self) if key in kind.declared()})

    def choice(self, key: str, *options: Any) -> Any:
        """The first option is the default."""
        value = self.pop(key, options[0])
        if value not in options:
            raise GraphError(unknown(key, value, options))
        return value


def adapt(name: str, attributes: dict[str, Any], opset: int, outputs: int) -> Build:
    """Raises with a line for each problem, or with an empty message for an unknown operator."""
    if name not in _ADAPTERS and not (name in OPS and is_standard(OPS[name])):
        raise GraphError("")
    harmless: Any = _HARMLESS.get(name, {})
    rest = _Attributes({key: value for key, value in attributes.items() if value not in harmless.get(key, ())})
    rest.name, rest.opset, rest.outputs = name, opset, outputs
    build, problems = None, []
    try:
        build = _ADAPTERS.get(name, _same_op)(rest)
    except GraphError as error:
        problems.append(error.message)
    except (KeyError, TypeError, ValueError) as error:
        problems.append(f"an attribute is missing or of the wrong type ({error})")
    problems += [f"attribute {key!r} = {value!r:.40}" for key, value in rest.items()]
    if problems or build is None:
        raise GraphError("\n".join(problems))
    return build


def _same_op(a: _Attributes) -> Build:
    since, moved = _WERE_ATTRIBUTES.get(a.name, (0, ()))
    arguments = [a.pop(key, None) for key in moved if a.opset < since]
    if a.name == "Split" and "num_outputs" not in a:  # Without sizes, the outputs say how many parts there are.
        even = ops.Split(axis=a.get("axis", 0), num_outputs=a.outputs)
        op = a.op()
        return lambda x, split=None: (
            call_all(op, x, split or arguments[0]) if split or any(arguments) else call_all(even, x)
        )
    op = a.op()

    def build(x: Tensor, *inputs: Tensor | None) -> Sequence[Tensor]:
        given = [Constant(v, x.dtype) if isinstance(v, float) else [v] if isinstance(v, int) else v for v in arguments]
        return call_all(op, x, *inputs, *given)

    return build


def _constant(a: _Attributes) -> Build:
    dtypes = {"value_float": "float32", "value_floats": "float32", "value_int": "int64", "value_ints": "int64"}
    key = next((key for key in ("value", *dtypes) if key in a), "value")
    given = a.pop(key)
    value, dtype = (given.value, given.dtype) if isinstance(given, Constant) else (given, dtypes[key])
    return lambda: Constant(value, dtype)


def _softmax(a: _Attributes) -> Build:
    if a.opset >= 13:
        return partial(call, a.op())
    axis, op = a.pop("axis", 1), a.op()

    def build(x: Tensor) -> Tensor:
        """Over all axes from `axis` on."""
        if normalize_axis(axis, x.rank) == x.rank - 1:
            return call(op, x)
        return call(ops.Reshape(allowzero=True), call(op, call(ops.Flatten(axis=axis), x)), call(ops.Shape(), x))

    return build


def _resize(a: _Attributes) -> Build:
    if a.name == "Resize" and a.opset >= 11:
        op = a.op()
        reads_roi = op.coordinate_transformation_mode == "tf_crop_and_resize"
        return lambda x, roi=None, *targets: call(op, x, roi if reads_roi else None, *targets)
    mode, given = a.choice("mode", "nearest", "linear", "bilinear").removeprefix("bi"), a.pop("scales", None)
    old = UPSAMPLE.replace(mode=mode)

    def build(x: Tensor, scales: Tensor | None = None) -> Tensor:
        shrinks = scales is not None and scales.value is not None and bool((scales.value < 1).any())
        return call(old.replace(nearest_mode="ceil") if shrinks else old, x, None, scales or Constant(given, "float32"))

    return build


def _average_pool(a: _Attributes) -> Build:
    op = a.op()
    if op.ceil_mode and op.count_include_pad and max(op.dilations, default=1) > 1:
        raise GraphError("dilations with ceil_mode and count_include_pad, on which ONNX and onnxruntime disagree")
    return partial(call, op)


def _grid_sample(a: _Attributes) -> Build:
    a["mode"] = a.get("mode", "linear").removeprefix("bi")
    return partial(call, a.op())


def _dropout(a: _Attributes) -> Build:
    a.pop("ratio", None), a.pop("seed", None)

    def build(x: Tensor, ratio: Tensor | None = None, training: Tensor | None = None) -> Tensor:
        if training is not None and value_of(training, "'training_mode'"):
            raise GraphError("training mode is not supported")
        return call(ops.Identity(), x)

    return build


def _quantize(a: _Attributes) -> Build:
    dtype, op = dtype_name(a.pop("output_dtype", 0) or 2), a.op()
    return lambda x, scale, zero=None: call(op, x, scale, zero or Constant(np.zeros(scale.sizes), dtype))


def _roi_align(a: _Attributes) -> Build:
    modes = ("half_pixel", "output_half_pixel") if a.opset >= 16 else ("output_half_pixel",)
    a["aligned"] = a.choice("coordinate_transformation_mode", *modes) == "half_pixel"
    a["output_size"] = a.pop("output_height", 1), a.pop("output_width", 1)
    op = a.op("RoIAlign")
    return lambda x, boxes, images: call(op, x, as_rois(boxes, images))


def _max_roi_pool(a: _Attributes) -> Build:
    a["output_size"] = a.pop("pooled_shape")
    return partial(call, a.op("RoIPool"))


def _lp_normalization(a: _Attributes) -> Build:
    axis, power = a.pop("axis", -1), a.choice("p", 2, 1)
    least = float(np.finfo(np.float32).tiny)  # A zero vector stays zero.
    norm = ops.ReduceL1() if power == 1 else ops.ReduceL2()
    return lambda x: call(ops.Div(), x, call(ops.Max(), call(norm, x, ints(axis)), Constant(least, x.dtype)))


def _group_normalization(a: _Attributes) -> Build:
    groups, op = a.pop("num_groups"), a.op("InstanceNormalization")

    def build(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
        is_per_group = a.opset < 21 and scale.shape == (groups,)
        y = call(
            op, reshape(x, 0, groups, -1), *((scale, bias) if is_per_group else (np.ones(groups), np.zeros(groups)))
        )
        y = call(ops.Reshape(), y, call(ops.Shape(), x))
        return (
            y
            if is_per_group
            else call(ops.Add(), call(ops.Mul(), y, per_channel(scale, x.rank)), per_channel(bias, x.rank))
        )

    return build


def _rms_normalization(a: _Attributes) -> Build:
    axis, epsilon = a.pop("axis", -1), a.pop("epsilon", 1e-5)

    def build(x: Tensor, scale: Tensor) -> Tensor:
        mean = call(ops.ReduceMean(), call(ops.Mul(), x, x), ints(*range(normalize_axis(axis, x.rank), x.rank)))
        return call(
            ops.Mul(), call(ops.Div(), x, call(ops.Sqrt(), call(ops.Add(), mean, Constant(epsilon, x.dtype)))), scale
        )

    return build


def _attention(a: _Attributes) -> Build:
    """As encoders use it: no cache, and as many key heads as query heads."""
    a.choice("is_causal", 0)
    heads, key_heads, scale = a.pop("q_num_heads", None), a.pop("kv_num_heads", None), a.pop("scale", None)
    swap = ops.Transpose(perm=(0, 2, 1, 3))

    def build(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, *cache: Tensor | None) -> Tensor:
        is_packed = q.rank == 3
        if is_packed:
            q, k, v = (
                call(swap, reshape(x, 0, 0, count, -1)) for x, count in zip((q, k, v), (heads, key_heads, key_heads))
            )
        depth = q.shape[3]
        if any(cache) or q.shape[1] != k.shape[1] or (scale is None and not isinstance(depth, int)):
            raise GraphError("a cache, grouped queries and an unknown head size are not supported")
        factor = Constant(1 / math.sqrt(q.room[3]) if scale is None else scale, q.dtype)
        scores = call(ops.MatMul(), call(ops.Mul(), q, factor), call(ops.Transpose(perm=(0, 1, 3, 2)), k))
        if mask is None:
            weights = call(ops.Softmax(), scores)
        else:
            bias = call(ops.Where(), mask, Constant(0.0), Constant(-math.inf)) if mask.dtype == BOOL else mask
            weights = call(ops.Softmax(), call(ops.Add(), scores, bias))
            # A query that may see no key gives zeros.
            weights = call(ops.Where(), call(ops.Equal(), bias, Constant(-math.inf)), Constant(0.0), weights)
        y = call(ops.MatMul(), weights, v)
        return reshape(call(swap, y), 0, 0, -1) if is_packed else y

    return build


def _size(x: Tensor) -> Tensor:
    return call(ops.ReduceProd(keepdims=False), call(ops.Shape(), x))


def _mean(*inputs: Tensor) -> Tensor:
    return call(ops.Div(), call(ops.Sum(), *inputs), Constant(len(inputs), inputs[0].dtype))


def _constant_of_shape(a: _Attributes) -> Build:
    value = a.pop("value", None)
    return lambda shape: call(ops.ConstantOfShape(), shape, value)


_ADAPTERS: dict[str, Callable[[_Attributes], Build]] = {
    "Attention": _attention,
    "AveragePool": _average_pool,
    "Cast": lambda a: partial(call, ops.Cast(to=dtype_name(a.pop("to")))),
    "CastLike": lambda a: lambda x, like: call(ops.Cast(to=like.dtype.name), x),
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Dropout": _dropout,
    "GridSample": _grid_sample,
    "GroupNormalization": _group_normalization,
    "LogSoftmax": _softmax,
    "LpNormalization": _lp_normalization,
    "MaxRoiPool": _max_roi_pool,
    "Mean": lambda a: _mean,
    "NonMaxSuppression": lambda a: partial(call, a.op()),
    "QuantizeLinear": _quantize,
    "RMSNormalization": _rms_normalization,
    "Resize": _resize,
    "RoiAlign": _roi_align,
    "Scatter": lambda a: partial(call, a.op("ScatterElements")),
    "Size": lambda a: _size,
    "Softmax": _softmax,
    "Upsample": _resize,
}

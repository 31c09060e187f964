"""OpenVINO's network layers as op calls."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from graphrt import ops
from graphrt.dims import Unknown
from graphrt.errors import GraphError
from graphrt.formats.calls import Build, call, call_all, ints, per_channel, reshape, value_of
from graphrt.formats.openvino.data import Adapters, Data
from graphrt.op import OPS, Op
from graphrt.tensor import Constant, Tensor, as_dtype

_RENAMED = {
    "Subtract": "Sub", "Multiply": "Mul", "Maximum": "Max", "Minimum": "Min", "Power": "Pow", "ReLU": "Relu",
    "Negative": "Neg", "Ceiling": "Ceil", "HSwish": "HardSwish", "SoftPlus": "Softplus", "Select": "Where",
    "GreaterEqual": "GreaterOrEqual", "LessEqual": "LessOrEqual", "LogicalAnd": "And", "LogicalOr": "Or",
    "LogicalNot": "Not",
}  # fmt: skip
_SAME = "Add Abs Sigmoid Tanh Exp Log Sqrt Erf Floor Mish Sin Cos Equal Greater Less".split()
_LAST = 2**63 - 1


def _plain(op: Op) -> Callable[[Data], Build]:
    def adapt(data: Data) -> Build:
        data.choice("auto_broadcast", "numpy", "none")
        return partial(call, op)

    return adapt


def _vector(x: Tensor) -> Tensor:
    return call(ops.Cast(to="int64"), reshape(x, -1))


def _window(data: Data) -> dict[str, Any]:
    pads, mode = (
        data.ints("pads_begin", []) + data.ints("pads_end", []),
        data.choice("auto_pad", "explicit", "notset", "valid", "same_upper", "same_lower"),
    )
    padding = {"pads": pads} if mode in ("explicit", "notset") else {"auto_pad": mode.upper()}
    return {"strides": data.ints("strides"), "dilations": data.ints("dilations", []), **padding}


def _convolution(kind: Any, is_grouped: bool, data: Data) -> Build:
    extra = data.ints("output_padding", [])
    op = kind(**_window(data), **({"output_padding": extra} if kind is ops.ConvTranspose or any(extra) else {}))

    def build(x: Tensor, weights: Tensor, *shape: Tensor) -> Tensor:
        sized = op.replace(output_shape=value_of(shape[0], "the output's shape")) if shape else op
        if not is_grouped:
            return call(sized, x, weights)
        return call(sized.replace(group=weights.sizes[0]), x, reshape(weights, -1, *weights.sizes[2:]))

    return build


def _pooling(kind: Any, data: Data) -> Build:
    data.ignore("index_element_type", "axis")  # Of the indices, which are not supported.
    rounds_up = data.choice("rounding_type", "floor", "ceil", "ceil_torch") != "floor"
    counts = {"count_include_pad": not data.flag("exclude-pad", True)} if kind is ops.AveragePool else {}
    return partial(call, kind(kernel_shape=data.ints("kernel"), ceil_mode=rounds_up, **_window(data), **counts))


def _fake_quantize(data: Data) -> Build:
    data.choice("auto_broadcast", "numpy")
    steps = data.number("levels", int) - 1

    def build(x: Tensor, *limits: Tensor) -> Tensor:
        low, high, out_low, out_high = (np.array(value_of(limit, "each limit"), np.float32) for limit in limits)
        with np.errstate(all="ignore"):
            scale = np.where(high == low, 0, steps / (high - low))
        if ((high == low) & (out_high != out_low)).any():
            raise GraphError("an input range of no width is not supported")
        bounded = ops.Min()(ops.Max()(x, Constant(np.minimum(low, high))), Constant(np.maximum(low, high)))
        levels = ops.Round()(ops.Add()(ops.Mul()(bounded, Constant(scale)), Constant(-low * scale)))
        return ops.Add()(ops.Mul()(levels, Constant((out_high - out_low) / steps)), Constant(out_low))

    return build


def _reshape(data: Data) -> Build:
    op = ops.Reshape(allowzero=not data.flag("special_zero"))

    def build(x: Tensor, shape: Tensor) -> Tensor:
        # The file counts padding rows behind a Proposal. Here they are trimmed, so the axis that holds them is free.
        rows = next((size.capacity for size in x.shape if isinstance(size, Unknown)), None)
        target = [] if shape.value is None or not rows else shape.value.tolist()
        holders = [at for at, size in enumerate(target) if rows and size > 0 and size % rows == 0]
        if holders and -1 not in target and 0 not in target:
            target[holders[0]] = -1
            return call(op, x, ints(*target))
        return call(op, x, _vector(shape))

    return build


def _strided_slice(data: Data) -> Build:
    masks = [data.ints(f"{name}_mask", []) for name in ("begin", "end", "new_axis", "shrink_axis", "ellipsis")]

    def build(x: Tensor, begin: Tensor, end: Tensor, *stride: Tensor) -> Tensor:
        count = begin.sizes[0]
        no_begin, no_end, added, shrunk, ellipsis = (np.array((mask + [0] * count)[:count], bool) for mask in masks)
        steps = np.array(value_of(stride[0], "the strides") if stride else [1] * count)
        steps[shrunk] = 1
        # Entries after an ellipsis count their axes from the end.
        axes = np.arange(count) + (np.cumsum(ellipsis) > 0) * (x.rank + added.sum() - count)
        x = call(ops.Unsqueeze(), x, ints(*axes[added])) if added.any() else x
        no_begin, no_end = (mask & ~shrunk | added | ellipsis for mask in (no_begin, no_end))
        starts = call(ops.Where(), no_begin, np.where(steps < 0, _LAST, 0), _vector(begin))
        after = call(
            ops.Where(), call(ops.Equal(), starts, -1), _LAST, call(ops.Add(), call(ops.Where(), shrunk, starts, 0), 1)
        )
        stops = call(
            ops.Where(), no_end, np.where(steps < 0, -_LAST, _LAST), call(ops.Where(), shrunk, after, _vector(end))
        )
        real = ints(*np.flatnonzero(~ellipsis))
        x = call(ops.Slice(), x, *(call(ops.Gather(), values, real) for values in (starts, stops, axes, steps)))
        return call(ops.Squeeze(), x, ints(*axes[shrunk])) if shrunk.any() else x

    return build


def _slice(x: Tensor, start: Tensor, stop: Tensor, step: Tensor, axes: Tensor | None = None) -> Tensor:
    return call(ops.Slice(), x, start, stop, axes, step)


def _variadic_split(x: Tensor, axis: Tensor, lengths: Tensor) -> Sequence[Tensor]:
    along, sizes = np.ravel(value_of(axis, "the axis"))[0], value_of(lengths, "the lengths")
    return call_all(
        ops.Split(axis=along), x, ints(*(x.room[along] - sum(sizes) - 1 if size < 0 else size for size in sizes))
    )


def _split(data: Data) -> Build:
    count = data.number("num_splits", int)
    return lambda x, axis: call_all(ops.Split(axis=value_of(axis, "the axis"), num_outputs=count), x)


def _mat_mul(data: Data) -> Build:
    flips = data.flag("transpose_a"), data.flag("transpose_b")

    def flipped(x: Tensor, flips: bool) -> Tensor:
        return call(ops.Transpose(perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2]), x) if flips and x.rank > 1 else x

    return lambda *operands: call(ops.MatMul(), *map(flipped, operands, flips))


def _normalize_l2(data: Data) -> Build:
    epsilon, adds = data.number("eps", float), data.choice("eps_mode", "add", "max") == "add"

    def build(x: Tensor, axes: Tensor) -> Tensor:
        if adds:
            return call(ops.L2Normalize(axes=value_of(_vector(axes), "the axes"), epsilon=epsilon), x)
        total = call(ops.Max(), call(ops.ReduceSum(), call(ops.Mul(), x, x), _vector(axes)), epsilon)
        return call(ops.Div(), x, call(ops.Sqrt(), total))

    return build


def _interpolate(data: Data) -> Build:
    if data.version == "opset1" or any(data.ints("pads_begin", []) + data.ints("pads_end", [])):
        raise GraphError("the form of opset 1, or with padding")
    by_sizes = data.choice("shape_calculation_mode", "sizes", "scales") == "sizes"
    data.choice("antialias", "false", "0")
    op = ops.Resize(
        mode=data.choice("mode", "nearest", "linear", "linear_onnx", "cubic").removesuffix("_onnx"),  # type: ignore[arg-type]
        coordinate_transformation_mode=data.text("coordinate_transformation_mode", "half_pixel"),  # type: ignore[arg-type]
        cubic_coeff_a=data.number("cube_coeff", float, -0.75),
    )
    rounding, is_newer = data.text("nearest_mode", "round_prefer_floor"), data.version != "opset4"
    op = op.replace(nearest_mode="floor" if rounding == "simple" else rounding)

    def build(x: Tensor, *given: Tensor) -> Tensor:
        sizes, scales, *axes = (given[0], *given) if is_newer else given
        sized = op.replace(axes=value_of(axes[0], "the axes")) if axes else op
        y = call(sized, x, None, None, sizes) if by_sizes else call(sized, x, None, scales)
        if rounding == "simple" and op.mode == "nearest" and any(new < old for new, old in zip(y.room, x.room)):
            raise GraphError("shrinking with the nearest_mode 'simple' is not supported")
        return y

    return build


def _pad(data: Data) -> Build:
    op = ops.Pad().replace(mode=data.choice("pad_mode", "constant", "edge", "reflect"))
    return lambda x, before, after, value=None: call(
        op, x, call(ops.Concat(axis=0), _vector(before), _vector(after)), value
    )


def _gather(data: Data) -> Build:
    data.choice("batch_dims", "0")
    return lambda x, indices, axis: call(ops.Gather(axis=np.ravel(value_of(axis, "the axis"))[0]), x, indices)


def _prelu(x: Tensor, slope: Tensor) -> Tensor:
    return call(
        ops.PRelu(), x, per_channel(slope, x.rank) if slope.rank == 1 and slope.shape == x.shape[1:2] else slope
    )


def _hard_sigmoid(x: Tensor, alpha: Tensor, beta: Tensor) -> Tensor:
    return call(ops.HardSigmoid(alpha=value_of(alpha, "alpha"), beta=value_of(beta, "beta")), x)


def _divide(data: Data) -> Build:
    data.choice("auto_broadcast", "numpy", "none")
    floors = data.flag("m_pythondiv", True)
    return lambda a, b: call(
        ops.Div(), call(ops.Sub(), a, call(ops.Mod(), a, b)) if floors and a.dtype.kind == "i" else a, b
    )


def _convert(dtype: str, x: Tensor) -> Tensor:
    """Half precision is only how the file stores its numbers, so nothing is rounded to it."""
    wanted = as_dtype(dtype)
    if x.value is not None and wanted.kind == "f":
        return Constant(x.value, wanted)
    return call(ops.Identity() if x.dtype == wanted else ops.Cast(to=wanted.name), x)


def _with(read: Callable[[Data], Any], build: Callable[..., Any]) -> Callable[[Data], Build]:
    """`build` gets what `read` makes of the attributes, and then the inputs."""
    return lambda data: partial(build, read(data))


def _reduction(kind: Any) -> Callable[[Data], Build]:
    return _with(
        lambda data: kind(keepdims=data.flag("keep_dims"), noop_with_empty_axes=True),
        lambda op, x, axes: call(op, x, _vector(axes)),
    )


ADAPTERS: Adapters = {
    **{name: _plain(OPS[_RENAMED.get(name, name)]()) for name in (*_RENAMED, *_SAME)},
    **{f"Reduce{name}": _reduction(OPS[f"Reduce{name}"]) for name in ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2")},
    "AvgPool": partial(_pooling, ops.AveragePool),
    "BatchNormInference": _with(lambda data: ops.BatchNormalization(epsilon=data.number("epsilon", float)), call),
    "Broadcast": _with(
        lambda data: data.choice("mode", "numpy", "bidirectional"),
        lambda _, x, shape, *axes: call(ops.Expand(), x, shape),
    ),
    "Clamp": _with(
        lambda data: [data.number(key, float) for key in ("min", "max")],
        lambda bounds, x: call(ops.Clip(), x, *(Constant(bound, x.dtype) for bound in bounds)),
    ),
    "Concat": _with(lambda data: ops.Concat(axis=data.number("axis", int)), call),
    "Convert": _with(lambda data: data.dtype("destination_type"), _convert),
    "Convolution": partial(_convolution, ops.Conv, False),
    "ConvolutionBackpropData": partial(_convolution, ops.ConvTranspose, False),
    "Divide": _divide,
    "Elu": _with(lambda data: ops.Elu(alpha=data.number("alpha", float)), call),
    "FakeQuantize": _fake_quantize,
    "Gather": _gather,
    "Gelu": _with(
        lambda data: ops.Gelu(
            approximate="tanh" if data.choice("approximation_mode", "erf", "tanh") == "tanh" else "none"
        ),
        call,
    ),
    "GroupConvolution": partial(_convolution, ops.Conv, True),
    "GroupConvolutionBackpropData": partial(_convolution, ops.ConvTranspose, True),
    "HardSigmoid": lambda data: _hard_sigmoid,
    "HSigmoid": _plain(ops.HardSigmoid(alpha=1 / 6)),
    "Interpolate": _interpolate,
    "MatMul": _mat_mul,
    "MaxPool": partial(_pooling, ops.MaxPool),
    "NormalizeL2": _normalize_l2,
    "Pad": _pad,
    "PReLU": lambda data: _prelu,
    "Range": _with(
        lambda data: ops.Cast(to=data.dtype("output_type", "i64")),
        lambda cast, *limits: call(ops.Range(), *(call(cast, x) for x in limits)),
    ),
    "Reshape": _reshape,
    "ShapeOf": _with(
        lambda data: ops.Cast(to=data.dtype("output_type", "i64")), lambda cast, x: call(cast, call(ops.Shape(), x))
    ),
    "Slice": lambda data: _slice,
    "SoftMax": _with(lambda data: ops.Softmax(axis=data.number("axis", int, 1)), call),
    "Softmax": _with(lambda data: ops.Softmax(axis=data.number("axis", int, 1)), call),
    "Split": _split,
    "Squeeze": lambda data: lambda x, *axes: call(ops.Squeeze(), x, *map(_vector, axes)),
    "StridedSlice": _strided_slice,
    "Swish": lambda data: lambda x, *beta: call(ops.Swish(alpha=value_of(beta[0], "beta") if beta else 1), x),
    "Tile": _plain(ops.Tile()),
    "Transpose": lambda data: lambda x, order: call(ops.Transpose(perm=value_of(order, "the order") or None), x),
    "Unsqueeze": lambda data: lambda x, axes: call(ops.Unsqueeze(), x, _vector(axes)),
    "VariadicSplit": lambda data: _variadic_split,
}

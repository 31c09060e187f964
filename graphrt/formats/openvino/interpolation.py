"""Layers that read a map between its cells.

Interpolate is ONNX's Resize but for how a scale gives a size, and the rounding `simple`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from graphrt import ops
from graphrt.formats.calls import Build, call, cast, constant_list, ints, sizes_along
from graphrt.formats.openvino.attributes import Adapters, Attributes
from graphrt.formats.openvino.operands import FLOAT32, int64_vector, only_on
from graphrt.formats.unsupported import NotSupported
from graphrt.tensor import FLOAT, INT64, Constant, Tensor

_Resizer: TypeAlias = Callable[[ops.Resize, Tensor, Tensor], Tensor]
_SCALE_EPSILON = 1e-6
"""OpenVINO adds this to a scale before it rounds a size down, so that 41 cells scaled by 1/41 give one, not none."""


def _interpolate(attributes: Attributes) -> Build:
    if attributes.opset < 4:
        return _first_interpolate(attributes)
    by_sizes = attributes.choice("shape_calculation_mode", "sizes", "scales") == "sizes"
    pads_begin = attributes.ints("pads_begin", [])
    pads_end = attributes.ints("pads_end", [])
    mode = attributes.choice("mode", "nearest", "linear", "linear_onnx", "cubic")
    if attributes.flag("antialias") and mode == "linear":  # The other modes do not read it.
        raise NotSupported("attribute 'antialias' with the mode 'linear'")
    rounding = attributes.choice("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple")
    coordinates = attributes.choice(
        "coordinate_transformation_mode",
        *("half_pixel", "pytorch_half_pixel", "asymmetric", "tf_half_pixel_for_nn", "align_corners"),
    )
    declared = ops.Resize().replace(
        mode="linear" if mode == "linear_onnx" else mode,
        coordinate_transformation_mode=coordinates,
        nearest_mode="floor" if rounding == "simple" else rounding,
        cubic_coeff_a=attributes.real("cube_coeff", -0.75),
    )

    def build(x: Tensor, sizes_or_scales: Tensor, axes: Tensor | None = None) -> Tensor:
        _check_dtype(mode, x)
        x = _padded(x, pads_begin, pads_end)
        op = declared if axes is None else declared.replace(axes=constant_list(axes, "axes"))
        resize = _to_sizes if by_sizes else _by_scales
        target = int64_vector(sizes_or_scales) if by_sizes else cast(sizes_or_scales, FLOAT)
        if mode == "nearest" and rounding == "simple":
            unchanged = sizes_along(x, op.resized_axes(x.rank)) if by_sizes else Constant(1.0)
            return _nearest_simple(resize, op, x, target, unchanged)
        return resize(op, x, target)

    def build_from_both(x: Tensor, sizes: Tensor, scales: Tensor, axes: Tensor | None = None) -> Tensor:
        return build(x, sizes if by_sizes else scales, axes)

    return build if attributes.opset >= 11 else build_from_both


def _first_interpolate(attributes: Attributes) -> Build:
    """Opset 1 does not specify where cells are read. These are the rules by which OpenVINO turns it into opset 4."""
    attributes.flag("antialias")  # Which none of the resulting modes reads.
    axes = sorted(set(attributes.ints("axes")))
    mode = attributes.choice("mode", "nearest", "linear", "cubic")
    aligns_corners = attributes.flag("align_corners", True)
    if any(attributes.ints("pads_begin", []) + attributes.ints("pads_end", [])):
        raise NotSupported("attribute 'pads_begin' or 'pads_end' other than 0 before opset4")

    def build(x: Tensor, sizes: Tensor) -> Tensor:
        _check_dtype(mode, x)
        if x.rank > 4 and mode == "linear":
            raise NotSupported("the mode 'linear' on more than four axes before opset4")
        if aligns_corners:
            coordinates = "align_corners"
        elif mode == "linear" and (x.rank != 4 or axes != [2, 3]):
            coordinates = "half_pixel"
        else:
            coordinates = "asymmetric"
        op = ops.Resize(axes=axes, nearest_mode="floor").replace(mode=mode, coordinate_transformation_mode=coordinates)
        if mode == "nearest":
            return _nearest_simple(_to_sizes, op, x, int64_vector(sizes), unchanged=sizes_along(x, axes))
        return _to_sizes(op, x, int64_vector(sizes))

    return build


def _check_dtype(mode: str, x: Tensor) -> None:
    if mode != "nearest" and x.dtype.kind != "f":
        raise NotSupported(f"the mode {mode!r} on the element type {x.dtype}")


def _padded(x: Tensor, pads_begin: Sequence[int], pads_end: Sequence[int]) -> Tensor:
    """With zeros. The lists may be shorter or longer than the rank."""
    before = [*pads_begin, *[0] * x.rank][: x.rank]
    after = [*pads_end, *[0] * x.rank][: x.rank]
    return call(ops.Pad(), x, ints(*before, *after)) if any(before + after) else x


def _nearest_simple(resize: _Resizer, op: ops.Resize, x: Tensor, target: Tensor, unchanged: Tensor) -> Tensor:
    """`simple` rounds up along the axes that shrink, and down along the others: one resize for each kind."""
    shrinks = call(ops.Less(), target, unchanged)
    if shrinks.value is not None and not shrinks.value.any():
        return resize(op, x, target)
    shrunk = resize(op.replace(nearest_mode="ceil"), x, call(ops.Min(), target, unchanged))
    remaining = target if resize is _to_sizes else call(ops.Max(), target, unchanged)
    return resize(op, shrunk, remaining)


def _to_sizes(op: ops.Resize, x: Tensor, sizes: Tensor) -> Tensor:
    return call(op, x, None, None, sizes)


def _by_scales(op: ops.Resize, x: Tensor, scales: Tensor) -> Tensor:
    axes = op.resized_axes(x.rank)
    if _resize_agrees(op, x, scales):
        return call(op, x, None, scales)

    old_sizes = sizes_along(x, axes)
    raised_scales = call(ops.Add(), scales, _SCALE_EPSILON)
    new_sizes = cast(call(ops.Mul(), cast(old_sizes, FLOAT), raised_scales), INT64)
    if op.coordinate_transformation_mode == "align_corners":  # Its positions come from the sizes alone.
        return _to_sizes(op, x, new_sizes)

    # An axis that keeps its size is copied, whatever its scale. PyTorch's single cell is a copy of the first.
    is_copied = call(ops.Equal(), new_sizes, old_sizes)
    if op.coordinate_transformation_mode == "pytorch_half_pixel":
        is_copied = call(ops.Or(), is_copied, call(ops.Equal(), new_sizes, 1))
    scales = call(ops.Where(), is_copied, 1.0, scales)
    # Resize may give one cell too few. A repeated last cell lengthens the result and changes no value in it.
    extended = call(ops.Pad(mode="edge"), x, ints(*[0] * len(axes), *[1] * len(axes)), None, ints(*axes))
    resized = call(op, extended, None, scales)
    return call(ops.Slice(), resized, ints(*[0] * len(axes)), new_sizes, ints(*axes))


def _resize_agrees(op: ops.Resize, x: Tensor, scales: Tensor) -> bool:
    """Whether Resize is certain to give OpenVINO's result, as it does with the usual scales."""
    if scales.value is None:
        return False
    for axis, scale in zip(op.resized_axes(x.rank), scales.value):
        size = x.shape[axis]
        if float(scale).is_integer() or scale in (0.5, 0.25, 0.125):
            continue
        if not isinstance(size, int):
            return False
        with np.errstate(all="ignore"):
            ours = np.floor(np.float32(size) * scale)
            theirs = np.floor(np.float32(size) * (scale + np.float32(_SCALE_EPSILON)))
        if ours != theirs or theirs == size:
            return False
    return True


def _grid_sample(attributes: Attributes) -> Build:
    mode = attributes.choice("mode", "bilinear", "bicubic", "nearest")
    op = ops.GridSample(align_corners=attributes.flag("align_corners")).replace(
        mode=mode.removeprefix("bi"),
        padding_mode=attributes.choice("padding_mode", "zeros", "border", "reflection"),
    )
    return partial(call, op)


ADAPTERS: Adapters = {
    "GridSample": only_on(FLOAT32, _grid_sample),
    "Interpolate": _interpolate,
}

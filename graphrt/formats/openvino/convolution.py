"""Convolutions, and their transposes, which OpenVINO calls BackpropData."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from graphrt import ops
from graphrt.formats.calls import Build, call, ints, reshape, sizes_along
from graphrt.formats.openvino.attributes import Adapters, Attributes
from graphrt.formats.openvino.operands import FLOAT32, int64_vector, only_on
from graphrt.formats.openvino.window import Window, read_window
from graphrt.formats.unsupported import NotSupported
from graphrt.tensor import Tensor


class _Filters(NamedTuple):
    weights: Tensor
    group: int


def _filters(weights: Tensor, is_grouped: bool) -> _Filters:
    """A grouped layer's weights have a leading axis for the groups, which graphrt's merge with the next."""
    if not is_grouped:
        return _Filters(weights, 1)
    if not weights.is_static:
        raise NotSupported("weights whose shape is not fixed")
    return _Filters(reshape(weights, -1, *weights.sizes[2:]), weights.sizes[0])


def _convolution(attributes: Attributes, is_grouped: bool) -> Build:
    window = read_window(attributes)
    # Early files give a forward convolution this attribute too.
    if any(attributes.ints("output_padding", [])):
        raise NotSupported("attribute 'output_padding' other than 0")
    op = ops.Conv(strides=window.strides, dilations=window.dilations, pads=window.pads, auto_pad=window.auto_pad)

    def build(x: Tensor, weights: Tensor) -> Tensor:
        filters = _filters(weights, is_grouped)
        return call(op.replace(group=filters.group), x, filters.weights)

    return build


def _deconvolution(attributes: Attributes, is_grouped: bool) -> Build:
    window = read_window(attributes)
    output_padding = attributes.ints("output_padding", [])
    uncropped = ops.ConvTranspose(strides=window.strides, dilations=window.dilations, output_padding=output_padding)

    def build(x: Tensor, weights: Tensor, output_shape: Tensor | None = None) -> Tensor:
        filters = _filters(weights, is_grouped)
        op = uncropped.replace(group=filters.group)
        if output_shape is None:
            # Unlike ONNX, `auto_pad` crops nothing when there is no shape to aim for.
            return call(op.replace(pads=window.pads), x, filters.weights)
        return _deconvolve_to(int64_vector(output_shape), op, window, x, filters.weights)

    return build


def _deconvolve_to(output_shape: Tensor, op: ops.ConvTranspose, window: Window, x: Tensor, weights: Tensor) -> Tensor:
    """What is cropped at the end follows from the shape. If that is negative, zeros are added there."""
    whole = op(x, weights)
    spatial_axes = range(2, x.rank)
    excess = call(ops.Sub(), sizes_along(whole, spatial_axes), output_shape)
    before = _cropped_at_start(excess, window)
    after = call(ops.Sub(), excess, before)
    if before.value is None or after.value is None:
        amounts = call(ops.Neg(), call(ops.Concat(axis=0), before, after))
        return call(ops.Pad(), whole, amounts, None, ints(*spatial_axes))
    pads: Sequence[int] = [*before.value.tolist(), *np.maximum(after.value, 0).tolist()]
    output_padding = np.maximum(-after.value, 0) + (op.output_padding or 0)
    return call(op.replace(pads=pads, output_padding=output_padding.tolist()), x, weights)


def _cropped_at_start(excess: Tensor, window: Window) -> Tensor:
    if window.auto_pad == "NOTSET":
        return ints(*window.pads_begin)
    excess = call(ops.Max(), excess, 0)
    # The odd cell is cropped at the start for `same_upper`, which is the other way round from ONNX.
    if window.auto_pad == "SAME_UPPER":
        excess = call(ops.Add(), excess, 1)
    return call(ops.Div(), excess, 2)


ADAPTERS: Adapters = {
    "Convolution": only_on(FLOAT32, partial(_convolution, is_grouped=False)),
    "GroupConvolution": only_on(FLOAT32, partial(_convolution, is_grouped=True)),
    "ConvolutionBackpropData": only_on(FLOAT32, partial(_deconvolution, is_grouped=False)),
    "GroupConvolutionBackpropData": only_on(FLOAT32, partial(_deconvolution, is_grouped=True)),
}

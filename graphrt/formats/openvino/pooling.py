"""MaxPool and AvgPool.

`rounding_type="ceil_torch"` is graphrt's `ceil_mode`: the output size is rounded up, but no window starts beyond the
input. Plain `ceil` keeps such a window.
"""

from typing import TypeVar

import numpy as np

from graphrt import ops
from graphrt.formats.calls import Build, call, ints, sizes_along
from graphrt.formats.openvino.attributes import Adapters, Attributes
from graphrt.formats.openvino.operands import REALS, only_on
from graphrt.formats.openvino.window import read_window
from graphrt.formats.unsupported import NotSupported
from graphrt.tensor import Constant, Tensor

_Pool = TypeVar("_Pool", ops.MaxPool, ops.AveragePool)


def _max_pool(attributes: Attributes) -> Build:
    attributes.ignore("index_element_type", "axis")  # Of the second output, which is not supported.
    rounding = attributes.choice("rounding_type", "floor", "ceil", "ceil_torch")
    declared = _read_pool(ops.MaxPool, attributes, rounding)

    def build(x: Tensor) -> Tensor:
        op = declared
        if rounding == "ceil" and _last_window_may_start_in_padding(op):
            op = _keeping_last_window(_with_explicit_pads(op, x))
        y = call(op, x)
        if x.dtype.kind == "f" and _window_may_miss_input(op):
            # OpenVINO's maximum of nothing is the lowest finite number, not -inf.
            y = call(ops.Max(), y, Constant(np.finfo(x.dtype).min, x.dtype))
        return y

    return build


def _average_pool(attributes: Attributes) -> Build:
    """If padding counts and there is any, even a window that overhangs it is divided by the kernel's whole size.

    graphrt's op never counts the overhang, so it is turned into padding.
    """
    rounding = attributes.choice("rounding_type", "floor", "ceil", "ceil_torch")
    counts_padding = not attributes.flag("exclude-pad", True)
    declared = _read_pool(ops.AveragePool, attributes, rounding).replace(count_include_pad=counts_padding)

    def build(x: Tensor) -> Tensor:
        op = declared
        if rounding == "ceil":
            op = _averaging_like_ceil(op, x)
        elif rounding == "ceil_torch" and counts_padding and any(op.pads):
            op = _dropping_last_window(op)
        if not op.count_include_pad and _window_may_miss_input(op):
            return _average_or_zero(op, x)
        return call(op, x)

    return build


def _averaging_like_ceil(op: ops.AveragePool, x: Tensor) -> ops.AveragePool:
    may_start_in_padding = _last_window_may_start_in_padding(op)
    if may_start_in_padding:
        op = _with_explicit_pads(op, x)
    if op.count_include_pad and any(op.pads):
        return _keeping_last_window(op)
    if may_start_in_padding:
        return _keeping_last_window(op).replace(count_include_pad=False)
    return op


def _average_or_zero(op: ops.AveragePool, x: Tensor) -> Tensor:
    """OpenVINO's mean of no cells is 0, not NaN. So padding is counted, and then its share is divided out."""
    counting = op.replace(count_include_pad=True)
    map_shape = call(ops.Concat(axis=0), ints(1, 1), sizes_along(x, range(2, x.rank)))
    ones = call(ops.ConstantOfShape(), map_shape, Constant(1, x.dtype))
    share_inside = call(ops.Max(), call(counting, ones), Constant(np.finfo(x.dtype).tiny, x.dtype))
    return call(ops.Div(), call(counting, x), share_inside)


def _read_pool(kind: type[_Pool], attributes: Attributes, rounding: str) -> _Pool:
    window = read_window(attributes)
    kernel = attributes.ints("kernel")
    if len(kernel) != len(window.strides):
        raise NotSupported("attributes 'kernel' and 'strides' of different lengths")
    return kind(
        kernel_shape=kernel,
        strides=window.strides,
        dilations=window.dilations,
        pads=window.pads,
        auto_pad=window.auto_pad,
        ceil_mode=rounding != "floor",
    )


def _spans(op: _Pool) -> list[int]:
    """How many cells a window covers on each axis, with the gaps of its dilation."""
    return [(kernel - 1) * dilation + 1 for kernel, dilation in zip(op.kernel_shape, op.dilations)]


def _last_window_may_start_in_padding(op: _Pool) -> bool:
    """For some input size. Rounding up moves the last window at most `stride - 1` cells past the padding."""
    pads_end = op.pads[len(op.strides) :]
    return any(pad + stride - 1 >= span for pad, stride, span in zip(pads_end, op.strides, _spans(op)))


def _window_may_miss_input(op: _Pool) -> bool:
    """For some input size: if the padding is as long as a window, or the input fits between its taps."""
    is_padded = any(op.pads) or op.auto_pad != "NOTSET"
    if is_padded and max(op.dilations) > 1:
        return True
    return any(pad >= span for pad, span in zip(op.pads, _spans(op) * 2))


def _with_explicit_pads(op: _Pool, x: Tensor) -> _Pool:
    if op.auto_pad == "NOTSET":
        return op
    spatial = Tensor(x.shape[2:])
    if not spatial.is_static:
        raise NotSupported("'auto_pad' with rounding_type 'ceil' and a stride above the kernel, on variable sizes")
    axes = op.sliding(spatial.sizes, op.kernel_shape)
    return op.replace(auto_pad="NOTSET", pads=[axis.pad_before for axis in axes] + [axis.pad_after for axis in axes])


def _keeping_last_window(op: _Pool) -> _Pool:
    """Rounding up is rounding down with `stride - 1` more cells of padding at the end."""
    pads: list[int] = list(op.pads)
    for axis, stride in enumerate(op.strides):
        pads[len(op.strides) + axis] += stride - 1
    return op.replace(ceil_mode=False, pads=pads)


def _dropping_last_window(op: ops.AveragePool) -> ops.AveragePool:
    """The windows of `ceil_mode`, by rounding down: the padding stops short of holding one more whole window."""
    rank = len(op.strides)
    pads_end = [
        min(pad + stride - 1, max(pad, span) - 1) for pad, stride, span in zip(op.pads[rank:], op.strides, _spans(op))
    ]
    return op.replace(ceil_mode=False, pads=[*op.pads[:rank], *pads_end])


ADAPTERS: Adapters = {
    "AvgPool": only_on(REALS, _average_pool),
    "MaxPool": _max_pool,
}

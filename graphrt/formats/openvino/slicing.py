"""Layers that take parts of a tensor, or pad it."""

from collections.abc import Sequence

import numpy as np

from graphrt import ops
from graphrt.dims import normalize_axis
from graphrt.errors import GraphError
from graphrt.formats.calls import Build, call, call_all, constant_list, constant_number, sizes_along
from graphrt.formats.openvino.attributes import Adapters, Attributes, without_attributes
from graphrt.formats.openvino.operands import int64_vector
from graphrt.formats.strided_slice import Masks, strided_slice
from graphrt.tensor import Tensor


def _slice(x: Tensor, start: Tensor, stop: Tensor, step: Tensor, axes: Tensor | None = None) -> Tensor:
    if axes is not None:
        axes = int64_vector(axes)
    return call(ops.Slice(), x, int64_vector(start), int64_vector(stop), axes, int64_vector(step))


def _strided_slice(attributes: Attributes) -> Build:
    def entries_of(key: str) -> set[int]:
        return {entry for entry, bit in enumerate(attributes.ints(key, [])) if bit == 1}

    masks = Masks(*(entries_of(f"{name}_mask") for name in Masks._fields))

    def build(x: Tensor, begin: Tensor, end: Tensor, stride: Tensor | None = None) -> Tensor:
        steps = [1] * begin.sizes[0] if stride is None else constant_list(stride, "stride")
        return strided_slice(x, int64_vector(begin), int64_vector(end), steps, masks, clamps_start=True)

    return build


def _split(attributes: Attributes) -> Build:
    count = attributes.integer("num_splits")

    def build(x: Tensor, axis: Tensor) -> Sequence[Tensor]:
        op = ops.Split(axis=constant_number(axis, "axis"), num_outputs=count)
        size = x.shape[normalize_axis(op.axis, x.rank)]
        if isinstance(size, int) and size % count:
            raise GraphError(f"an axis of {size} does not split into {count} equal parts")
        return call_all(op, x)

    return build


def _variadic_split(x: Tensor, axis: Tensor, lengths: Tensor) -> Sequence[Tensor]:
    """A length of -1 stands for the rest."""
    along = normalize_axis(constant_number(axis, "axis"), x.rank)
    lengths = int64_vector(lengths)
    is_rest = call(ops.Equal(), lengths, -1)
    if is_rest.value is None or is_rest.value.any():
        others = call(ops.ReduceSum(), call(ops.Max(), lengths, 0))
        rest = call(ops.Sub(), sizes_along(x, [along]), others)
        lengths = call(ops.Where(), is_rest, rest, lengths)
    return call_all(ops.Split(axis=along), x, lengths)


def _pad(attributes: Attributes) -> Build:
    attributes.ignore("pad_value")  # Early files repeat the fourth input here, and OpenVINO reads only that.
    op = ops.Pad().replace(mode=attributes.choice("pad_mode", "constant", "edge", "reflect"))

    def build(x: Tensor, before: Tensor, after: Tensor, value: Tensor | None = None) -> Tensor:
        amounts = call(ops.Concat(axis=0), int64_vector(before), int64_vector(after))
        if op.mode == "constant":
            return call(op, x, amounts, value)
        if amounts.value is not None and np.all(amounts.value >= 0):
            return call(op, x, amounts)
        # A negative amount crops. Unlike ONNX, cells that are cropped at one end may be repeated at the other.
        extended = call(op, x, call(ops.Max(), amounts, 0))
        return call(ops.Pad(), extended, call(ops.Min(), amounts, 0))

    return build


ADAPTERS: Adapters = {
    "Pad": _pad,
    "Slice": without_attributes(_slice),
    "Split": _split,
    "StridedSlice": _strided_slice,
    "VariadicSplit": without_attributes(_variadic_split),
}

"""Layers that read or write a tensor at given positions, and those that find positions."""

from collections.abc import Sequence

import numpy as np

from graphrt import ops
from graphrt.dims import normalize_axis
from graphrt.formats.calls import Build, call, call_all, cast, constant_number, ints, reshape, sizes_along
from graphrt.formats.openvino.attributes import Adapters, Attributes, without_attributes
from graphrt.formats.openvino.operands import int64_vector, with_new_axes
from graphrt.formats.unsupported import NotSupported
from graphrt.tensor import INT64, Constant, Tensor, as_dtype

_REDUCTIONS = {"none": "none", "sum": "add", "prod": "mul", "min": "min", "max": "max"}
"""graphrt's name for each of OpenVINO's."""


def _as_indices(indices: Tensor) -> Tensor:
    """OpenVINO takes any integer type."""
    return indices if indices.dtype.name in ("int32", "int64") else cast(indices, INT64)


def _gather(attributes: Attributes) -> Build:
    batch_dims = attributes.integer("batch_dims", 0)

    def build(x: Tensor, indices: Tensor, axis: Tensor) -> Tensor:
        if batch_dims not in (0, -indices.rank):
            raise NotSupported("attribute 'batch_dims' other than 0")
        along = normalize_axis(constant_number(axis, "axis"), x.rank)
        if attributes.opset >= 8 and _may_be_out_of_range(indices, x, along):
            return _gather_or_zeros(x, cast(indices, INT64), along)
        return call(ops.Gather(axis=along), x, _as_indices(indices))

    return build


def _may_be_out_of_range(indices: Tensor, x: Tensor, axis: int) -> bool:
    size = x.shape[axis]
    if indices.value is None or not isinstance(size, int):
        return True
    return bool(np.any((indices.value < -size) | (indices.value >= size)))


def _gather_or_zeros(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """From opset 8, an index out of range gives zeros."""
    size = call(ops.Squeeze(), sizes_along(x, [axis]))
    is_not_too_low = call(ops.GreaterOrEqual(), indices, call(ops.Neg(), size))
    is_inside = call(ops.And(), is_not_too_low, call(ops.Less(), indices, size))
    gathered = call(ops.Gather(axis=axis), x, call(ops.Where(), is_inside, indices, 0))
    trailing_axes = range(indices.rank, indices.rank + x.rank - axis - 1)
    return call(ops.Where(), with_new_axes(is_inside, trailing_axes), gathered, Constant(0, x.dtype))


def _gather_elements(attributes: Attributes) -> Build:
    op = ops.GatherElements(axis=attributes.integer("axis"))
    return lambda x, indices: call(op, x, _as_indices(indices))


def _gather_nd(attributes: Attributes) -> Build:
    op = ops.GatherND(batch_dims=attributes.integer("batch_dims", 0))

    def build(x: Tensor, indices: Tensor) -> Tensor:
        y = call(op, x, _as_indices(indices))
        if attributes.opset >= 8 or op.batch_dims < 2:
            return y
        # Before opset 8, the batch axes are merged into one.
        other_sizes = sizes_along(y, range(op.batch_dims, y.rank))
        return call(ops.Reshape(), y, call(ops.Concat(axis=0), ints(-1), other_sizes))

    return build


def _scatter_update(x: Tensor, indices: Tensor, updates: Tensor, axis: Tensor) -> Tensor:
    """Writes where Gather would read. ScatterND does that along the first axis, so the axis is moved there and back."""
    along = normalize_axis(constant_number(axis, "axis"), x.rank)
    positions = with_new_axes(_as_indices(indices), [indices.rank])
    if along == 0:
        return call(ops.ScatterND(), x, positions, updates)
    x = _moved_to_front(x, start=along, count=1)
    updates = _moved_to_front(updates, start=along, count=indices.rank)
    y = call(ops.ScatterND(), x, positions, updates)
    return _moved_to_front(y, start=1, count=along)


def _moved_to_front(x: Tensor, start: int, count: int) -> Tensor:
    stop = start + count
    return call(ops.Transpose(perm=[*range(start, stop), *range(start), *range(stop, x.rank)]), x)


def _scatter_nd_update(attributes: Attributes) -> Build:
    reduction = attributes.choice("reduction", *_REDUCTIONS, "sub")
    op = ops.ScatterND().replace(reduction="add" if reduction == "sub" else _REDUCTIONS[reduction])

    def build(x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
        _check_reduction(reduction, x)
        if indices.shape == (x.rank,):  # One element, whose update may come as a vector of one.
            updates = reshape(updates)
        if reduction == "sub":
            updates = call(ops.Sub(), Constant(0, updates.dtype), updates)
        return call(op, x, _as_indices(indices), updates)

    return build


def _scatter_elements_update(attributes: Attributes) -> Build:
    reduction = attributes.choice("reduction", *_REDUCTIONS)
    if not attributes.flag("use_init_val", True) and reduction != "none":
        raise NotSupported("attribute 'use_init_val' = 'false' with a reduction")

    def build(x: Tensor, indices: Tensor, updates: Tensor, axis: Tensor) -> Tensor:
        _check_reduction(reduction, x)
        op = ops.ScatterElements(axis=constant_number(axis, "axis")).replace(reduction=_REDUCTIONS[reduction])
        return call(op, x, _as_indices(indices), updates)

    return build


def _check_reduction(reduction: str, x: Tensor) -> None:
    if reduction != "none" and x.dtype.kind == "b":
        raise NotSupported("attribute 'reduction' on the element type bool")


def _non_zero(attributes: Attributes) -> Build:
    dtype = as_dtype(attributes.dtype("output_type", "i64"))
    return lambda x: cast(call(ops.NonZero(), x), dtype)


def _top_k(attributes: Attributes) -> Build:
    attributes.flag("stable")  # Ties go to the first in any case.
    axis = attributes.integer("axis")
    op = ops.TopK(axis=axis, largest=attributes.choice("mode", "max", "min") == "max")
    order = attributes.choice("sort", "value", "index", "none")
    index_dtype = as_dtype(attributes.dtype("index_element_type", "i32"))

    def build(x: Tensor, k: Tensor) -> Sequence[Tensor]:
        count = int64_vector(k)
        values, indices = call_all(op, x, count)
        if order == "index":
            indices = call(ops.TopK(axis=axis, largest=False), indices, count)
            values = call(ops.GatherElements(axis=axis), x, indices)
        return values, cast(indices, index_dtype)

    return build


ADAPTERS: Adapters = {
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "NonZero": _non_zero,
    "ScatterElementsUpdate": _scatter_elements_update,
    "ScatterNDUpdate": _scatter_nd_update,
    "ScatterUpdate": without_attributes(_scatter_update),
    "TopK": _top_k,
}

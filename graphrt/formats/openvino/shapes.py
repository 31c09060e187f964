"""Layers that reshape, join or repeat tensors, and those that make a shape or a range."""

from functools import partial

from graphrt import ops
from graphrt.dims import Unknown, differ, normalize_axis
from graphrt.formats.calls import Build, call, cast, constant_list, ints
from graphrt.formats.openvino.attributes import Adapters, Attributes, without_attributes
from graphrt.formats.openvino.operands import int64_vector, with_new_axes
from graphrt.formats.unsupported import NotSupported
from graphrt.tensor import Tensor, as_dtype


def _reshape(attributes: Attributes) -> Build:
    op = ops.Reshape(allowzero=not attributes.flag("special_zero"))
    return lambda x, shape: call(op, x, _with_free_rows(int64_vector(shape), x))


def _with_free_rows(shape: Tensor, x: Tensor) -> Tensor:
    """The file counts the padding rows behind a Proposal, which graphrt trims. So the size that holds them becomes -1.

    With at most 300 rows of 4 values, [1, 1200] becomes [1, -1].
    """
    capacities = [size.capacity for size in x.shape if isinstance(size, Unknown)]
    if shape.value is None or not capacities or not capacities[0]:
        return shape
    sizes = shape.value.tolist()
    if 0 in sizes or -1 in sizes:
        return shape
    for axis, size in enumerate(sizes):
        if size % capacities[0] == 0:
            return ints(*sizes[:axis], -1, *sizes[axis + 1 :])
    return shape


def _squeeze(attributes: Attributes) -> Build:
    may_skip = attributes.flag("allow_axis_skip")

    def build(x: Tensor, axes: Tensor | None = None) -> Tensor:
        if axes is None or axes.shape == (0,):
            if not x.is_static:
                raise NotSupported("no 'axes' on variable sizes, which leaves the rank open")
            return call(ops.Squeeze(), x)
        if axes.value is None and not may_skip:
            return call(ops.Squeeze(), x, int64_vector(axes))
        # Unlike ONNX, an axis may be named twice, and one whose size is not 1 stays.
        named = {normalize_axis(axis, x.rank) for axis in constant_list(axes, "axes")}
        removed = [axis for axis in sorted(named) if not differ(x.shape[axis], 1)]
        if may_skip and any(isinstance(x.shape[axis], Unknown) for axis in removed):
            raise NotSupported("attribute 'allow_axis_skip' on a variable size, which leaves the rank open")
        return call(ops.Squeeze(), x, ints(*removed)) if removed else x

    return build


def _unsqueeze(x: Tensor, axes: Tensor) -> Tensor:
    axes = int64_vector(axes)
    if axes.value is not None:  # An axis that is named twice is added once.
        axes = ints(*sorted(set(axes.value.tolist())))
    return call(ops.Unsqueeze(), x, axes)


def _transpose(x: Tensor, order: Tensor) -> Tensor:
    """An empty order reverses the axes."""
    return call(ops.Transpose(perm=constant_list(order, "order") or None), x)


def _concat(attributes: Attributes) -> Build:
    return partial(call, ops.Concat(axis=attributes.integer("axis")))


def _broadcast(attributes: Attributes) -> Build:
    mode = attributes.choice("mode", "numpy", "bidirectional", "explicit", "none")

    def build(x: Tensor, shape: Tensor, axes_mapping: Tensor | None = None) -> Tensor:
        if mode in ("explicit", "none") and axes_mapping is not None:
            kept = constant_list(axes_mapping, "axes_mapping")
            x = with_new_axes(x, [axis for axis in range(shape.sizes[0]) if axis not in kept])
        return call(ops.Expand(), x, int64_vector(shape))

    return build


def _tile(x: Tensor, repeats: Tensor) -> Tensor:
    """Whichever of the shape and the repeats is shorter gets leading ones."""
    repeats = int64_vector(repeats)
    (count,) = repeats.sizes
    if count < x.rank:
        repeats = call(ops.Concat(axis=0), ints(*[1] * (x.rank - count)), repeats)
    return call(ops.Tile(), with_new_axes(x, range(count - x.rank)), repeats)


def _shape_of(attributes: Attributes) -> Build:
    dtype = as_dtype(attributes.dtype("output_type", "i64"))
    return lambda x: cast(call(ops.Shape(), x), dtype)


def _range(attributes: Attributes) -> Build:
    if attributes.opset < 4:  # The output has the type of the inputs.
        attributes.ignore("output_type")
        return partial(call, ops.Range())
    dtype = as_dtype(attributes.dtype("output_type"))
    return lambda start, stop, step: call(ops.Range(), cast(start, dtype), cast(stop, dtype), cast(step, dtype))


ADAPTERS: Adapters = {
    "Broadcast": _broadcast,
    "Concat": _concat,
    "Range": _range,
    "Reshape": _reshape,
    "ShapeOf": _shape_of,
    "Squeeze": _squeeze,
    "Tile": without_attributes(_tile),
    "Transpose": without_attributes(_transpose),
    "Unsqueeze": without_attributes(_unsqueeze),
}

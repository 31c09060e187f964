"""Operators that take regular parts of a tensor. They move stored values."""

from collections.abc import Sequence

from graphrt import ops
from graphrt.dims import differ, is_multiple, normalize_axis
from graphrt.errors import GraphError
from graphrt.formats.calls import call, call_all, cast, constant_list, constant_number, ints, sizes_along
from graphrt.formats.strided_slice import FAR, Masks, strided_slice
from graphrt.formats.tflite.operands import int64_vector, joined
from graphrt.formats.tflite.operation import Adapters, Operation
from graphrt.tensor import Tensor


def _uncast_shape(x: Tensor) -> Tensor:
    """The Shape behind a SHAPE's int32, else `x`. Its fixed sizes become constants when they are picked from it."""
    source = x.node.operands[0] if x.node and isinstance(x.node.op, ops.Cast) else x
    return source if source.node and isinstance(source.node.op, ops.Shape) else x


def _strided_slice(operation: Operation) -> Tensor:
    x = operation.stored(0)
    begin = int64_vector(operation.stored(1))
    end = int64_vector(operation.stored(2))
    steps = constant_list(int64_vector(operation.stored(3)), "strides")
    if differ(begin.shape[0], len(steps)) or differ(end.shape[0], len(steps)):
        raise GraphError("its inputs 'begin', 'end' and 'strides' differ in length")

    def entries_of(mask: int) -> set[int]:
        return {entry for entry in range(len(steps)) if mask >> entry & 1}

    masks = Masks(*(entries_of(operation.options[f"{name}_mask"]) for name in Masks._fields))
    if len(masks.ellipsis) > 1:
        raise GraphError("it has more than one ellipsis")
    if operation.options["offset"]:  # The end is counted from the beginning.
        end = call(ops.Add(), begin, end)
    return cast(strided_slice(_uncast_shape(x), begin, end, steps, masks, clamps_start=False), x.dtype)


def _slice(operation: Operation) -> Tensor:
    """A size of -1 takes the rest."""
    x = operation.stored(0)
    begin = int64_vector(operation.stored(1))
    sizes = int64_vector(operation.stored(2))
    end = call(ops.Where(), call(ops.Equal(), sizes, -1), FAR, call(ops.Add(), begin, sizes))
    if begin.value is None or sizes.value is None:
        return call(ops.Slice(), x, begin, end)
    if not len(begin.value) == len(sizes.value) == x.rank:
        raise GraphError(f"its inputs 'begin' and 'size' need a value for each axis of {x}")
    cut_axes = []
    for axis, (start, size, whole) in enumerate(zip(begin.value.tolist(), sizes.value.tolist(), x.shape)):
        if start < 0 or size < -1 or (isinstance(whole, int) and start + max(size, 0) > whole):
            raise GraphError(f"a size of {size} from {start} does not fit axis {axis} of {x}")
        if start or size not in (-1, whole):
            cut_axes.append(axis)
    if not cut_axes:
        return x
    axes = ints(*cut_axes)
    bounds = (call(ops.Gather(), bound, axes) for bound in (begin, end))
    return cast(call(ops.Slice(), _uncast_shape(x), *bounds, axes), x.dtype)


def _part_count(operation: Operation, option: str) -> int:
    count = len(operation.output_records)
    if operation.options[option] != count:
        raise GraphError(f"{option!r} is {operation.options[option]} for {count} outputs")
    return count


def _split(operation: Operation) -> Sequence[Tensor]:
    x = operation.stored(1)
    axis = normalize_axis(constant_number(operation.stored(0), "axis"), x.rank)
    count = _part_count(operation, "num_splits")
    if not is_multiple(x.shape[axis], count):
        raise GraphError(f"an axis of {x.shape[axis]} does not split into {count} equal parts")
    return call_all(ops.Split(axis=axis, num_outputs=count), x)


def _split_by_sizes(operation: Operation) -> Sequence[Tensor]:
    """A size of -1 stands for the rest."""
    x = operation.stored(0)
    sizes = int64_vector(operation.stored(1))
    axis = normalize_axis(constant_number(operation.stored(2), "axis"), x.rank)
    if sizes.shape != (_part_count(operation, "num_splits"),):
        raise GraphError(f"its sizes are {sizes}, expected one for each output")
    if sizes.value is None or -1 in sizes.value:
        rest = call(ops.Sub(), sizes_along(x, [axis]), call(ops.ReduceSum(), call(ops.Max(), sizes, 0)))
        sizes = call(ops.Where(), call(ops.Equal(), sizes, -1), rest, sizes)
    return call_all(ops.Split(axis=axis), x, sizes)


def _unpack(operation: Operation) -> Sequence[Tensor]:
    x = operation.stored(0)
    axis = normalize_axis(operation.options["axis"], x.rank)
    parts = call_all(ops.Split(axis=axis), x, ints(*[1] * _part_count(operation, "num")))
    return [call(ops.Squeeze(), part, ints(axis)) for part in parts]


def _reverse(operation: Operation) -> Tensor:
    axes = constant_list(operation.stored(1), "axis")
    if not axes:
        return operation.stored(0)
    starts, ends, steps = (ints(*[value] * len(axes)) for value in (-1, -FAR, -1))
    return call(ops.Slice(), operation.stored(0), starts, ends, ints(*axes), steps)


def _dynamic_update_slice(operation: Operation) -> Tensor:
    """The update is moved as far as it takes to fit."""
    x = operation.stored(0)
    update = operation.stored(1)
    slack = call(ops.Sub(), call(ops.Shape(), x), call(ops.Shape(), update))
    before = call(ops.Min(), call(ops.Max(), int64_vector(operation.stored(2)), 0), slack)
    amounts = joined(before, call(ops.Sub(), slack, before))
    is_updated = call(ops.Pad(), call(ops.Expand(), 1.0, call(ops.Shape(), update)), amounts)
    return call(ops.Where(), call(ops.Cast(to="bool"), is_updated), call(ops.Pad(), update, amounts), x)


ADAPTERS: Adapters = {
    "DYNAMIC_UPDATE_SLICE": _dynamic_update_slice,
    "REVERSE_V2": _reverse,
    "SLICE": _slice,
    "SPLIT": _split,
    "SPLIT_V": _split_by_sizes,
    "STRIDED_SLICE": _strided_slice,
    "UNPACK": _unpack,
}

"""Operators that reshape, join or repeat tensors, and those that make a shape or a range. They move stored values."""

import numpy as np

from graphrt import ops
from graphrt.dims import normalize_axis
from graphrt.errors import GraphError
from graphrt.formats.calls import call, cast, constant_list, constant_number, ints, reshape
from graphrt.formats.tflite.operands import int64_vector, joined, permuted, scalar_like
from graphrt.formats.tflite.operation import Adapters, Operation, activated, dequantized
from graphrt.formats.unsupported import NotSupported
from graphrt.tensor import INT32, Constant, Tensor


def _reshape(operation: Operation) -> Tensor:
    """As in LiteRT, the option counts only if the second input is no vector of integers."""
    x = operation.stored(0)
    if operation.has(1) and operation.stored(1).rank == 1 and operation.stored(1).dtype.kind == "i":
        shape = int64_vector(operation.stored(1))
    else:
        sizes = operation.options["new_shape"]
        shape = ints() if sizes == [0] else ints(*sizes)  # Early files write a scalar's shape so.
    may_hold_zero = shape.value is None or 0 in shape.value
    y = call(ops.Reshape(allowzero=may_hold_zero), x, shape)
    if x.value is not None and y.value is None and y.is_static:  # Weights, which are too large for `call` to fold.
        return Constant(x.value.reshape(y.sizes), x.dtype)
    return y


def _squeeze(operation: Operation) -> Tensor:
    x = operation.stored(0)
    axes = sorted({normalize_axis(axis, x.rank) for axis in operation.options["squeeze_dims"]})
    if not axes:
        # A size that is not known yet goes by the file's record of the input.
        recorded = operation.record(0).signature
        if not x.is_static and len(recorded) != x.rank:
            raise NotSupported("no 'squeeze_dims' on variable sizes, which leaves the rank open")
        sizes = [size if isinstance(size, int) else recorded[axis] for axis, size in enumerate(x.shape)]
        axes = [axis for axis, size in enumerate(sizes) if size == 1]
        if -1 in sizes and x.rank - len(axes) != len(operation.output_records[0].shape):
            raise NotSupported("no 'squeeze_dims' on variable sizes, which leaves the rank open")
    return call(ops.Squeeze(), x, ints(*axes)) if axes else x


def _expand_dims(operation: Operation) -> Tensor:
    return call(ops.Unsqueeze(), operation.stored(0), ints(constant_number(operation.stored(1), "axis")))


def _transpose(operation: Operation) -> Tensor:
    x = operation.stored(0)
    return permuted(x, [normalize_axis(axis, x.rank) for axis in constant_list(operation.stored(1), "perm")])


def _parts(operation: Operation) -> list[Tensor]:
    """All the inputs, on the output's grid."""
    grid = operation.output_grid()
    parts = []
    for position in range(len(operation.inputs)):
        own_grid = operation.grid(position)
        is_ready = grid is None or own_grid is None or grid.agrees_with(own_grid)
        parts.append(operation.stored(position) if is_ready else operation.as_output(operation.real(position)))
    return parts


def _concatenation(operation: Operation) -> Tensor:
    y = call(ops.Concat(axis=operation.options["axis"]), *_parts(operation))
    activation = operation.options["fused_activation_function"]
    return y if activation == "NONE" else activated(dequantized(y, operation.output_grid()), activation)


def _pack(operation: Operation) -> Tensor:
    axis = operation.options["axis"]
    if operation.options["values_count"] != len(operation.inputs):
        raise GraphError(f"'values_count' is {operation.options['values_count']} for {len(operation.inputs)} inputs")
    return call(ops.Concat(axis=axis), *(call(ops.Unsqueeze(), part, ints(axis)) for part in _parts(operation)))


def _tile(operation: Operation) -> Tensor:
    return call(ops.Tile(), operation.stored(0), int64_vector(operation.stored(1)))


def _broadcast_to(operation: Operation) -> Tensor:
    return call(ops.Expand(), operation.stored(0), int64_vector(operation.stored(1)))


def _broadcast_args(operation: Operation) -> Tensor:
    """The shape to which two shapes broadcast."""
    shapes = [int64_vector(operation.stored(position)) for position in range(2)]
    rank = max(shape.sizes[0] for shape in shapes)
    a, b = (joined(Constant(np.ones(rank - shape.sizes[0], np.int64)), shape) for shape in shapes)
    return cast(call(ops.Where(), call(ops.Equal(), a, 1), b, a), operation.output_dtype())


def _shape(operation: Operation) -> Tensor:
    return cast(call(ops.Shape(), operation.stored(0)), operation.output_dtype())


def _fill(operation: Operation) -> Tensor:
    return call(ops.Expand(), reshape(operation.stored(1)), int64_vector(operation.stored(0)))


def _zeros_like(operation: Operation) -> Tensor:
    x = operation.real(0)
    return call(ops.Expand(), scalar_like(x, 0), call(ops.Shape(), x))


def _range(operation: Operation) -> Tensor:
    start, limit, delta = (reshape(operation.stored(position)) for position in range(3))
    if start.dtype.kind != "f":
        return call(ops.Range(), start, limit, delta)
    # LiteRT counts the values in float32, and Range in float64, where the quotient may lie just above a whole number.
    count = call(ops.Ceil(), call(ops.Div(), call(ops.Sub(), limit, start), delta))
    steps = call(ops.Range(), scalar_like(start, 0), count, scalar_like(start, 1))
    return call(ops.Add(), call(ops.Mul(), steps, delta), start)


ADAPTERS: Adapters = {
    "BROADCAST_ARGS": _broadcast_args,
    "BROADCAST_TO": _broadcast_to,
    "CONCATENATION": _concatenation,
    "EXPAND_DIMS": _expand_dims,
    "FILL": _fill,
    "PACK": _pack,
    "RANGE": _range,
    "RANK": lambda operation: Constant(operation.stored(0).rank, INT32),
    "RESHAPE": _reshape,
    "SHAPE": _shape,
    "SQUEEZE": _squeeze,
    "TILE": _tile,
    "TRANSPOSE": _transpose,
    "ZEROS_LIKE": _zeros_like,
}

"""Operators that pad a tensor, and the pair with which TensorFlow writes a dilated convolution."""

import math

from graphrt import ops
from graphrt.errors import GraphError
from graphrt.formats.calls import call, constant_list, ints, reshape, sizes_along
from graphrt.formats.tflite.operands import int64_vector, joined, permuted
from graphrt.formats.tflite.operation import Adapters, Operation
from graphrt.tensor import Constant, Tensor


def _amounts(pairs: Tensor, axis_count: int) -> Tensor:
    """From a pair for each axis to ONNX's order: before each axis, then after each."""
    if pairs.shape != (axis_count, 2):
        raise GraphError(f"its amounts are {pairs}, expected [{axis_count}, 2]")
    if pairs.value is not None and (pairs.value < 0).any():
        raise GraphError(f"its amounts are {pairs.value.tolist()}, expected none below 0")
    return int64_vector(permuted(pairs, (1, 0)))


def _zero(operation: Operation) -> Tensor | None:
    """The stored value that stands for 0, if that is not 0 itself."""
    grid = operation.output_grid()
    return None if grid is None else Constant(grid.zero_point)


def _pad(operation: Operation) -> Tensor:
    x = operation.stored(0)
    value = reshape(operation.stored(2)) if operation.has(2) else _zero(operation)
    return call(ops.Pad(), x, _amounts(operation.stored(1), x.rank), value)


def _mirror_pad(operation: Operation) -> Tensor:
    x = operation.stored(0)
    amounts = _amounts(operation.stored(1), x.rank)
    if operation.options["mode"] == "REFLECT":
        return call(ops.Pad(mode="reflect"), x, amounts)
    # SYMMETRIC repeats the edge too, which no mode of Pad does.
    listed = constant_list(amounts, "paddings")
    for axis, (size, before, after) in enumerate(zip(x.shape, listed, listed[x.rank :])):
        if isinstance(size, int) and max(before, after) > size:
            raise GraphError(f"cannot mirror {max(before, after)} cells of an axis of {size}")
        start = [_backwards(x, axis, before - 1, before)] if before else []
        end = [_backwards(x, axis, -1, after)] if after else []
        if start or end:
            x = call(ops.Concat(axis=axis), *start, x, *end)
    return x


def _backwards(x: Tensor, axis: int, first: int, count: int) -> Tensor:
    return call(ops.Gather(axis=axis), x, call(ops.Range(), first, first - count, -1))


def _blocks(operation: Operation) -> list[int]:
    blocks = constant_list(int64_vector(operation.stored(1)), "block_shape")
    if operation.stored(0).rank != len(blocks) + 2 or min(blocks, default=0) < 1:
        raise GraphError(f"blocks of {blocks} do not fit {operation.stored(0)}")
    return blocks


def _size(x: Tensor, axis: int) -> Tensor:
    return sizes_along(x, [axis])


def _space_to_batch(operation: Operation) -> Tensor:
    """Pads, and makes an image of each position within a block: `[N, H * a, W * b, C]` to `[a * b * N, H, W, C]`."""
    blocks = _blocks(operation)
    count = len(blocks)
    axes = range(1, count + 1)
    x = call(ops.Pad(), operation.stored(0), _amounts(operation.stored(2), count), _zero(operation), ints(*axes))
    sizes = [call(ops.Div(), _size(x, axis), block) for axis, block in zip(axes, blocks)]
    pairs = [part for size, block in zip(sizes, blocks) for part in (size, ints(block))]
    channels = _size(x, count + 1)
    apart = call(ops.Reshape(), x, joined(_size(x, 0), *pairs, channels))
    moved = permuted(apart, [*(2 * axis for axis in axes), 0, *(2 * axis - 1 for axis in axes), 2 * count + 1])
    return call(ops.Reshape(), moved, joined(ints(-1), *sizes, channels))


def _batch_to_space(operation: Operation) -> Tensor:
    """The reverse, which crops."""
    x = operation.stored(0)
    blocks = _blocks(operation)
    count = len(blocks)
    axes = range(1, count + 1)
    sizes = [_size(x, axis) for axis in axes]
    images = call(ops.Div(), _size(x, 0), math.prod(blocks))
    channels = _size(x, count + 1)
    apart = call(ops.Reshape(), x, joined(ints(*blocks), images, *sizes, channels))
    pairs = [moved for axis in axes for moved in (count + axis, axis - 1)]
    moved = permuted(apart, [count, *pairs, 2 * count + 1])
    grown = [call(ops.Mul(), size, block) for size, block in zip(sizes, blocks)]
    y = call(ops.Reshape(), moved, joined(images, *grown, channels))
    return call(ops.Pad(), y, call(ops.Neg(), _amounts(operation.stored(2), count)), None, ints(*axes))


ADAPTERS: Adapters = {
    "BATCH_TO_SPACE_ND": _batch_to_space,
    "MIRROR_PAD": _mirror_pad,
    "PAD": _pad,
    "PADV2": _pad,
    "SPACE_TO_BATCH_ND": _space_to_batch,
}

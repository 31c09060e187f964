"""Normalisations over adjacent axes, and LRN."""

import math
from typing import TypeAlias, cast

from graphrt import Node, Op, ops
from graphrt.backend import Context, Factory
from graphrt.backend.params.elementwise import Operation
from graphrt.backend.params.sliding import whole_axis
from graphrt.ops.convolution import SlidingAxis
from graphrt_numba.common.functions.strided import View, binary, dense
from graphrt_numba.function import NativeFunction, table
from graphrt_numba.layers.functions.columns import NOT_ADJACENT, are_adjacent, as_columns, split_at
from graphrt_numba.layers.functions.elementwise import only_float32
from graphrt_numba.layers.functions.pooling import pooling_layer
from graphrt_numba.layers.kernels.channelwise import Mode, slide
from graphrt_numba.layers.kernels.normalize import Normalization, across_rows, along_rows, softmax_along_rows
from graphrt_numba.native.kernel import Work
from graphrt_numba.simd import LANES

_Softmax: TypeAlias = ops.Softmax | ops.LogSoftmax
_Standardize: TypeAlias = ops.LayerNormalization | ops.InstanceNormalization
_Normalize: TypeAlias = _Softmax | _Standardize | ops.L2Normalize

_KINDS: dict[type[Op], Normalization] = {
    ops.Softmax: Normalization.SOFTMAX,
    ops.LogSoftmax: Normalization.LOG_SOFTMAX,
    ops.L2Normalize: Normalization.UNIT_LENGTH,
    ops.LayerNormalization: Normalization.STANDARD,
    ops.InstanceNormalization: Normalization.STANDARD,
}


def _axes(node: Node) -> list[int]:
    op = cast(_Normalize, node.op)
    rank = node.outputs[0].rank
    if isinstance(op, ops.InstanceNormalization):
        return list(range(2, rank))
    if isinstance(op, ops.LayerNormalization):
        return list(range(op.axis % rank, rank))
    if isinstance(op, ops.L2Normalize):
        return [axis % rank for axis in op.axes]
    return [op.axis % rank]


def _can_normalize(node: Node) -> str | None:
    return only_float32(node) if are_adjacent(_axes(node)) else NOT_ADJACENT


def _normalize(node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    op = cast(_Normalize, node.op)
    kind = _KINDS[type(op)]
    epsilon = 0.0 if isinstance(op, _Softmax) else op.epsilon
    split = split_at(node.outputs[0].sizes, _axes(node))
    each_row = Work(items=split.outer, cycles=2 * split.outer * split.length)
    # A short row would leave lanes empty. But only `along_rows` can standardise, whose axes are always the last.
    if split.inner == 1 and 2 * split.length > LANES and kind is Normalization.SOFTMAX:
        f.add(softmax_along_rows(each_row, f.output(), f.input("x"), length=split.length))
    elif split.inner == 1 and (split.length > LANES or kind is Normalization.STANDARD):
        f.add(along_rows(each_row, f.output(), f.input("x"), length=split.length, kind=kind, epsilon=epsilon))
    else:
        work, columns = as_columns(split)
        f.add(across_rows(work, f.output(), f.input("x"), columns=columns, kind=kind, epsilon=epsilon))
    if isinstance(op, _Standardize):
        _scale_and_shift(f)
    f.may_overwrite("x")
    return f


def _scale_and_shift(f: NativeFunction) -> None:
    """Turns the output into `output * scale + bias`."""
    shape = f.node.outputs[0].sizes
    for name, operation in (("scale", Operation.MULTIPLY), ("bias", Operation.ADD)):
        parameter = f.node.input(name)
        if parameter is None:
            continue
        sizes = list(parameter.sizes)
        if isinstance(f.node.op, ops.InstanceNormalization):  # It has one value for each channel.
            sizes += [1] * (len(shape) - 2)
        values = dense(f.input(name), sizes, rank=len(shape))
        f.add(binary(operation, shape, f.output(), dense(f.output(), shape), values))


def _lrn(node: Node, context: Context) -> NativeFunction:
    """`x / (mean(x * x) * alpha + bias) ^ beta`, a step at a time."""
    f = NativeFunction(node, context)
    op = cast(ops.LRN, node.op)
    images, channels, *map_sizes = node.outputs[0].sizes
    pixels = math.prod(map_sizes)
    count = images * channels * pixels
    x = View(f.input("x"), [1])
    y = View(f.output(), [1])
    squares = f.scratch(count)
    f.add(binary(Operation.MULTIPLY, [count], squares, x, x))

    # The mean over channels is an average pooling, with channels as its rows and pixels in the lanes.
    over_channels = SlidingAxis(
        size=channels,
        kernel=op.size,
        stride=1,
        dilation=1,
        pad_before=(op.size - 1) // 2,
        pad_after=op.size // 2,
        out=channels,
    )
    layer = pooling_layer(down=over_channels, across=whole_axis(1), channels=pixels, padding_counts=True)
    f.add(slide(Work(items=images * channels, cycles=count), Mode.MEAN, f.output(), squares, layer))

    for operation, number in ((Operation.MULTIPLY, op.alpha), (Operation.ADD, op.bias), (Operation.POWER, op.beta)):
        f.add(binary(operation, [count], f.output(), y, View(table([number]), [0])))
    f.add(binary(Operation.DIVIDE, [count], f.output(), x, y))
    return f


FUNCTIONS: dict[type[Op], Factory] = {
    **dict.fromkeys(_KINDS, Factory(_normalize, _can_normalize)),
    ops.LRN: Factory(_lrn),
}

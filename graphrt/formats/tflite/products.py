"""Operators that multiply by weights: convolutions and matrix products."""

import struct
from collections.abc import Sequence

import numpy as np

from graphrt import ops
from graphrt.arithmetic import divide_round_up
from graphrt.errors import GraphError
from graphrt.formats.calls import call, ints, per_channel, reshape, sizes_along, take
from graphrt.formats.tflite.grids import Grid
from graphrt.formats.tflite.operands import TO_NCHW, TO_NHWC, expect_rank, int64_vector, joined, known_entries, permuted
from graphrt.formats.tflite.operation import Adapters, Operation, dequantized
from graphrt.formats.tflite.windows import auto_pad, strides
from graphrt.formats.unsupported import NotSupported
from graphrt.tensor import FLOAT, INT32, Constant, Tensor

_FROM_OHWI = (0, 3, 1, 2)
_FROM_DEPTHWISE = (3, 0, 1, 2)
"""`[1, H, W, O]` to `[O, 1, H, W]`."""
_TO_IOHW = (3, 0, 1, 2)
_MEDIAPIPE_OPTIONS = struct.Struct("<3i")
"""The start of LiteRT's C struct `TfLiteTransposeConvParams`: the padding, and the strides across and down."""
_MEDIAPIPE_PADDINGS = {1: "SAME", 2: "VALID"}


def _real_map(operation: Operation, position: int) -> Tensor:
    """In NCHW. The Transpose comes first, so that nothing stands between a layer and its DequantizeLinear."""
    x = expect_rank(operation.stored(position), 4, "input")
    return dequantized(permuted(x, TO_NCHW), operation.grid(position))


def _weights(operation: Operation, x_at: int, weights_at: int) -> Tensor:
    stored = operation.stored(weights_at)
    grid = operation.grid(weights_at)
    if grid and stored.value is not None and stored.dtype == np.uint8 and operation.stored(x_at).dtype == FLOAT:
        # For float inputs, converters wrote symmetric signed weights as uint8 before there was an int8 type.
        signed = Constant(stored.value.view(np.int8), name=stored.name)
        return Grid(grid.scale, np.zeros(grid.scale.shape, np.int8), grid.axis).dequantize(signed)
    return dequantized(stored, grid)


def _bias(operation: Operation, x_at: int, weights_at: int, bias_at: int) -> Tensor | None:
    """An integer bias is added to the integer sums, so its step is theirs, whatever scale the file gives it."""
    if not operation.has(bias_at):
        return None
    bias = operation.stored(bias_at)
    if bias.rank != 1:
        bias = reshape(bias, -1)
    if bias.dtype.kind == "f":
        return bias
    x_grid = operation.grid(x_at)
    weights_grid = operation.grid(weights_at)
    if x_grid is None or weights_grid is None or x_grid.scale.ndim:
        raise GraphError("its bias is of integers, which needs weights with scales and an input with one scale")
    with np.errstate(over="ignore", under="ignore"):
        scale = np.asarray(x_grid.scale * weights_grid.scale)
    if bias.dtype == INT32:
        return Grid(scale, np.zeros(scale.shape, INT32), axis=0).dequantize(bias)
    # ONNX has no DequantizeLinear of the int64 that goes with 16-bit inputs.
    return call(ops.Mul(), call(ops.Cast(to="float32"), bias), scale)


def _channels(operation: Operation) -> int:
    """Behind a Reshape to computed sizes, only the file's record of the input tells."""
    size = operation.stored(0).shape[-1]
    return size if isinstance(size, int) else operation.record(0).shape[-1]


def _convolve(operation: Operation, x: Tensor, weights: Tensor) -> Tensor:
    """The groups follow from the shapes. So does a depthwise layer's multiplier, which many files give wrongly."""
    options = operation.options
    depth = weights.shape[1]
    if not isinstance(depth, int):
        depth = operation.record(1).shape[-1]
    op = ops.Conv(
        strides=strides(operation),
        dilations=(options["dilation_h_factor"], options["dilation_w_factor"]),
        auto_pad=auto_pad(operation),
        group=max(1, _channels(operation) // max(1, depth)),
    )
    y = _with_plain_pads(op, x, weights)(x, weights, _bias(operation, 0, 1, 2))
    return permuted(operation.finished(y), TO_NHWC)


def _with_plain_pads(op: ops.Conv, x: Tensor, weights: Tensor) -> ops.Conv:
    """onnxruntime would refuse a converted file that has dilations with `auto_pad`."""
    if op.auto_pad == "NOTSET" or max(op.dilations) == 1 or not weights.is_static:
        return op
    # With a stride of 1, every size gets the same padding.
    sizes = [1 if stride == 1 else size for size, stride in zip(x.shape[2:], op.strides)]
    known = [size for size in sizes if isinstance(size, int)]
    if len(known) < len(sizes):
        return op
    axes = op.sliding(known, weights.sizes[2:])
    return op.replace(auto_pad="NOTSET", pads=[axis.pad_before for axis in axes] + [axis.pad_after for axis in axes])


def _conv(operation: Operation) -> Tensor:
    weights = expect_rank(_weights(operation, 0, 1), 4, "filter")
    return _convolve(operation, _real_map(operation, 0), permuted(weights, _FROM_OHWI))


def _depthwise_conv(operation: Operation) -> Tensor:
    weights = expect_rank(_weights(operation, 0, 1), 4, "filter")
    if weights.shape[0] != 1:
        raise GraphError(f"its filter is {weights}, expected [1, H, W, C]")
    return _convolve(operation, _real_map(operation, 0), permuted(weights, _FROM_DEPTHWISE))


def _transpose_conv(operation: Operation) -> Tensor:
    """Its inputs are the output's shape, the weights, the map and the bias.

    It leaves out at the start what a convolution of the output would pad there, and then takes as much as is asked.
    """
    x = _real_map(operation, 2)
    weights = permuted(expect_rank(_weights(operation, 2, 1), 4, "filter"), _TO_IOHW)
    bias = _bias(operation, 2, 1, 3)
    shape = int64_vector(operation.stored(0))
    if shape.shape != (4,):
        raise GraphError(f"its output's shape is given by {shape}, expected four sizes")
    steps = strides(operation)
    if min(steps) < 1:
        raise GraphError(f"its strides are {list(steps)}, expected at least 1")
    is_same = operation.options["padding"] == "SAME"
    wanted = [size for size in known_entries(shape)[1:3] if size is not None]
    if len(wanted) < 2 or not all(isinstance(size, int) for size in x.shape[2:]):
        y = _spread_to_computed_sizes(x, weights, bias, steps, take(shape, 0, 1, 3), is_same)
    else:
        starts = [_padding(*axis, is_same) // 2 for axis in zip(wanted, weights.sizes[2:], steps)]
        y = _spread(x, weights, bias, steps, starts, wanted)
    return permuted(operation.finished(y), TO_NHWC)


def _padding(size: int, kernel: int, stride: int, is_same: bool) -> int:
    return max(0, (divide_round_up(size, stride) - 1) * stride + kernel - size) if is_same else 0


def _full_sizes(x: Tensor, weights: Tensor, steps: Sequence[int]) -> list[int]:
    """Of a transposed convolution's output when nothing is left out."""
    return [(size - 1) * step + kernel for size, step, kernel in zip(x.room[2:], steps, weights.sizes[2:])]


def _spread(
    x: Tensor, weights: Tensor, bias: Tensor | None, steps: Sequence[int], starts: Sequence[int], sizes: Sequence[int]
) -> Tensor:
    excess = [full - start - size for full, start, size in zip(_full_sizes(x, weights, steps), starts, sizes)]
    op = ops.ConvTranspose(
        strides=steps,
        pads=[*starts, *(max(0, amount) for amount in excess)],
        output_padding=[max(0, -amount) for amount in excess] if min(excess) < 0 else (),
    )
    return op(x, weights, bias)


def _spread_to_computed_sizes(
    x: Tensor, weights: Tensor, bias: Tensor | None, steps: Sequence[int], sizes: Tensor, is_same: bool
) -> Tensor:
    """As `_padding` and `_spread`, with ops for the arithmetic."""
    full = ops.ConvTranspose(strides=steps)(x, weights)
    starts: Tensor = ints(0, 0)
    if is_same:
        last_window = call(ops.Mod(), call(ops.Sub(), sizes, 1), ints(*steps))
        padding = call(ops.Sub(), ints(*(kernel - 1 for kernel in weights.sizes[2:])), last_window)
        starts = call(ops.Div(), call(ops.Max(), padding, 0), 2)
    added = call(ops.Sub(), call(ops.Add(), starts, sizes), sizes_along(full, [2, 3]))
    y = call(ops.Pad(), full, joined(call(ops.Neg(), starts), added), None, ints(2, 3))
    return y if bias is None else call(ops.Add(), y, per_channel(bias, 4))


def _mediapipe_transpose_conv(operation: Operation) -> Tensor:
    """MediaPipe's own, from before TRANSPOSE_CONV had a bias. Its output's size follows from the input's."""
    if len(operation.custom_options) < _MEDIAPIPE_OPTIONS.size:
        raise GraphError("its options lack the padding and the strides")
    padding, stride_w, stride_h = _MEDIAPIPE_OPTIONS.unpack_from(operation.custom_options)
    steps = (stride_h, stride_w)
    if padding not in _MEDIAPIPE_PADDINGS or min(steps) < 1:
        raise GraphError(f"its padding is {padding} and its strides are {list(steps)}")
    x = _real_map(operation, 0)
    weights = permuted(expect_rank(operation.real(1), 4, "filter"), _TO_IOHW)
    left_out = [0, 0]
    if _MEDIAPIPE_PADDINGS[padding] == "SAME":
        if not all(isinstance(size, int) for size in x.shape[2:]):
            raise NotSupported("SAME padding on a map of variable size")
        left_out = [_padding(*axis, is_same=True) for axis in zip(x.room[2:], weights.sizes[2:], steps)]
    starts = [amount // 2 for amount in left_out]
    ends = [amount - start for amount, start in zip(left_out, starts)]
    y = ops.ConvTranspose(strides=steps, pads=[*starts, *ends])(x, weights, _bias(operation, 0, 1, 2))
    return permuted(operation.as_output(y), TO_NHWC)


def _fully_connected(operation: Operation) -> Tensor:
    """The input is taken as rows of the weights' length, whatever its shape."""
    x = operation.stored(0)
    weights = expect_rank(_weights(operation, 0, 1), 2, "weights")
    depth = weights.shape[1]
    if not isinstance(depth, int):
        depth = operation.record(1).shape[-1]
    rows = x if x.rank == 2 and x.shape[1] == depth else reshape(x, -1, depth)
    product = ops.Gemm(transB=True)(dequantized(rows, operation.grid(0)), weights, _bias(operation, 0, 1, 2))
    y = operation.finished(product)
    if not operation.options["keep_num_dims"] or rows is x:
        return y
    shape = joined(*(sizes_along(x, [axis]) for axis in range(x.rank - 1)), sizes_along(weights, [0]))
    return call(ops.Reshape(allowzero=True), y, shape)


def _batch_matmul(operation: Operation) -> Tensor:
    def operand(position: int, is_transposed: bool) -> Tensor:
        x = operation.stored(position)
        grid = operation.grid(position)
        if x.rank < 2:
            raise GraphError(f"an input is {x}, expected at least 2 axes")
        if not is_transposed:
            return dequantized(x, grid)
        order = (*range(x.rank - 2), x.rank - 1, x.rank - 2)
        if grid and grid.scale.ndim:
            return permuted(grid.dequantize(x), order)
        return dequantized(permuted(x, order), grid)

    return call(ops.MatMul(), operand(0, operation.options["adj_x"]), operand(1, operation.options["adj_y"]))


ADAPTERS: Adapters = {
    "BATCH_MATMUL": _batch_matmul,
    "CONV_2D": _conv,
    "DEPTHWISE_CONV_2D": _depthwise_conv,
    "FULLY_CONNECTED": _fully_connected,
    "TRANSPOSE_CONV": _transpose_conv,
}
CUSTOM_ADAPTERS: Adapters = {"Convolution2DTransposeBias": _mediapipe_transpose_conv}

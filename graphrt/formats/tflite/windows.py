"""Operators on maps that have no weights: pools, resizing, and moves between space and depth.

TFLite's maps are NHWC and graphrt's ops take NCHW, so each stands between two Transposes.
"""

from functools import partial
from typing import Literal

import numpy as np

from graphrt import ops
from graphrt.errors import GraphError
from graphrt.formats.calls import UPSAMPLE, call, ints
from graphrt.formats.tflite.operands import TO_NCHW, TO_NHWC, expect_rank, int64_vector, permuted
from graphrt.formats.tflite.operation import Adapters, Operation, dequantized
from graphrt.formats.unsupported import NotSupported
from graphrt.tensor import FLOAT, INT64, Array, Constant, Tensor


def strides(operation: Operation) -> tuple[int, int]:
    return operation.options["stride_h"], operation.options["stride_w"]


def auto_pad(operation: Operation) -> Literal["SAME_UPPER", "NOTSET"]:
    return "SAME_UPPER" if operation.options["padding"] == "SAME" else "NOTSET"


def _stored_map(operation: Operation) -> Tensor:
    return permuted(expect_rank(operation.stored(0), 4, "input"), TO_NCHW)


def _real_map(operation: Operation) -> Tensor:
    """LiteRT pools and resizes the integers as they are, so they are read on the output's grid."""
    return dequantized(_stored_map(operation), operation.output_grid())


def _pooled(kind: type[ops.MaxPool | ops.AveragePool], operation: Operation, x: Tensor) -> Tensor:
    window = (operation.options["filter_height"], operation.options["filter_width"])
    return call(kind(kernel_shape=window, strides=strides(operation), auto_pad=auto_pad(operation)), x)


def _pool(kind: type[ops.MaxPool | ops.AveragePool], operation: Operation) -> Tensor:
    return permuted(operation.finished(_pooled(kind, operation, _real_map(operation))), TO_NHWC)


def _l2_pool(operation: Operation) -> Tensor:
    """The root of the mean square, where ONNX's LpPool has the sum."""
    x = _real_map(operation)
    mean_square = _pooled(ops.AveragePool, operation, call(ops.Mul(), x, x))
    return permuted(operation.finished(call(ops.Sqrt(), mean_square)), TO_NHWC)


def _new_sizes(operation: Operation) -> Tensor:
    if not operation.has(1) and operation.options.get("new_height"):  # The earliest files have them as options.
        return ints(operation.options["new_height"], operation.options["new_width"])
    return int64_vector(operation.stored(1))


def _resize_bilinear(operation: Operation) -> Tensor:
    op = ops.Resize(mode="linear", coordinate_transformation_mode="asymmetric", axes=(2, 3))
    if operation.options["align_corners"] and operation.options["half_pixel_centers"]:
        raise GraphError("it has both 'align_corners' and 'half_pixel_centers'")
    if operation.options["align_corners"]:
        op = op.replace(coordinate_transformation_mode="align_corners")
    elif operation.options["half_pixel_centers"]:
        op = op.replace(coordinate_transformation_mode="half_pixel")
    y = call(op, _real_map(operation), None, None, _new_sizes(operation))
    return permuted(operation.as_output(y), TO_NHWC)


def _resize_nearest(operation: Operation) -> Tensor:
    aligns_corners = operation.options["align_corners"]
    has_half_pixels = operation.options["half_pixel_centers"]
    op = UPSAMPLE.replace(axes=(2, 3))
    x = expect_rank(operation.stored(0), 4, "input")
    sizes = _new_sizes(operation)
    _, height, width, _ = x.shape
    if sizes.value is not None and isinstance(height, int) and isinstance(width, int):
        op.infer(_stored_map(operation), None, None, sizes).check_size("its output")
        rows, columns = (
            _nearest_sources(size, new_size, aligns_corners, has_half_pixels)
            for size, new_size in zip((height, width), sizes.value.tolist())
        )
        # Where a cell falls between two, LiteRT's rounding in float32 decides, which only its own table repeats.
        if not (_repeats_each(rows, height) and _repeats_each(columns, width)):
            return call(ops.Gather(axis=2), call(ops.Gather(axis=1), x, Constant(rows)), Constant(columns))
    elif aligns_corners and has_half_pixels:
        raise NotSupported("both 'align_corners' and 'half_pixel_centers' on a map of variable size")
    elif aligns_corners or has_half_pixels:
        mode = "align_corners" if aligns_corners else "half_pixel"
        op = op.replace(coordinate_transformation_mode=mode, nearest_mode="round_prefer_ceil")
    return permuted(call(op, _stored_map(operation), None, None, sizes), TO_NHWC)


def _nearest_sources(size: int, new_size: int, aligns_corners: bool, has_half_pixels: bool) -> Array:
    if new_size < 1:
        raise GraphError(f"cannot resize an axis to {new_size}")
    Tensor([new_size], INT64).check_size("its table of positions")
    ends = int(aligns_corners and new_size > 1)
    scale = np.float32(size - ends) / np.float32(new_size - ends)
    positions = (np.arange(new_size, dtype=FLOAT) + np.float32(0.5 * has_half_pixels)) * scale
    sources = np.floor(positions.astype(np.float64) + 0.5 * aligns_corners).astype(INT64)
    return np.asarray(np.minimum(sources, size - 1))


def _repeats_each(sources: Array, size: int) -> bool:
    return np.array_equal(sources, np.repeat(np.arange(size), len(sources) // size))


def _move_blocks(kind: type[ops.DepthToSpace | ops.SpaceToDepth], operation: Operation) -> Tensor:
    return permuted(call(kind(blocksize=operation.options["block_size"]), _stored_map(operation)), TO_NHWC)


def _local_response_normalization(operation: Operation) -> Tensor:
    options = operation.options
    size = 2 * options["radius"] + 1
    # ONNX divides alpha by the window's size.
    op = ops.LRN(size=size, alpha=options["alpha"] * size, beta=options["beta"], bias=options["bias"])
    return permuted(call(op, _stored_map(operation)), TO_NHWC)


ADAPTERS: Adapters = {
    "AVERAGE_POOL_2D": partial(_pool, ops.AveragePool),
    "DEPTH_TO_SPACE": partial(_move_blocks, ops.DepthToSpace),
    "L2_POOL_2D": _l2_pool,
    "LOCAL_RESPONSE_NORMALIZATION": _local_response_normalization,
    "MAX_POOL_2D": partial(_pool, ops.MaxPool),
    "RESIZE_BILINEAR": _resize_bilinear,
    "RESIZE_NEAREST_NEIGHBOR": _resize_nearest,
    "SPACE_TO_DEPTH": partial(_move_blocks, ops.SpaceToDepth),
}

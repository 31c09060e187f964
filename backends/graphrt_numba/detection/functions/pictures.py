"""From a picture's pixels to a network's input."""

from typing import cast

import numpy as np

from graphrt import Node, ops
from graphrt.arithmetic import round_up
from graphrt.backend import Context, Factory
from graphrt.backend import function_helpers as helpers
from graphrt.backend.params.pictures import PictureParams, Taps, picture_params
from graphrt.tensor import FLOAT, Array
from graphrt_numba.detection.kernels import pictures
from graphrt_numba.function import NativeFunction, table
from graphrt_numba.native.kernel import Work
from graphrt_numba.quantized.fused import QuantizedPicture
from graphrt_numba.quantized.grid import Grid
from graphrt_numba.simd import LANES

_PLAIN_BYTES = Grid(scales=(1.0,), zero_point=0, dtype=np.dtype(np.uint8))


def _weighing(taps: Taps) -> Taps:
    """Without taps whose weights are all 0, as one of two is for a picture that keeps its size."""
    used = taps.weights.any(axis=1)
    return Taps(taps.positions[used], taps.weights[used])


def _axis(offsets: Array, weights: Array) -> pictures.Axis:
    taps, length = offsets.shape
    padded = round_up(length, LANES)
    columns = np.minimum(np.arange(padded), length - 1)  # The padding repeats the last pixel.
    return pictures.Axis(table(offsets[:, columns], np.int64), table(weights[:, columns]), taps, length, padded)


def _canvas(f: NativeFunction, p: PictureParams, channels: int) -> pictures.Canvas:
    op = p.op
    height, width = p.placement.frame
    top, left = p.placement.corner
    is_planar = op.layout == "NCHW"
    grid = f.node.op.grid if isinstance(f.node.op, QuantizedPicture) else _PLAIN_BYTES
    return pictures.Canvas(
        floats=f.output(),
        bytes=f.output(),
        is_bytes=f.node.outputs[0].dtype != FLOAT,
        height=height,
        width=width,
        top=top,
        left=left,
        channel_step=height * width if is_planar else 1,
        pixel_step=1 if is_planar else channels,
        pad_value=op.pad_value,
        mean=table(np.broadcast_to(op.mean, channels)),
        scale=table(np.broadcast_to(op.scale, channels)),
        step=grid.scales[0],
        zero_point=grid.zero_point,
        lowest=np.iinfo(grid.dtype).min,
        highest=np.iinfo(grid.dtype).max,
    )


def _prepare(p: PictureParams, node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    images, height, width, _ = node.operands[0].sizes
    channels = 1 if p.op.channels == "grey" else 3
    down_taps = _weighing(p.down)
    across_taps = _weighing(p.across)

    # Only the rows that some tap reads are resized along x.
    needed_rows, numbers = np.unique(down_taps.positions, return_inverse=True)
    numbers = numbers.reshape(down_taps.positions.shape)
    row_starts = np.add.outer(np.arange(images) * height, needed_rows).ravel() * 3 * width
    source = pictures.Source(
        pixels=f.input("pixels"),
        starts=table(row_starts, np.int64),
        rows=len(needed_rows),
        images=images,
        slots=1 << int(np.ptp(numbers, axis=0).max()).bit_length(),
        channels=channels,
        is_bgr=p.op.channels == "BGR",
        rounding=p.rounding,
    )
    down = _axis(numbers, down_taps.weights)
    across = _axis(3 * across_taps.positions, across_taps.weights)
    canvas = _canvas(f, p, channels)
    along_rows = 2 * len(row_starts) * across.padded * across.taps
    work = Work(images * canvas.height, along_rows + images * canvas.height * canvas.width * (down.taps + 1))
    scratch = f.per_thread(work, ints=source.slots + down.taps, floats=source.slots * channels * across.padded)
    f.add(pictures.resize_picture(work, canvas, source, down, across, scratch))
    return f


def _prepare_quantized(node: Node, context: Context) -> NativeFunction:
    return _prepare(picture_params(cast(QuantizedPicture, node.op).layer, node), node, context)


FUNCTIONS = {
    ops.PreparePicture: helpers.create_prepare_picture(_prepare),
    QuantizedPicture: Factory(_prepare_quantized),
}

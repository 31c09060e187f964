"""From a picture's pixels to a network's input."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphrt import Constant, Node, Op, ops
from graphrt.backend import Context, DeviceBuffer, DeviceRun, Factory
from graphrt.backend import function_helpers as helpers
from graphrt.backend.params.pictures import PictureParams
from graphrt_opencl.function import Inputs, OpenCLFunction, Outputs, in_turn
from graphrt_opencl.programs import Kernel
from graphrt_opencl.queue import CommandQueue
from graphrt_opencl.structs import as_struct

_RESIZE_ROWS = Kernel("pictures.cl", "resize_picture_rows")
_RESIZE_COLUMNS = Kernel("pictures.cl", "resize_picture_columns")


class _Canvas(NamedTuple):
    height: int
    width: int
    top: int
    left: int
    is_planar: bool
    is_bgr: bool
    holds_bytes: bool
    pad_value: float


def _canvas(params: PictureParams) -> _Canvas:
    op = params.op
    return _Canvas(
        *params.placement.frame,
        *params.placement.corner,
        is_planar=op.layout == "NCHW",
        is_bgr=op.channels == "BGR",
        holds_bytes=op.dtype == "uint8",
        pad_value=op.pad_value,
    )


def _as_float4(values: Any) -> NDArray[np.float32]:
    """From one value for all channels, or three."""
    return np.resize(np.array(values, np.float32), 4)


class PreparePicture(OpenCLFunction):
    kernel = f"{_RESIZE_ROWS.name} + {_RESIZE_COLUMNS.name}"

    def __init__(self, params: PictureParams, node: Node, context: Context) -> None:
        super().__init__(node, context)
        self.params = params
        needed_rows, places = np.unique(params.down.positions, return_inverse=True)
        self.across_tables = [
            Constant(needed_rows, np.int32),
            Constant(params.across.positions, np.int32),
            Constant(params.across.weights),
        ]
        self.down_tables = [
            Constant(places.reshape(params.down.positions.shape), np.int32),
            Constant(params.down.weights),
        ]
        images = node.operands[0].sizes[0]
        channels = 1 if params.op.channels == "grey" else 3
        _, new_width = params.placement.resized
        self.rows = self.reserve(np.float32, images, len(needed_rows), channels, new_width)

    def bind(self, inputs: Inputs, outputs: Outputs, scratch: DeviceBuffer, queue: CommandQueue) -> DeviceRun:
        (pixels,) = inputs
        (y,) = outputs
        params = self.params
        canvas = _canvas(params)
        rows = self.rows.within(scratch)
        images, needed, channels, _ = rows.shape
        _, height, width, _ = self.node.operands[0].sizes
        new_height, new_width = params.placement.resized
        group = [self.group_size(), 1, 1]
        resize_rows = queue.prepare(
            _RESIZE_ROWS,
            [new_width, needed, images],
            group,
            pixels,
            *(self.device.constant(queue, table) for table in self.across_tables),
            rows,
            *(height, width, needed, new_width, channels),
            len(params.across.positions),
            params.rounding,
        )
        resize_columns = queue.prepare(
            _RESIZE_COLUMNS,
            [canvas.width, canvas.height, images],
            group,
            rows,
            *(self.device.constant(queue, table) for table in self.down_tables),
            y,
            as_struct(canvas),
            _as_float4(params.op.mean),
            _as_float4(params.op.scale),
            *(needed, new_height, new_width, channels),
            len(params.down.positions),
            params.rounding,
        )
        return in_turn(resize_rows, resize_columns)


FUNCTIONS: dict[type[Op], Factory] = {ops.PreparePicture: helpers.create_prepare_picture(PreparePicture)}

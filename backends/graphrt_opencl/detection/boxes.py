"""The nodes that change each box on its own."""

import math
from typing import NamedTuple

import numpy as np

from graphrt import Node, Op, ops
from graphrt.backend import Context, DeviceBuffer, DeviceRun, Factory, checks
from graphrt.backend import function_helpers as helpers
from graphrt.backend.params.boxes import BoxClipParams, BoxDecodeParams
from graphrt_opencl.function import Inputs, OpenCLFunction, Outputs
from graphrt_opencl.programs import Kernel
from graphrt_opencl.queue import CommandQueue
from graphrt_opencl.structs import as_struct
from graphrt_opencl.verdict import after_check

_CHECK = Kernel("each_box.cl", "check_box_clip")
_CLIP = Kernel("each_box.cl", "clip_boxes")
_DECODE = Kernel("each_box.cl", "decode_boxes")


class _Clipping(NamedTuple):
    rows: int
    row_width: int
    has_image_column: bool
    to_last_pixel: bool
    images: int
    info_width: int
    counted_images: int


def _three(inputs: Inputs) -> Inputs:
    """With None for a third that was left out."""
    return [*inputs, None][:3]


class ClipBoxes(OpenCLFunction):
    kernel = _CLIP.name
    in_place = (0,)

    def __init__(self, params: BoxClipParams, node: Node, context: Context) -> None:
        super().__init__(node, context)
        boxes, im_info, *counts = node.operands
        reads_counts = counts and not params.has_image_column
        self.clipping = _Clipping(
            rows=boxes.sizes[0],
            row_width=math.prod(boxes.sizes[1:]),
            has_image_column=params.has_image_column,
            to_last_pixel=params.to_last_pixel,
            images=math.prod(im_info.sizes[:-1]),
            info_width=im_info.sizes[-1],
            counted_images=counts[0].sizes[0] if reads_counts else -1,
        )
        self.verdict = self.reserve(np.int32)

    def bind(self, inputs: Inputs, outputs: Outputs, scratch: DeviceBuffer, queue: CommandQueue) -> DeviceRun:
        (y,) = outputs
        verdict = self.verdict.within(scratch)
        clipping = as_struct(self.clipping)
        group = [self.group_size()]
        count = self.clipping.rows * (self.clipping.row_width // 4)
        check = queue.prepare(_CHECK, group, group, *_three(inputs), verdict, clipping)
        clip = queue.prepare(_CLIP, [count], group, *_three(inputs), y, clipping)

        def explain() -> None:
            checks.check_box_clip(*(queue.read(buffer) for buffer in inputs if buffer))

        return after_check(queue, check, verdict, explain, clip)


class DecodeBoxes(OpenCLFunction):
    kernel = _DECODE.name
    in_place = (1,)

    def __init__(self, params: BoxDecodeParams, node: Node, context: Context) -> None:
        super().__init__(node, context)
        self.params = params

    def bind(self, inputs: Inputs, outputs: Outputs, scratch: DeviceBuffer, queue: CommandQueue) -> DeviceRun:
        (y,) = outputs
        rows, row_width = self.node.operands[0].sizes
        sets = y.shape[-1] // 4
        count = y.size // 4
        arguments = *_three(inputs), y, as_struct(self.params), rows, row_width, sets, count
        return queue.prepare(_DECODE, [count], [self.group_size()], *arguments)


FUNCTIONS: dict[type[Op], Factory] = {
    ops.BoxClip: helpers.create_box_clip(ClipBoxes),
    ops.BoxDecode: helpers.create_box_decode(DecodeBoxes),
}

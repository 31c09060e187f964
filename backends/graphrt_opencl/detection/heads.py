"""The decoders of one-stage heads. `kernels/heads.cl` has the method."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from graphrt import Node, Op, ops
from graphrt.backend import Context, DeviceBuffer, DeviceRun, Factory
from graphrt.backend import function_helpers as helpers
from graphrt.backend.params.heads import Group, HeadParams, least_passing_value
from graphrt_opencl.function import SUMMING_GROUP, Inputs, OpenCLFunction, Outputs, in_turn
from graphrt_opencl.programs import Kernel
from graphrt_opencl.queue import Argument, CommandQueue, Launch
from graphrt_opencl.structs import as_struct

_MARK = Kernel("heads.cl", "mark_head_rows")
_COUNT = Kernel("heads.cl", "count_head_marks")
_ADD_UP = Kernel("heads.cl", "add_up_head_chunks")
_DECODE = Kernel("heads.cl", "decode_head_rows")

_CHUNK = 32
"""As in `marks.cl`, which `heads.cl` includes."""


class _Storage(IntEnum):
    ABSENT = 0
    FLOAT32 = 1
    INT8 = 2
    UINT8 = 3


class _Field(NamedTuple):
    storage: _Storage = _Storage.ABSENT
    start: int = 0
    image_step: int = 0
    cell_step: int = 0
    step: int = 0
    scale: float = 1.0
    zero_point: float = 0.0


class DecodeHead(OpenCLFunction):
    kernel = f"{_MARK.name} + {_DECODE.name}"

    def __init__(self, params: HeadParams, node: Node, context: Context) -> None:
        super().__init__(node, context)
        self.params = params
        self.rows = sum(group.geometry.cells for group in params.groups)
        """Of one image."""
        chunks = params.images * self.rows // _CHUNK + 1
        self.marks = self.reserve(np.uint8, params.images * self.rows)
        self.chunk_counts = self.reserve(np.uint32, chunks)
        self.starts = self.reserve(np.uint32, chunks + 1)
        self.total = self.reserve(np.int32)

    def bind(self, inputs: Inputs, outputs: Outputs, scratch: DeviceBuffer, queue: CommandQueue) -> DeviceRun:
        boxes, scores, counts, tails = outputs
        marks = self.marks.within(scratch)
        starts = self.starts.within(scratch)
        total = self.total.within(scratch)
        rules = as_struct(self.params.rules), least_passing_value(self.params.rules)
        work_group = [self.group_size(), 1]

        marking = []
        decoding = []
        first_row = 0
        for group in self.params.groups:
            cells = group.geometry.cells
            items = [cells, self.params.images]
            span = first_row, self.rows
            scored = self._fields(group, inputs, "objectness", "classes")
            marking.append(queue.prepare(_MARK, items, work_group, *scored, marks, *rules, cells, *span))
            fields = self._fields(group, inputs, "box", "objectness", "classes", "landmarks", "extras")
            buffers = marks, starts, boxes, scores, tails
            geometry = as_struct(group.geometry)
            decoding.append(queue.prepare(_DECODE, items, work_group, *fields, *buffers, *rules, geometry, *span))
            first_row += cells
        launch_all = in_turn(*marking, self._counting(counts, scratch, queue), *decoding)

        def run() -> Outputs:
            launch_all()
            count = int(queue.read(total))
            return boxes.first_rows(count), scores.first_rows(count), counts, tails.first_rows(count)

        return run

    def _fields(self, group: Group, inputs: Inputs, *names: str) -> list[Argument]:
        """For each, its tensor and where it lies in that."""
        arguments: list[Argument] = []
        for name in names:
            field = group.field(name)
            if field is None:
                arguments += [None, as_struct(_Field())]
                continue
            storage = _Storage[self.node.operands[field.position].dtype.name.upper()]
            steps = field.image_step, field.cell_step, field.step
            place = _Field(storage, field.start, *steps, scale=field.scale, zero_point=field.zero_point)
            arguments += [inputs[field.position], as_struct(place)]
        return arguments

    def _counting(self, counts: DeviceBuffer, scratch: DeviceBuffer, queue: CommandQueue) -> Launch:
        marks = self.marks.within(scratch)
        chunk_counts = self.chunk_counts.within(scratch)
        results = self.starts.within(scratch), counts, self.total.within(scratch)
        group = [self.group_size(SUMMING_GROUP)]
        return in_turn(
            queue.prepare(_COUNT, [chunk_counts.size], group, marks, chunk_counts, marks.size),
            queue.prepare(_ADD_UP, group, group, marks, chunk_counts, *results, self.params.images, self.rows),
        )


_HEADS = ops.DistanceDecode, ops.PlainDecode, ops.SsdDecode, ops.YoloDecode, ops.YoloxDecode

FUNCTIONS: dict[type[Op], Factory] = dict.fromkeys(_HEADS, helpers.create_head_decode(DecodeHead))

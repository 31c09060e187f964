"""The base of this backend's functions.

A function finds its sizes when it is made, and prepares its launches when it is bound:

    _DOUBLE = Kernel("double.cl", "double_values")

    class Double(OpenCLFunction):
        kernel = _DOUBLE.name
        in_place = (0,)

        def bind(self, inputs: Inputs, outputs: Outputs, scratch: DeviceBuffer, queue: CommandQueue) -> DeviceRun:
            (x,) = inputs
            (y,) = outputs
            return queue.prepare(_DOUBLE, [y.size], [self.group_size()], x, y, y.size)
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import DTypeLike

from graphrt import Node
from graphrt.backend import Context, DeviceBuffer, DeviceFunction, round_up
from graphrt_opencl.device import Device
from graphrt_opencl.operands import check_size
from graphrt_opencl.queue import Launch

Inputs: TypeAlias = Sequence[DeviceBuffer | None]
Outputs: TypeAlias = Sequence[DeviceBuffer]

_USUAL_GROUP = 64
"""A whole number of warps on every GPU, and few enough for the registers of a small one."""
SUMMING_GROUP = 64
"""The largest work group for a kernel that calls `add_up` of `sums.cl`."""


class Reserved(NamedTuple):
    """A part of a function's scratch."""

    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]

    def within(self, scratch: DeviceBuffer) -> DeviceBuffer:
        return DeviceBuffer(scratch.handle, scratch.offset + self.offset, self.shape, self.dtype)


class OpenCLFunction(DeviceFunction):
    def __init__(self, node: Node, context: Context) -> None:
        for tensor in (*node.operands, *node.outputs):
            check_size(tensor.room)
        self.node = node
        self.device = cast(Device, context.memory)

    def reserve(self, dtype: DTypeLike, *shape: int) -> Reserved:
        """Scratch for an array. It holds rubbish at the start of each run."""
        part = Reserved(round_up(self.scratch_bytes, self.device.alignment), shape, np.dtype(dtype))
        self.scratch_bytes = part.offset + math.prod(shape) * part.dtype.itemsize
        return part

    def group_size(self, wanted: int = _USUAL_GROUP) -> int:
        """`wanted`, a power of two, or the largest power of two that the device allows."""
        size = wanted
        while size > self.device.largest_group:
            size //= 2
        return size


def in_turn(*launches: Launch) -> Launch:
    def launch_all() -> None:
        for launch in launches:
            launch()

    return launch_all

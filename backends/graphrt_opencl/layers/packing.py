"""Puts weights in the order in which a kernel reads them: in panels of filters, each `[tap, depth, filter]`."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphrt.backend import DeviceBuffer, divide_round_up
from graphrt_opencl.function import Inputs, OpenCLFunction
from graphrt_opencl.operands import check_size
from graphrt_opencl.programs import Kernel
from graphrt_opencl.queue import CommandQueue, Launch

_PACK_PANELS = Kernel("matrices.cl", "pack_panels").defining(WIDTH=1)
_WEIGHTS = 1
"""Their position among the inputs of a convolution or a matrix product."""


class Steps(NamedTuple):
    size: int
    stride: int


class Unpacked(NamedTuple):
    """Where the weights lie in the node's tensor."""

    group: Steps
    filter: Steps
    tap: Steps
    depth: Steps


class PackedWeights:
    """Constant weights are packed once, on the host. Others are packed into scratch in each run."""

    def __init__(self, function: OpenCLFunction, unpacked: Unpacked, panel_width: int) -> None:
        self._function = function
        self._tensor = function.node.operands[_WEIGHTS]
        self._unpacked = unpacked
        self._panel_width = panel_width
        panels = divide_round_up(unpacked.filter.size, panel_width)
        shape = (unpacked.group.size, panels, unpacked.tap.size, unpacked.depth.size, panel_width)
        check_size(shape)
        if self._tensor.value is None:
            self._scratch = function.reserve(np.float32, math.prod(shape))
        else:
            function.unread = (_WEIGHTS,)

    def prepare(self, inputs: Inputs, scratch: DeviceBuffer, queue: CommandQueue) -> tuple[DeviceBuffer, list[Launch]]:
        """The packed weights, and what must be launched before they are read."""
        if self._tensor.value is not None:
            return self._function.device.constant(queue, self._tensor, _pack, self._unpacked, self._panel_width), []
        packed = self._scratch.within(scratch)
        arguments = inputs[_WEIGHTS], packed, packed.size, np.array(self._unpacked, np.int32), self._panel_width
        return packed, [queue.prepare(_PACK_PANELS, [packed.size], [self._function.group_size()], *arguments)]


def _pack(weights: NDArray[Any], unpacked: Unpacked, panel_width: int) -> NDArray[Any]:
    groups, filters, taps, depth = sizes = [steps.size for steps in unpacked]
    panels = divide_round_up(filters, panel_width)
    strides = [steps.stride * weights.itemsize for steps in unpacked]
    filled = np.zeros((groups, panels * panel_width, taps, depth), np.float32)
    filled[:, :filters] = np.lib.stride_tricks.as_strided(np.ascontiguousarray(weights), sizes, strides)
    return filled.reshape(groups, panels, panel_width, taps, depth).transpose(0, 1, 3, 4, 2)

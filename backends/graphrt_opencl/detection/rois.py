"""The nodes that pool over rois."""

import numpy as np

from graphrt import Node, Op, ops
from graphrt.backend import Context, DeviceBuffer, DeviceRun, Factory, checks, divide_round_up
from graphrt.backend import function_helpers as helpers
from graphrt.backend.params.rois import RoiParams
from graphrt_opencl.function import Inputs, OpenCLFunction, Outputs, in_turn
from graphrt_opencl.programs import Kernel
from graphrt_opencl.queue import CommandQueue
from graphrt_opencl.structs import as_struct
from graphrt_opencl.verdict import after_check

_CHECK = Kernel("rois.cl", "check_rois")
_POOL = Kernel("rois.cl", "pool_rois")

_CHANNELS_AT_ONCE = 8
"""As in the kernel."""


class PoolRois(OpenCLFunction):
    """The inputs are a map for each level, and then the rois."""

    kernel = _POOL.name

    def __init__(self, params: RoiParams, node: Node, context: Context) -> None:
        super().__init__(node, context)
        self.params = params
        self.verdicts = self.reserve(np.int32, len(params.levels))

    def bind(self, inputs: Inputs, outputs: Outputs, scratch: DeviceBuffer, queue: CommandQueue) -> DeviceRun:
        rois = inputs[-1]
        (y,) = outputs
        verdicts = self.verdicts.within(scratch)
        count, channels, rows, columns = y.shape
        items = count * divide_round_up(channels, _CHANNELS_AT_ONCE) * rows * columns
        group = [self.group_size()]

        checking = []
        pooling = []
        for index, level in enumerate(self.params.levels):
            images, _, height, width = self.node.operands[index].sizes
            settings = as_struct(self.params.binning), as_struct(level)
            checking.append(queue.prepare(_CHECK, group, group, rois, verdicts, *settings, index, count, images))
            sizes = channels, height, width, items
            pooling.append(queue.prepare(_POOL, [items], group, inputs[index], rois, y, *settings, *sizes))

        def explain() -> None:
            checks.check_rois(self.params, *(queue.read(buffer) for buffer in inputs if buffer))

        return after_check(queue, in_turn(*checking), verdicts, explain, in_turn(*pooling))


_POOLS = ops.RoIAlign, ops.MultiScaleRoIAlign, ops.RoIPool, ops.PSROIPooling

FUNCTIONS: dict[type[Op], Factory] = dict.fromkeys(_POOLS, helpers.create_roi_pooling(PoolRois))

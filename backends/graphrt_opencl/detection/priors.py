"""Boxes laid over a feature map."""

from graphrt import Constant, Node, Op, ops
from graphrt.backend import Context, DeviceBuffer, DeviceRun, Factory
from graphrt.backend import function_helpers as helpers
from graphrt.backend.params.priors import Grid, PriorParams
from graphrt_opencl.function import Inputs, OpenCLFunction, Outputs
from graphrt_opencl.programs import Kernel
from graphrt_opencl.queue import CommandQueue
from graphrt_opencl.structs import as_struct

_SPREAD_ANCHORS = Kernel("priors.cl", "spread_anchors")
_SPREAD_PRIORS = Kernel("priors.cl", "spread_priors")


class SpreadAnchors(OpenCLFunction):
    kernel = _SPREAD_ANCHORS.name

    def __init__(self, grid: Grid, node: Node, context: Context) -> None:
        super().__init__(node, context)
        self.grid = grid

    def bind(self, inputs: Inputs, outputs: Outputs, scratch: DeviceBuffer, queue: CommandQueue) -> DeviceRun:
        (anchors,) = inputs
        (y,) = outputs
        per_cell, _ = self.node.operands[0].sizes
        count, _ = y.shape
        grid = as_struct(self.grid)
        return queue.prepare(_SPREAD_ANCHORS, [count], [self.group_size()], anchors, y, grid, per_cell, count)


class SpreadPriors(OpenCLFunction):
    kernel = _SPREAD_PRIORS.name

    def __init__(self, params: PriorParams, node: Node, context: Context) -> None:
        super().__init__(node, context)
        self.params = params
        self.cell_boxes = Constant(params.cell_boxes)

    def bind(self, inputs: Inputs, outputs: Outputs, scratch: DeviceBuffer, queue: CommandQueue) -> DeviceRun:
        (y,) = outputs
        params = self.params
        per_cell = len(params.cell_boxes)
        count = params.grid.height * params.grid.width * per_cell
        return queue.prepare(
            _SPREAD_PRIORS,
            [count],
            [self.group_size()],
            self.device.constant(queue, self.cell_boxes),
            y,
            *(params.extent, params.lowest, params.highest, params.variances),
            as_struct(params.grid),
            per_cell,
            count,
        )


FUNCTIONS: dict[type[Op], Factory] = {
    ops.ComputeAllAnchors: helpers.create_compute_all_anchors(SpreadAnchors),
    **dict.fromkeys([ops.PriorBox, ops.PriorBoxClustered], helpers.create_prior_box(SpreadPriors)),
}

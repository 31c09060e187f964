"""Normalisations over adjacent axes, and LRN."""

import math
from typing import cast

from graphrt import Node, Op, ops
from graphrt.backend import Context, DeviceBuffer, DeviceRun, Factory
from graphrt_opencl.function import Inputs, OpenCLFunction, Outputs
from graphrt_opencl.layers.columns import are_adjacent, columns_along
from graphrt_opencl.programs import Kernel
from graphrt_opencl.queue import Argument, CommandQueue

_ALONG_COLUMNS: dict[type[Op], Kernel] = {
    ops.InstanceNormalization: Kernel("normalize.cl", "instance_normalize"),
    ops.L2Normalize: Kernel("normalize.cl", "l2_normalize"),
    ops.LogSoftmax: Kernel("normalize.cl", "log_softmax"),
    ops.Softmax: Kernel("normalize.cl", "softmax"),
}
_LOCAL_RESPONSE = Kernel("normalize.cl", "local_response").defining(TEAM=1)


def _axes(node: Node) -> list[int]:
    rank = node.outputs[0].rank
    if isinstance(node.op, ops.InstanceNormalization):
        return list(range(2, rank))
    if isinstance(node.op, ops.L2Normalize):
        return [axis % rank for axis in node.op.axes]
    return [cast(ops.Softmax | ops.LogSoftmax, node.op).axis % rank]


def _can_normalize(node: Node) -> str | None:
    return None if are_adjacent(_axes(node)) else "normalises over adjacent axes"


class _Normalize(OpenCLFunction):
    in_place = (0,)

    def __init__(self, node: Node, context: Context) -> None:
        super().__init__(node, context)
        shape = node.outputs[0].sizes
        self._kernel = _ALONG_COLUMNS[type(node.op)]
        self.kernel = self._kernel.name
        self._columns = columns_along(shape, _axes(node))
        self._settings: list[Argument] = []
        if isinstance(node.op, ops.L2Normalize):
            self._settings = [float(node.op.epsilon)]
        if isinstance(node.op, ops.InstanceNormalization):
            self._settings = [float(node.op.epsilon), shape[1]]

    def bind(self, inputs: Inputs, outputs: Outputs, scratch: DeviceBuffer, queue: CommandQueue) -> DeviceRun:
        return self._columns.prepare(self, queue, self._kernel, *inputs, *outputs, *self._settings)


class _LocalResponse(OpenCLFunction):
    kernel = _LOCAL_RESPONSE.name

    def bind(self, inputs: Inputs, outputs: Outputs, scratch: DeviceBuffer, queue: CommandQueue) -> DeviceRun:
        op = cast(ops.LRN, self.node.op)
        (x,) = inputs
        (y,) = outputs
        channels = y.shape[1]
        pixels = math.prod(y.shape[2:])
        # A window of even size reaches one channel further up than down.
        below = min((op.size - 1) // 2, channels)
        above = min(op.size // 2, channels)
        sizes = y.size, channels, pixels, below, above
        formula = op.alpha / op.size, float(op.bias), float(op.beta)
        return queue.prepare(_LOCAL_RESPONSE, [y.size], [self.group_size()], x, y, *sizes, *formula)


FUNCTIONS: dict[type[Op], Factory] = {
    **dict.fromkeys(_ALONG_COLUMNS, Factory(_Normalize, _can_normalize)),
    ops.LRN: Factory(_LocalResponse),
}

"""Maximum and average pooling."""

from graphrt import Node, Op
from graphrt.backend import Context, DeviceBuffer, Factory
from graphrt.backend.function_helpers import create_pooling
from graphrt.backend.params.sliding import POOLING_OPS, PoolingParams
from graphrt_opencl.function import Inputs
from graphrt_opencl.layers.tuning import width_dividing
from graphrt_opencl.layers.windows import SlidingFunction, windows_struct
from graphrt_opencl.operands import check_size, only_float32
from graphrt_opencl.programs import Kernel
from graphrt_opencl.queue import CommandQueue, Launch

_POOL = Kernel("pooling.cl", "pool")
_POOL_TOGETHER = Kernel("pooling.cl", "pool_together")

_LARGEST_GROUP = 64
"""As in `pooling.cl`."""
_MOST_TAPS_FOR_ONE_ITEM = 256


class Pooling(SlidingFunction):
    def __init__(self, p: PoolingParams, node: Node, context: Context) -> None:
        super().__init__(p, p.is_planar, node, context)
        check_size([p.down.kernel, p.across.kernel])
        self._params = p
        self._is_shared = p.down.kernel * p.across.kernel > _MOST_TAPS_FOR_ONE_ITEM
        self.kernel = _POOL_TOGETHER.name if self._is_shared else _POOL.name

    def prepare(self, inputs: Inputs, y: DeviceBuffer, scratch: DeviceBuffer, queue: CommandQueue) -> Launch:
        p = self._params
        width = width_dividing(self.device, p.channels)
        vectors = y.size // width
        group = self.group_size(_LARGEST_GROUP)
        arguments = inputs[0], y, windows_struct(p), p.takes_max, p.padding_counts
        if self._is_shared:
            return queue.prepare(_POOL_TOGETHER.defining(WIDTH=width), [group, vectors], [group, 1], *arguments)
        return queue.prepare(_POOL.defining(WIDTH=width), [vectors], [group], *arguments)


POOLING = create_pooling(Pooling, only_float32)
FUNCTIONS: dict[type[Op], Factory] = dict.fromkeys(POOLING_OPS, POOLING)

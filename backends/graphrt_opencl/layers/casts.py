"""Changes of dtype: Cast, and the two ends of quantisation."""

import math
from typing import cast

import numpy as np

from graphrt import Node, Op, ops
from graphrt.backend import Context, DeviceBuffer, DeviceRun, Factory
from graphrt_opencl.function import Inputs, OpenCLFunction, Outputs
from graphrt_opencl.programs import Kernel
from graphrt_opencl.queue import Argument, CommandQueue

_CAST = Kernel("cast.cl", "cast")
_QUANTIZE = Kernel("cast.cl", "quantize")
_DEQUANTIZE = Kernel("cast.cl", "dequantize")

_DTYPES = ("float32", "float16", "bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
"""As in `cast.cl`."""


class _Cast(OpenCLFunction):
    kernel = _CAST.name

    def bind(self, inputs: Inputs, outputs: Outputs, scratch: DeviceBuffer, queue: CommandQueue) -> DeviceRun:
        (x,) = inputs
        (y,) = outputs
        given = _DTYPES.index(self.node.operands[0].dtype.name)
        wanted = _DTYPES.index(cast(ops.Cast, self.node.op).to)
        return queue.prepare(_CAST, [y.size], [self.group_size()], x, y, y.size, given, wanted)


def _can_cast(node: Node) -> str | None:
    has_doubles = np.float64 in (node.operands[0].dtype, node.outputs[0].dtype)
    return "has no float64" if has_doubles else None


class _Rescale(OpenCLFunction):
    """QuantizeLinear or DequantizeLinear."""

    def __init__(self, node: Node, context: Context) -> None:
        super().__init__(node, context)
        op = cast(ops.QuantizeLinear | ops.DequantizeLinear, node.op)
        x, scale, *_ = node.operands
        channels = math.prod(scale.sizes)
        inner = 1 if channels == 1 else math.prod(x.sizes[op.axis % x.rank + 1 :])
        self._settings: list[Argument] = [channels, inner]
        if isinstance(op, ops.QuantizeLinear):
            limits = np.iinfo(node.outputs[0].dtype)
            self._kernel = _QUANTIZE
            self._settings += [_DTYPES.index(limits.dtype.name), float(limits.min), float(limits.max)]
        else:
            self._kernel = _DEQUANTIZE
            self._settings += [_DTYPES.index(x.dtype.name)]
        self.kernel = self._kernel.name

    def bind(self, inputs: Inputs, outputs: Outputs, scratch: DeviceBuffer, queue: CommandQueue) -> DeviceRun:
        x, scale, *rest = inputs
        zero_point = rest[0] if rest else None
        (y,) = outputs
        return queue.prepare(
            self._kernel, [y.size], [self.group_size()], x, scale, zero_point, y, y.size, *self._settings
        )


def _can_quantize(node: Node) -> str | None:
    dtype = node.outputs[0].dtype
    return None if dtype.itemsize <= 2 else f"quantises to 8 or 16 bits, not to {dtype}"


FUNCTIONS: dict[type[Op], Factory] = {
    ops.Cast: Factory(_Cast, _can_cast),
    ops.DequantizeLinear: Factory(_Rescale),
    ops.QuantizeLinear: Factory(_Rescale, _can_quantize),
}

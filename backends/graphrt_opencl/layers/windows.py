"""The base of convolution and pooling. Their kernels work on NHWC, so an NCHW node transposes on the way in and out."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphrt import Node
from graphrt.backend import Context, DeviceBuffer, DeviceRun
from graphrt.backend.params.sliding import ConvolutionParams, PoolingParams
from graphrt_opencl.function import Inputs, OpenCLFunction, Outputs, in_turn
from graphrt_opencl.layers.strided import transposing
from graphrt_opencl.layers.tuning import DEPTHWISE_PIXELS
from graphrt_opencl.operands import check_size
from graphrt_opencl.queue import CommandQueue, Launch


class SlidingFunction(OpenCLFunction):
    def __init__(self, p: ConvolutionParams | PoolingParams, is_planar: bool, node: Node, context: Context) -> None:
        super().__init__(node, context)
        for axis in (p.down, p.across):  # A kernel also computes the places of taps that lie far outside the map.
            steps = DEPTHWISE_PIXELS * axis.stride + axis.kernel * axis.dilation
            check_size([axis.size + abs(axis.pad_before) + abs(axis.pad_after) + steps])
        self._is_planar = is_planar
        if is_planar:
            self._x = self.reserve(np.float32, math.prod(node.operands[0].sizes))
            self._y = self.reserve(np.float32, math.prod(node.outputs[0].sizes))

    @abstractmethod
    def prepare(self, inputs: Inputs, y: DeviceBuffer, scratch: DeviceBuffer, queue: CommandQueue) -> Launch:
        """The first input and `y` are NHWC."""

    def bind(self, inputs: Inputs, outputs: Outputs, scratch: DeviceBuffer, queue: CommandQueue) -> DeviceRun:
        (y,) = outputs
        if not self._is_planar:
            return self.prepare(inputs, y, scratch, queue)
        x, *parameters = inputs
        x_nhwc = self._x.within(scratch)
        y_nhwc = self._y.within(scratch)
        images, channels, *map_sizes = self.node.operands[0].sizes
        _, filters, *out_sizes = y.shape
        return in_turn(
            transposing([images, channels, math.prod(map_sizes)], (0, 2, 1)).prepare(self, queue, x, x_nhwc),
            self.prepare([x_nhwc, *parameters], y_nhwc, scratch, queue),
            transposing([images, math.prod(out_sizes), filters], (0, 2, 1)).prepare(self, queue, y_nhwc, y),
        )


def windows_struct(p: ConvolutionParams | PoolingParams) -> NDArray[Any]:
    """`Windows` of `windows.cl`."""
    return np.array([p.images, p.channels, *p.down, *p.across], np.int32)

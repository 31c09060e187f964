"""Launches the tiled kernel that convolutions and matrix products share. `convolution.cl` explains its records."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphrt import Constant
from graphrt.backend import DeviceBuffer, divide_round_up, round_up
from graphrt.backend.params.elementwise import Activation
from graphrt_opencl.function import Inputs, OpenCLFunction, in_turn
from graphrt_opencl.layers.packing import PackedWeights, Unpacked
from graphrt_opencl.layers.tuning import choose_tile, tiles_in_a_group
from graphrt_opencl.programs import Kernel
from graphrt_opencl.queue import CommandQueue, Launch
from graphrt_opencl.structs import as_struct

CONVOLVE = Kernel("convolution.cl", "convolve")

_TILES_IN_A_BLOCK = 8
"""As in `convolution.cl`."""


class Axis(NamedTuple):
    size: int
    out: int
    positions: int
    phases: int = 1
    spacing: int = 1
    stride: int = 1
    taps: int = 1
    first_tap: int = 0
    tap_step: int = 1


def plain_axis(size: int) -> Axis:
    """Each output reads the input in its own place."""
    return Axis(size, out=size, positions=size)


class Product(NamedTuple):
    images: int
    groups: int
    depth: int
    filters: int
    x_pixel_stride: int
    x_group_stride: int
    y_pixel_stride: int
    y_group_stride: int
    down: Axis
    across: Axis

    def as_struct(self) -> NDArray[Any]:
        *numbers, down, across = self
        return np.array([*numbers, *down, *across], np.int32)


class Operands(NamedTuple):
    x: DeviceBuffer | None
    bias: DeviceBuffer | None
    residual: DeviceBuffer | None
    y: DeviceBuffer


@functools.lru_cache(64)
def _zeros(depth: int) -> Constant:
    """What a tap reads in the padding. Layers and plans share them, as each constant is an allocation and an upload."""
    return Constant(np.zeros(depth, np.float32))


class TiledProduct:
    def __init__(self, function: OpenCLFunction, product: Product, weights: Unpacked, activation: Activation) -> None:
        self._function = function
        self._product = product
        self._activation = activation
        self._tile = choose_tile(function.device, product.filters)
        self._weights = PackedWeights(function, weights, self._tile.filters)
        self._zeros = _zeros(product.depth)

    def prepare(self, operands: Operands, inputs: Inputs, scratch: DeviceBuffer, queue: CommandQueue) -> Launch:
        p = self._product
        tile = self._tile
        device = self._function.device
        # A CPU fills a vector with one float as it loads it. A GPU loads four floats for the price of one.
        reads_fours = not device.is_cpu
        kernel = CONVOLVE.defining(PIXELS=tile.pixels, VECTORS=tile.vectors, WIDTH=tile.width, READS_FOURS=reads_fours)
        tiles = divide_round_up(p.images * p.down.positions * p.across.positions, tile.pixels)
        panels = divide_round_up(p.filters, tile.filters)
        items = [round_up(tiles, _TILES_IN_A_BLOCK) * panels, p.groups * p.down.phases * p.across.phases]

        weights, packing = self._weights.prepare(inputs, scratch, queue)
        buffers = operands.x, weights, operands.bias, operands.residual, device.constant(queue, self._zeros), operands.y
        group = [tiles_in_a_group(self._function), 1]
        multiply = queue.prepare(kernel, items, group, *buffers, p.as_struct(), as_struct(self._activation))
        return in_turn(*packing, multiply)

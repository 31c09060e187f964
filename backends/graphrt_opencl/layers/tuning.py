"""How much one work item of a layer does. This is all that differs between a CPU and a GPU.

A GPU wants many small items, with vectors of 4 floats. A CPU runs a work group's items one after another on one core,
so there an item is as large as the registers allow, and a group is small enough that every core gets some.
"""

from typing import NamedTuple

from graphrt.backend import round_up
from graphrt_opencl.device import Device
from graphrt_opencl.function import OpenCLFunction

_GPU_WIDTH = 4
_WIDEST = 8
_CPU_GROUP = 16

DEPTHWISE_PIXELS = 4


class Tile(NamedTuple):
    """The sums that a work item of `convolution.cl` keeps in registers."""

    pixels: int
    vectors: int
    width: int

    @property
    def filters(self) -> int:
        return self.vectors * self.width


def vector_width(device: Device) -> int:
    return _WIDEST if device.is_cpu and device.float_lanes >= _WIDEST else _GPU_WIDTH


def width_dividing(device: Device, channels: int) -> int:
    """For the kernels that have no partial vectors."""
    width = vector_width(device)
    while channels % width:
        width //= 2
    return width


def choose_tile(device: Device, filters: int) -> Tile:
    """By the filters alone, so that every input size shares one packing of the weights."""
    width = vector_width(device) if filters > _GPU_WIDTH else _GPU_WIDTH
    # Two vectors use each input twice, which is worth some lanes that compute nothing.
    is_wide = 3 * round_up(filters, 2 * width) <= 4 * round_up(filters, width)
    vectors = 2 if is_wide else 1
    if not device.is_cpu:
        return Tile(pixels=4, vectors=vectors, width=width)
    # Twelve sums, and what is multiplied, fill the sixteen registers of AVX2.
    return Tile(pixels=6 if is_wide else 8, vectors=vectors, width=width)


def tiles_in_a_group(function: OpenCLFunction) -> int:
    """For kernels whose items each do much."""
    return function.group_size(_CPU_GROUP) if function.device.is_cpu else function.group_size()

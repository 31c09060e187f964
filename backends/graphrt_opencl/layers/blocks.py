"""Cuts planes of rows and columns into the blocks of `move.cl`, one for each work item."""

from typing import NamedTuple

from graphrt.backend import divide_round_up
from graphrt_opencl.device import Device
from graphrt_opencl.function import OpenCLFunction
from graphrt_opencl.programs import Kernel
from graphrt_opencl.queue import Argument, CommandQueue, Launch
from graphrt_opencl.structs import as_struct

_GPU_BLOCK = 4
"""One vector of floats."""
_CPU_BLOCK = 256
"""A CPU runs a group's items in turn, and so gains nothing from more of them."""
_CPU_SQUARE_SIDE = 16
"""A cache line of floats."""


class Blocks(NamedTuple):
    """As in `move.cl`."""

    planes: int
    rows: int
    columns: int
    block_rows: int
    block_columns: int
    blocks_down: int
    blocks_across: int


def cut_into_blocks(device: Device, planes: int, rows: int, columns: int, *, is_transposed: bool = False) -> Blocks:
    """`is_transposed`: the source runs along the rows. A block is then square, to use whole runs on both sides."""
    if is_transposed:
        most_columns = _CPU_SQUARE_SIDE if device.is_cpu else _GPU_BLOCK
        elements = most_columns**2
    else:
        most_columns = _CPU_BLOCK if device.is_cpu else _GPU_BLOCK
        elements = most_columns
    block_columns = max(1, min(columns, most_columns))
    block_rows = elements // block_columns
    blocks_down = divide_round_up(rows, block_rows)
    blocks_across = divide_round_up(columns, block_columns)
    return Blocks(planes, rows, columns, block_rows, block_columns, blocks_down, blocks_across)


def prepare_blocks(
    function: OpenCLFunction,
    queue: CommandQueue,
    kernel: Kernel,
    blocks: Blocks,
    element_bytes: int,
    *arguments: Argument,
) -> Launch:
    """For a kernel of `move.cl`. `arguments` are those after its first, which is `blocks`."""
    items = blocks.planes * blocks.blocks_down * blocks.blocks_across
    sized = kernel.defining(ELEMENT_BYTES=element_bytes)
    return queue.prepare(sized, [items], [function.group_size()], as_struct(blocks), *arguments)

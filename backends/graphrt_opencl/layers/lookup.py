"""Ops that read at positions given by tables or by data."""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from graphrt import Constant, Node, Op, ops
from graphrt.backend import Context, DeviceBuffer, DeviceRun, Factory, checks
from graphrt.backend.params.resampling import AxisTable, resize_tables
from graphrt_opencl.function import Inputs, OpenCLFunction, Outputs, Reserved, in_turn
from graphrt_opencl.layers.blocks import Blocks, cut_into_blocks, prepare_blocks
from graphrt_opencl.layers.strided import COPY_STRIDED, copying_whole
from graphrt_opencl.operands import check_size, only_float32
from graphrt_opencl.programs import Kernel
from graphrt_opencl.queue import CommandQueue, Launch
from graphrt_opencl.verdict import after_check

_TAKE_ROWS = Kernel("move.cl", "take_rows")
_BLEND_ROWS = Kernel("move.cl", "blend_rows")
_CHECK_INDICES = Kernel("indices.cl", "check_indices")


class _Pass(NamedTuple):
    """Gives one axis its new size."""

    blocks: Blocks
    old_size: int
    positions: Constant
    weights: Constant | None
    result: Reserved | None
    """None for the last pass, which writes the output."""


class Resample(OpenCLFunction):
    """From the first input to the output, an axis at a time."""

    def __init__(self, tables: Sequence[AxisTable], node: Node, context: Context) -> None:
        super().__init__(node, context)
        x = node.operands[0]
        shape = list(x.sizes)
        self._passes = []
        for table in tables:
            old_size = shape[table.axis]
            shape[table.axis] = len(table.positions)
            check_size(shape)
            check_size(table.positions.shape)
            blocks = _blocks_around(self, shape, table.axis)
            weights = None if table.weights is None else Constant(table.weights, np.float32)
            result = None if table is tables[-1] else self.reserve(x.dtype, *shape)
            self._passes.append(_Pass(blocks, old_size, Constant(table.positions, np.int32), weights, result))
        kernels = [_TAKE_ROWS if table.weights is None else _BLEND_ROWS for table in tables]
        self.kernel = " + ".join(kernel.name for kernel in kernels or [COPY_STRIDED])

    def bind(self, inputs: Inputs, outputs: Outputs, scratch: DeviceBuffer, queue: CommandQueue) -> DeviceRun:
        x = inputs[0]
        (output,) = outputs
        if not self._passes:
            return copying_whole(output.size).prepare(self, queue, x, output)
        launches = []
        for one_pass in self._passes:
            y = output if one_pass.result is None else one_pass.result.within(scratch)
            launches.append(self._prepare(queue, one_pass, x, y))
            x = y
        return in_turn(*launches)

    def _prepare(self, queue: CommandQueue, one_pass: _Pass, x: DeviceBuffer | None, y: DeviceBuffer) -> Launch:
        blocks = one_pass.blocks
        positions = self.device.constant(queue, one_pass.positions)
        if one_pass.weights is None:
            return prepare_blocks(self, queue, _TAKE_ROWS, blocks, y.dtype.itemsize, x, positions, y, one_pass.old_size)
        weights = self.device.constant(queue, one_pass.weights)
        taps = weights.shape[1]
        arguments = x, positions, weights, y, one_pass.old_size, taps
        return prepare_blocks(self, queue, _BLEND_ROWS, blocks, y.dtype.itemsize, *arguments)


def _blocks_around(function: OpenCLFunction, shape: Sequence[int], axis: int) -> Blocks:
    """That axis is the rows."""
    return cut_into_blocks(function.device, math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))


def _resize(node: Node, context: Context) -> Resample:
    settings = [None if tensor is None else tensor.value for tensor in node.inputs[1:]]
    return Resample(resize_tables(cast(ops.Resize, node.op), node.operands[0].sizes, *settings), node, context)


def _can_resize(node: Node) -> str | None:
    op = cast(ops.Resize, node.op)
    if op.coordinate_transformation_mode == "tf_crop_and_resize":
        return "does not extrapolate"
    return None if op.mode == "nearest" else only_float32(node)


class _GatherByData(OpenCLFunction):
    kernel = f"{_CHECK_INDICES.name} + {_TAKE_ROWS.name}"

    def __init__(self, axis: int, node: Node, context: Context) -> None:
        super().__init__(node, context)
        x, indices = node.operands
        shape = list(x.sizes)
        self._old_size = shape[axis]
        shape[axis] = math.prod(indices.sizes)
        self._blocks = _blocks_around(self, shape, axis)
        self._positions = self.reserve(np.int32, shape[axis])
        self._verdict = self.reserve(np.int32)

    def bind(self, inputs: Inputs, outputs: Outputs, scratch: DeviceBuffer, queue: CommandQueue) -> DeviceRun:
        x, indices = inputs
        assert indices is not None
        (y,) = outputs
        positions = self._positions.within(scratch)
        verdict = self._verdict.within(scratch)
        size = self._old_size
        group = [self.group_size()]
        kernel = _CHECK_INDICES.defining(INDEX_BYTES=indices.dtype.itemsize)
        check = queue.prepare(kernel, group, group, indices, positions, verdict, indices.size, size)
        take = prepare_blocks(self, queue, _TAKE_ROWS, self._blocks, y.dtype.itemsize, x, positions, y, size)
        return after_check(queue, check, verdict, lambda: checks.check_indices(queue.read(indices), size), take)


def _gather(node: Node, context: Context) -> OpenCLFunction:
    x, indices = node.operands
    axis = cast(ops.Gather, node.op).axis % x.rank
    if indices.value is None:
        return _GatherByData(axis, node, context)
    # Constant indices, as of a channel shuffle, are checked now, so that a run need not wait for the device.
    size = x.sizes[axis]
    given = indices.value.astype(np.int64).reshape(-1, 1)
    checks.check_indices(given, size)
    function = Resample([AxisTable(axis, np.where(given < 0, given + size, given))], node, context)
    function.unread = (1,)
    return function


FUNCTIONS: dict[type[Op], Factory] = {
    ops.Gather: Factory(_gather),
    ops.Resize: Factory(_resize, _can_resize),
}

"""Ops that work on each float on its own."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from graphrt import Node, Op, ops
from graphrt.backend import Context, DeviceBuffer, DeviceRun, Factory, divide_round_up
from graphrt.backend.function_helpers import create_activation, create_arithmetic, create_formula
from graphrt.backend.params.elementwise import (
    ACTIVATION_OPS,
    ARITHMETIC_OPS,
    FORMULA_OPS,
    Activation,
    ArithmeticParams,
    FormulaParams,
)
from graphrt_opencl.function import Inputs, OpenCLFunction, Outputs, in_turn
from graphrt_opencl.layers.strided import COPY_STRIDED, copying_whole, dense
from graphrt_opencl.layers.tuning import vector_width
from graphrt_opencl.operands import only_float32
from graphrt_opencl.programs import Kernel
from graphrt_opencl.queue import Argument, CommandQueue, Launch
from graphrt_opencl.structs import as_struct

_APPLY_ACTIVATION = Kernel("unary.cl", "apply_activation")
_APPLY_FORMULA = Kernel("unary.cl", "apply_formula")
_COMBINE = Kernel("arithmetic.cl", "combine")
_BATCH_NORMALIZE = Kernel("arithmetic.cl", "batch_normalize")

_MOST_OUTER_AXES = 7
"""As in `arithmetic.cl`."""


class _ByVectors(OpenCLFunction):
    in_place: Sequence[int] = (0,)

    def prepare(self, queue: CommandQueue, kernel: Kernel, rows: int, columns: int, *arguments: Argument) -> Launch:
        """With a work item for each vector of each row."""
        width = vector_width(self.device)
        items = rows * divide_round_up(columns, width)
        return queue.prepare(kernel.defining(WIDTH=width), [items], [self.group_size()], *arguments)


class Unary(_ByVectors):
    def __init__(self, kernel: Kernel, settings: Sequence[Argument], node: Node, context: Context) -> None:
        super().__init__(node, context)
        self.kernel = kernel.name
        self.unread = range(1, len(node.inputs))  # The bounds of a Clip.
        self._kernel = kernel
        self._settings = settings

    def bind(self, inputs: Inputs, outputs: Outputs, scratch: DeviceBuffer, queue: CommandQueue) -> DeviceRun:
        (y,) = outputs
        return self.prepare(queue, self._kernel, 1, y.size, inputs[0], y, y.size, *self._settings)


def _activation(activation: Activation, node: Node, context: Context) -> Unary:
    return Unary(_APPLY_ACTIVATION, [as_struct(activation)], node, context)


def _formula(p: FormulaParams, node: Node, context: Context) -> Unary:
    return Unary(_APPLY_FORMULA, [p.formula, *map(float, p.coefficients)], node, context)


class Arithmetic(_ByVectors):
    def __init__(self, p: ArithmeticParams, node: Node, context: Context) -> None:
        super().__init__(node, context)
        self.kernel = _COMBINE.name if p.operations else COPY_STRIDED.name
        self._params = p
        # Only a constant exponent may have another dtype.
        self.unread = [position for position, x in enumerate(node.inputs) if x and x.dtype != np.float32]
        # A third operand is read only after the output has been written once.
        y = node.outputs[0]
        first_two = enumerate(node.inputs[:2])
        self.in_place = [at for at, x in first_two if x and x.sizes == y.sizes]

    def bind(self, inputs: Inputs, outputs: Outputs, scratch: DeviceBuffer, queue: CommandQueue) -> DeviceRun:
        p = self._params
        (y,) = outputs
        first, *others = p.operands
        if not others:
            return copying_whole(y.size).prepare(self, queue, inputs[0], y)
        *outer, columns = p.shape
        rows = math.prod(outer)
        so_far = inputs[first.position]
        strides: Sequence[int] = first.strides
        launches = []
        for operation, operand in zip(p.operations, others):
            b = inputs[operand.position] or self.device.constant(queue, self.node.operands[operand.position], _as_float)
            shape = _broadcast_struct(p.shape, strides, operand.strides)
            launches.append(self.prepare(queue, _COMBINE, rows, columns, so_far, b, y, shape, operation))
            so_far = y
            strides = dense(p.shape).strides
        return in_turn(*launches)


def _as_float(values: NDArray[Any]) -> NDArray[np.float32]:
    return values.astype(np.float32)


def _broadcast_struct(shape: Sequence[int], a_strides: Sequence[int], b_strides: Sequence[int]) -> NDArray[Any]:
    """`Broadcast` of `arithmetic.cl`."""
    axes = np.zeros((1 + _MOST_OUTER_AXES, 3), np.int32)
    axes[: len(shape)] = list(zip(shape, a_strides, b_strides))[::-1]
    return np.array([math.prod(shape[:-1]), len(shape) - 1, *axes.flat], np.int32)


def _can_combine(node: Node) -> str | None:
    rank = node.outputs[0].rank
    if rank > 1 + _MOST_OUTER_AXES:
        return f"takes at most {1 + _MOST_OUTER_AXES} axes, not {rank}"
    last = node.operands[-1]
    if last.dtype != node.operands[0].dtype:  # Exporters write `x ** 2` with an integer too.
        with np.errstate(over="ignore"):
            if last.value is None or not np.all(_as_float(last.value) == last.value):
                return f"needs a float32 exponent, or a constant that float32 holds exactly; this is {last.dtype}"
    return only_float32(node)


class BatchNormalization(_ByVectors):
    kernel = _BATCH_NORMALIZE.name

    def bind(self, inputs: Inputs, outputs: Outputs, scratch: DeviceBuffer, queue: CommandQueue) -> DeviceRun:
        (y,) = outputs
        images, channels, *map_sizes = y.shape
        rows = images * channels
        columns = math.prod(map_sizes)
        epsilon = float(cast(ops.BatchNormalization, self.node.op).epsilon)
        return self.prepare(queue, _BATCH_NORMALIZE, rows, columns, *inputs, y, rows, columns, channels, epsilon)


_ACTIVATION = create_activation(_activation, only_float32)
_ARITHMETIC = create_arithmetic(Arithmetic, _can_combine)

FUNCTIONS: dict[type[Op], Factory | Sequence[Factory]] = {
    **dict.fromkeys(ACTIVATION_OPS, _ACTIVATION),
    **dict.fromkeys(FORMULA_OPS, create_formula(_formula, only_float32)),
    **dict.fromkeys(ARITHMETIC_OPS, _ARITHMETIC),
    ops.Clip: [_ACTIVATION, _ARITHMETIC],
    ops.BatchNormalization: Factory(BatchNormalization, only_float32),
}

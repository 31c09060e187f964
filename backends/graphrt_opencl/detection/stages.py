"""The base of the functions that take many launches to find how many rows they give."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from graphrt import Node, Tensor
from graphrt.backend import Context, DeviceBuffer, DeviceRun
from graphrt_opencl.function import Inputs, OpenCLFunction, Outputs, Reserved, in_turn
from graphrt_opencl.programs import Kernel
from graphrt_opencl.queue import Argument, CommandQueue
from graphrt_opencl.verdict import unexplained_verdict

Operand: TypeAlias = Argument | Reserved | Tensor
"""A kernel's argument before the function is bound. A tensor is an input, an output or a constant of the function's."""

_ROWS_FOUND = 0
_HAS_BAD_DATA = 1
"""The entries of the report, as in `lists.cl`."""


class _Stage(NamedTuple):
    kernel: Kernel
    items: Sequence[int]
    group: Sequence[int]
    operands: Sequence[Operand]


class StagedFunction(OpenCLFunction):
    """Lists its launches when it is made. A run ends by reading `report`, which is all that it waits for.

    The last output has a count for each image, and the others are cut to the rows that were found.
    """

    checked: Sequence[Tensor] = ()
    """The tensors whose data may be bad. If there are any, a kernel must say in the report whether it is."""

    def __init__(self, node: Node, context: Context) -> None:
        super().__init__(node, context)
        self.report = self.reserve(np.int32, 2)
        self._stages: list[_Stage] = []

    def add_stage(self, kernel: Kernel, items: Sequence[int], group: Sequence[int], *operands: Operand) -> None:
        self._stages.append(_Stage(kernel, items, group, operands))

    def explain(self, arrays: list[NDArray[Any]]) -> None:
        """Raises the error for what is wrong with the data of `checked`."""

    def bind(self, inputs: Inputs, outputs: Outputs, scratch: DeviceBuffer, queue: CommandQueue) -> DeviceRun:
        buffers = dict(zip((*self.node.inputs, *self.node.outputs), (*inputs, *outputs)))

        def buffer_of(tensor: Tensor) -> DeviceBuffer:
            return buffers.get(tensor) or self.device.constant(queue, tensor)

        def argument_for(operand: Operand) -> Argument:
            if isinstance(operand, Reserved):
                return operand.within(scratch)
            return buffer_of(operand) if isinstance(operand, Tensor) else operand

        launches = [
            queue.prepare(stage.kernel, stage.items, stage.group, *map(argument_for, stage.operands))
            for stage in self._stages
        ]
        launch_all = in_turn(*launches)
        checked = [buffer_of(tensor) for tensor in self.checked]
        report = self.report.within(scratch).first_rows(2 if checked else 1)
        *with_rows, counts = outputs

        def run() -> list[DeviceBuffer]:
            launch_all()
            entries = queue.read(report).tolist()
            if checked and entries[_HAS_BAD_DATA]:
                self.explain([queue.read(buffer) for buffer in checked])
                raise unexplained_verdict()
            return [*(output.first_rows(entries[_ROWS_FOUND]) for output in with_rows), counts]

        return run

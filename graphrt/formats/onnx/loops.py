"""Reads a Loop: what its body's inputs stand for, and what its body's outputs make of it."""

from collections.abc import Container, Sequence

import numpy as np

from graphrt.errors import GraphError
from graphrt.formats.calls import reshape
from graphrt.formats.onnx.bodies import LoopBody
from graphrt.formats.onnx.sequences import Earlier, TensorSequence, Value, after_loop, as_tensor
from graphrt.formats.onnx.subgraphs import BuiltLoop, Carried, changing_input
from graphrt.tensor import INT64, Constant, Input, Tensor


class LoopReader:
    """Build the body on `arguments()`, and give its results to `outputs`."""

    def __init__(self, loop: LoopBody, inputs: Sequence[Value | None]) -> None:
        self._loop = loop
        self._count, self._condition = (*inputs, None, None)[:2]
        self._firsts = [value for value in inputs[2:] if value is not None]
        carried = len(self._firsts)
        if len(loop.body.parameters) != 2 + carried or len(loop.body.outputs) < 1 + carried:
            raise GraphError(f"its body's inputs and outputs do not fit its {carried} carried value(s)")
        self._iteration = Input("iteration", [], INT64)
        self._befores: list[Value] = [
            changing_input(first) if isinstance(first, Tensor) else TensorSequence([Earlier()])
            for first in self._firsts
        ]

    def arguments(self) -> dict[str, Value]:
        iteration = reshape(self._iteration, 1) if self._loop.iteration_rank else self._iteration
        condition = Constant(np.ones([1] * self._loop.condition_rank, bool))  # The body runs only while it is true.
        return dict(zip(self._loop.body.parameters, [iteration, condition, *self._befores]))

    def outputs(self, results: Sequence[Value], outer: Container[Tensor]) -> list[Value]:
        next_condition = as_tensor(results[0])
        if self._condition is None and (next_condition.value is None or not next_condition.value.all()):
            raise GraphError("it has no condition but its body gives one, which ONNX ignores and onnxruntime does not")
        changes = list(zip(self._firsts, self._befores, results[1:]))
        built = BuiltLoop(
            count=as_tensor(self._count or Constant(np.iinfo(INT64).max, INT64)),
            condition=as_tensor(self._condition or Constant(True)),
            iteration=self._iteration,
            next_condition=next_condition,
            carried=[Carried(*map(as_tensor, change)) for change in changes if isinstance(change[0], Tensor)],
            stacked=[as_tensor(result) for result in results[1 + len(changes) :]],
            outer=outer,
        )
        tensors = iter(built.outputs() if built.carried or built.stacked else ())
        lasts = [next(tensors) if isinstance(change[0], Tensor) else after_loop(built, *change) for change in changes]
        return [*lasts, *tensors]

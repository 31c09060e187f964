"""Reductions of floats over any axes, and the positions of their extremes."""

import math
from enum import IntEnum
from typing import Any, NamedTuple, cast

import numpy as np

from graphrt import Node, Op, ops
from graphrt.backend import Context, DeviceBuffer, DeviceRun, Factory
from graphrt_opencl.function import Inputs, OpenCLFunction, Outputs, in_turn
from graphrt_opencl.layers.columns import Columns, Join, Term, are_adjacent, columns_along
from graphrt_opencl.layers.strided import COPY_STRIDED, MOST_AXES, StridedCopy, transposing
from graphrt_opencl.operands import only_float32, values_of
from graphrt_opencl.programs import Kernel
from graphrt_opencl.queue import CommandQueue

_REDUCE = Kernel("reduce.cl", "reduce")
_LOG_SUM_EXP = Kernel("reduce.cl", "log_sum_exp")
_SEARCH = Kernel("reduce.cl", "search")


class _Finish(IntEnum):
    AS_IT_IS = 0
    MEAN = 1
    ROOT = 2
    LOGARITHM = 3


class _Recipe(NamedTuple):
    term: Term
    join: Join
    finish: _Finish = _Finish.AS_IT_IS


_RECIPES: dict[type[Op], _Recipe] = {
    ops.ReduceL1: _Recipe(Term.MAGNITUDE, Join.SUM),
    ops.ReduceL2: _Recipe(Term.SQUARE, Join.SUM, _Finish.ROOT),
    ops.ReduceLogSum: _Recipe(Term.VALUE, Join.SUM, _Finish.LOGARITHM),
    ops.ReduceMax: _Recipe(Term.VALUE, Join.LARGEST),
    ops.ReduceMean: _Recipe(Term.VALUE, Join.SUM, _Finish.MEAN),
    ops.ReduceMin: _Recipe(Term.VALUE, Join.SMALLEST),
    ops.ReduceProd: _Recipe(Term.VALUE, Join.PRODUCT),
    ops.ReduceSum: _Recipe(Term.VALUE, Join.SUM),
    ops.ReduceSumSquare: _Recipe(Term.SQUARE, Join.SUM),
}


class _Reduce(OpenCLFunction):
    def __init__(self, node: Node, context: Context) -> None:
        super().__init__(node, context)
        op: Any = node.op
        shape = node.operands[0].sizes
        axes = sorted(op.reduced(len(shape), values_of(node, "axes")))
        self._kernel = _LOG_SUM_EXP if isinstance(op, ops.ReduceLogSumExp) else _REDUCE
        self._settings = _RECIPES.get(type(op), ())
        self.kernel = self._kernel.name
        self._gathering: StridedCopy | None = None
        """Moves axes that are not adjacent to the end."""
        if not axes:
            self._columns = Columns(outer=math.prod(shape), length=1, inner=1)
        elif are_adjacent(axes):
            self._columns = columns_along(shape, axes)
        else:
            kept = [axis for axis in range(len(shape)) if axis not in axes]
            self._gathering = transposing(shape, kept + axes)
            self._gathered = self.reserve(np.float32, *self._gathering.shape)
            self._columns = columns_along(self._gathering.shape, range(len(kept), len(shape)))
            self.kernel = f"{COPY_STRIDED.name} + {self.kernel}"

    def bind(self, inputs: Inputs, outputs: Outputs, scratch: DeviceBuffer, queue: CommandQueue) -> DeviceRun:
        x = inputs[0]
        launches = []
        if self._gathering is not None:
            gathered = self._gathered.within(scratch)
            launches.append(self._gathering.prepare(self, queue, x, gathered))
            x = gathered
        launches.append(self._columns.prepare(self, queue, self._kernel, x, outputs[0], *self._settings))
        return in_turn(*launches)


def _can_reduce(node: Node) -> str | None:
    rank = node.operands[0].rank
    return only_float32(node) if rank <= MOST_AXES else f"takes at most {MOST_AXES} axes, not {rank}"


class _Search(OpenCLFunction):
    kernel = _SEARCH.name

    def bind(self, inputs: Inputs, outputs: Outputs, scratch: DeviceBuffer, queue: CommandQueue) -> DeviceRun:
        op = cast(ops.ArgMax | ops.ArgMin, self.node.op)
        shape = self.node.operands[0].sizes
        columns = columns_along(shape, [op.axis % len(shape)])
        join = Join.LARGEST if isinstance(op, ops.ArgMax) else Join.SMALLEST
        return columns.prepare(self, queue, _SEARCH, inputs[0], outputs[0], join, op.select_last_index)


FUNCTIONS: dict[type[Op], Factory] = {
    **dict.fromkeys((*_RECIPES, ops.ReduceLogSumExp), Factory(_Reduce, _can_reduce)),
    **dict.fromkeys((ops.ArgMax, ops.ArgMin), Factory(_Search, only_float32)),
}

"""Makes If and Loop nodes.

ONNX's branches and bodies name the tensors of the graphs around them, and are built right on those. Here they are cut
off there, to become graphs of their own to which the node passes those tensors.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from graphrt import ops
from graphrt.dims import Unknown, normalize_axis
from graphrt.formats.calls import call, ints, take
from graphrt.graph import Graph
from graphrt.passes.rewrite import replaced
from graphrt.tensor import Constant, Input, Tensor


def if_node(
    condition: Tensor, then_outputs: Sequence[Tensor], else_outputs: Sequence[Tensor], outer: Container[Tensor]
) -> Sequence[Tensor]:
    captured = _outer_tensors_behind([*then_outputs, *else_outputs], outer)
    inputs = _inputs_for(captured)
    op = ops.If(then_branch=_cut_off(then_outputs, inputs), else_branch=_cut_off(else_outputs, inputs))
    return op(condition, *captured)


@dataclass(frozen=True)
class Carried:
    first: Tensor
    before: Tensor
    """What an iteration is given. All its sizes are unknown, as any may change."""
    after: Tensor


@dataclass(frozen=True)
class BuiltLoop:
    """A Loop whose body is built but not yet cut off."""

    count: Tensor
    condition: Tensor
    iteration: Input
    next_condition: Tensor
    carried: Sequence[Carried]
    stacked: Sequence[Tensor]
    outer: Container[Tensor]

    def outputs(self) -> Sequence[Tensor]:
        results = [self.next_condition, *(value.after for value in self.carried), *self.stacked]
        captured = _outer_tensors_behind(results, self.outer)
        inputs = _inputs_for([self.iteration, *(value.before for value in self.carried), *captured])
        op = ops.Loop(body=_cut_off(results, inputs), carried=len(self.carried))
        return op(self.count, self.condition, *(value.first for value in self.carried), *captured)

    def joined(self, piece: Tensor, axis: int) -> Tensor:
        """A tensor of the body, from all iterations, joined along an axis. This makes a Loop node of its own."""
        axis = normalize_axis(axis, piece.rank)
        sizes = [size if isinstance(size, int) and at != axis else 0 for at, size in enumerate(piece.shape)]
        first = Constant(np.zeros(sizes), piece.dtype)
        before = changing_input(first)
        start: Tensor = before
        if not all(isinstance(size, int) for at, size in enumerate(piece.shape) if at != axis):
            start = _with_other_sizes_of(piece, before, axis)  # The empty start could not be given them.
        after = call(ops.Concat(axis=axis), start, piece)
        return replace(self, carried=[*self.carried, Carried(first, before, after)], stacked=()).outputs()[-1]


def changing_input(first: Tensor) -> Input:
    return Input("carried", [Unknown() for _ in first.shape], first.dtype)


def _with_other_sizes_of(piece: Tensor, x: Tensor, axis: int) -> Tensor:
    """`x` reshaped to the sizes of `piece`, on all axes but one."""
    sizes = call(ops.Shape(), piece)
    length = call(ops.Gather(), call(ops.Shape(), x), ints(axis))
    shape = call(ops.Concat(axis=0), take(sizes, 0, 0, axis), length, take(sizes, 0, axis + 1, piece.rank))
    return call(ops.Reshape(allowzero=True), x, shape)


def _cut_off(outputs: Sequence[Tensor], inputs: Mapping[Tensor, Input]) -> Graph:
    """Copies of the nodes between `inputs` and `outputs`."""
    copies: dict[Tensor, Tensor] = dict(inputs.items())
    inner = {tensor.node for tensor in walk_back(outputs, inputs) if tensor.node and tensor not in inputs}
    for node in sorted(inner, key=lambda node: node.serial):
        for tensor, copy in zip(node.outputs, node.with_inputs(replaced(node.inputs, copies)).outputs):
            copy.name = tensor.name
            copies[tensor] = copy
    results = {f"out{at}": ops.Identity()(copies.get(tensor, tensor)) for at, tensor in enumerate(outputs)}
    return Graph(results, inputs=inputs.values())


def _outer_tensors_behind(outputs: Sequence[Tensor], outer: Container[Tensor]) -> list[Tensor]:
    return [tensor for tensor in walk_back(outputs, outer) if tensor in outer]


def walk_back(outputs: Sequence[Tensor], stops: Container[Tensor]) -> list[Tensor]:
    """All tensors from `outputs` back to the first of `stops` on each path."""
    seen: dict[Tensor, None] = {}
    pending = list(outputs)
    while pending:
        tensor = pending.pop()
        if tensor not in seen and tensor.node and tensor not in stops:
            pending += tensor.node.operands
        seen[tensor] = None
    return list(seen)


def _inputs_for(tensors: Sequence[Tensor]) -> dict[Tensor, Input]:
    inputs = {}
    for at, tensor in enumerate(tensors):
        shape = [size if isinstance(size, int) else f"in{at}_{axis}" for axis, size in enumerate(tensor.shape)]
        inputs[tensor] = Input(f"in{at}", shape, tensor.dtype)
    return inputs

"""Computes once, on the first host backend that accepts it, a node whose result is the same in every run."""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from graphrt import limits, ops
from graphrt.backend.api import Blame, Buffer, Context, Function
from graphrt.backend.registry import FALLBACK, Preference
from graphrt.errors import BackendError
from graphrt.graph import Graph
from graphrt.memory.planner import allocate
from graphrt.op import Node, Op, Site
from graphrt.passes.dequantized import folded_constant
from graphrt.passes.rewrite import rewrite
from graphrt.plan import Options, Step
from graphrt.tensor import FLOAT, INT64, Array, Constant, Tensor


def fold(node: Node, preference: Preference, options: Options) -> Sequence[Tensor] | None:
    """What stands for the node's outputs, or None if it has to run."""
    if isinstance(node.op, ops.If) and (condition := node.operands[0].value) is not None:
        branch = node.op.then_branch if condition.item() else node.op.else_branch
        given: dict[Tensor, Tensor] = dict(zip(branch.inputs.values(), node.operands[1:]))
        return list(rewrite(branch, lambda inner, _: fold(inner, preference, options), given).outputs.values())
    if isinstance(node.op, ops.Gather | ops.Slice) and (sizes := _known_sizes(node, preference, options)):
        return sizes
    inputs = _known_inputs(node)
    if inputs is None:
        return None
    if preference.on_host is not preference and preference.on_host.owner(node) is None:
        return None  # A device's own op.
    return _computed(Step(node.name, node, preference.on_host.assign(node), options), inputs)


def _computed(step: Step, inputs: Sequence[Buffer | None]) -> list[Constant]:
    """Run a step once, outside any plan."""
    node = step.node
    assert isinstance(step.function, Function)
    with Blame(node, step.backend):
        limits.add_constant(sum(tensor.nbytes for tensor in node.outputs))
        outputs = [Buffer(allocate(y.nbytes).view(y.dtype).reshape(y.room)) for y in node.outputs]
        run = step.function.bind(inputs, outputs, Buffer(allocate(step.scratch_bytes)))
        results = run()
    arrays = [buffer.array for buffer in outputs] if results is None else results
    return [folded_constant(node, array) for array in arrays]


def precise_result(op: Op, arrays: Sequence[Array | None]) -> Array:
    """What the reference backend gives for an elementwise op of float32 arrays.

    It is computed in float64 and then rounded, as the last bit of NumPy's float32 `exp` depends on the CPU.
    """
    node = Node(op, [None if array is None else Tensor(array.shape, array.dtype) for array in arrays], Site(None))
    context = Context(FALLBACK, threads=1, compile=no_subgraphs)
    factory = Preference(FALLBACK, fallback=False).assign(node).factory
    function = factory and factory.configure(node, context)
    assert isinstance(function, Function)
    result = np.empty(node.outputs[0].sizes, FLOAT)
    inputs = [None if array is None else Buffer(array.astype(np.float64)) for array in arrays]
    function.bind(inputs, [Buffer(result)], Buffer(allocate(0)))()
    return result


def no_subgraphs(graph: Graph) -> NoReturn:
    """Stands in for `compile` where no node is an If or a Loop."""
    raise BackendError("a node with a graph inside is not folded")


def _known_inputs(node: Node) -> list[Buffer | None] | None:
    """None unless all that the node reads is known: values, or for some inputs just the shape."""
    inputs: list[Buffer | None] = []
    for role, tensor in zip(node.roles, node.inputs):
        if tensor is None:
            inputs.append(None)
        elif tensor.value is not None:
            inputs.append(Buffer(tensor.value))
        elif role in node.op.shape_inputs and tensor.is_static:
            inputs.append(Buffer(np.broadcast_to(np.zeros((), tensor.dtype), tensor.sizes)))
        else:
            return None
    return inputs


def _known_sizes(node: Node, preference: Preference, options: Options) -> Sequence[Tensor] | None:
    """A Gather or Slice of a Shape is constant if it leaves out the unknown sizes. It is tried with -1 for those."""
    shape = node.operands[0].node
    if shape is None or not isinstance(shape.op, ops.Shape):
        return None
    dims = shape.operands[0].shape[shape.op.start : shape.op.end]
    sizes = [size if isinstance(size, int) else -1 for size in dims]
    picked = fold(node.with_inputs([Constant(sizes, INT64), *node.inputs[1:]]), preference, options)
    return picked if picked and np.all(np.asarray(picked[0].value) >= 0) else None

"""Makes a graph of a parsed file. Functions are written out in place, and so is an If whose condition is known."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from graphrt import limits, ops
from graphrt.errors import FileError, GraphError, unknown
from graphrt.formats.calls import Build
from graphrt.formats.onnx.bodies import Body, Branches, FileNode, LoopBody, in_order
from graphrt.formats.onnx.loops import LoopReader
from graphrt.formats.onnx.narrow import unnamed_copy
from graphrt.formats.onnx.sequences import SequenceOperator, TensorSequence, Value, as_tensor, tensors_in
from graphrt.formats.onnx.subgraphs import if_node
from graphrt.formats.unsupported import Causes, causes_behind, is_missing, stand_ins
from graphrt.graph import Graph
from graphrt.op import building
from graphrt.tensor import Input, Tensor


def assemble(body: Body, inputs: Mapping[str, Tensor], origin: str) -> Graph:
    scope = _Scope(ChainMap(dict(inputs)), _File(origin), prefix="", outer=ChainMap())
    outputs = {}
    for name, value in zip(body.outputs, scope.build(body)):
        if isinstance(value, TensorSequence):
            error = GraphError(f"the output {name!r} is a sequence, which is not supported", origin)
            value = stand_ins(tensors_in(value), 1, error=error)[0]
        outputs[name] = value
    return Graph(outputs, inputs=[tensor for tensor in inputs.values() if isinstance(tensor, Input)])


@dataclass
class _File:
    """What the scopes of one file share."""

    origin: str
    parts_made: int = 0
    parts_read: int = 0

    def count_parts(self, inputs: Sequence[Value | None], outputs: Sequence[Value]) -> None:
        """A sequence is written out as its tensors, so a few nodes could unfold to any size."""
        read, given = (sum(len(x.parts) for x in side if isinstance(x, TensorSequence)) for side in (inputs, outputs))
        if read or given:
            self.parts_made += max(given - read, 0)
            self.parts_read += read
            limits.check("nodes", self.parts_made, "its sequences are made of at least {} tensors", kind=FileError)
            limits.check("aliased_values", self.parts_read, "its nodes read {} tensors in sequences", kind=FileError)


class _Scope:
    """What one body's nodes can name. A branch or a Loop's body sees the scopes around it, and a function does not."""

    def __init__(self, values: ChainMap[str, Value], file: _File, prefix: str, outer: ChainMap[Tensor, None]) -> None:
        self._values = values
        self._file = file
        self._origin = file.origin
        # The named tensors that are no constants, here and around. A branch or a body is cut off at these.
        self._computed = outer.new_child()
        self._note_computed(values.maps[0].values())
        # The names of the nodes around this body, as in `outer/inner/`.
        self._prefix = prefix

    def build(self, body: Body) -> list[Value]:
        """Adds the body's nodes, and returns its outputs."""
        self._values.update({str(constant.name): constant for constant in body.constants})
        left_out = {"", *(name for name in body.parameters if name not in self._values)}
        for node in in_order(body.nodes):
            with building(self._origin, self._prefix + node.name):
                inputs = [None if name in left_out else self._value(name) for name in node.inputs]
                outputs = self._outputs_or_stand_ins(node, inputs)
                self._file.count_parts(inputs, outputs)
                self._remember(node, outputs)
        return [self._value(name) for name in body.outputs]

    def _value(self, name: str) -> Value:
        if name not in self._values:
            raise GraphError(unknown("tensor", name, self._values))
        return self._values[name]

    def _remember(self, node: FileNode, outputs: Sequence[Value]) -> None:
        for at, name in enumerate(node.outputs):
            if not name:
                continue
            if at < len(outputs):
                value = outputs[at]
            else:
                problem = f"{name!r} is output {at + 1} of node {node.name!r}, which is not supported"
                value = stand_ins(_tensors(outputs), 1, error=GraphError(problem, self._origin))[0]
            if isinstance(value, Tensor):
                value.name = value.name or self._prefix + name
            self._values[name] = value
            self._note_computed([value])

    def _note_computed(self, values: Iterable[Value]) -> None:
        self._computed.update({tensor: None for tensor in _tensors(values) if tensor.value is None})

    def _outputs_or_stand_ins(self, node: FileNode, inputs: Sequence[Value | None]) -> Sequence[Value]:
        try:
            with building(self._origin, self._prefix + node.name):
                return self._apply(node, inputs)
        except GraphError as error:
            return self._stand_ins(node, Causes(error=error))

    def _stand_ins(self, node: FileNode, causes: Causes) -> Sequence[Tensor]:
        """They keep all that the node reads in the graph, so that a user can cut it there."""
        read = _tensors(map(self._values.get, node.needs()))
        return stand_ins(read, len(node.outputs), causes.lacks, causes.error)

    def _apply(self, node: FileNode, inputs: Sequence[Value | None]) -> Sequence[Value]:
        if isinstance(node.action, Body):
            return self._call_function(node, node.action, inputs)
        if isinstance(node.action, Causes):
            return self._stand_ins(node, node.action)
        if _any_missing(inputs):
            return self._stand_ins(node, Causes())
        if isinstance(node.action, Branches):
            return self._choose_branch(node, node.action, inputs)
        if isinstance(node.action, LoopBody):
            return self._repeat(node, node.action, inputs)
        return _call_operator(node.action, inputs)

    def _build_inner(self, node: FileNode, body: Body, values: ChainMap[str, Value]) -> list[Value]:
        return _Scope(values, self._file, f"{self._prefix}{node.name}/", outer=self._computed).build(body)

    def _call_function(self, node: FileNode, function: Body, inputs: Sequence[Value | None]) -> list[Value]:
        arguments = {name: value for name, value in zip(function.parameters, inputs) if value is not None}
        return [_unnamed(value) for value in self._build_inner(node, function, ChainMap(arguments))]

    def _choose_branch(self, node: FileNode, branches: Branches, inputs: Sequence[Value | None]) -> Sequence[Value]:
        if len(inputs) != 1 or inputs[0] is None:
            raise GraphError("an If takes one input, its condition")
        condition = as_tensor(inputs[0])
        if condition.value is not None and condition.value.size == 1:
            taken = branches.then_branch if condition.value.item() else branches.else_branch
            return [_unnamed(value) for value in self._build_inner(node, taken, self._values.new_child())]
        then_outputs = self._build_inner(node, branches.then_branch, self._values.new_child())
        else_outputs = self._build_inner(node, branches.else_branch, self._values.new_child())
        if _any_missing(then_outputs + else_outputs):
            return self._stand_ins(node, causes_behind(_tensors(then_outputs + else_outputs)))
        return if_node(condition, [*map(as_tensor, then_outputs)], [*map(as_tensor, else_outputs)], self._computed)

    def _repeat(self, node: FileNode, loop: LoopBody, inputs: Sequence[Value | None]) -> Sequence[Value]:
        reader = LoopReader(loop, inputs)
        results = self._build_inner(node, loop.body, self._values.new_child(reader.arguments()))
        if _any_missing(results):
            return self._stand_ins(node, causes_behind(_tensors(results)))
        return reader.outputs(results, self._computed)


def _call_operator(operator: Build | SequenceOperator, inputs: Sequence[Value | None]) -> Sequence[Value]:
    try:
        if isinstance(operator, SequenceOperator):
            return [operator.build(*inputs)]
        result = operator(*(None if value is None else as_tensor(value) for value in inputs))
    except (TypeError, AttributeError, IndexError, ValueError) as error:  # From inputs that are missing or misshapen.
        raise GraphError(f"its inputs {inputs} do not fit the operator ({error})") from error
    return [result] if isinstance(result, Tensor) else result


def _unnamed(value: Value) -> Value:
    """A result of an inner scope, free to take the outer one's name."""
    if isinstance(value, TensorSequence):
        return value
    if is_missing(value):
        return stand_ins([value], 1)[0]
    return ops.Identity()(value) if value.value is None else unnamed_copy(value)


def _tensors(values: Iterable[Value | None]) -> list[Tensor]:
    return [tensor for value in values if value is not None for tensor in tensors_in(value)]


def _any_missing(values: Iterable[Value | None]) -> bool:
    return any(map(is_missing, _tensors(values)))

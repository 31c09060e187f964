"""Turns a file's messages into bodies, and notes for each node what graphrt does not support."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from graphrt import limits
from graphrt.errors import FileError, GraphError
from graphrt.formats.onnx import contrib, schema
from graphrt.formats.onnx.bodies import Action, Body, Branches, FileNode, LoopBody
from graphrt.formats.onnx.operators import adapt, is_supported
from graphrt.formats.onnx.scaled_sums import with_scaled_sums
from graphrt.formats.onnx.source_node import SourceNode
from graphrt.formats.onnx.tensors import UnsupportedType, read_tensor
from graphrt.formats.unsupported import Causes, Lack
from graphrt.op import building

_STANDARD_DOMAINS = ("", "ai.onnx")
_ITEM_BYTES = 32
"""Of a number in a Python list."""


class _Context(NamedTuple):
    """What a node's meaning depends on, beside the node."""

    opset: int
    call_attributes: Mapping[str, Any]
    """Inside a function: the attributes of the node that calls it."""
    depth: int
    """How many functions and branches lie around the node."""


def parse(model: Any, path: Path) -> Body:
    opset = _read_opset(model.opset_import, default=schema.NEWEST_OPSET)
    return _Parser(model, path).graph(model.graph, _Context(opset, call_attributes={}, depth=0))


def given_inputs(graph: Any) -> list[Any]:
    """Older files list their weights among the inputs."""
    stored = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in stored]


def _read_opset(imports: Iterable[Any], default: int) -> int:
    version: int = next((entry.version for entry in imports if entry.domain in _STANDARD_DOMAINS), default)
    if not schema.OLDEST_OPSET <= version <= schema.NEWEST_OPSET:
        raise GraphError(f"the opset is {version}, expected {schema.OLDEST_OPSET} to {schema.NEWEST_OPSET}")
    return version


def _attributes_of(node: Any, context: _Context) -> dict[str, Any]:
    """In a function, an attribute may stand for one of the caller's, and is left out if the caller gave none."""
    attributes = {}
    for attribute in node.attribute:
        if not attribute.ref_attr_name:
            attributes[attribute.name] = attribute
        elif attribute.ref_attr_name in context.call_attributes:
            attributes[attribute.name] = context.call_attributes[attribute.ref_attr_name]
    return attributes


class _Parser:
    def __init__(self, model: Any, path: Path) -> None:
        self._path = path
        self._folder = path.parent
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self._node_count = 0

    def graph(self, graph: Any, context: _Context) -> Body:
        constants = []
        unread = {sparse.values.name: "sparse initializers" for sparse in graph.sparse_initializer}
        for tensor in graph.initializer:
            try:
                constants.append(read_tensor(tensor, self._folder))
            except UnsupportedType as error:
                unread[tensor.name] = error.message
        nodes = [FileNode(name, [], [name], self._refusal(name, what)) for name, what in unread.items()]
        outputs = [value.name for value in graph.output]
        nodes += self._nodes(graph.node, outputs, context)
        return Body(nodes, outputs, constants)

    def _refusal(self, name: str, *problems: str) -> Causes:
        return Causes([Lack(self._path, problem, repr(name)) for problem in problems])

    def _function(self, function: Any, attributes: Mapping[str, Any], context: _Context) -> Body:
        defaults = {attribute.name: attribute for attribute in function.attribute_proto}
        opset = _read_opset(function.opset_import, default=context.opset)
        inside = _Context(opset, call_attributes={**defaults, **attributes}, depth=context.depth + 1)
        return Body(self._nodes(function.node, function.output, inside), function.output, parameters=function.input)

    def _branches(self, attributes: Mapping[str, Any], context: _Context) -> Branches:
        inside = context._replace(depth=context.depth + 1)
        return Branches(
            then_branch=self.graph(attributes["then_branch"].g, inside),
            else_branch=self.graph(attributes["else_branch"].g, inside),
        )

    def _loop_body(self, graph: Any, context: _Context) -> LoopBody:
        body = self.graph(graph, context._replace(depth=context.depth + 1))
        inputs = given_inputs(graph)
        ranks = [min(len(value.type.tensor_type.shape.dim), 1) for value in inputs] + [0, 0]
        return LoopBody(body._replace(parameters=[value.name for value in inputs]), ranks[0], ranks[1])

    def _nodes(self, protos: Sequence[Any], outputs: Sequence[str], context: _Context) -> Sequence[FileNode]:
        nodes = []
        for proto in protos:
            limits.check("nesting", context.depth, "its functions and branches are nested {} deep", kind=FileError)
            limits.check("nodes", self._node_count, "with its functions and branches it has over {} nodes")
            self._node_count += 1
            name = proto.name or next(filter(None, proto.output), proto.op_type)
            nodes.append(FileNode(name, proto.input, proto.output, self._action(proto, name, context)))
        return with_scaled_sums(nodes, protos, outputs)

    def _action(self, proto: Any, name: str, context: _Context) -> Action:
        attributes = _attributes_of(proto, context)
        if function := self._functions.get((proto.domain, proto.op_type, proto.overload)):
            return self._function(function, attributes, context)
        operator = proto.op_type if proto.domain in _STANDARD_DOMAINS else f"{proto.domain}.{proto.op_type}"
        if proto.domain == contrib.BLOCKED_DOMAIN:
            return self._refusal(name, contrib.BLOCKED_LAYOUT)
        if operator == "Loop" and attributes.keys() == {"body"}:
            return self._loop_body(attributes["body"].g, context)
        if operator == "If" and attributes.keys() == {"then_branch", "else_branch"}:
            return self._branches(attributes, context)
        if not is_supported(operator):
            return self._refusal(name, f"operator {operator}")
        try:
            with building(None):
                values = {key: self._value(attribute) for key, attribute in attributes.items()}
                return adapt(SourceNode(operator, context.opset, values, proto.output))
        except GraphError as error:
            problems = error.message.split("\n")
            return self._refusal(name, *(f"operator {operator}: {problem}" for problem in problems))

    def _value(self, attribute: Any) -> Any:
        # A function's lists are copied for each call, like its tensors.
        limits.add_constant(len(attribute.s) + _ITEM_BYTES * (len(attribute.floats) + len(attribute.ints)))
        match attribute.type:
            case schema.FLOAT:
                return attribute.f
            case schema.INT:
                return attribute.i
            case schema.STRING:
                return attribute.s.decode(errors="replace")
            case schema.TENSOR:
                return read_tensor(attribute.t, self._folder)
            case schema.FLOATS:
                return list(attribute.floats)
            case schema.INTS:
                return list(attribute.ints)
        return f"<a value of type {attribute.type}>"

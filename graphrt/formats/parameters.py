"""A graph file's `parameters`: names by which a user sets attributes and inputs without editing the file."""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from graphrt.errors import Error, GraphError, unknown
from graphrt.graph import Graph
from graphrt.op import Node, building
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt.tensor import Constant, Input, Tensor

if TYPE_CHECKING:  # Opening an ONNX file imports no YAML.
    from graphrt.formats.yaml_document import Section

log = logging.getLogger("graphrt")


class _Target(NamedTuple):
    name: str
    """Of a node, or without `attribute`, of an input."""
    attribute: str | None = None


class Parameters:
    def __init__(self, section: "Section", graph: Graph) -> None:
        self._section = section
        self._targets: dict[str, list[_Target]] = {}
        self.defaults: dict[str, Any] = {}
        """None where the graph's own value stands."""
        nodes = {name: node for node, name in graph.node_names.items()}
        for name in section:
            spec = section.section(name, required=True)
            spec.allow("default", "required", "sets")
            self.defaults[name] = spec.get("default")
            with building(spec.place("sets")):
                self._targets[name] = [_resolve(target, graph, nodes) for target in spec.names("sets")]
                if (
                    self.defaults[name] is None
                    and not spec.get("required")
                    and any(target.attribute is None for target in self._targets[name])
                ):
                    raise GraphError(f"the parameter {name!r} sets an input, so it needs a 'default'")

    def apply(self, graph: Graph, given: Mapping[str, object]) -> Graph:
        for name in given:
            if name not in self.defaults:
                raise GraphError(unknown("parameter", name, self.defaults), self._section.file)
        for name, default in self.defaults.items():
            value = default if given.get(name) is None else given[name]
            if value is None and self._section[name].get("required"):
                how = f"give it with --set {name}=... or parameters="
                raise GraphError(f"the parameter {name!r} is required; {how}", self._section.place(name))
            if name == "conf" and isinstance(value, int | float) and value > 1 and value is not default:
                log.warning("conf is %g, but a score is usually at most 1; for a percentage, divide by 100", value)
            if value is not None:
                try:
                    graph = _set(graph, self._targets[name], value)
                except Error as error:
                    raise GraphError(f"parameter {name!r}: {error.message}", self._section.place(name)) from None
        return graph


def as_values(parameters: object) -> dict[str, object]:
    if not isinstance(parameters, Mapping | None):
        raise Error(f"parameters is {parameters!r}, expected a mapping from name to value")
    return dict(parameters or {})


def _resolve(target: str, graph: Graph, nodes: Mapping[str, Node]) -> _Target:
    if target in graph.inputs:
        return _Target(target)
    name, _, attribute = target.rpartition(".")
    if not name:
        raise GraphError(f"{unknown('input', target, graph.inputs)}; an attribute is written node.attribute")
    if name not in nodes:
        raise GraphError(unknown("node", name, nodes))
    if attribute not in nodes[name].op.declared():
        for other, node in nodes.items():  # An imported layer may have become several nodes.
            if node.site.name == name and attribute in node.op.declared():
                return _Target(other, attribute)
        raise GraphError(unknown("attribute", attribute, nodes[name].op.declared()))
    return _Target(name, attribute)


def _set(graph: Graph, targets: list[_Target], value: Any) -> Graph:
    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        changes = {attribute: value for name, attribute in targets if attribute and name == node.name}
        return Node(node.op.replace(**changes), node.inputs, node.site).outputs if changes else None

    inputs = [graph.inputs[name] for name, attribute in targets if attribute is None and name in graph.inputs]
    return rewrite(graph, rule, {tensor: _filled(tensor, value) for tensor in inputs})


def _filled(tensor: Input, value: Any) -> Tensor:
    array = Constant(value, tensor.dtype).value
    shape = [dim if isinstance(dim, int) else 1 for dim in tensor.shape]
    return Constant(array if array.ndim else np.full(shape, array), tensor.dtype, name=tensor.name)

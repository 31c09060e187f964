"""Parameters: names, such as `conf`, by which a user sets attributes and inputs of a graph without editing it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from graphrt.errors import Error, GraphError, unknown
from graphrt.graph import Graph
from graphrt.op import Node, building
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt.tensor import Constant, Tensor

log = logging.getLogger("graphrt")


@dataclass(frozen=True, kw_only=True)
class Parameter:
    sets: Sequence[str]
    """Each is the name of an input or a constant, or `node.attribute`."""
    default: Any = None
    """With None, the graph's own value stands."""
    required: bool = False
    acts_outside: bool = False
    """Whether it has an effect beside the graph, as `conf` has on a detector's finished rows."""
    place: str | None = field(default=None, compare=False)


class _Target(NamedTuple):
    name: str
    """Of a node, or without `attribute`, of an input or a constant."""
    attribute: str | None = None


class Parameters:
    """Declared parameters, checked against the whole graph that they belong to."""

    def __init__(self, declared: Mapping[str, Parameter], graph: Graph, place: str | None) -> None:
        self._declared = declared
        self._place = place
        self._targets: dict[str, list[_Target]] = {}
        nodes = {name: node for node, name in graph.node_names.items()}
        for name, parameter in declared.items():
            with building(parameter.place):
                targets = [_resolve(target, graph, nodes) for target in parameter.sets]
                sets_input = any(target.attribute is None and target.name in graph.inputs for target in targets)
                if sets_input and parameter.default is None and not parameter.required:
                    raise GraphError(f"the parameter {name!r} sets an input, so it needs a 'default'")
            self._targets[name] = targets

    def bindings(self, name: str, graph: Graph) -> list[str]:
        """What this parameter sets in a part of the graph, with each node under the name that it is saved with."""
        nodes = set(graph.node_names.values())
        return [
            f"{target.name}.{target.attribute}" if target.attribute else target.name
            for target in self._targets[name]
            if target.name in (nodes if target.attribute else graph.tensors)
        ]

    def apply(self, graph: Graph, given: Mapping[str, object]) -> Graph:
        """The graph, or a part of it, with each parameter at the given value or else at its default."""
        for name in given:
            if name not in self._declared:
                raise GraphError(unknown("parameter", name, self._declared), self._place)
        conf = given.get("conf")
        if isinstance(conf, int | float) and conf > 1:
            log.warning("conf is %g, but a score is usually at most 1; for a percentage, divide by 100", conf)

        for name, parameter in self._declared.items():
            value = parameter.default if given.get(name) is None else given[name]
            if value is None and parameter.required:
                how = f"give it with --set {name}=... or parameters="
                raise GraphError(f"the parameter {name!r} is required; {how}", parameter.place)
            if value is None:
                continue
            if given.get(name) is not None and not (parameter.sets or parameter.acts_outside):
                log.warning("%s has no effect on this model", name)
            try:
                graph = _set(graph, self._targets[name], value)
            except Error as error:
                raise GraphError(f"parameter {name!r}: {error.message}", parameter.place) from None
        return graph


def as_values(parameters: object) -> dict[str, object]:
    if not isinstance(parameters, Mapping | None):
        raise Error(f"parameters is {parameters!r}, expected a mapping from name to value")
    return dict(parameters or {})


def _resolve(target: str, graph: Graph, nodes: Mapping[str, Node]) -> _Target:
    if target in graph.inputs:
        return _Target(target)
    name, _, attribute = target.rpartition(".")
    if name not in nodes and isinstance(graph.tensors.get(target), Constant):
        return _Target(target)
    if not name:
        raise GraphError(f"{unknown('input', target, graph.inputs)}; an attribute is written node.attribute")
    if name not in nodes:
        raise GraphError(unknown("node", name, nodes))
    if attribute in nodes[name].op.declared():
        return _Target(name, attribute)
    for other, node in nodes.items():  # An imported layer may have become several nodes.
        if node.site.name == name and attribute in node.op.declared():
            return _Target(other, attribute)
    raise GraphError(unknown("attribute", attribute, nodes[name].op.declared()))


def _set(graph: Graph, targets: list[_Target], value: Any) -> Graph:
    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        changes = {attribute: value for name, attribute in targets if attribute and name == node.name}
        if not changes:
            return None
        # An input of the attribute's name would override it, as in NonMaxSuppression.
        inputs = [None if role in changes else tensor for role, tensor in zip(node.roles, node.inputs)]
        return Node(node.op.replace(**changes), inputs, node.site).outputs

    sources = graph.tensors | graph.inputs
    tensors = [sources[name] for name, attribute in targets if attribute is None and name in sources]
    # An attribute may decide a shape, as a number of detections does where the rows are padded.
    return rewrite(graph, rule, {tensor: _filled(tensor, value) for tensor in tensors}, resizes=True)


def _filled(tensor: Tensor, value: Any) -> Tensor:
    array = Constant(value, tensor.dtype).value
    if array.ndim == 0:
        array = np.full([dim if isinstance(dim, int) else 1 for dim in tensor.shape], array)
    return Constant(array, tensor.dtype, name=tensor.name)

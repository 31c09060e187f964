"""Runs a detector's graph with one call's own `conf` and `iou`, on the plan and the weights that it has already.

A threshold that sets a constant becomes an input. One that sets an attribute is `Adjustable`, and only the steps that
have it are configured again. So the kernels and their arguments are those of a detector that was made with the value.
"""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from graphrt.adjustable import Adjustable
from graphrt.backend import Backend
from graphrt.detect.description import Description, as_threshold
from graphrt.errors import Error, GraphError, unknown
from graphrt.formats.parameters import Parameter, Parameters
from graphrt.formats.unsupported import without_missing
from graphrt.graph import Graph
from graphrt.model import Model
from graphrt.op import Node, Op, building
from graphrt.passes.cut import cut
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt.runtime.adjusting import NotAdjustable
from graphrt.tensor import Array, Constant, Input, Tensor

log = logging.getLogger("graphrt")

_BUILT_IN_BACKENDS = ("numba", "numpy", "opencl", "onnxruntime")

Thresholds: TypeAlias = Mapping[str, float]
"""Those of `conf` and `iou` that a call gives."""


class Binding(NamedTuple):
    """What a threshold sets: an attribute of the node `name`, or else the constant `name`."""

    threshold: str
    name: str
    attribute: str | None
    is_adjustable: bool = True
    """If not, the attribute stays a plain number, and each value gets a plan."""

    @property
    def key(self) -> str:
        return f"{self.name}.{self.attribute}"

    def marked(self, value: float) -> float:
        return Adjustable.named(self.key, value) if self.is_adjustable else value


class Bindings:
    """What `conf` and `iou` set in a graph that has its parameters' values already."""

    def __init__(self, parameters: Parameters, graph: Graph) -> None:
        self._declared = parameters._declared
        self._place = parameters._place
        self._ops: dict[str, Op] = {name: node.op for node, name in graph.node_names.items()}
        self._all = [
            Binding(threshold, name, attribute)
            for threshold in ("conf", "iou")
            for name, attribute in parameters._targets.get(threshold, ())
            if name in (self._ops if attribute else graph.tensors)
        ]

    def for_backends(self, backends: Iterable[Backend]) -> list[Binding]:
        """A plug-in has not promised to only copy a threshold: it may refuse some values, or compute with them."""
        plug_ins = [backend for backend in backends if backend.name.partition(":")[0] not in _BUILT_IN_BACKENDS]
        theirs = {name for name, op in self._ops.items() if any(type(op) in each.functions for each in plug_ins)}
        return [binding._replace(is_adjustable=binding.name not in theirs) for binding in self._all]

    def checked(self, **given: object) -> Thresholds:
        """With the errors and warnings that a new detector would give."""
        return {name: self._checked(name, value) for name, value in given.items() if value is not None}

    def _checked(self, name: str, value: object) -> float:
        if name not in self._declared:
            raise GraphError(unknown("parameter", name, self._declared), self._place)
        parameter = self._declared[name]
        try:
            for binding in self._all:
                if binding.threshold == name and binding.attribute:
                    self._ops[binding.name].replace(**{binding.attribute: value})
            number = as_threshold(value)
        except Error as error:
            raise GraphError(f"parameter {name!r}: {error.message}", parameter.place) from None
        assert number is not None
        if not (parameter.sets or parameter.acts_outside):
            log.warning("%s has no effect on this model", name)
        elif name == "conf" and number > 1:
            log.warning("conf is %g, but a score is usually at most 1; for a percentage, divide by 100", number)
        return number


def with_values(description: Description, values: Mapping[str, object]) -> tuple[Description, Bindings]:
    """With only what leads to the results in its graph, and no parameters left to set; and where they went."""
    rows = description.rows_at(values.get("conf"))
    declared = dict(description.parameters)
    if rows.threshold is not None:
        declared.setdefault("conf", Parameter(sets=[], acts_outside=True))
    parameters = Parameters(declared, description.graph, description.place)
    with building(rows.places.get("detections")):
        graph = parameters.apply(without_missing(cut(description.graph, outputs=rows.tensors())), values)
    return replace(description, graph=graph, detections=rows, parameters={}), Bindings(parameters, graph)


class Network:
    """A compiled graph whose runs may each have their own thresholds."""

    def __init__(
        self, graph: Graph, bindings: list[Binding], compile: Callable[[Graph], Model], own: Thresholds | None = None
    ) -> None:
        """`own` stand in for the values in the graph."""
        self._graph = graph
        self._bindings = bindings
        self._compile = compile
        self._own = own or {}
        self._substitutes: dict[frozenset[str], Network] = {}
        constants = [graph.tensors[binding.name] for binding in bindings if binding.attribute is None]
        inputs: dict[Tensor, Tensor] = {x: Input(graph.tensor_names[x], x.shape, x.dtype) for x in constants}
        self._constants = {graph.tensor_names[x]: np.asarray(x.value) for x in constants}
        self.model = compile(rewrite(graph, self._with_adjustables, inputs, resizes=True))

    def _with_adjustables(self, node: Node, read_once: ReadOnce) -> Replacement:
        changes: dict[str, float] = {}
        for binding in self._bindings:
            if binding.attribute and binding.name == node.name:
                value = self._own.get(binding.threshold, _real_value(node, binding.attribute))
                if value is not None:
                    changes[binding.attribute] = binding.marked(value)
        if not changes:
            return None
        inputs = [None if role in changes else tensor for role, tensor in zip(node.roles, node.inputs)]
        return Node(node.op.replace(**changes), inputs, node.site).outputs

    def run(self, inputs: Mapping[str, Array], thresholds: Thresholds) -> dict[str, Array]:
        if not thresholds:
            return self.model.run({**inputs, **self._constants})
        names = frozenset(thresholds)
        try:
            return self._substitutes.get(names, self)._run_adjusted(inputs, thresholds)
        except NotAdjustable:
            # The rare plan with no number to exchange. One that is made with a number usually serves later values too.
            substitute = self._substitutes[names] = Network(self._graph, self._bindings, self._compile, thresholds)
            return substitute._run_adjusted(inputs, thresholds)

    def _run_adjusted(self, inputs: Mapping[str, Array], thresholds: Thresholds) -> dict[str, Array]:
        constants = dict(self._constants)
        attributes = {}
        for binding in self._bindings:
            if binding.threshold not in thresholds:
                continue
            value = thresholds[binding.threshold]
            if binding.attribute is None:
                usual = constants[binding.name]
                constants[binding.name] = np.full_like(usual, Constant(value, usual.dtype).value)
            elif value != self._own.get(binding.threshold):
                attributes[binding.key] = value
        return self.model._run_adjusted({**inputs, **constants}, attributes)


def _real_value(node: Node, attribute: str) -> float | None:
    """An input of the attribute's name overrides it, as in NonMaxSuppression."""
    value = getattr(node.op, attribute)
    if (overriding := node.input(attribute)) is not None:
        value = None if overriding.value is None else overriding.value.item()
    return value if isinstance(value, float) else None

"""Builds a graph from the sections `inputs`, `constants`, `nodes` and `outputs`, of a file or of an If's branch."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from graphrt import limits
from graphrt.backend.registry import find_op
from graphrt.errors import GraphError, unknown
from graphrt.formats.ordering import sorted_by_need
from graphrt.formats.unsupported import refuse_missing
from graphrt.formats.yaml_document import Section
from graphrt.graph import Graph
from graphrt.op import Node, Site, building
from graphrt.tensor import Array, Constant, Input, Tensor

GRAPH_SECTIONS = ("inputs", "constants", "nodes", "outputs")


class GraphBuilder:
    """Call `add_network` if there is one, `read_declarations`, `add_stored` if there are weights, and `build`."""

    def __init__(self, document: Section) -> None:
        self._document = document
        self._network: Graph | None = None
        self._specs: list[_NodeSpec] = []
        self._tensors: dict[str, Tensor] = {}
        self._defined_at: dict[str, str] = {}
        self._stored: Mapping[str, Array] = {}

    def add_network(self, network: Graph, place: str) -> None:
        self._network = network
        for name, tensor in (network.inputs | network.tensors).items():
            self._define(name, tensor, place)

    def read_declarations(self) -> None:
        self._read_inputs()
        self._read_constants()
        self._read_node_specs()

    def undefined_names(self) -> set[str]:
        """What the nodes read and nothing has defined, so that it must come from a weights file."""
        return {name for spec in self._specs for name in spec.inputs if name and name not in self._defined_at}

    def add_stored(self, arrays: Mapping[str, Array], path: Path) -> None:
        for name in arrays:
            if name in self._defined_at:
                raise GraphError(f"the tensor {name!r} is also defined in {path}", self._defined_at[name])
        self._stored = arrays

    def build(self) -> Graph:
        for spec in _in_order(self._specs):
            self._add_node(spec)
        if self._network and "outputs" not in self._document:
            outputs = self._network.outputs
        else:
            outputs = self._read_outputs()
        inputs = [tensor for tensor in self._tensors.values() if isinstance(tensor, Input)]
        return Graph(outputs, inputs=inputs, keep=self._tensors.values())

    def _define(self, name: str, tensor: Tensor, place: str) -> None:
        if name in self._tensors:
            raise GraphError(f"the tensor {name!r} is already defined at {self._defined_at[name]}", place)
        self._tensors[name] = tensor
        self._defined_at[name] = place

    def _tensor(self, name: str) -> Tensor:
        if name not in self._tensors and name in self._stored:
            self._tensors[name] = Constant(self._stored[name], self._stored[name].dtype, name=name)
        if name not in self._tensors:
            raise GraphError(unknown("tensor", name, [*self._defined_at, *self._stored]))
        return self._tensors[name]

    def _read_inputs(self) -> None:
        section = self._document.section("inputs")
        for name in section:
            spec = section.section(name, required=True)
            spec.allow("shape", "dtype", "default")
            with building(section.place(name)):
                dtype = spec.take("dtype", str, "float32")
                default = spec.take("default", list, None)
                self._define(name, Input(name, spec.take("shape", list), dtype, default=default), section.place(name))

    def _read_constants(self) -> None:
        section = self._document.section("constants")
        for name, spec in section.items():
            with building(section.place(name)):
                self._define(name, _read_constant(name, spec), section.place(name))

    def _read_node_specs(self) -> None:
        sections = self._document.take("nodes", list, [])
        limits.check("nodes", len(sections), "the graph has {} nodes", self._document.place("nodes"))
        named_at: dict[str, str | None] = {}
        for section in sections:
            if not isinstance(section, Section):
                raise GraphError(f"a node is {section!r:.60}, expected a mapping", self._document.place("nodes"))
            spec = _NodeSpec(section)
            origin, node_name = spec.site
            if node_name in named_at:
                raise GraphError(f"the node name {node_name!r} is already used at {named_at[node_name]}", origin)
            if node_name:
                named_at[node_name] = origin
            for name in spec.outputs:
                if name in self._defined_at:
                    raise GraphError(f"the tensor {name!r} is already defined at {self._defined_at[name]}", spec.place)
                if name is not None:
                    self._defined_at[name] = section.place()
            self._specs.append(spec)

    def _add_node(self, spec: "_NodeSpec") -> None:
        with building(*spec.site):
            attributes = dict(spec.section.section("attrs"))
            for key, attribute in spec.op.declared().items():
                if attribute.kind is Graph and isinstance(attributes.get(key), Section):
                    attributes[key] = _read_inner_graph(attributes[key])
            op = spec.op(**attributes)
            try:
                inputs = [None if name is None else self._tensor(name) for name in spec.inputs]
            except GraphError as error:
                raise error.at(spec.place) from None
            refuse_missing(inputs)
            node = Node(op, inputs, spec.site)
        if len(spec.outputs) > len(node.outputs):
            fields = ", ".join(node.output_fields)
            message = f"names {len(spec.outputs)} outputs, but the op has {len(node.outputs)}"
            raise GraphError(f"{message} ({fields})" if fields else message, spec.place)
        for name, tensor in zip(spec.outputs, node.outputs):
            if name is not None:
                self._tensors[name] = tensor.named(name)
        # A constant that took the dtype this node needs stands for its name from here on.
        for before, after in zip(inputs, node.inputs):
            if before is not after and after is not None and after.name:
                self._tensors[after.name] = after

    def _read_outputs(self) -> dict[str, Tensor]:
        document = self._document
        with building(document.place("outputs")):
            if isinstance(document.get("outputs"), Section):
                return {name: self._tensor(str(source)) for name, source in document["outputs"].items()}
            names = document.names("outputs")
            if not names or len(set(names)) < len(names):
                raise GraphError(f"'outputs' is {names}, expected one or more different names")
            return {name: self._tensor(name) for name in names}


class _NodeSpec:
    """A node as it is written, with its tensors still as names."""

    def __init__(self, section: Section) -> None:
        section.allow("op", "name", "inputs", "outputs", "attrs")
        self.section = section
        name = section.get("name")
        self.site = Site(section.place(), str(name) if type(name) is int else section.take("name", str, None))
        with building(*self.site):
            self.op = find_op(section.take("op", str))
        self.place = self.site.describe(self.op.__name__)
        self.inputs: list[str | None] = section.names("inputs", [], gaps=True)
        self.outputs: list[str | None] = section.names("outputs", gaps=True)
        if not any(self.outputs):
            raise GraphError("'outputs' names no tensor", self.place)


def _read_inner_graph(section: Section) -> Graph:
    section.allow(*GRAPH_SECTIONS)
    builder = GraphBuilder(section)
    builder.read_declarations()
    return builder.build()


def _read_constant(name: str, spec: object) -> Constant:
    if not isinstance(spec, Section):
        return Constant(spec, name=name)  # type: ignore[arg-type]
    spec.allow("value", "dtype", "shape")
    constant = Constant(spec.take("value", object), spec.take("dtype", str, None), name=name)
    if "shape" not in spec:
        return constant
    shape = spec.take("shape", list)
    try:
        return Constant(np.reshape(constant.value, shape), constant.dtype, name=name)
    except (ValueError, TypeError):
        raise GraphError(f"the constant's {constant.value.size} values do not fill the shape {shape}") from None


def _in_order(specs: Sequence[_NodeSpec]) -> Sequence[_NodeSpec]:
    producers = {name: at for at, spec in enumerate(specs) for name in spec.outputs if name}
    edges = [(producers[name], at) for at, spec in enumerate(specs) for name in spec.inputs if name in producers]
    return sorted_by_need(specs, edges, _cycle_error)


def _cycle_error(cycle: Sequence[_NodeSpec]) -> GraphError:
    steps = [f"{spec.site.name or spec.outputs[0]} (line {spec.section.line})" for spec in cycle]
    return GraphError(f"the nodes form a cycle: {' -> '.join(steps)}", cycle[0].place)

"""A graph: named outputs and the nodes behind them. It knows nothing of layout, devices or memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from operator import attrgetter
from os import PathLike
from typing import Any, TypeVar, cast

from graphrt import limits
from graphrt.errors import GraphError, unknown
from graphrt.lazy import cached_attribute
from graphrt.op import Node
from graphrt.tensor import Condition, Constant, Input, Tensor, frozen

_Named = TypeVar("_Named", Node, Tensor)


class Graph:
    """The nodes that lead to `outputs`. It never changes: a pass builds a new one.

    `inputs` fixes the order of the inputs and may list unused ones. `keep` holds on to tensors that no output needs,
    so that they are saved and can be chosen as outputs later.
    """

    def __init__(self, outputs: Mapping[str, Tensor], *, inputs: Iterable[Input] = (), keep: Iterable[Tensor] = ()):
        self.outputs = _checked_outputs(outputs)
        kept = _checked_tensors(keep, "keep")
        self.has_kept_tensors = bool(kept)
        ends = [*self.outputs.values(), *kept]
        self.nodes = _nodes_behind(ends)
        """In an order in which they can run."""
        limits.check("nodes", len(self.nodes), "the graph has {} nodes")
        self._operands = [tensor for node in self.nodes for tensor in node.inputs if tensor is not None]
        used = dict.fromkeys([*_checked_tensors(inputs, "inputs"), *self._operands, *ends])
        for tensor in used:
            if type(tensor) is Condition:  # The user's code is done with it, and ours must be able to ask `if tensor:`.
                tensor.__class__ = Tensor  # type: ignore[assignment]
        sources = [tensor for tensor in used if tensor.node is None]
        self.constants = tuple(tensor for tensor in sources if isinstance(tensor, Constant))
        self.inputs = _inputs_among(sources)

    @cached_attribute
    def tensor_names(self) -> dict[Tensor, str]:
        """A unique name for every tensor: its own where it has one that is free."""
        names: dict[Tensor, str] = {tensor: name for name, tensor in self.inputs.items()}
        for name, tensor in self.outputs.items():
            if name not in self.inputs and tensor.name in (None, name):
                names.setdefault(tensor, name)
        fallbacks: dict[Tensor, str] = dict.fromkeys(self.constants, "constant")
        for node in self.nodes:
            fields = node.output_fields
            for position, tensor in enumerate(node.outputs):
                fallbacks[tensor] = f"{node.name}.{fields[position]}" if fields else node.name
        wishes = {tensor: tensor.name for tensor in fallbacks}
        return _unique_names(names, wishes, fallbacks)

    @cached_attribute
    def node_names(self) -> dict[Node, str]:
        """A unique name for every node, in order; one without its own is called after its first output."""
        own_names = {node.site.name for node in self.nodes} - {None, ""}
        if len(own_names) == len(self.nodes):  # As after any pass.
            return {node: node.name for node in self.nodes}
        fallbacks = {node: self.tensor_names[node.outputs[0]] for node in self.nodes}
        names = _unique_names({}, {node: node.site.name for node in self.nodes}, fallbacks)
        return {node: names[node] for node in self.nodes}

    @cached_attribute
    def tensors(self) -> dict[str, Tensor]:
        """By name. A tensor that is an output under another name than its own is here under both."""
        return {name: tensor for tensor, name in self.tensor_names.items()} | self.outputs

    @cached_attribute
    def is_uniquely_named(self) -> bool:
        """Whether the names of the nodes and of their outputs are already the unique ones."""
        nodes_are = all(node.site.name == name for node, name in self.node_names.items())
        return nodes_are and all(tensor.name == name for tensor, name in self.tensor_names.items() if tensor.node)

    @cached_attribute
    def read_counts(self) -> Counter[Tensor]:
        """How often each tensor is read. Being an output counts."""
        return Counter([*self.outputs.values(), *self._operands])

    def tensor(self, name: str) -> Tensor:
        if name not in self.tensors:
            raise GraphError(unknown("tensor", name, self.tensors))
        return self.tensors[name]

    def save(self, path: str | PathLike[str]) -> None:
        """Write a .yaml graph file, with large constants in a .safetensors file beside it; or an .onnx file."""
        from graphrt.formats.saving import save

        save(self, path)

    def to_onnx(self) -> bytes:
        """What `save` would write to an .onnx file."""
        from graphrt.formats.onnx.writer import serialised

        return serialised(self)

    def _contents(self) -> tuple[Any, ...]:
        """All that equality looks at, with tensors by name."""
        names = self.tensor_names
        inputs = {name: (tensor.shape, tensor.dtype, tensor.default) for name, tensor in self.inputs.items()}
        constants = {names[tensor]: (tensor.shape, tensor.dtype, tensor.value.tobytes()) for tensor in self.constants}
        nodes = {}
        for node, name in self.node_names.items():
            read = [None if tensor is None else names[tensor] for tensor in node.inputs]
            nodes[name] = node.op, read, [names[tensor] for tensor in node.outputs]
        outputs = [(name, names[tensor]) for name, tensor in self.outputs.items()]
        return inputs, constants, nodes, outputs

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and (self is other or self._contents() == other._contents())

    def __reduce__(self) -> tuple[object, ...]:
        """As a flat list with tensors by number, since following the edges would overflow the stack."""
        sources = [*self.inputs.values(), *self.constants]
        computed = [tensor for node in self.nodes for tensor in node.outputs]
        numbers = {tensor: at for at, tensor in enumerate([*sources, *computed])}
        nodes = []
        for node in self.nodes:
            read = [None if tensor is None else numbers[tensor] for tensor in node.inputs]
            nodes.append((node.op, read, node.site, [tensor.name for tensor in node.outputs]))
        outputs = {name: numbers[tensor] for name, tensor in self.outputs.items()}
        return _unpickled, (sources, nodes, outputs)

    def __hash__(self) -> int:
        return self._hash

    @cached_attribute
    def _hash(self) -> int:
        """It must tell a file's many branches apart, or a cache of them compares each with all the others."""
        _, constants, nodes, outputs = self._contents()
        return hash((frozenset(constants.items()), frozenset(nodes), *outputs))

    def __repr__(self) -> str:
        return f"<Graph of {len(self.nodes)} nodes: {self.inputs} -> {self.outputs}>"


def _checked_outputs(outputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    if not isinstance(outputs, Mapping) or not outputs:
        raise GraphError("a graph needs its outputs as a non-empty mapping from name to tensor")
    for name, tensor in outputs.items():
        if not isinstance(name, str) or not isinstance(tensor, Tensor):
            hint = "; this op has several outputs, so choose one" if isinstance(tensor, tuple) else ""
            raise GraphError(f"output {name!r} is a {type(tensor).__name__}, expected a named tensor{hint}")
    return dict(outputs)


def _checked_tensors(given: Iterable[Tensor], argument: str) -> list[Tensor]:
    if not isinstance(given, Iterable):
        raise GraphError(f"{argument!r} is {given!r:.60}, expected a list of tensors")
    tensors = list(given)
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise GraphError(f"{argument!r} holds {tensor!r:.60}, expected a list of tensors")
    return tensors


def _inputs_among(sources: Iterable[Tensor]) -> dict[str, Input]:
    """`sources` are the tensors that no node computes."""
    inputs: dict[str, Input] = {}
    for tensor in sources:
        if isinstance(tensor, Input):
            if inputs.setdefault(tensor.name, tensor) is not tensor:
                raise GraphError(f"two different inputs are named {tensor.name!r}")
        elif not isinstance(tensor, Constant):
            raise GraphError(f"the tensor {tensor} is no Input, no Constant and no node's output")
    return inputs


def _unpickled(tensors: list[Tensor], nodes: list[Any], outputs: dict[str, int]) -> Graph:
    """`tensors` starts as the inputs and then the constants, and gains each node's outputs."""
    inputs = [tensor for tensor in tensors if isinstance(tensor, Input)]
    for constant in tensors[len(inputs) :]:
        frozen(cast(Constant, constant).value)
    for op, numbers, site, names in nodes:
        node = Node(op, [None if at is None else tensors[at] for at in numbers], site)
        for tensor, name in zip(node.outputs, names):
            tensor.name = name
            tensors.append(tensor)
    return Graph({name: tensors[at] for name, at in outputs.items()}, inputs=inputs, keep=tensors)


def _nodes_behind(tensors: Iterable[Tensor]) -> tuple[Node, ...]:
    found: set[Node] = set()
    pending: list[Tensor | None] = list(tensors)
    while pending:
        tensor = pending.pop()
        if tensor is not None and (node := tensor.node) is not None and node not in found:
            found.add(node)
            pending += node.inputs
    return tuple(sorted(found, key=attrgetter("serial")))


def _unique_names(
    names: dict[_Named, str], wishes: Mapping[_Named, str | None], fallbacks: Mapping[_Named, str]
) -> dict[_Named, str]:
    """Add a name for each thing in `fallbacks` to `names`, which has those that are settled.

    A thing gets the name that it wishes for, if that is free. The rest get their wish or else their fallback, with a
    number if need be: `Relu`, `Relu_2`, `Relu_3`.
    """
    taken = set(names.values())
    for thing, wish in wishes.items():
        if wish and wish not in taken and thing not in names:
            names[thing] = wish
            taken.add(wish)
    last_number: dict[str, int] = {}
    for thing, fallback in fallbacks.items():
        if thing not in names:
            name = stem = wishes[thing] or fallback
            while name in taken:
                last_number[stem] = last_number.get(stem, 1) + 1
                name = f"{stem}_{last_number[stem]}"
            names[thing] = name
            taken.add(name)
    return names

"""Gives each tensor a memory space, and puts in the copies between spaces.

A node's outputs lie in its backend's space. The graph's inputs and outputs are on the host. With `b` on a device,

    x -> a -> b -> y      becomes      x -> a -> Upload -> b -> Download -> y

A tensor enters a space once, however many nodes read it there. A view, such as Reshape's output, is made anew in each
space that needs it, so that only the tensor that owns the bytes is copied. Constants are the runtime's to upload.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from graphrt.backend.api import Backend
from graphrt.backend.device import MemorySpace
from graphrt.backend.registry import Assignment
from graphrt.graph import Graph
from graphrt.op import Node, Op, Site
from graphrt.tensor import Tensor


class Transfer(Op, private=True):
    def infer(self, x: Tensor) -> Tensor:
        return Tensor(x.shape, x.dtype)


class Upload(Transfer, private=True):
    """From the host to a device."""


class Download(Transfer, private=True):
    """From a device to the host."""


class PlacedGraph(NamedTuple):
    """A graph with its transfers, in which each node has a backend and each tensor a space."""

    graph: Graph
    assignments: Mapping[Node, Assignment]
    spaces: Mapping[Tensor, MemorySpace]
    """Of the tensors that are not on the host."""


def with_transfers(
    graph: Graph, assignments: Mapping[Node, Assignment], is_view: Callable[[Node], bool]
) -> PlacedGraph:
    if all(assignment.backend.memory is None for assignment in assignments.values()):
        return PlacedGraph(graph, assignments, {})
    placer = _Placer(graph, assignments)
    for node in graph.nodes:
        if is_view(node):
            placer.note_view(node)
        else:
            placer.add(node)
    outputs = {name: placer.brought(tensor, None) for name, tensor in graph.outputs.items()}
    return PlacedGraph(Graph(outputs, inputs=graph.inputs.values()), placer.assignments, placer.spaces)


def needs_bytes(node: Node, role: str) -> bool:
    """Whether a device's function gets this input. Of the others, the host knows the shape or the value."""
    return role not in node.op.shape_inputs and role not in node.op.value_inputs


def _space(backend: Backend | None) -> MemorySpace | None:
    return backend.memory if backend else None


class _Placer:
    """Builds the graph again. Where it takes a backend to name a space, None is the host."""

    def __init__(self, graph: Graph, assignments: Mapping[Node, Assignment]) -> None:
        self.assignments: dict[Node, Assignment] = {}
        self.spaces: dict[Tensor, MemorySpace] = {}
        # The rest goes by the old graph's nodes and tensors.
        self._graph = graph
        self._old_assignments = assignments
        self._views: dict[Tensor, Node] = {}
        self._homes: dict[Tensor, Backend | None] = {}
        """Where each computed tensor's bytes are written."""
        self._copies: dict[tuple[Tensor, MemorySpace | None], Tensor] = {(x, None): x for x in graph.inputs.values()}
        """The new tensor for an old one, in each space that has it so far."""

    def note_view(self, node: Node) -> None:
        """It is made only when a reader is met, in that reader's space."""
        source, *parameters = node.operands
        self._views[node.outputs[0]] = node
        self._homes[node.outputs[0]] = self._homes.get(source)
        for parameter in parameters:
            self.brought(parameter, None)  # Now, so that `brought` never recurses far.

    def add(self, node: Node) -> None:
        backend = self._old_assignments[node].backend
        inputs = [
            None if tensor is None else self.brought(tensor, self._place_to_read(node, role, tensor))
            for role, tensor in zip(node.roles, node.inputs)
        ]
        self._rebuild(node, inputs, backend)
        self._homes |= dict.fromkeys(node.outputs, backend)

    def _place_to_read(self, node: Node, role: str, tensor: Tensor) -> Backend | None:
        """A shape can be read wherever the tensor is, and a value that decides a shape only on the host."""
        backend = self._old_assignments[node].backend
        if backend.memory is None or needs_bytes(node, role):
            return backend
        return self._homes.get(tensor) if role in node.op.shape_inputs else None

    def brought(self, tensor: Tensor, backend: Backend | None) -> Tensor:
        """What stands for the tensor in that backend's space."""
        space = _space(backend)
        missing_views = []
        while tensor in self._views and (tensor, space) not in self._copies:
            missing_views.append(self._views[tensor])
            tensor = self._views[tensor].operands[0]
        if tensor.value is None and (tensor, space) not in self._copies:
            self._copies[tensor, space] = self._transferred(tensor, backend)
        result = self._copies.get((tensor, space), tensor)
        for view in reversed(missing_views):
            parameters = [None if x is None else self.brought(x, None) for x in view.inputs[1:]]
            result = self._rebuild(view, [result, *parameters], backend).outputs[0]
        return result

    def _transferred(self, tensor: Tensor, backend: Backend | None) -> Tensor:
        name = self._graph.tensor_names[tensor]
        if backend and backend.memory is not None:
            # From one device to another, a tensor goes through the host.
            node = Node(Upload(), [self.brought(tensor, None)], Site(None, f"{name}:upload"))
            self.spaces[node.outputs[0]] = backend.memory
        else:
            backend = self._homes[tensor]
            assert backend is not None
            node = Node(Download(), [self._copies[tensor, backend.memory]], Site(None, f"{name}:download"))
        self.assignments[node] = Assignment(backend, factory=None, refusals={})
        return node.outputs[0].named(node.name)

    def _rebuild(self, old: Node, inputs: Sequence[Tensor | None], backend: Backend | None) -> Node:
        node = old.with_inputs(inputs, Site(old.site.origin, self._graph.node_names[old]))
        self.assignments[node] = self._old_assignments[old]
        space = _space(backend)
        for before, after in zip(old.outputs, node.outputs):
            self._copies[before, space] = after.named(self._graph.tensor_names[before])
            if space is not None:
                self.spaces[after] = space
        return node

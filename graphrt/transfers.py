"""Gives each tensor a memory space, and puts in the copies between spaces.

A node's outputs lie in its backend's space. The graph's inputs and outputs are on the host. With `b` on a device,

    x -> a -> b -> y      becomes      x -> a -> Upload -> b -> Download -> y

A tensor enters a space once, however many nodes read it there. A view, such as Reshape's output, is made anew in each
space that needs it, so that only the tensor that owns the bytes is copied. Constants are the runtime's to upload.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from graphrt.backend.api import Backend, Factory
from graphrt.backend.device import MemorySpace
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


class Maker(NamedTuple):
    """Who computes a node."""

    backend: Backend
    factory: Factory | None
    """None for a transfer, which the backend's queue does."""


class Placement(NamedTuple):
    graph: Graph
    makers: Mapping[Node, Maker]
    spaces: Mapping[Tensor, MemorySpace]
    """Of the tensors that are not on the host."""


def with_transfers(graph: Graph, makers: Mapping[Node, Maker], is_view: Callable[[Node], bool]) -> Placement:
    if all(maker.backend.memory is None for maker in makers.values()):
        return Placement(graph, makers, {})
    placer = _Placer(graph, makers)
    for node in graph.nodes:
        if is_view(node):
            placer.note_view(node)
        else:
            placer.add(node)
    outputs = {name: placer.brought(tensor, None) for name, tensor in graph.outputs.items()}
    return Placement(Graph(outputs, inputs=graph.inputs.values()), placer.makers, placer.spaces)


def needs_bytes(node: Node, role: str) -> bool:
    """Whether a device's function gets this input. Of the others, the host knows the shape or the value."""
    return role not in node.op.shape_inputs and role not in node.op.value_inputs


def _space(backend: Backend | None) -> MemorySpace | None:
    return backend.memory if backend else None


class _Placer:
    """Builds the graph again. Where it takes a backend to name a space, None is the host."""

    def __init__(self, graph: Graph, makers: Mapping[Node, Maker]) -> None:
        self.makers: dict[Node, Maker] = {}
        self.spaces: dict[Tensor, MemorySpace] = {}
        # The rest goes by the old graph's nodes and tensors.
        self._graph = graph
        self._old_makers = makers
        self._views: dict[Tensor, Node] = {}
        self._homes: dict[Tensor, Backend | None] = {}
        """Where each computed tensor's bytes are written."""
        self._copies: dict[tuple[Tensor, MemorySpace | None], Tensor] = {(x, None): x for x in graph.inputs.values()}

    def note_view(self, node: Node) -> None:
        source, *parameters = node.operands
        self._views[node.outputs[0]] = node
        self._homes[node.outputs[0]] = self._homes.get(source)
        for parameter in parameters:
            self.brought(parameter, None)  # Now, so that `brought` never recurses far.

    def add(self, node: Node) -> None:
        backend = self._old_makers[node].backend
        inputs = [
            None if tensor is None else self.brought(tensor, self._place_to_read(node, role, tensor))
            for role, tensor in zip(node.roles, node.inputs)
        ]
        self._rebuild(node, inputs, backend)
        self._homes |= dict.fromkeys(node.outputs, backend)

    def _place_to_read(self, node: Node, role: str, tensor: Tensor) -> Backend | None:
        backend = self._old_makers[node].backend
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
        self.makers[node] = Maker(backend, None)
        return node.outputs[0].named(node.name)

    def _rebuild(self, old: Node, inputs: Sequence[Tensor | None], backend: Backend | None) -> Node:
        node = old.with_inputs(inputs, Site(old.site.origin, self._graph.node_names[old]))
        self.makers[node] = self._old_makers[old]
        space = _space(backend)
        for before, after in zip(old.outputs, node.outputs):
            self._copies[before, space] = after.named(self._graph.tensor_names[before])
            if space is not None:
                self.spaces[after] = space
        return node

"""The one way to change a graph: build it again node by node, letting a rule substitute as it goes."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from graphrt.errors import GraphError
from graphrt.graph import Graph
from graphrt.op import Node, Site, building
from graphrt.tensor import Input, Tensor, fits

Replacement: TypeAlias = Tensor | Sequence[Tensor] | None
ReadOnce: TypeAlias = Callable[[Tensor], bool]
Rule: TypeAlias = Callable[[Node, ReadOnce], Replacement]
"""Given a node whose inputs are already rewritten, returns tensors to use instead of its outputs, or None.

The second argument tells whether an input has no other reader, so that merging its producer duplicates no work.
"""


def rewrite(
    graph: Graph, rule: Rule | None = None, substitutes: Mapping[Tensor, Tensor] | None = None, *, resizes: bool = False
) -> Graph:
    """The graph with `substitutes` for some tensors and `rule` applied to each node. Dead nodes are dropped.

    A node whose inputs change is inferred and checked anew, so a rule cannot leave the graph inconsistent.
    Its results must have the shapes of those that they replace, unless it `resizes`.
    If nothing changes, the result may be `graph` itself.
    """
    new = dict(substitutes or {})
    first_serial = next(Node._serials)
    old_readers = graph._readers
    readers: dict[Tensor, int] = {}

    def read_once(tensor: Tensor) -> bool:
        return readers.get(tensor) == 1

    is_named = graph._bears_its_names
    with building(None) as place:
        for old, name in graph.node_names.items():
            if old.outputs[0] in new and all(tensor in new for tensor in old.outputs):
                continue
            # Nodes are shared with `graph` up to the first change. All later ones are made again, to keep their order.
            node = old
            if new or not is_named:
                site = old.site if is_named else Site(old.site.origin, name)
                node = old.with_inputs(replaced(old.inputs, new), site)
            place.move_to(node.site)
            result = rule(node, read_once) if rule else None
            outputs = node.outputs if result is None else _checked(node, result, resizes)
            for before, after in zip(old.outputs, outputs):
                if after is not before:
                    after.name = after.name or graph.tensor_names[before]
                    after = new.setdefault(before, after)
                readers[after] = readers.get(after, 0) + old_readers[before]
    if not new and not graph._keeps:
        return graph
    inputs = [new.get(tensor, tensor) for tensor in graph.inputs.values()]
    rewritten = Graph(
        {name: new.get(tensor, tensor) for name, tensor in graph.outputs.items()},
        inputs=[tensor for tensor in inputs if isinstance(tensor, Input)],
    )
    _name_new_nodes(rewritten, first_serial)
    return rewritten


def _checked(node: Node, result: Tensor | Sequence[Tensor], resizes: bool) -> Sequence[Tensor]:
    outputs = (result,) if isinstance(result, Tensor) else result
    for expected, after in zip(node.outputs, outputs, strict=True):
        is_alike = after is expected or resizes or fits(after.shape, expected.shape)
        if not is_alike or after.dtype != expected.dtype:
            raise GraphError(f"a pass replaced {expected} by {after}", node.place)
    return outputs


def _name_new_nodes(graph: Graph, first_serial: int) -> None:
    """A rule's nodes all have the name of the one that they replace. With their own, the next pass can share them."""
    for node, name in graph.node_names.items():
        if node.serial > first_serial:
            if node.site.name != name:
                node.site = Site(node.site.origin, name)
            for tensor in node.outputs:
                tensor.name = graph.tensor_names[tensor]


def replaced(tensors: Sequence[Tensor | None], new: Mapping[Tensor, Tensor]) -> list[Tensor | None]:
    """A node's inputs, with those that are in `new` exchanged."""
    return [None if tensor is None else new.get(tensor, tensor) for tensor in tensors]

"""The one way to change a graph: build it again node by node, letting a rule substitute as it goes."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from graphrt.errors import GraphError
from graphrt.graph import Graph
from graphrt.op import Node, Site, building, next_serial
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
    new = dict(substitutes or {})  # From each old tensor to the one in its place.
    first_serial = next_serial()
    old_read_counts = graph.read_counts
    read_counts: dict[Tensor, int] = {}

    def read_once(tensor: Tensor) -> bool:
        return read_counts.get(tensor) == 1

    is_named = graph.is_uniquely_named
    with building(None) as place:
        for old, name in graph.node_names.items():
            if old.outputs[0] in new and all(tensor in new for tensor in old.outputs):
                continue  # All its outputs have substitutes. The first test only saves time.
            # Nodes are shared with `graph` up to the first change. All later ones are made again, to keep their order.
            node = old
            if new or not is_named:
                site = old.site if is_named else Site(old.site.origin, name)
                node = old.with_inputs(replaced(old.inputs, new), site)
            place.move_to(node.site)  # The rule's nodes and errors belong there.
            result = rule(node, read_once) if rule else None
            outputs = node.outputs if result is None else _checked(node, result, resizes)
            for before, after in zip(old.outputs, outputs):
                if after is not before:
                    after.name = after.name or graph.tensor_names[before]
                    after = new.setdefault(before, after)  # A substitute comes first.
                # A tensor that stands for several old ones has the readers of all.
                read_counts[after] = read_counts.get(after, 0) + old_read_counts[before]
    if not new and not graph.has_kept_tensors:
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
    """A rule's nodes all start with the name of the node that they replace, and here each gets a unique one.

    The next pass can then share them, where it would otherwise have to make them again just to name them.
    """
    for node, name in graph.node_names.items():
        if node.serial > first_serial:
            if node.site.name != name:
                node.site = Site(node.site.origin, name)
            for tensor in node.outputs:
                tensor.name = graph.tensor_names[tensor]


def replaced(tensors: Sequence[Tensor | None], new: Mapping[Tensor, Tensor]) -> list[Tensor | None]:
    """A node's inputs, with those that are in `new` exchanged."""
    return [None if tensor is None else new.get(tensor, tensor) for tensor in tensors]

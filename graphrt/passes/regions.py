"""For a backend that takes whole subgraphs, as a device does: makes each of its regions one node."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from graphrt.dims import Unknown
from graphrt.graph import Graph
from graphrt.op import Node, Op, Site
from graphrt.passes.rewrite import replaced, rewrite
from graphrt.tensor import Input, Tensor


class Region(Op, private=True):
    """Runs `graph`, whose inputs and outputs are the node's, in order. A backend declares a private subclass."""

    graph: Graph

    def infer(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(Tensor(tensor.shape, tensor.dtype) for tensor in self.graph.outputs.values())


def subgraph(nodes: Sequence[Node], outputs: Sequence[Tensor]) -> tuple[Graph, list[Tensor]]:
    """These nodes as a graph, with their constants in it; and the outer tensors that its inputs stand for."""
    made = {tensor for node in nodes for tensor in node.outputs}
    read = dict.fromkeys(tensor for node in nodes for tensor in node.operands)
    outer = [tensor for tensor in read if tensor not in made and tensor.value is None]
    inputs = [
        Input(f"input_{at}", [Unknown() if isinstance(size, Unknown) else size for size in tensor.shape], tensor.dtype)
        for at, tensor in enumerate(outer)
    ]
    inner: dict[Tensor, Tensor] = dict(zip(outer, inputs))
    _copy(nodes, inner)
    return Graph({f"output_{at}": inner[tensor] for at, tensor in enumerate(outputs)}, inputs=inputs), outer


def merge_regions(graph: Graph, is_mine: Callable[[Node], bool], kind: type[Region]) -> Graph:
    """As few regions as can be, such that no path leaves a region and comes back to it."""
    new: dict[Tensor, Tensor] = {}
    for is_region, nodes in _stages(graph, is_mine):
        if not is_region:
            _copy(nodes, new)
            continue
        outputs = _leaving(graph, nodes)
        inner, inputs = subgraph(nodes, outputs)
        name = " .. ".join(dict.fromkeys((nodes[0].name, nodes[-1].name)))
        region = Node(kind(graph=inner), replaced(inputs, new), Site(nodes[0].site.origin, name))
        new.update(zip(outputs, region.outputs))
    for before, after in new.items():
        after.name = before.name
    ends = {name: new.get(tensor, tensor) for name, tensor in graph.outputs.items()}
    return rewrite(Graph(ends, inputs=graph.inputs.values()))


def _stages(graph: Graph, is_mine: Callable[[Node], bool]) -> list[tuple[bool, list[Node]]]:
    """The nodes in groups that can run one after another, each with whether it is a region.

    A node's `exits` is the most times that a path to it has left the backend. A path that leaves and comes back raises
    that number, so the backend's nodes that have the same one can be a region.
    """
    mine = set(filter(is_mine, graph.nodes))
    exits: dict[Node, int] = {}
    stages: dict[tuple[int, bool], list[Node]] = defaultdict(list)
    for node in graph.nodes:
        exits[node] = 0
        for source in (tensor.node for tensor in node.operands if tensor.node):
            leaves_backend = source in mine and node not in mine
            exits[node] = max(exits[node], exits[source] + 1 if leaves_backend else exits[source])
        stages[exits[node], node in mine].append(node)
    return [(is_region, nodes) for (_, is_region), nodes in sorted(stages.items())]


def _copy(nodes: Sequence[Node], new: dict[Tensor, Tensor]) -> None:
    """Make the nodes again on the tensors in `new`, which gains their outputs."""
    for node in nodes:
        new.update(zip(node.outputs, node.with_inputs(replaced(node.inputs, new)).outputs))


def _leaving(graph: Graph, nodes: Collection[Node]) -> list[Tensor]:
    """The nodes' outputs that are needed outside them."""
    inside = set(nodes)
    read_outside = {tensor for node in graph.nodes if node not in inside for tensor in node.operands}
    read_outside.update(graph.outputs.values())
    return [tensor for node in nodes for tensor in node.outputs if tensor in read_outside]

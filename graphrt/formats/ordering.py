"""Puts a file's nodes in an order in which they can be built."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from graphrt.errors import Error

_Node = TypeVar("_Node")


def sorted_by_need(
    nodes: Sequence[_Node], edges: Sequence[tuple[int, int]], cycle_error: Callable[[list[_Node]], Error]
) -> Sequence[_Node]:
    """Each node after those it reads, and otherwise as in the file, which keeps few tensors alive at once.

    An edge is the position of a node and that of one which reads it. `cycle_error` is given the nodes of a cycle,
    with the first again at the end.
    """
    if all(source < reader for source, reader in edges):
        return nodes
    import networkx

    dependencies: networkx.DiGraph[int] = networkx.DiGraph(edges)
    dependencies.add_nodes_from(range(len(nodes)))
    try:
        return [nodes[at] for at in networkx.lexicographical_topological_sort(dependencies)]
    except networkx.NetworkXUnfeasible:
        cycle = [nodes[source] for source, *_ in networkx.find_cycle(dependencies)]
        raise cycle_error([*cycle, cycle[0]]) from None

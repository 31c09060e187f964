"""A file's graphs as lists of nodes that still refer to tensors by name, and the order in which to build them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from graphrt.errors import GraphError
from graphrt.formats.calls import Build
from graphrt.formats.onnx.sequences import SequenceOperator
from graphrt.formats.ordering import sorted_by_need
from graphrt.formats.unsupported import Causes
from graphrt.tensor import Constant


class Body(NamedTuple):
    """The main graph, a branch of an If, a Loop's body, or a function."""

    nodes: Sequence[FileNode]
    outputs: Sequence[str]
    constants: Sequence[Constant] = ()
    parameters: Sequence[str] = ()
    """The names of the inputs of a function or a Loop's body."""

    def outer_names(self) -> set[str]:
        """What it reads and does not define, and so takes from the graphs around it."""
        read = set(self.outputs)
        defined = {str(constant.name) for constant in self.constants} | set(self.parameters)
        for node in self.nodes:
            read.update(node.needs())
            defined.update(node.outputs)
        return read - defined


class Branches(NamedTuple):
    then_branch: Body
    else_branch: Body


class LoopBody(NamedTuple):
    body: Body
    iteration_rank: int
    condition_rank: int
    """The body may declare its first two inputs as scalars or as vectors of one element."""


Action: TypeAlias = Build | SequenceOperator | Body | Branches | LoopBody | Causes
"""What a node does: an operator, a function, an If or a Loop. Or else why it cannot be read."""


class FileNode(NamedTuple):
    """An empty name among the inputs or outputs stands for an optional one that is left out."""

    name: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    action: Action

    def needs(self) -> list[str]:
        """The tensors that must exist before this node is built."""
        names = [name for name in self.inputs if name]
        if isinstance(self.action, Branches):
            for branch in self.action:
                names += sorted(branch.outer_names())
        elif isinstance(self.action, LoopBody):
            names += sorted(self.action.body.outer_names())
        return names


def in_order(nodes: Sequence[FileNode]) -> Sequence[FileNode]:
    """Each node after those it reads, and otherwise as in the file.

    ONNX asks for this order, but onnxruntime does not, and its float16 converter lists the input's Cast last.
    """
    writers: dict[str, int] = {}
    for at, node in enumerate(nodes):
        for name in filter(None, node.outputs):
            if name in writers:
                raise GraphError(f"nodes {nodes[writers[name]].name!r} and {node.name!r} both write {name!r}")
            writers[name] = at
    edges = [(writers[name], at) for at, node in enumerate(nodes) for name in node.needs() if name in writers]
    return sorted_by_need(nodes, edges, _cycle_error)


def _cycle_error(cycle: Sequence[FileNode]) -> GraphError:
    return GraphError(f"the nodes form a cycle: {' -> '.join(repr(node.name) for node in cycle)}")

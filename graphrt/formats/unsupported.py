"""What a file uses and graphrt lacks. One error lists it all, and only if the chosen outputs need it.

A reader does not stop at a node that it cannot build. It gives the node's outputs `stand_ins`, and does the same for
every node that reads a tensor that `is_missing`. The graph thus has all the file's names, and can be cut as usual.
Whoever hands a graph on to a user then passes it through `without_missing`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from graphrt.errors import GraphError
from graphrt.graph import Graph
from graphrt.op import Op
from graphrt.tensor import Constant, Tensor


class NotSupported(GraphError):
    """A valid use of an operator that graphrt lacks. The message is a phrase, which the reader puts after its name."""


class Unsupported:
    """Gathers the lines of the error."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._places: dict[str, list[str]] = {}

    def add(self, what: str, where: str) -> None:
        self._places.setdefault(what, []).append(where)

    def raise_if_any(self) -> None:
        if not self._places:
            return
        message = "uses what graphrt does not support:"
        for what, places in self._places.items():
            more = f" and {len(places) - 3} more" if len(places) > 3 else ""
            message += f"\n  {what}: {', '.join(places[:3])}{more}"
        raise GraphError(message, str(self._path))


class Lack(NamedTuple):
    """One entry of that list, such as `Lack(path, "operator Det", "'node_7'")`."""

    path: Path
    what: str
    where: str


@dataclass(frozen=True, eq=False)
class Causes:
    """Why a node was not built. With neither, it only reads a tensor that is missing."""

    lacks: Sequence[Lack] = ()
    error: GraphError | None = None


class _Missing(Op):
    """Stands for a node that was not built. The shapes and dtypes of its outputs mean nothing."""

    causes: Causes
    output_count: int

    def infer(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(Tensor(()) for _ in range(self.output_count))


def stand_ins(
    inputs: Iterable[Tensor | None], count: int, lacks: Sequence[Lack] = (), error: GraphError | None = None
) -> Sequence[Tensor]:
    """`count` outputs for a node that has `lacks`, or met an `error` when it was built, or has a missing input."""
    operands = [tensor for tensor in inputs if tensor is not None]
    op = _Missing(causes=Causes(lacks, error), output_count=max(count, 1))
    return op(*operands or [Constant(0)])  # A node has at least one input and one output.


def is_missing(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor.node is not None and isinstance(tensor.node.op, _Missing)


def without_missing(graph: Graph) -> Graph:
    """The graph with no stand-ins, or the error that says why its outputs cannot be computed."""
    refuse_missing(graph.outputs.values())
    if not any(isinstance(node.op, _Missing) for node in graph.nodes):
        return graph
    computed = [tensor for tensor in graph.tensor_names if not is_missing(tensor)]
    return Graph(graph.outputs, inputs=graph.inputs.values(), keep=computed)


def refuse_missing(tensors: Iterable[Tensor | None]) -> None:
    """If any of these is missing, raises the error that says why."""
    missing = [tensor for tensor in tensors if tensor is not None and is_missing(tensor)]
    if not missing:
        return
    causes = causes_behind(missing)
    if causes.lacks:
        listing = Unsupported(causes.lacks[0].path)
        for lack in causes.lacks:
            listing.add(lack.what, lack.where)
        listing.raise_if_any()
    raise causes.error or GraphError(
        "a tensor that was chosen as an input follows a node that is not supported, so it has no shape"
    )


def causes_behind(tensors: Iterable[Tensor]) -> Causes:
    """All the lacks, and the first error, because of which some of these tensors are missing."""
    found: dict[int, Causes] = {}
    pending = list(tensors)
    while pending:
        node = pending.pop().node
        if node and isinstance(node.op, _Missing) and node.serial not in found:
            found[node.serial] = node.op.causes
            pending += node.operands
    in_order = [found[serial] for serial in sorted(found)]
    lacks = dict.fromkeys(lack for causes in in_order for lack in causes.lacks)
    return Causes(list(lacks), next((causes.error for causes in in_order if causes.error), None))

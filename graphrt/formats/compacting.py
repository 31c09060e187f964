"""Makes a graph's files smaller. In a slim 8-bit network, names and lists of tensors are a fifth of the bytes."""

from collections.abc import Collection, Iterator
from itertools import count

from graphrt.graph import Graph
from graphrt.passes.rewrite import rewrite
from graphrt.tensor import Constant, Tensor


def compacted(graph: Graph, named: Collection[str] = ()) -> Graph:
    """Only what the outputs need, with equal constants shared and given short names.

    Constants that are outputs, or are `named` elsewhere in the file, stay as they are.
    """
    untouched = {*graph.outputs.values(), *(graph.tensors[name] for name in named if name in graph.tensors)}
    return rewrite(graph, substitutes=_shared_constants(Graph(graph.outputs), untouched, taken=graph.tensors))


def _shared_constants(graph: Graph, untouched: Collection[Tensor], taken: Collection[str]) -> dict[Tensor, Tensor]:
    """Each is called after its role in the first node that reads it: `b12` for a bias, `s13` for a scale."""
    numbers = count(1)
    by_content: dict[object, Tensor] = {}
    substitutes: dict[Tensor, Tensor] = {}
    for node in graph.nodes:
        for role, tensor in zip(node.roles, node.inputs):
            if not isinstance(tensor, Constant) or tensor in untouched or tensor in substitutes:
                continue
            content = tensor.dtype, tensor.shape, tensor.value.tobytes()
            if content not in by_content:
                by_content[content] = Constant(tensor.value, tensor.dtype, name=_free_name(role[0], numbers, taken))
            substitutes[tensor] = by_content[content]
    return substitutes


def _free_name(letter: str, numbers: Iterator[int], taken: Collection[str]) -> str:
    return next(name for number in numbers if (name := f"{letter}{number}") not in taken)

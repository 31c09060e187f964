"""Keeps the part of a graph between named tensors."""

import re
from collections.abc import Sequence

from graphrt.errors import GraphError
from graphrt.graph import Graph
from graphrt.passes.rewrite import rewrite
from graphrt.tensor import Input, Tensor


def cut(graph: Graph, inputs: Sequence[str] | None = None, outputs: Sequence[str] | None = None) -> Graph:
    """The nodes that lead to `outputs`, with the tensors named in `inputs` given by the caller."""
    if inputs is None and outputs is None:
        return graph
    starts = {name: graph.tensor(name) for name in _names(inputs or ())}
    ends = graph.outputs if outputs is None else {name: graph.tensor(name) for name in _names(outputs)}
    defaults = _default_shapes(graph, starts)
    substitutes: dict[Tensor, Tensor] = {
        tensor: _as_input(name, tensor, defaults.get(name))
        for name, tensor in starts.items()
        if not isinstance(tensor, Input)
    }
    kept = rewrite(Graph(ends, inputs=graph.inputs.values()), substitutes=substitutes)
    if inputs is None:
        return kept  # Inputs that are no longer needed may still be given.
    needed = Graph(kept.outputs).inputs
    for name in starts:
        if name not in needed:
            raise GraphError(f"tensor {name!r} was chosen as an input, but none of {', '.join(ends)} depends on it")
    return Graph(kept.outputs, inputs=[needed[name] for name in (*starts, *graph.inputs) if name in needed])


def _names(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _as_input(name: str, tensor: Tensor, default: Tensor | None) -> Input:
    stem = re.sub(r"\W|^(?=\d)", "_", name)
    shape = [dim if isinstance(dim, int) else dim.name or f"{stem}_{axis}" for axis, dim in enumerate(tensor.shape)]
    has_default = default is not None and default.is_static and not tensor.is_static
    return Input(name, shape, tensor.dtype, default=default.sizes if default and has_default else None)


def _default_shapes(graph: Graph, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """What `tensors` become when the graph's inputs have their default shapes."""
    if not tensors:
        return {}
    sized = {x: Input(name, x.default, x.dtype) for name, x in graph.inputs.items() if x.default is not None}
    return rewrite(Graph(tensors), substitutes=dict(sized.items())).outputs

"""Narrows a graph: to the part between named tensors, or to fixed input shapes."""

from collections.abc import Mapping, Sequence

from graphrt.dims import as_identifier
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
    defaults = _default_shapes(starts)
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


def with_shapes(graph: Graph, shapes: Mapping[str, Sequence[int]]) -> Graph:
    """The graph for inputs of these fixed shapes."""
    sized: dict[Tensor, Tensor] = {}
    for name, shape in shapes.items():
        declared = graph.inputs[name]
        sized[declared] = Input(name, list(shape), declared.dtype)
    return rewrite(graph, substitutes=sized)


def _names(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _as_input(name: str, tensor: Tensor, default: Tensor | None) -> Input:
    stem = as_identifier(name)
    shape = [dim if isinstance(dim, int) else dim.name or f"{stem}_{axis}" for axis, dim in enumerate(tensor.shape)]
    if default is not None and default.is_static and not tensor.is_static:
        return Input(name, shape, tensor.dtype, default=default.sizes)
    return Input(name, shape, tensor.dtype)


def _default_shapes(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """What `tensors` become when the graph's inputs have their default shapes."""
    if not tensors:
        return {}
    whole = Graph(tensors)
    return with_shapes(whole, {name: x.default for name, x in whole.inputs.items() if x.default is not None}).outputs

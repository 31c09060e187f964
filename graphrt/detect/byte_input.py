"""Lets a picture become a quantised network's bytes as it is prepared, with no floats in between."""

from graphrt.formats.edge_grids import Grid
from graphrt.graph import Graph
from graphrt.passes.rewrite import rewrite
from graphrt.tensor import Input


def taking_bytes(graph: Graph, name: str, grid: Grid) -> Graph:
    """The same results from an input that is on the grid already, since quantising it again changes nothing."""
    floats = graph.inputs[name]
    in_bytes = Input(name, floats.shape, grid.dtype, default=floats.default)
    changed = rewrite(graph, substitutes={floats: grid.dequantize(in_bytes)})
    return Graph(changed.outputs, inputs=[in_bytes if x is floats else x for x in graph.inputs.values()])

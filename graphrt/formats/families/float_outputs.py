"""Nodes that make a network's outputs what decoders read: floats, with a map's channels first."""

from graphrt import ops
from graphrt.errors import GraphError
from graphrt.formats.edge_grids import output_grid
from graphrt.formats.families.sections import Sections, unused_name
from graphrt.formats.network import Network
from graphrt.graph import Graph
from graphrt.tensor import FLOAT, Tensor

_CHANNELS_FIRST = (0, 3, 1, 2)


class FloatOutputs:
    """Each method gives the name of the tensor to read, and notes the node that makes it."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._constants: Sections = {}
        self._nodes: list[Sections] = []

    def dequantized(self, output: str) -> str:
        tensor = self._network.graph.outputs[output]
        grid = output_grid(tensor)
        if grid is None:
            return output
        scale = unused_name(f"{output}/scale", self._network)
        zero_point = unused_name(f"{output}/zero_point", self._network)
        self._constants[scale] = grid.scale
        self._constants[zero_point] = {"value": grid.zero_point, "dtype": grid.dtype.name}
        return self._add(
            {"op": ops.DequantizeLinear.__name__, "inputs": [output, scale, zero_point]}, f"{output}/floats"
        )

    def channels_first(self, maps: str) -> str:
        node = {"op": ops.Transpose.__name__, "inputs": [maps], "attrs": {"perm": list(_CHANNELS_FIRST)}}
        return self._add(node, f"{maps}/channels_first")

    def before(self, sections: Sections) -> Sections:
        """The sections, with the nodes that have been noted ahead of their own."""
        if not self._nodes:
            return sections
        constants = {"constants": self._constants} if self._constants else {}
        return constants | sections | {"nodes": [*self._nodes, *sections.get("nodes", [])]}

    def _add(self, node: Sections, name: str) -> str:
        name = unused_name(name, self._network)
        self._nodes.append(node | {"outputs": [name]})
        return name


def with_float_outputs(graph: Graph, place: str) -> Graph:
    """The graph with each quantised output as the floats that it stands for, under the same name."""
    outputs = {name: _as_floats(name, tensor, place) for name, tensor in graph.outputs.items()}
    return Graph(outputs, inputs=graph.inputs.values())


def _as_floats(name: str, tensor: Tensor, place: str) -> Tensor:
    if tensor.dtype == FLOAT:
        return tensor
    grid = output_grid(tensor)
    if grid is None:
        raise GraphError(f"its output {name!r} is {tensor}, and it does not say what those integers stand for", place)
    return grid.dequantize(tensor)

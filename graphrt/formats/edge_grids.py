"""What the integers at a quantised graph's edges, its inputs and outputs, stand for."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from graphrt import ops
from graphrt.graph import Graph
from graphrt.op import Node
from graphrt.passes.nodes import MOVES
from graphrt.tensor import FLOAT, Constant, DType, Tensor

_INTEGER_MOVES = (ops.Concat, ops.DepthToSpace, ops.Gather, ops.GatherND, ops.Pad, ops.SpaceToDepth, ops.Tile)
"""TFLite does these on the integers themselves, which keep their grid."""


class Grid(NamedTuple):
    scale: float
    zero_point: int
    dtype: DType

    def quantize(self, x: Tensor) -> Tensor:
        return ops.QuantizeLinear()(x, Constant(self.scale), Constant(self.zero_point, self.dtype))

    def dequantize(self, x: Tensor) -> Tensor:
        return ops.DequantizeLinear()(x, Constant(self.scale), Constant(self.zero_point, self.dtype))

    def ends(self) -> tuple[float, float]:
        """The least and the greatest value on it."""
        integers = np.iinfo(self.dtype)
        return (integers.min - self.zero_point) * self.scale, (integers.max - self.zero_point) * self.scale


def input_grid(graph: Graph, name: str) -> Grid | None:
    """The one grid on which all of an input is quantised, or dequantised, before anything is computed from it."""
    readers: dict[Tensor, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        for tensor in node.operands:
            readers[tensor].append(node)
    grids = set()
    seen: set[Tensor] = set()
    pending: list[Tensor] = [graph.inputs[name]]
    while pending:
        tensor = pending.pop()
        if tensor in graph.outputs.values():
            return None
        for node in readers[tensor]:
            if _keeps_grid(node):
                pending += set(node.outputs) - seen
                seen.update(node.outputs)
            elif not isinstance(node.op, ops.Shape):
                grids.add(_grid_of(node))
    return grids.pop() if len(grids) == 1 else None


def output_grid(tensor: Tensor) -> Grid | None:
    """The one grid on which all of a tensor was quantised, if it has only been moved since."""
    grids = set()
    seen = {tensor}
    pending = [tensor]
    while pending:
        node = pending.pop().node
        if node and _keeps_grid(node):
            sources = set(node.operands if isinstance(node.op, ops.Concat) else node.operands[:1])
            pending += sources - seen
            seen |= sources
        else:
            grids.add(_grid_of(node) if node and isinstance(node.op, ops.QuantizeLinear) else None)
    return grids.pop() if len(grids) == 1 else None


def _keeps_grid(node: Node) -> bool:
    return isinstance(node.op, MOVES) or (isinstance(node.op, _INTEGER_MOVES) and node.outputs[0].dtype != FLOAT)


def _grid_of(node: Node) -> Grid | None:
    if not isinstance(node.op, ops.QuantizeLinear | ops.DequantizeLinear):
        return None
    x, *parameters = node.operands
    numbers = [tensor.value.item() for tensor in parameters if tensor.value is not None and tensor.value.size == 1]
    dtype = node.outputs[0].dtype if x.dtype == FLOAT else x.dtype
    if len(numbers) < len(parameters) or dtype.itemsize > 2 or not numbers[0] > 0:
        return None
    return Grid(numbers[0], numbers[1] if len(numbers) > 1 else 0, dtype)

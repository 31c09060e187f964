"""Runs the float graph with a watcher before each layer. A map is dropped as soon as it has been seen and used."""

from collections.abc import Mapping

import numpy as np

from graphrt import ops
from graphrt.backend import Backend, from_numpy
from graphrt.graph import Graph
from graphrt.model import compile
from graphrt.op import Node, Op
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt.quantizing.layers import Layer
from graphrt.quantizing.moments import Moments
from graphrt.quantizing.preparing import Prepared
from graphrt.tensor import FLOAT, Array, Tensor


class _Watch(Op):
    """Its output means nothing. It only keeps the node in the graph."""

    layer: int

    def infer(self, x: Tensor) -> Tensor:
        return Tensor((1,))


class Calibration:
    def __init__(self, prepared: Prepared, threads: int | None) -> None:
        self.moments = [Moments(layer) for layer in prepared.layers]
        self.runs = 0
        watcher = Backend("calibration", functions={_Watch: from_numpy(self._watch)})
        graph = prepared.with_defaults(_watched(prepared))
        self._model = compile(graph, [watcher, "numba"], threads=threads)

    def add(self, inputs: Mapping[str, Array]) -> None:
        self._model.run(inputs)
        self.runs += 1

    def positions(self, layer: Layer) -> float:
        """How many outputs one of its filters has in a run, on average."""
        return self.moments[layer.number].positions / self.runs

    def _watch(self, op: _Watch, x: Array) -> Array:
        self.moments[op.layer].add(x)
        return np.zeros(1, FLOAT)


def _watched(prepared: Prepared) -> Graph:
    layers = {name: layer for layer in prepared.layers if layer.has_patches for name in layer.names}
    watches: dict[str, Tensor] = {}

    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        if node.name not in layers:
            return None
        x = node.operands[0]
        if isinstance(node.op, ops.Conv):
            x = ops.Transpose(perm=(0, 2, 3, 1)).named(f"{node.name}, channels last")(x)
        name = f"{node.name}, watched"
        watches[name] = _Watch(layer=layers[node.name].number).named(name)(x)
        return node.with_inputs(node.inputs).outputs  # Made anew, it runs after its watcher.

    graph = rewrite(prepared.graph, rule)
    return Graph(watches or graph.outputs, inputs=graph.inputs.values())

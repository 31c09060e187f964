"""Measures what each layer's form costs: how far the last layers' outputs move if only that layer is quantised."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from graphrt.backend import Backend, from_numpy
from graphrt.graph import Graph
from graphrt.model import Model, compile
from graphrt.op import Node, Op
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt.quantizing.agreement import relative_errors
from graphrt.quantizing.building import Builder
from graphrt.quantizing.layers import Form, Layer
from graphrt.quantizing.preparing import Prepared
from graphrt.quantizing.samples import Inputs
from graphrt.tensor import Array, Constant, Input, Tensor


class _Switch(Op):
    """Follows a layer and passes its output `y` on, unless that layer is the one being measured."""

    layer: int

    def infer(self, y: Tensor, x: Tensor, bias: Tensor | None = None) -> Tensor:
        return Tensor(y.shape)


class Costs:
    """One compiled graph serves all layers, as planning a network takes far longer than running it."""

    def __init__(self, prepared: Prepared, builder: Builder, samples: Sequence[Inputs], threads: int | None) -> None:
        self._builder = builder
        self._samples = samples
        self._threads = threads
        self._stand_ins: dict[int, Callable[..., Array]] = {}
        switcher = Backend("costs", functions={_Switch: from_numpy(self._switch)})
        self._model = compile(prepared.with_defaults(_switched(prepared)), [switcher, "numba"], threads=threads)
        self._expected = self._outputs()

    def of(self, layer: Layer, form: Form) -> float:
        """A sum of squared errors, so that the costs of several layers add up."""

        @cache
        def model_for(*shapes: tuple[int, ...]) -> Model:
            x, *bias = (Input(str(at), shape) for at, shape in enumerate(shapes))
            y = self._builder.output(layer, form, [x, Constant(layer.weights), *bias])
            return compile(Graph({"y": y}, inputs=[x, *bias]), threads=self._threads)

        def stand_in(*arrays: Array) -> Array:
            model = model_for(*(array.shape for array in arrays))
            return model.run(dict(zip(model.graph.inputs, arrays)))["y"]

        self._stand_ins = {layer.number: stand_in}
        errors = relative_errors(self._expected, self._outputs())
        return sum(error**2 for error in errors)

    def _outputs(self) -> list[Inputs]:
        """Large values are compressed, as a logit far from 0 decides nothing and would drown the others."""
        return [{name: np.arcsinh(y) for name, y in self._model.run(inputs).items()} for inputs in self._samples]

    def _switch(self, op: _Switch, y: Array, *operands: Array) -> Array:
        return self._stand_ins[op.layer](*operands) if op.layer in self._stand_ins else y


def _switched(prepared: Prepared) -> Graph:
    """It ends at the last layers. What follows those, such as NMS, hides small changes and then jumps."""
    layers = {name: layer for layer in prepared.layers for name in layer.names}
    outputs: dict[str, Tensor] = {}

    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        if node.name not in layers:
            return None
        x, _, *bias = node.operands
        outputs[node.name] = _Switch(layer=layers[node.name].number)(node.outputs[0], x, *bias)
        return outputs[node.name]

    graph = rewrite(prepared.graph, rule)
    read = {f"{at}": y.node.operands[1] for at, y in enumerate(outputs.values()) if y.node}
    before_a_layer = set(Graph(read).nodes)
    last = {f"{name}, switched": y for name, y in outputs.items() if y.node not in before_a_layer}
    return Graph(last, inputs=graph.inputs.values())

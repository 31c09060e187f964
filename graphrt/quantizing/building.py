"""Puts each layer, in the form chosen for it, into a graph."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from graphrt import ops
from graphrt.graph import Graph
from graphrt.op import Node
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt.quantizing.grids import choose_grid
from graphrt.quantizing.layers import Form, Layer
from graphrt.quantizing.moments import Moments
from graphrt.quantizing.rounding import Rounded, round_fast, round_stored
from graphrt.tensor import FLOAT, Array, Constant, Tensor


class _Numbers(NamedTuple):
    """The constants of a layer's nodes."""

    multiples: Constant
    steps: Constant
    bias: Constant | None
    """None if the node's own stays."""
    into_bytes: tuple[Constant, ...] = ()
    """The scales and zero points of the input's QuantizeLinear."""
    out_of_bytes: tuple[Constant, ...] = ()
    """The one scale and zero point of its DequantizeLinear."""


class Builder:
    """A layer is rounded once for each form in which it is asked for."""

    def __init__(self, moments: Sequence[Moments]) -> None:
        self._moments = moments
        self._numbers = cache(self._compute)

    def graph(self, graph: Graph, forms: Mapping[Layer, Form]) -> Graph:
        layers = {name: layer for layer, form in forms.items() if form is not Form.EXACT for name in layer.names}

        def rule(node: Node, read_once: ReadOnce) -> Replacement:
            layer = layers.get(node.name)
            return self.output(layer, forms[layer], node.operands) if layer else None

        return rewrite(graph, rule)

    def round(self, layer: Layer, form: Form) -> None:
        """Does ahead of time what takes long in `graph`, so that a bar can show it."""
        if form is not Form.EXACT:
            self._numbers(layer, form)

    def output(self, layer: Layer, form: Form, operands: Sequence[Tensor]) -> Tensor:
        """Of one of the layer's nodes, which had these operands."""
        x, _, *rest = operands
        numbers = self._numbers(layer, form)
        if form is Form.INTEGER:
            channel_axis = 1 if isinstance(layer.op, ops.Conv) else x.rank - 1
            x = _named(f"q{layer.number}", ops.QuantizeLinear(axis=channel_axis), x, *numbers.into_bytes)
            x = _named(f"d{layer.number}", ops.DequantizeLinear(), x, *numbers.out_of_bytes)
        dequantize = ops.DequantizeLinear(axis=layer.filter_axis)
        weights = _named(f"k{layer.number}", dequantize, numbers.multiples, numbers.steps)
        y: Tensor = layer.op.named(None)(x, weights, *([numbers.bias] if numbers.bias else rest))
        return y

    def _compute(self, layer: Layer, form: Form) -> _Numbers:
        moments = self._moments[layer.number]
        rows = layer.rows()
        if form is Form.STORED:
            rounded = round_stored(rows, moments.covariances())
            return _constants(layer, rounded, shift=(rows - rounded.values) @ moments.means[..., None])

        # The DequantizeLinear has one scale, the unit. The channels' own are multiplied into the weights.
        grid = choose_grid(layer, moments)
        unit = _unit(rows, np.repeat(grid.scales, layer.taps))
        factors = np.repeat(grid.scales.astype(np.float64), layer.taps) / unit
        covariances = ((terms, block / np.outer(*[factors[terms]] * 2)) for terms, block in moments.covariances())
        rounded = round_fast(rows * factors, layer.taps, covariances)
        numbers = _constants(layer, rounded, shift=(rows - rounded.values / factors) @ moments.means[0])
        return numbers._replace(
            into_bytes=(Constant(grid.scales), Constant(np.full(len(grid.scales), grid.zero_point), "uint8")),
            out_of_bytes=(Constant(unit, FLOAT), Constant(grid.zero_point, "uint8")),
        )


def _unit(rows: Array, scales: Array) -> float:
    """A power of two that brings the largest weight near 1, so that the steps suit float16."""
    largest = np.abs(rows * scales).max() or 1
    return float(2.0 ** np.clip(np.floor(np.log2(largest)), -100, 100))


def _constants(layer: Layer, rounded: Rounded, shift: Array) -> _Numbers:
    """`shift` is what each filter's output would lack on average."""
    return _Numbers(
        multiples=Constant(layer.from_rows(rounded.multiples)),
        steps=Constant(rounded.steps.ravel()),
        bias=None if layer.bias is None else Constant(layer.bias + shift.ravel(), FLOAT),
    )


def _named(name: str, op: ops.QuantizeLinear | ops.DequantizeLinear, *inputs: Tensor) -> Tensor:
    """A node that is called after its output takes one name in a file, and leaves the layer's own name free."""
    return op.named(name)(*inputs).named(name)

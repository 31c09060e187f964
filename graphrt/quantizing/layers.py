"""Finds the layers with weights, and decides from their shapes which of them gain from 8-bit arithmetic."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from graphrt import ops
from graphrt.graph import Graph
from graphrt.op import Node, Op
from graphrt.tensor import FLOAT, Array, Tensor

_FEWEST_FILTERS = 8
_FEWEST_CHANNELS = 8
_FEWEST_TERMS = 20
"""With fewer, 8 bits save about a tenth of the time, and too few roundings are added up for them to even out."""
_MOST_READS = 4
"""If windows overlap more, as 3x3 at stride 1 does, Winograd's method in float32 is faster."""
_FEWEST_STORED = 128
"""Fewer weights take less room as they are than as bytes with their steps and a DequantizeLinear."""


class Form(Enum):
    INTEGER = auto()
    """It computes in 8 bits."""
    STORED = auto()
    """It has 8-bit weights, and computes in float32."""
    EXACT = auto()
    """It keeps its float32 weights."""


@dataclass(frozen=True, eq=False)
class Layer:
    """Nodes that are alike and share their weights, as the levels of a head may. Mostly there is one."""

    number: int
    names: tuple[str, ...]
    op: Op
    weights: Array
    bias: Array | None
    """One for each filter, if the node has or can be given such a bias. Only then can a shift be made up for."""

    @property
    def filter_axis(self) -> int:
        is_first = isinstance(self.op, ops.Conv) or (isinstance(self.op, ops.Gemm) and self.op.transB)
        return 0 if is_first else 1

    @property
    def groups(self) -> int:
        return self.op.group if isinstance(self.op, ops.Conv) else 1

    @property
    def filters(self) -> int:
        return int(self.weights.shape[self.filter_axis])

    @property
    def taps(self) -> int:
        return math.prod(self.weights.shape[2:])

    @property
    def terms(self) -> int:
        """How many weights a filter has."""
        return self.weights.size // self.filters

    @property
    def has_patches(self) -> bool:
        """Whether each output is a filter's product with a patch that calibration knows how to cut out."""
        if isinstance(self.op, ops.Conv):
            return self.weights.ndim == 4
        return isinstance(self.op, ops.MatMul) or (isinstance(self.op, ops.Gemm) and not self.op.transA)

    def rows(self) -> Array:
        """The weights as float64 [groups, filters of a group, terms]. A channel's taps lie together."""
        return np.moveaxis(self.weights, self.filter_axis, 0).reshape(self.groups, -1, self.terms).astype(np.float64)

    def from_rows(self, rows: Array) -> Array:
        by_filter = np.moveaxis(self.weights, self.filter_axis, 0)
        return np.moveaxis(rows.reshape(by_filter.shape), 0, self.filter_axis)


def find_layers(graph: Graph, bound: Collection[str]) -> list[Layer]:
    """In the graph's order. `bound` names the nodes that a parameter may change, which are left alone."""
    alike: dict[tuple[Op | Tensor, ...], list[Node]] = {}
    for node, name in graph.node_names.items():
        if name not in bound and has_weights(node):
            alike.setdefault((node.op, *node.operands[1:]), []).append(node)
    layers = []
    for number, nodes in enumerate(alike.values()):
        first = nodes[0]
        names = tuple(graph.node_names[node] for node in nodes)
        layers.append(Layer(number, names, first.op, np.asarray(first.operands[1].value), _plain_bias(first)))
    return layers


def has_weights(node: Node) -> bool:
    if not isinstance(node.op, ops.Conv | ops.ConvTranspose | ops.MatMul | ops.Gemm):
        return False
    x, weights = node.operands[:2]
    if x.value is not None or weights.value is None or weights.dtype != FLOAT or not weights.value.size:
        return False
    return not isinstance(node.op, ops.MatMul) or (weights.rank == 2 and x.rank >= 2)


def _plain_bias(node: Node) -> Array | None:
    op = node.op
    _, weights, *given = node.operands
    if isinstance(op, ops.Conv):
        filters = weights.sizes[0]
    elif isinstance(op, ops.Gemm) and op.alpha == op.beta == 1:
        filters = weights.sizes[0 if op.transB else 1]
    else:
        return None
    if not given:
        return np.zeros(filters, FLOAT)
    return given[0].value if given[0].shape == (filters,) else None


def first_form(layer: Layer, positions: float, is_input_finite: bool) -> tuple[Form, str | None]:
    """The form that a layer gets unless the check fails, and why that is not 8 bits.

    `positions` is how many outputs a filter has in a run. Nothing is timed, so that the same inputs give the same file.
    """
    if not np.isfinite(layer.weights).all():
        return Form.EXACT, "its weights are not all finite"
    reason = _why_no_gain(layer, positions) if is_input_finite else "its input was not always finite"
    if reason is None:
        return Form.INTEGER, None
    return safer_form(layer, Form.INTEGER), reason


def safer_form(layer: Layer, form: Form) -> Form:
    """The next one towards float32."""
    return Form.STORED if form is Form.INTEGER and layer.weights.size >= _FEWEST_STORED else Form.EXACT


def _why_no_gain(layer: Layer, positions: float) -> str | None:
    if not layer.has_patches:
        return "no integer kernel for this kind of layer"
    if layer.groups > 1:
        return "depthwise or grouped, which gains no speed"
    if not positions:
        return "it never had any input"
    is_narrow = layer.filters < _FEWEST_FILTERS or layer.terms < max(_FEWEST_TERMS, _FEWEST_CHANNELS * layer.taps)
    if is_narrow or positions <= 1:
        return "too small to gain speed"
    if isinstance(layer.op, ops.Conv) and layer.taps > _MOST_READS * math.prod(layer.op.strides):
        return "its windows overlap so much that float32 is faster"
    return None

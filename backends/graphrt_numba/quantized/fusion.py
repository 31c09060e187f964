"""Joins a layer with the DequantizeLinear before it, and with the activation, QuantizeLinear and table after it."""

from collections.abc import Callable

import numpy as np

from graphrt import Constant, Graph, Node, Tensor, ops
from graphrt.backend.params.elementwise import ActivationKind, activation_of
from graphrt.ops.heads import Head
from graphrt.passes.nodes import rebuilt, required_input
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt.tensor import FLOAT
from graphrt_numba.layers.fused import ChannelsLast
from graphrt_numba.quantized.bytes_between import has_quantization
from graphrt_numba.quantized.fused import (
    Quantized,
    QuantizedArithmetic,
    QuantizedConv,
    QuantizedMean,
    QuantizedPicture,
    QuantizedProduct,
    Table,
)
from graphrt_numba.quantized.grid import as_stored, dequantizer_of, grid_of, uniform_grid_of
from graphrt_numba.quantized.methods import filter_axis, why_float


def fuse_quantized(graph: Graph, is_mine: Callable[[Node], bool]) -> Graph:
    def rule(node: Node, read_once: ReadOnce) -> Replacement:
        if not node.operands or not is_mine(node):
            return None
        x = node.operands[0]
        if x.node and isinstance(x.node.op, Quantized) and read_once(x) and (longer := _extended(x.node.op, node)):
            return rebuilt(x.node, longer).outputs
        if isinstance(node.op, ops.Add) and (biased := _with_bias(node, read_once)):
            return biased.outputs
        if x.node and isinstance(x.node.op, ops.PreparePicture) and read_once(x) and is_mine(x.node):
            grid = uniform_grid_of(node) if x.dtype == FLOAT else None
            return grid and rebuilt(x.node, QuantizedPicture(layer=x.node.op, grid=grid)).outputs
        sources = [source for source in map(dequantizer_of, node.operands) if source]
        if not sources or not all(map(is_mine, sources)):
            return None
        if isinstance(node.op, Head):
            return _head_of_bytes(node.op, node, is_mine)
        return None if why_float(node) else _layer_of_bytes(node, is_mine)

    return rewrite(graph, rule) if has_quantization(graph) else graph


def _extended(layer: Quantized, node: Node) -> Quantized | None:
    """The layer that also does what the `node` after it does."""
    if layer.grid:
        return layer.replace(table=node.op) if isinstance(node.op, Table) and not layer.table else None
    if activation := activation_of(node):
        return None if layer.activation else layer.replace(activation=activation)
    grid = grid_of(node)
    if grid is None:
        return None
    # A scale for each channel goes into the filters' multipliers, which come before the activation.
    keeps_scale = layer.activation is None or layer.activation.kind is ActivationKind.RELU
    has_filters = isinstance(layer, QuantizedConv | QuantizedProduct)
    return layer.replace(grid=grid) if grid.is_uniform or (has_filters and keeps_scale) else None


def _with_bias(add: Node, read_once: ReadOnce) -> Node | None:
    """A MatMul has no bias of its own, so exporters write an Add after it."""
    for y, bias in (add.operands, add.operands[::-1]):
        product = y.node
        if not (product and isinstance(product.op, QuantizedProduct) and read_once(y)):
            continue
        is_plain = not (product.op.activation or product.input("bias"))
        if is_plain and y.dtype == FLOAT and bias.value is not None and bias.shape == y.shape[-1:]:
            return rebuilt(product, product.op, bias=bias) if np.isfinite(bias.value).all() else None
    return None


def _layer_of_bytes(node: Node, is_mine: Callable[[Node], bool]) -> Tensor:
    op = node.op.layer if isinstance(node.op, ChannelsLast) else node.op
    if isinstance(op, ops.Add | ops.Sub | ops.Mul):
        a, a_grid = as_stored(required_input(node, "a"), is_mine)
        b, b_grid = as_stored(required_input(node, "b"), is_mine)
        return QuantizedArithmetic(layer=op, a_grid=a_grid, b_grid=b_grid)(a, b)
    first, *parameters = node.operands
    if isinstance(op, ops.AveragePool | ops.GlobalAveragePool):
        x, grid = as_stored(first, is_mine)
        assert grid is not None
        return QuantizedMean(layer=op, x_grid=grid)(x)
    assert first.node is not None
    x, scale, *given = first.node.operands
    zero_point = given[0] if given else Constant(0, x.dtype)
    if isinstance(op, ops.Conv):
        return QuantizedConv(layer=op)(x, scale, zero_point, *parameters)
    assert isinstance(op, ops.MatMul | ops.Gemm)
    return QuantizedProduct(layer=op, filter_axis=filter_axis(op))(x, scale, zero_point, *parameters)


def _head_of_bytes(head: Head, node: Node, is_mine: Callable[[Node], bool]) -> Replacement:
    """A decoder reads only the rows that pass its threshold, so their DequantizeLinear need not see the rest."""
    if any(tensor.dtype != FLOAT for tensor in node.operands):
        return None
    given = [as_stored(tensor, is_mine) for tensor in node.operands]
    grids = [grid for _, grid in given if grid]
    on_bytes = head.replace(scales=[grid.scales[0] for grid in grids], zero_points=[grid.zero_point for grid in grids])
    return on_bytes(*(tensor for tensor, _ in given))

"""Keeps tensors in 8 bits between layers, through the nodes that move values or change each on its own.

A quantiser puts a QuantizeLinear (Q) and a DequantizeLinear (DQ) around every node. This turns

    DQ -> Split -> Q -> DQ -> Sigmoid -> Q          into          Split -> Table

by three rules. A DQ sinks below a node that only moves values. A chain of elementwise ops from a DQ to a Q is a table,
or nothing if it gives back each byte. And a Q rises above a Concat and its kin, towards the layers that can do it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from graphrt import Constant, Graph, Node, Op, Tensor, ops
from graphrt.backend.layout import ELEMENTWISE
from graphrt.folding import precise_result
from graphrt.passes.nodes import rebuilt
from graphrt.passes.rewrite import ReadOnce, Replacement, rewrite
from graphrt.tensor import FLOAT, Array
from graphrt_numba.layers.fused import ChannelsLast
from graphrt_numba.quantized.fused import LargestBytes, Table
from graphrt_numba.quantized.grid import Grid, all_bytes, as_stored, uniform_grid_of

_RESHAPES = (ops.Reshape, ops.Flatten, ops.Squeeze, ops.Unsqueeze, ops.Transpose, ops.DepthToSpace, ops.SpaceToDepth)
_SELECTIONS = (ops.Slice, ops.Split, ops.Gather, ops.Tile, ops.Expand)


class _Chain(NamedTuple):
    """A tensor that depends on one byte of `source` alone, with its value for each of `all_bytes`."""

    source: Tensor
    values: Array


def has_quantization(graph: Graph) -> bool:
    return any(isinstance(node.op, ops.QuantizeLinear | ops.DequantizeLinear) for node in graph.nodes)


def keep_in_bytes(graph: Graph, is_mine: Callable[[Node], bool]) -> Graph:
    return rewrite(graph, _Rules(is_mine)) if has_quantization(graph) else graph


def _on_bytes(op: Op) -> Op | None:
    """For an op whose results are some of its input's values: the op that does the same to their bytes."""
    if isinstance(op, ChannelsLast) and isinstance(op.layer, ops.MaxPool | ops.GlobalMaxPool):
        return None if _may_see_only_padding(op.layer) else LargestBytes(layer=op.layer)
    if isinstance(op, ops.Resize):
        return op if op.mode == "nearest" and op.coordinate_transformation_mode != "tf_crop_and_resize" else None
    return op if isinstance(op, (*_RESHAPES, *_SELECTIONS, ops.Concat)) else None


def _may_see_only_padding(pool: ops.MaxPool | ops.GlobalMaxPool) -> bool:
    """The maximum of such a window is minus infinity, which no byte stands for."""
    if isinstance(pool, ops.GlobalMaxPool):
        return False
    if max(pool.dilations, default=1) > 1:
        return any(pool.pads) or pool.auto_pad.startswith("SAME")
    return any(pad >= size for pad, size in zip(pool.pads, [*pool.kernel_shape] * 2))


def _data_of(node: Node) -> Sequence[Tensor]:
    """The inputs that such an op takes its values from."""
    return node.operands if isinstance(node.op, ops.Concat) else node.operands[:1]


def _padding_in_bytes(node: Node, grid: Grid) -> Tensor | None:
    """The value of a Pad, if that is constant and on the grid."""
    given = node.input("value")
    value = np.zeros((), FLOAT) if given is None else given.value
    if value is None or grid.dequantized(grid.quantized(value)) != value:
        return None
    return Constant(grid.quantized(value), grid.dtype)


class _Rules:
    def __init__(self, is_mine: Callable[[Node], bool]) -> None:
        self._is_mine = is_mine
        self._chains: dict[Tensor, _Chain] = {}
        self._quantized: dict[tuple[Tensor, Grid], Tensor] = {}
        self._tables: dict[tuple[Tensor, Table], Tensor] = {}

    def __call__(self, node: Node, read_once: ReadOnce) -> Replacement:
        if not node.operands or not self._is_mine(node):
            return None
        if isinstance(node.op, ops.QuantizeLinear):
            grid = uniform_grid_of(node)
            return grid and self._in_bytes(node.operands[0], grid, read_once)
        if isinstance(node.op, ELEMENTWISE):
            self._extend_chain(node)
            return None
        return self._sunk(node)

    def _source_of(self, tensor: Tensor) -> tuple[Tensor, Grid] | None:
        """The bytes that a DQ made these floats of, on a uniform grid."""
        data, grid = as_stored(tensor, self._is_mine)
        return (data, grid) if grid else None

    def _sunk(self, node: Node) -> Sequence[Tensor] | None:
        """The node on bytes, and then a DQ."""
        data = _data_of(node)
        sources = [source for source in map(self._source_of, data) if source]
        if len(sources) < len(data) or len({grid for _, grid in sources}) > 1:
            return None
        x, grid = sources[0]
        moved = None
        if isinstance(node.op, ops.Pad) and (value := _padding_in_bytes(node, grid)):
            moved = rebuilt(node, node.op, x=x, value=value)
        elif op := _on_bytes(node.op):
            moved = Node(op, [*(x for x, _ in sources), *node.inputs[len(data) :]], node.site)
        if moved is None or not self._is_mine(moved):
            return None
        return [ops.DequantizeLinear().named(f"{node.name}:float")(y, *grid.constants()) for y in moved.outputs]

    def _chain_of(self, tensor: Tensor) -> _Chain | None:
        if tensor not in self._chains and (found := self._source_of(tensor)):
            x, grid = found
            source, data = self._chains.get(x) or (x, all_bytes(x.dtype))
            self._chains[tensor] = _Chain(source, grid.dequantized(data))
        return self._chains.get(tensor)

    def _extend_chain(self, node: Node) -> None:
        """Notes the node's values, if all its inputs are single constants or depend on the same byte."""
        sources = set()
        arrays: list[Array | None] = []
        for tensor in node.inputs:
            if tensor is None:
                arrays.append(None)
            elif tensor.value is not None and tensor.value.size == 1:
                arrays.append(tensor.value.reshape(()))
            elif tensor.dtype == FLOAT and (chain := self._chain_of(tensor)):
                sources.add(chain.source)
                arrays.append(chain.values)
            else:
                return
        y = node.outputs[0]
        is_single = all(size == 1 for size in y.shape)  # It may be a bound of a Clip, which takes no array.
        if len(sources) == 1 and (source := sources.pop()).rank == y.rank and not is_single:
            self._chains[y] = _Chain(source, precise_result(node.op, arrays))

    def _in_bytes(self, x: Tensor, grid: Grid, read_once: ReadOnce) -> Tensor:
        """`Q(x)`. Some quantisers repeat that node for each reader."""
        if (x, grid) not in self._quantized:
            if chain := self._chain_of(x):
                y = self._looked_up(chain.source, grid.quantized(chain.values))
            else:
                y = self._risen(x, grid, read_once) or ops.QuantizeLinear()(x, *grid.constants())
            self._quantized[x, grid] = y
        return self._quantized[x, grid]

    def _looked_up(self, source: Tensor, entries: Array) -> Tensor:
        if entries.dtype == source.dtype and np.array_equal(entries, all_bytes(source.dtype)):
            return source
        table = Table(entries=entries.tobytes(), dtype=entries.dtype.name)
        if (source, table) not in self._tables:
            y = self._tables[source, table] = table(source)
            self._chains[y] = _Chain(source, entries)
        return self._tables[source, table]

    def _risen(self, x: Tensor, grid: Grid, read_once: ReadOnce) -> Tensor | None:
        """`Q(x)` as the node that makes `x`, on bytes. A selection stays, as more would have to be quantised."""
        node = x.node
        if node is None or not self._is_mine(node) or isinstance(node.op, _SELECTIONS):
            return None
        op = _on_bytes(node.op)
        data = _data_of(node)
        if op is None or not (read_once(x) or all(map(self._chain_of, data))):
            return None
        parts = [self._in_bytes(part, grid, read_once) for part in data]
        moved = Node(op, [*parts, *node.inputs[len(data) :]], node.site)
        return moved.outputs[0] if self._is_mine(moved) else None

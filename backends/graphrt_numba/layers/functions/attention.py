"""Attention as one step."""

import math
from typing import cast

import numpy as np

from graphrt import Node
from graphrt.arithmetic import divide_round_up, round_up
from graphrt.backend import Context, Factory
from graphrt.passes.nodes import required_input
from graphrt_numba.function import NativeFunction, table
from graphrt_numba.layers.kernels.attention import QUERIES_AT_ONCE, TILE_ROWS, Matrices, attend
from graphrt_numba.layers.transformer_ops import Attention
from graphrt_numba.native.kernel import Work
from graphrt_numba.simd import LANES


def _matrices(f: NativeFunction, operand: str) -> Matrices:
    rows, columns = required_input(f.node, operand).sizes[-2:]
    whole_tiles = np.minimum(np.arange(round_up(rows, TILE_ROWS)), rows - 1)
    return Matrices(f.input(operand), rows, columns, row_starts=table(whole_tiles * columns, np.int64))


def _attention(node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    *batch, _, query_count = node.outputs[0].sizes
    heads = math.prod(batch)
    keys = _matrices(f, "keys")
    values = _matrices(f, "values")
    multiply_adds = heads * query_count * keys.rows * (keys.columns + values.rows)
    items = heads * divide_round_up(query_count, QUERIES_AT_ONCE)
    work = Work(items, cycles=multiply_adds / LANES, flops=2 * multiply_adds)
    # The queries' panel, their scores, and their results in whole tiles.
    rows = keys.columns + keys.rows + round_up(values.rows, TILE_ROWS)
    scratch = f.per_thread(work, ints=0, floats=rows * QUERIES_AT_ONCE)
    scale = cast(Attention, node.op).scale
    # The values are weighted by powers that are not yet divided by their sum. With this much taken off each exponent,
    # that sum stays under 1, and so large values do not overflow.
    headroom = math.log(2 * keys.rows)
    f.add(attend(work, f.output(), f.input("queries"), query_count, keys, values, scale, headroom, scratch))
    return f


FUNCTIONS = {Attention: Factory(_attention)}

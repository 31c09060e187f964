"""Attention, `softmax(queries @ keys.T) @ values`, for a few queries at a time, so that their scores stay in cache.

The queries are in the lanes throughout. Take 3 keys, and values of 2 features:

                 q0   q1   q2  ...                      q0   q1   q2  ...
    key 0         .    .    .             feature 0      .    .    .
    key 1         .    .    .             feature 1      .    .    .
    key 2         .    .    .
               the scores                             the result

Both tables are products as in `conv.py`. For the scores, the keys are the patches and the queries are the panel. The
softmax then goes down each column, with no work across lanes. Its powers are the panel of the second product just as
they lie, and each feature of the values is a patch. So neither keys nor values are packed.
"""

from typing import NamedTuple

from graphrt_numba.common.kernels.arithmetic import divide_round_up
from graphrt_numba.common.kernels.scratch import Scratch, floats_of
from graphrt_numba.common.kernels.vectors import INF, copy_rows, exp
from graphrt_numba.layers.kernels.conv import add_run
from graphrt_numba.native.kernel import Kernel
from graphrt_numba.simd import (
    LANES,
    Floats,
    Ints,
    Vec,
    Window,
    at_least,
    flush_denormals,
    inline,
    load_first,
    load_tile,
    outlined,
    restore_denormals,
    row_pointers,
    store,
    store_tile,
    zero_tile,
)

TILE_ROWS = 4
"""Heads have a multiple of this many features, as a rule."""
_TILE_VECTORS = 3
QUERIES_AT_ONCE = _TILE_VECTORS * LANES


class Matrices(NamedTuple):
    """Dense, one for each head."""

    data: Floats
    rows: int
    columns: int
    row_starts: Ints
    """Within a matrix. The last is repeated to fill a tile."""


@outlined
def _multiply(target: Floats, left: Matrices, head: int, panel: Floats) -> None:
    """Writes whole tiles."""
    matrix = left.data + head * left.rows * left.columns
    for row in range(0, left.rows, TILE_ROWS):
        sums = zero_tile(TILE_ROWS, _TILE_VECTORS)
        rows = row_pointers(sums, matrix, left.row_starts + row)
        sums = add_run(sums, rows, left.columns, panel)
        store_tile(target + row * QUERIES_AT_ONCE, QUERIES_AT_ONCE, sums)


@inline
def _row(table: Floats, row: int) -> Vec:
    return load_tile(zero_tile(1, _TILE_VECTORS), table + row * QUERIES_AT_ONCE, 0)


@inline
def _exponentiate(scores: Floats, keys: int, headroom: float) -> Vec:
    """Turns the scores into the powers of a softmax, and returns their sums. The largest is `exp(-headroom)`."""
    largest = zero_tile(1, _TILE_VECTORS) - INF
    for key in range(keys):
        largest = at_least(largest, _row(scores, key))
    shift = largest + headroom
    totals = zero_tile(1, _TILE_VECTORS)
    for key in range(keys):
        powers = exp(_row(scores, key) - shift)
        store_tile(scores + key * QUERIES_AT_ONCE, 0, powers)
        totals += powers
    return totals


@Kernel
def attend(
    window: Window,
    y: Floats,
    queries: Floats,
    query_count: int,
    keys: Matrices,
    values: Matrices,
    scale: float,
    headroom: float,
    scratch: Scratch,
) -> None:
    """`y` and `queries` are [head, feature, query]. A work item is QUERIES_AT_ONCE queries of one head."""
    float_mode = flush_denormals()
    panel = floats_of(scratch, window)
    scores = panel + keys.columns * QUERIES_AT_ONCE
    sums = scores + keys.rows * QUERIES_AT_ONCE
    for item in range(window.start, window.stop):
        head, block = divmod(item, divide_round_up(query_count, QUERIES_AT_ONCE))
        first = block * QUERIES_AT_ONCE
        count = min(QUERIES_AT_ONCE, query_count - first)
        for feature in range(keys.columns):
            source = queries + ((head * keys.columns + feature) * query_count + first)
            for at in range(0, QUERIES_AT_ONCE, LANES):
                store(panel + (feature * QUERIES_AT_ONCE + at), load_first(source + at, count - at, 0.0) * scale)

        _multiply(scores, keys, head, panel)
        factors = 1.0 / _exponentiate(scores, keys.rows, headroom)
        _multiply(sums, values, head, scores)

        for feature in range(values.rows):
            store_tile(sums + feature * QUERIES_AT_ONCE, 0, _row(sums, feature) * factors)
        target = y + (head * values.rows * query_count + first)
        copy_rows(target, query_count, sums, QUERIES_AT_ONCE, values.rows, count)
    restore_denormals(float_mode)

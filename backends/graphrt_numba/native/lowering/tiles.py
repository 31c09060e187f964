"""Several vectors at once: the steps of a matrix product and of a depthwise window."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types

from graphrt_numba import simd
from graphrt_numba.native.cpu import FEATURES, IS_X86, LANES, REGISTERS
from graphrt_numba.native.lowering import neon_steps
from graphrt_numba.native.lowering.intrinsics import (
    Tile,
    Value,
    lowers,
    math_function,
    register_primitive,
    strided_addresses,
    vector_at,
)
from graphrt_numba.native.vector_types import I8, I32, I64, VecType, broadcast, shuffle


def _tile_addresses(builder: Any, kind: Any, pointer: Value, row_stride: Value) -> list[Value]:
    rows = strided_addresses(builder, pointer, row_stride, kind.rows)
    return [vector_at(builder, row, vector * LANES) for row in rows for vector in range(kind.vectors)]


def _like_first(*kinds: Any) -> Any:
    return kinds[0]


lowers(simd.rows_of)(lambda b, like: I64(like.kind.rows))
lowers(simd.width_of)(lambda b, like: I64(like.kind.vectors * LANES))


@lowers(simd.load_tile, _like_first)
def _load_tile(builder: Any, like: Tile, source: Value, row_stride: Value) -> list[Value]:
    return [builder.load(address, align=4) for address in _tile_addresses(builder, like.kind, source, row_stride)]


@lowers(simd.store_tile)
def _store_tile(builder: Any, target: Value, row_stride: Value, tile: Tile) -> None:
    for register, address in zip(tile, _tile_addresses(builder, tile.kind, target, row_stride)):
        builder.store(register, address, align=4)


@lowers(simd.transpose, _like_first)
def _transpose(builder: Any, tile: Tile) -> list[Value]:
    """Swaps the off-diagonal blocks of size 1, then 2, then 4, ..."""
    rows, size = list(tile), 1
    while size < LANES:
        upper = [LANES + lane - size if lane & size else lane for lane in range(LANES)]
        lower = [lane + size for lane in upper]
        for first in (row for row in range(LANES) if not row & size):
            pair = rows[first], rows[first + size]
            rows[first], rows[first + size] = shuffle(builder, *pair, upper), shuffle(builder, *pair, lower)
        size *= 2
    return rows


@lowers(simd.row_pointers, lambda like, base, offsets: types.UniTuple(base, like.rows))
def _row_pointers(builder: Any, like: Tile, base: Value, offsets: Value) -> list[Value]:
    return [
        builder.gep(base, [builder.load(address)])
        for address in strided_addresses(builder, offsets, I64(1), like.kind.rows)
    ]


def _after(builder: Any, address: Value, vectors: Sequence[Value]) -> Value:
    """The pointer or index, as if made from these vectors. LLVM would else load all values first, and spill them."""
    if not IS_X86:  # NEON has registers enough, and an in-order core needs its loads early.
        return address
    operands = [address, *(builder.extract_element(vector, I32(0)) for vector in vectors)]
    prototype = ir.FunctionType(address.type, [operand.type for operand in operands])
    return builder.asm(prototype, "", "=r,0" + ",v" * len(vectors), operands, side_effect=False)


def _add_neon_steps(builder: Any, steps: int, tile: Tile, rows: Tile, index: Value, columns: Value) -> list[Value]:
    byte_offset = builder.mul(index, I64(4))
    return neon_steps.add_steps(builder, neon_steps.FMLA, steps, tile, rows, byte_offset, columns)


def _add_outer_product(builder: Any, tile: Tile, rows: Tile, index: Value, columns: Value) -> list[Value]:
    if neon_steps.IS_USABLE:
        return _add_neon_steps(builder, 1, tile, rows, index, columns)
    if tile.kind.vectors == 1 or (tile.kind.rows > 6 and "+avx512f" in FEATURES):  # The tiles that LLVM would spill.
        columns = _after(builder, columns, tile)
    panel = [builder.load(vector_at(builder, columns, vector * LANES), align=4) for vector in range(tile.kind.vectors)]
    sums = iter(tile)
    result: list[Value] = []
    # For Zen 3, LLVM would load all of a narrow tile's factors at once, even where the registers do not hold them.
    loads_in_halves = tile.kind.vectors == 1 and len(tile) + len(panel) + len(rows) > REGISTERS
    for number, row in enumerate(rows):
        if loads_in_halves and number == len(rows) // 2:
            index = _after(builder, index, result[:1])
        factor = broadcast(builder, builder.load(builder.gep(row, [index])))
        result += [math_function("fmuladd")(builder, factor, column, next(sums)) for column in panel]
    return result


def _add_four_outer_products(builder: Any, tile: Tile, rows: Tile, index: Value, columns: Value) -> list[Value]:
    if neon_steps.IS_USABLE:
        return _add_neon_steps(builder, 4, tile, rows, index, columns)
    for step in range(4):
        its_columns = builder.gep(columns, [I64(step * tile.kind.vectors * LANES)])
        tile[:] = _add_outer_product(builder, tile, rows, builder.add(index, I64(step)), its_columns)
    return tile


lowers(simd.add_outer_product, _like_first)(_add_outer_product)
lowers(simd.add_four_outer_products, _like_first)(_add_four_outer_products)


@lowers(simd.add_row_products, _like_first)
def _add_row_products(builder: Any, tile: Tile, rows: Tile, index: Value, factors: Tile) -> list[Value]:
    values = (builder.load(vector_at(builder, builder.gep(row, [index])), align=4) for row in rows)
    return [math_function("fmuladd")(builder, value, factors[0], total) for value, total in zip(values, tile)]


def _add_correlation(
    builder: Any, tile: Tile, taps: Tile, stride: Tile, source: Value, step: Value, *padded: Value
) -> list[Value]:
    sums = list(tile)
    vectors = tile.kind.vectors
    width = taps.kind.rows
    reach = (tile.kind.rows - 1) * len(stride) + width
    # Hidden from LLVM, which would else scale the step in each address, at twice the price of an addition.
    step_bytes = _after(builder, builder.mul(step, I64(4)), [])
    for at in range(reach):
        address = source
        if padded and not width // 2 <= at < reach - width // 2:
            first, stop, padding = padded
            is_inside = builder.icmp_unsigned("<", builder.sub(I64(at), first), builder.sub(stop, first))
            address = builder.select(is_inside, address, padding)
        changed = []
        for vector in range(vectors):
            value = builder.load(vector_at(builder, address, vector * LANES), align=4)
            for row in range(tile.kind.rows):
                tap = at - row * len(stride)
                if 0 <= tap < width:
                    index = row * vectors + vector
                    sums[index] = math_function("fmuladd")(builder, value, taps[tap * vectors + vector], sums[index])
                    changed.append(sums[index])
        moved = builder.gep(builder.bitcast(source, I8.as_pointer()), [step_bytes])
        source = _after(builder, builder.bitcast(moved, source.type), changed)
    return sums


lowers(simd.add_correlation, _like_first)(_add_correlation)
lowers(simd.add_padded_correlation, _like_first)(_add_correlation)


# Its sizes are constants, which Numba offers first as literals and then, if that fails, as plain numbers.
def _zero_tile(rows: Any, vectors: Any) -> tuple[Any, Any]:
    kind = VecType(rows.literal_value, vectors.literal_value)
    return kind(rows, vectors), lambda context, *_: context.get_constant_null(kind)


register_primitive(simd.zero_tile, _zero_tile)

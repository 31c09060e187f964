"""Exact sums of 8-bit products, by the best instruction that this CPU has."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from graphrt_numba import integer_simd
from graphrt_numba.integer_simd import STEP_BYTES, Dot
from graphrt_numba.native.cpu import HAS_EXACT_QUADS, HAS_SATURATING_QUADS, IS_ARM, IS_X86, LANES, has_feature
from graphrt_numba.native.lowering import neon_steps
from graphrt_numba.native.lowering.intrinsics import (
    Tile,
    Value,
    call_named,
    lowers,
    lowers_lanewise,
    math_function,
    strided_addresses,
)
from graphrt_numba.native.lowering.pieces import piece_of, piecewise, x86
from graphrt_numba.native.vector_types import I32, I64, INT_REGISTER, REGISTER, IntVecType, VecType, broadcast, shuffle


def _register_at(builder: Any, pointer: Value, index: int) -> Value:
    return builder.gep(builder.bitcast(pointer, INT_REGISTER.as_pointer()), [I64(index)])


def _load_register(builder: Any, pointer: Value, index: int) -> Value:
    return builder.load(_register_at(builder, pointer, index), align=4)


def _load_word(builder: Any, row: Value, index: Value) -> Value:
    return builder.load(builder.bitcast(builder.gep(row, [index]), I32.as_pointer()))


def _sums_like(like: Any, *others: Any) -> IntVecType:
    return IntVecType(like.rows, like.vectors)


lowers(integer_simd.zero_sums, _sums_like)(lambda builder, like: [INT_REGISTER(None)] * len(like))


@lowers(integer_simd.store_sums)
def _store_sums(builder: Any, target: Value, sums: Tile) -> None:
    for index, register in enumerate(sums):
        builder.store(register, _register_at(builder, target, index), align=4)


@lowers(integer_simd.load_sums, _sums_like)
def _load_sums(builder: Any, like: Tile, source: Value) -> list[Value]:
    row = [_load_register(builder, source, vector) for vector in range(like.kind.vectors)]
    return row * int(like.kind.rows)


@lowers(integer_simd.sums_as_floats, lambda sums: VecType(sums.rows, sums.vectors))
def _sums_as_floats(builder: Any, sums: Tile) -> list[Value]:
    return [builder.sitofp(register, REGISTER) for register in sums]


def _x86_pairs(builder: Any, sums: Value, inputs: Value, weights: Value) -> Value:
    if HAS_EXACT_QUADS:
        return x86(builder, "vpdpwssd", 32, sums, inputs, weights)
    products = x86(
        builder, "pmaddwd", 32, builder.bitcast(inputs, piece_of(16)), builder.bitcast(weights, piece_of(16))
    )
    return builder.add(sums, products)


def _x86_quads(builder: Any, sums: Value, inputs: Value, weights: Value) -> Value:
    if HAS_EXACT_QUADS:
        return x86(builder, "vpdpbusd", 32, sums, inputs, weights)
    pairs = x86(builder, "pmaddubsw", 16, builder.bitcast(inputs, piece_of(8)), builder.bitcast(weights, piece_of(8)))
    return builder.add(sums, x86(builder, "pmaddwd", 32, pairs, piece_of(16)(1)))


def _arm_quads(builder: Any, sums: Value, inputs: Value, weights: Value) -> Value:
    factors = (builder.bitcast(vector, piece_of(8)) for vector in (weights, inputs))
    return call_named(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", sums.type, sums, *factors)


def _add_pairs(builder: Any, sums: Value, word: Value, weights: Value) -> Value:
    if IS_X86:
        return piecewise(builder, _x86_pairs, sums, broadcast(builder, word), weights)
    pair = builder.bitcast(word, ir.VectorType(ir.IntType(16), 2))
    halves = builder.bitcast(weights, ir.VectorType(ir.IntType(16), 2 * LANES))
    for half in range(2):
        factor = shuffle(builder, pair, pair, [half] * LANES)
        column = shuffle(builder, halves, halves, range(half * LANES, (half + 1) * LANES))
        sums = builder.add(sums, builder.mul(builder.sext(factor, INT_REGISTER), builder.sext(column, INT_REGISTER)))
    return sums


def _is(builder: Any, dot: Value, kind: Dot) -> Value:
    """`dot` is compiled in, so LLVM drops the code of the others."""
    return builder.icmp_signed("==", dot, I64(int(kind)))


def _add_neon_steps(
    builder: Any,
    steps: int,
    sums: Tile,
    dot: Value,
    inputs: Sequence[Value],
    index: Value,
    weights: Value,
    is_interleaved: bool = False,
) -> list[Value]:
    def add_by(instructions: Sequence[str]) -> list[Value]:
        return neon_steps.add_steps(builder, instructions, steps, sums, inputs, index, weights, is_interleaved)

    if not HAS_EXACT_QUADS:
        return add_by(neon_steps.SMLAL)
    result = cgutils.alloca_once(builder, ir.ArrayType(INT_REGISTER, len(sums)))
    with builder.if_else(_is(builder, dot, Dot.QUADS)) as branches:
        for branch, instructions in zip(branches, (neon_steps.SDOT, neon_steps.SMLAL)):
            with branch:
                builder.store(cgutils.pack_array(builder, add_by(instructions)), result)
    return list(cgutils.unpack_tuple(builder, builder.load(result)))


def _add_dot_products(
    builder: Any, sums: Tile, dot: Value, rows: Sequence[Value], index: Value, weights: Value
) -> list[Value]:
    if neon_steps.IS_USABLE:
        return _add_neon_steps(builder, 1, sums, dot, rows, index, weights)
    is_quads = _is(builder, dot, Dot.QUADS)
    panel = [_load_register(builder, weights, vector) for vector in range(sums.kind.vectors)]
    old_sums = iter(sums)
    new_sums: list[Value] = []
    for row in rows:
        word = _load_word(builder, row, index)
        for column in panel:
            old = next(old_sums)
            new = _add_pairs(builder, old, word, column)
            if HAS_EXACT_QUADS or HAS_SATURATING_QUADS:
                quads = piecewise(builder, _arm_quads if IS_ARM else _x86_quads, old, broadcast(builder, word), column)
                new = builder.select(is_quads, quads, new)
            new_sums.append(new)
    return new_sums


def _add_four_dot_products(
    builder: Any, sums: Tile, dot: Value, rows: Tile, index: Value, weights: Value
) -> list[Value]:
    if neon_steps.IS_USABLE:
        return _add_neon_steps(builder, 4, sums, dot, rows, index, weights)
    for step in range(4):
        its_weights = _register_at(builder, weights, step * sums.kind.vectors)
        sums[:] = _add_dot_products(builder, sums, dot, rows, builder.add(index, I64(4 * step)), its_weights)
    return sums


lowers(integer_simd.add_dot_products, lambda sums, *others: sums)(_add_dot_products)
lowers(integer_simd.add_four_dot_products, lambda sums, *others: sums)(_add_four_dot_products)


def _x86_octets(builder: Any, sums: Value, *factors: Value) -> Value:
    inputs, weights, next_inputs, next_weights = (builder.bitcast(vector, piece_of(8)) for vector in factors)
    first = x86(builder, "pmaddubsw", 16, inputs, weights)
    second = x86(builder, "pmaddubsw", 16, next_inputs, next_weights)
    return builder.add(sums, x86(builder, "pmaddwd", 32, builder.add(first, second), piece_of(16)(1)))


def _add_octets(builder: Any, sums: Tile, rows: Sequence[Value], weights: Value) -> list[Value]:
    vectors = sums.kind.vectors
    panel = [_load_register(builder, weights, vector) for vector in range(2 * vectors)]
    old_sums = iter(sums)
    new_sums = []
    for row in rows:
        first, second = (broadcast(builder, _load_word(builder, row, I64(index))) for index in (0, STEP_BYTES))
        for vector in range(vectors):
            factors = first, panel[vector], second, panel[vectors + vector]
            new_sums.append(piecewise(builder, _x86_octets, next(old_sums), *factors))
    return new_sums


@lowers(integer_simd.add_two_steps, lambda sums, *others: sums)
def _add_two_steps(builder: Any, sums: Tile, dot: Value, inputs: Value, weights: Value) -> list[Value]:
    if neon_steps.IS_USABLE:
        steps = strided_addresses(builder, inputs, I64(STEP_BYTES), 2)
        return _add_neon_steps(builder, 2, sums, dot, steps, I64(0), weights, is_interleaved=True)
    rows = strided_addresses(builder, inputs, I64(4), sums.kind.rows)
    octets = _add_octets(builder, sums, rows, weights) if HAS_SATURATING_QUADS else list(sums)
    for step in range(2):
        its_weights = _register_at(builder, weights, step * sums.kind.vectors)
        sums[:] = _add_dot_products(builder, sums, dot, rows, I64(step * STEP_BYTES), its_weights)
    is_octets = _is(builder, dot, Dot.OCTETS)
    return [builder.select(is_octets, *either) for either in zip(octets, sums)]


def exact_fma(builder: Any, *operands: Value) -> Value:
    if IS_ARM or has_feature("fma"):
        return math_function("fma")(builder, *operands)
    # A float64 holds the product of two float32s exactly.
    a, b, c = (builder.fpext(operand, ir.VectorType(ir.DoubleType(), LANES)) for operand in operands)
    return builder.fptrunc(builder.fadd(builder.fmul(a, b), c), REGISTER)


lowers_lanewise(integer_simd.exact_fma, exact_fma)

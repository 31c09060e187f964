"""Vectors of bytes: to and from wider numbers, tables, and moves."""

from typing import Any

from llvmlite import ir
from numba import types

from graphrt_numba import integer_simd
from graphrt_numba.integer_simd import VECTOR_BYTES, Dot
from graphrt_numba.native.cpu import IS_ARM, IS_X86, LANES, has_feature
from graphrt_numba.native.lowering.dot_products import exact_fma
from graphrt_numba.native.lowering.intrinsics import (
    Tile,
    Value,
    call_named,
    lowers,
    math_function,
    register_primitive,
    strided_addresses,
)
from graphrt_numba.native.lowering.pieces import PIECE_BITS, joined, piece_of, piecewise, split, x86
from graphrt_numba.native.vector_types import (
    BYTE_REGISTER,
    F32,
    I8,
    I32,
    I64,
    INT_REGISTER,
    REGISTER,
    SHORT_REGISTER,
    broadcast,
    shuffle,
)

_I16 = ir.IntType(16)
_TABLE_BYTES = 256
_SIDE = 16
"""Of what is transposed, and of the part of a table that `pshufb` can index."""

_WHOLE_NUMBERS = 2.0**23
_WHOLE_NUMBERS_BITS = 0x4B000000
"""The last bit of this float is worth 1, so a number in its low bits is added to it."""
_CURRENT_ROUNDING = I32(4)


def _load(builder: Any, pointer: Value, count: int, offset: int = 0) -> Value:
    address = builder.gep(pointer, [I64(offset)])
    return builder.load(builder.bitcast(address, ir.VectorType(I8, count).as_pointer()), align=1)


def _store(builder: Any, pointer: Value, vector: Value) -> None:
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=1)


def _splat_byte(builder: Any, value: Value, count: int = VECTOR_BYTES) -> Value:
    return broadcast(builder, builder.trunc(value, I8), count)


lowers(integer_simd.splat_byte)(lambda builder, value: [_splat_byte(builder, value)])
lowers(integer_simd.load_byte_vector)(lambda builder, source: [_load(builder, source, VECTOR_BYTES)])
lowers(integer_simd.store_byte_vector)(lambda builder, target, value: _store(builder, target, value[0]))
lowers(integer_simd.store_shorts)(lambda builder, target, value: _store(builder, target, value[0]))
lowers(integer_simd.flipped)(lambda builder, value, flip: [builder.xor(value[0], _splat_byte(builder, flip))])


@lowers(integer_simd.larger_bytes)
def _larger_bytes(builder: Any, a: Tile, b: Tile) -> list[Value]:
    return [call_named(builder, f"llvm.umax.v{VECTOR_BYTES}i8", BYTE_REGISTER, a[0], b[0])]


@lowers(integer_simd.load_levels)
def _load_levels(builder: Any, source: Value, flip: Value, zero_point: Value) -> list[Value]:
    """One xor both flips a byte and makes a float of it, and one subtraction takes off what that added."""
    bits = builder.or_(builder.trunc(flip, I32), I32(_WHOLE_NUMBERS_BITS))
    raised = builder.xor(builder.zext(_load(builder, source, LANES), INT_REGISTER), broadcast(builder, bits))
    offset = builder.fadd(zero_point, F32(_WHOLE_NUMBERS))
    return [builder.fsub(builder.bitcast(raised, REGISTER), broadcast(builder, offset))]


@lowers(integer_simd.load_widened)
def _load_widened(builder: Any, source: Value, flip: Value) -> list[Value]:
    levels = builder.xor(_load(builder, source, 2 * LANES), _splat_byte(builder, flip, 2 * LANES))
    return [builder.zext(levels, SHORT_REGISTER)]


def _x86_rounded(builder: Any, values: Value) -> Value:
    unmasked = (piece_of(32)(None), _I16(-1), _CURRENT_ROUNDING) if PIECE_BITS == 512 else ()
    return x86(builder, "cvtps2dq", 32, values, *unmasked)


def _x86_levels(builder: Any, four: list[Value], zero_point: Value) -> Value:
    """Four registers of floats to one of levels."""
    a, b, c, d = (_x86_rounded(builder, values) for values in four)
    zero_points = broadcast(builder, builder.trunc(zero_point, _I16), PIECE_BITS // 16)
    first = builder.add(x86(builder, "packssdw", 16, a, b), zero_points)
    second = builder.add(x86(builder, "packssdw", 16, c, d), zero_points)
    words = builder.bitcast(x86(builder, "packuswb", 8, first, second), piece_of(32))
    # Packing stays within each 128 bits, which now have a word of each of the four.
    order = [4 * part + source for source in range(4) for part in range(PIECE_BITS // 128)]
    return builder.bitcast(shuffle(builder, words, words, order), piece_of(8))


@lowers(integer_simd.to_levels)
def _to_levels(builder: Any, values: Tile, zero_point: Value) -> list[Value]:
    if IS_X86:
        pieces = [piece for register in values for piece in split(builder, register)]
        fours = [pieces[at : at + 4] for at in range(0, len(pieces), 4)]
        return [joined(builder, [_x86_levels(builder, four, zero_point) for four in fours])]
    # Lanes beyond the data hold anything, so the conversion saturates. On NEON it and the rounding are one instruction.
    whole = [
        call_named(builder, f"llvm.fptosi.sat.v{LANES}i32.v{LANES}f32", INT_REGISTER, rounded)
        for rounded in (math_function("roundeven")(builder, register) for register in values)
    ]
    return [builder.add(builder.trunc(joined(builder, whole), BYTE_REGISTER), _splat_byte(builder, zero_point))]


def _unlimited_levels(builder: Any, values: Value, factors: Value, offsets: Value) -> Value:
    """As int32. The bits of floats that are not negative rise with their values, and near ROUNDER by 1 for 1."""
    raised = exact_fma(builder, values, factors, REGISTER(integer_simd.ROUNDER))
    raised = builder.select(builder.fcmp_ordered(">", raised, REGISTER(0.0)), raised, REGISTER(0.0))
    return builder.sub(builder.bitcast(raised, INT_REGISTER), builder.bitcast(offsets, INT_REGISTER))


def _x86_steps(builder: Any, a: Value, b: Value, c: Value, d: Value) -> Value:
    """Packing saturates, and stays within each 128 bits, which so get one step of all four."""
    return x86(builder, "packuswb", 8, x86(builder, "packssdw", 16, a, b), x86(builder, "packssdw", 16, c, d))


def _in_steps(builder: Any, four: list[Value], inputs: int, element: Any) -> Value:
    """With so many `inputs` of each of the four to a step."""
    levels = joined(builder, four)
    for limit, name in ((0, "smax"), (255, "smin")):
        levels = call_named(builder, f"llvm.{name}.v{4 * LANES}i32", levels.type, levels, levels.type(limit))
    narrow = builder.trunc(levels, ir.VectorType(element, 4 * LANES))
    starts = [row * LANES + first for first in range(0, LANES, inputs) for row in range(4)]
    return shuffle(builder, narrow, narrow, [start + step for start in starts for step in range(inputs)])


@lowers(integer_simd.round_to_steps)
def _round_to_steps(builder: Any, target: Value, dot: Value, *vectors: Tile) -> None:
    *rows, factors, offsets = (vector[0] for vector in vectors)
    four = [_unlimited_levels(builder, row, factors, offsets) for row in rows]
    with builder.if_else(builder.icmp_signed("==", dot, I64(int(Dot.PAIRS)))) as (as_shorts, as_bytes):
        with as_shorts:
            _store(builder, target, _in_steps(builder, four, Dot.PAIRS, _I16))
        with as_bytes:
            levels = piecewise(builder, _x86_steps, *four) if IS_X86 else _in_steps(builder, four, Dot.QUADS, I8)
            _store(builder, target, builder.xor(levels, _splat_byte(builder, I64(integer_simd.QUAD_INPUT_FLIP))))


def _has_bit(builder: Any, indices: Value, bit: int) -> Value:
    return builder.icmp_unsigned("!=", builder.and_(indices, indices.type(1 << bit)), indices.type(0))


def _look_up_by_halves(builder: Any, table: Value, indices: Value) -> Value:
    """AVX-512 VBMI indexes two registers at once."""
    a, b, c, d = (_load(builder, table, 64, offset) for offset in range(0, _TABLE_BYTES, 64))
    low = x86(builder, "vpermi2b", 8, a, indices, b)
    high = x86(builder, "vpermi2b", 8, c, indices, d)
    return builder.select(_has_bit(builder, indices, 7), high, low)


def _look_up_by_rows(builder: Any, table: Value, indices: Value) -> Value:
    """`pshufb` reads a row of 16 entries by the low bits. Each higher bit then keeps half of the rows' answers."""
    columns = builder.and_(indices, indices.type(_SIDE - 1))
    repeated = list(range(_SIDE)) * (indices.type.count // _SIDE)

    def among(first_row: int, bit: int) -> Value:
        if bit < 4:
            row = _load(builder, table, _SIDE, first_row * _SIDE)
            return x86(builder, "pshufb", 8, shuffle(builder, row, row, repeated), columns)
        lower = among(first_row, bit - 1)
        upper = among(first_row + (1 << bit) // _SIDE, bit - 1)
        return builder.select(_has_bit(builder, indices, bit), upper, lower)

    return among(0, bit=7)


def _look_up_by_quarters(builder: Any, table: Value, indices: Value) -> Value:
    """NEON's `tbx` indexes four registers, and leaves a lane alone whose index lies beyond them."""
    found = indices
    for start in range(0, _TABLE_BYTES, 64):
        rows = [_load(builder, table, _SIDE, start + offset) for offset in range(0, 64, _SIDE)]
        inside = builder.xor(indices, indices.type(start))
        found = call_named(builder, "llvm.aarch64.neon.tbx4.v16i8", indices.type, found, *rows, inside)
    return found


def _look_up_singly(builder: Any, table: Value, indices: Value) -> Value:
    found = indices
    for lane in map(I32, range(indices.type.count)):
        entry = builder.gep(table, [builder.zext(builder.extract_element(indices, lane), I64)])
        found = builder.insert_element(found, builder.load(entry), lane)
    return found


@lowers(integer_simd.look_up)
def _look_up(builder: Any, table: Value, indices: Tile) -> list[Value]:
    if IS_ARM:
        method = _look_up_by_quarters
    elif PIECE_BITS == 512 and has_feature("avx512vbmi"):
        method = _look_up_by_halves
    elif has_feature("ssse3"):
        method = _look_up_by_rows
    else:
        method = _look_up_singly
    return [piecewise(builder, lambda builder, piece: method(builder, table, piece), indices[0])]


def _move_bytes(target: Any, source: Any, count: Any) -> tuple[Any, Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _store(builder, values[0], _load(builder, values[1], count.literal_value))

    return types.void(target, source, count), lower


register_primitive(integer_simd.move_bytes, _move_bytes)


@lowers(integer_simd.interleave_three)
def _interleave_three(builder: Any, target: Value, source: Value, stride: Value) -> None:
    a, b, c = (_load(builder, row, _SIDE) for row in strided_addresses(builder, source, stride, 3))
    order = [row * _SIDE + column for column in range(_SIDE) for row in range(3)]
    _store(builder, target, shuffle(builder, joined(builder, [a, b]), joined(builder, [c, c]), order))


@lowers(integer_simd.transpose_bytes)
def _transpose_bytes(builder: Any, target: Value, target_stride: Value, source: Value, source_stride: Value) -> None:
    """Each round interleaves the rows of the first half with those of the second. Four rounds transpose."""
    rows = [_load(builder, row, _SIDE) for row in strided_addresses(builder, source, source_stride, _SIDE)]
    half = _SIDE // 2
    low = [lane + other for lane in range(half) for other in (0, _SIDE)]
    high = [lane + half for lane in low]
    for _ in range(4):
        rows = [shuffle(builder, a, b, lanes) for a, b in zip(rows[:half], rows[half:]) for lanes in (low, high)]
    for row, address in zip(rows, strided_addresses(builder, target, target_stride, _SIDE)):
        _store(builder, address, row)

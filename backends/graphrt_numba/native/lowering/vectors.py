"""Arithmetic, loads and stores, lane by lane."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from graphrt_numba import simd
from graphrt_numba.native.cpu import FEATURES, LANES
from graphrt_numba.native.lowering.intrinsics import (
    INDICES,
    Tile,
    Value,
    call_named,
    lowers,
    lowers_lanewise,
    math_function,
    strided_addresses,
    vector_at,
)
from graphrt_numba.native.vector_types import F32, I32, I64, REGISTER, VEC, broadcast, shuffle


def _power_of_two(builder: Any, exponent: Value) -> Value:
    # Adding 1.5 * 2^23 leaves a whole number in the low bits, from where it is shifted into the exponent.
    biased = builder.bitcast(builder.fadd(exponent, broadcast(builder, F32(1.5 * 2**23 + 127))), INDICES)
    return builder.bitcast(builder.shl(biased, broadcast(builder, I32(23))), REGISTER)


lowers_lanewise(simd.fma, math_function("fmuladd"))
lowers_lanewise(simd.sqrt, math_function("sqrt"))
lowers_lanewise(simd.absolute, math_function("fabs"))
lowers_lanewise(simd.floor, math_function("floor"))
lowers_lanewise(simd.round_half_away, math_function("round"))
lowers_lanewise(simd.round_half_even, math_function("rint"))
lowers_lanewise(simd.log, math_function("log"))
lowers_lanewise(simd.sin, math_function("sin"))
lowers_lanewise(simd.cos, math_function("cos"))
lowers_lanewise(simd.power, math_function("pow"))
lowers_lanewise(simd.select, ir.IRBuilder.select)
lowers_lanewise(simd.at_least, lambda b, value, bound: b.select(b.fcmp_ordered("<", value, bound), bound, value))
lowers_lanewise(simd.at_most, lambda b, value, bound: b.select(b.fcmp_ordered(">", value, bound), bound, value))
lowers_lanewise(simd.power_of_two, _power_of_two)


def _first_lanes(builder: Any, count: Value) -> Value:
    lanes = broadcast(builder, builder.trunc(count, I32))
    return builder.icmp_signed("<", ir.Constant(INDICES, list(range(LANES))), lanes)


lowers(simd.splat)(lambda b, value: [broadcast(b, value)])
lowers(simd.load)(lambda b, source: [b.load(vector_at(b, source), align=4)])
lowers(simd.lane_bits)(lambda b, mask: b.zext(b.bitcast(mask[0], ir.IntType(LANES)), I64))


@lowers(simd.store)
def _store(builder: Any, target: Value, value: Tile) -> None:
    builder.store(value[0], vector_at(builder, target), align=4)


@lowers(simd.load_first)
def _load_first(builder: Any, source: Value, count: Value, fill: Value) -> list[Value]:
    address, slot = vector_at(builder, source), cgutils.alloca_once(builder, REGISTER)
    with builder.if_else(builder.icmp_signed(">=", count, I64(LANES)), likely=True) as (whole, part):
        with whole:
            builder.store(builder.load(address, align=4), slot)
        with part:
            arguments = address, I32(4), _first_lanes(builder, count), broadcast(builder, fill)
            builder.store(call_named(builder, f"llvm.masked.load.v{LANES}f32.p0", REGISTER, *arguments), slot)
    return [builder.load(slot)]


def _store_by_halves(builder: Any, target: Value, value: Value, count: Value) -> None:
    size = LANES // 2
    while size:
        low, high = (shuffle(builder, value, value, range(start, start + size)) for start in (0, size))
        is_due = builder.icmp_signed("!=", builder.and_(count, I64(size)), I64(0))
        with builder.if_then(is_due):
            done = builder.gep(target, [builder.and_(count, I64(-2 * size))])
            builder.store(low, builder.bitcast(done, low.type.as_pointer()), align=4)
        value, size = builder.select(is_due, high, low), size // 2


@lowers(simd.store_first)
def _store_first(builder: Any, target: Value, value: Tile, count: Value) -> None:
    address = vector_at(builder, target)
    with builder.if_else(builder.icmp_signed(">=", count, I64(LANES)), likely=True) as (whole, part):
        with whole:
            builder.store(value[0], address, align=4)
        with part, builder.if_then(builder.icmp_signed(">", count, I64(0))):
            # NEON has no masked store, and some AVX2 cores take dozens of cycles over theirs.
            if LANES == 16 and "+avx512f" in FEATURES:
                arguments = value[0], address, I32(4), _first_lanes(builder, count)
                call_named(builder, "llvm.masked.store.v16f32.p0", ir.VoidType(), *arguments)
            else:
                _store_by_halves(builder, target, value[0], count)


def _gathered(builder: Any, source: Value, stride: Value, element: Any) -> Value:
    vector = ir.Constant(ir.VectorType(element, LANES), ir.Undefined)
    for lane, address in enumerate(strided_addresses(builder, source, stride, LANES)):
        vector = builder.insert_element(vector, builder.load(address), I32(lane))
    return vector


lowers(simd.load_strided)(lambda b, source, stride: [_gathered(b, source, stride, F32)])


@lowers(simd.load_bytes)
def _load_bytes(builder: Any, source: Value, stride: Value, flip: Value) -> list[Value]:
    flips = broadcast(builder, builder.trunc(flip, ir.IntType(8)))
    return [builder.uitofp(builder.xor(_gathered(builder, source, stride, ir.IntType(8)), flips), REGISTER)]


@lowers(simd.store_strided)
def _store_strided(builder: Any, target: Value, stride: Value, value: Tile) -> None:
    for lane, address in enumerate(strided_addresses(builder, target, stride, LANES)):
        builder.store(builder.extract_element(value[0], I32(lane)), address)


@lowers(simd.load_pixels, lambda *kinds: types.UniTuple(VEC, 3))
def _load_pixels(builder: Any, source: Value, offsets: Value, has_fourth: Value) -> list[Value]:
    slot = cgutils.alloca_once(builder, INDICES)
    with builder.if_else(has_fourth, likely=True) as branches:
        for branch, bits in zip(branches, (32, 24)):
            with branch:
                words = ir.Constant(INDICES, ir.Undefined)
                for lane, offset in enumerate(strided_addresses(builder, offsets, I64(1), LANES)):
                    pixel = builder.bitcast(builder.gep(source, [builder.load(offset)]), ir.IntType(bits).as_pointer())
                    words = builder.insert_element(words, builder.zext(builder.load(pixel, align=1), I32), I32(lane))
                builder.store(words, slot)
    words = builder.load(slot)
    colours = (builder.and_(builder.lshr(words, INDICES(shift)), INDICES(255)) for shift in (0, 8, 16))
    return [cgutils.pack_array(builder, [builder.sitofp(colour, REGISTER)]) for colour in colours]


@lowers(simd.bytes_at_least)
def _bytes_at_least(builder: Any, source: Value, step: Value, count: Value, flip: Value, floor: Value) -> Value:
    kind = ir.VectorType(ir.IntType(8), simd.BYTE_LANES)
    flips, floors = (broadcast(builder, builder.trunc(value, kind.element), kind.count) for value in (flip, floor))
    largest = cgutils.alloca_once_value(builder, kind(None))
    with cgutils.for_range(builder, count) as loop:
        address = builder.bitcast(builder.gep(source, [builder.mul(loop.index, step)]), kind.as_pointer())
        values = builder.xor(builder.load(address, align=1), flips)
        builder.store(call_named(builder, f"llvm.umax.v{kind.count}i8", kind, builder.load(largest), values), largest)
    passes = builder.icmp_unsigned(">=", builder.load(largest), floors)
    return builder.zext(builder.bitcast(passes, ir.IntType(kind.count)), I64)


def _fold_lanes(combine: Callable[..., Value]) -> Callable[..., Value]:
    def emit(builder: Any, value: Tile) -> Value:
        vector = value[0]
        while (half := vector.type.count // 2) > 0:
            low, high = (shuffle(builder, vector, vector, range(start, start + half)) for start in (0, half))
            vector = combine(builder, low, high)
        return builder.extract_element(vector, I32(0))

    return emit


lowers(simd.sum_lanes)(_fold_lanes(ir.IRBuilder.fadd))
lowers(simd.max_lanes)(_fold_lanes(lambda b, low, high: b.select(b.fcmp_ordered("<", low, high), high, low)))


def _in_float64(name: str) -> Callable[..., Value]:
    double = ir.DoubleType()
    return lambda b, value: b.fptrunc(call_named(b, f"llvm.{name}.f64", double, b.fpext(value, double)), F32)


def _exact_exp(builder: Any, value: Value) -> Value:
    """2^n * e^r in float64, with the series of e^r to 13 terms."""
    is_vector = value.type == REGISTER
    real, whole = (ir.VectorType(kind, LANES) if is_vector else kind for kind in (ir.DoubleType(), I64))
    fma = partial(call_named, builder, f"llvm.fmuladd.{f'v{LANES}' if is_vector else ''}f64", real)
    x = builder.fpext(value, real)
    for symbol, bound in (("<", -120.0), (">", 120.0)):
        x = builder.select(builder.fcmp_ordered(symbol, x, real(bound)), real(bound), x)
    rounder = real(1.5 * 2**52 + 1023)
    biased = fma(x, real(1 / math.log(2)), rounder)
    r = fma(builder.fsub(biased, rounder), real(-math.log(2)), x)
    series = real(1 / math.factorial(12))
    for power in reversed(range(12)):
        series = fma(series, r, real(1 / math.factorial(power)))
    scale = builder.bitcast(builder.shl(builder.bitcast(biased, whole), whole(52)), real)
    return builder.fptrunc(builder.fmul(series, scale), value.type)


lowers_lanewise(simd.exact_exp, _exact_exp)
lowers(simd.exact_cos)(_in_float64("cos"))
lowers(simd.exact_sin)(_in_float64("sin"))

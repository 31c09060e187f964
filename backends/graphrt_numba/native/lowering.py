"""The LLVM code of each primitive that `simd.py` declares."""

import inspect
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from graphrt_numba import simd
from graphrt_numba.native.cpu import FEATURES, IS_ARM, IS_X86, LANES
from graphrt_numba.native.vector_types import (
    F32,
    FLOATS,
    I1,
    I32,
    I64,
    INTS,
    REGISTER,
    VEC,
    VecType,
    broadcast,
    each_register,
    shuffle,
    widest,
)

INTRINSICS: dict[object, Any] = {}
_INDICES = ir.VectorType(I32, LANES)
_SCALARS = {"int": types.int64, "float": types.float32, "bool": types.boolean, "None": types.void}
_DECLARED = {**_SCALARS, "Floats": FLOATS, "Ints": INTS, "Vec": VEC}

Value = Any


def as_intrinsic(primitive: Callable[..., Any], typer: Callable[..., tuple[Any, Any]]) -> Any:
    """What Numba calls in place of `primitive`. `typer(*argument types)` gives a signature and its lowering."""

    def definition(typing_context: object, *kinds: Any) -> tuple[Any, Any]:
        return typer(*kinds)

    declared = inspect.signature(primitive)
    first = inspect.Parameter("typing_context", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    vars(definition)["__signature__"] = declared.replace(parameters=[first, *declared.parameters.values()])
    definition.__name__ = primitive.__name__
    return intrinsic(prefer_literal=True)(definition)


def _register(primitive: Callable[..., Any], typer: Callable[..., tuple[Any, Any]]) -> None:
    INTRINSICS[primitive] = as_intrinsic(primitive, typer)


def _lowers(primitive: Callable[..., Any], result: Callable[..., Any] | None = None) -> Callable[[Any], None]:
    """Registers `emit(builder, *arguments)`. A vector comes and goes as a list of registers, with `.kind` its type."""
    *parameters, returned = primitive.__annotations__.values()

    def decorate(emit: Callable[..., Any]) -> None:
        def lower(context: Any, builder: Any, signature: Any, values: Sequence[Value]) -> Value:
            arguments = [
                _Tile(builder, value, kind) if isinstance(value.type, ir.ArrayType) else value
                for kind, value in zip(signature.args, values)
            ]
            value = emit(builder, *arguments)
            return cgutils.pack_array(builder, value) if isinstance(value, list) else value

        def typer(*kinds: Any) -> tuple[Any, Any]:
            wanted = [kind if name == "Vec" else _DECLARED.get(name, kind) for name, kind in zip(parameters, kinds)]
            return (result(*kinds) if result else _DECLARED[returned])(*wanted), lower

        _register(primitive, typer)

    return decorate


class _Tile(list[Value]):
    def __init__(self, builder: Any, value: Value, kind: Any) -> None:
        super().__init__(cgutils.unpack_tuple(builder, value))
        self.kind = kind


def _lowers_lanewise(primitive: Callable[..., Any], emit: Callable[..., Value]) -> None:
    def typer(*kinds: Any) -> tuple[Any, Any]:
        return (widest(kinds) or types.float32)(*map(types.unliteral, kinds)), each_register(emit)

    _register(primitive, typer)


def _call(builder: Any, name: str, result: Any, *arguments: Value) -> Value:
    prototype = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), arguments)


def _math(name: str) -> Callable[..., Value]:
    def emit(builder: Any, *arguments: Value) -> Value:
        kind = arguments[0].type
        return _call(builder, f"llvm.{name}.{f'v{LANES}' if kind == REGISTER else ''}f32", kind, *arguments)

    return emit


def _power_of_two(builder: Any, exponent: Value) -> Value:
    # Adding 1.5 * 2^23 leaves a whole number in the low bits, from where it is shifted into the exponent.
    biased = builder.bitcast(builder.fadd(exponent, broadcast(builder, F32(1.5 * 2**23 + 127))), _INDICES)
    return builder.bitcast(builder.shl(biased, broadcast(builder, I32(23))), REGISTER)


_lowers_lanewise(simd.fma, _math("fmuladd"))
_lowers_lanewise(simd.sqrt, _math("sqrt"))
_lowers_lanewise(simd.absolute, _math("fabs"))
_lowers_lanewise(simd.floor, _math("floor"))
_lowers_lanewise(simd.round_half_away, _math("round"))
_lowers_lanewise(simd.round_half_even, _math("rint"))
_lowers_lanewise(simd.log, _math("log"))
_lowers_lanewise(simd.sin, _math("sin"))
_lowers_lanewise(simd.cos, _math("cos"))
_lowers_lanewise(simd.power, _math("pow"))
_lowers_lanewise(simd.select, ir.IRBuilder.select)
_lowers_lanewise(simd.at_least, lambda b, value, bound: b.select(b.fcmp_ordered("<", value, bound), bound, value))
_lowers_lanewise(simd.at_most, lambda b, value, bound: b.select(b.fcmp_ordered(">", value, bound), bound, value))
_lowers_lanewise(simd.power_of_two, _power_of_two)


def _vector_at(builder: Any, pointer: Value, offset: int = 0) -> Value:
    return builder.bitcast(builder.gep(pointer, [I64(offset)]), REGISTER.as_pointer())


def _first_lanes(builder: Any, count: Value) -> Value:
    lanes = broadcast(builder, builder.trunc(count, I32))
    return builder.icmp_signed("<", ir.Constant(_INDICES, list(range(LANES))), lanes)


def _strided(builder: Any, pointer: Value, stride: Value, count: int) -> list[Value]:
    return [builder.gep(pointer, [builder.mul(stride, I64(index))]) for index in range(count)]


def _tile_addresses(builder: Any, kind: Any, pointer: Value, row_stride: Value) -> list[Value]:
    rows = _strided(builder, pointer, row_stride, kind.rows)
    return [_vector_at(builder, row, vector * LANES) for row in rows for vector in range(kind.vectors)]


def _like_first(*kinds: Any) -> Any:
    return kinds[0]


_lowers(simd.splat)(lambda b, value: [broadcast(b, value)])
_lowers(simd.load)(lambda b, source: [b.load(_vector_at(b, source), align=4)])
_lowers(simd.rows_of)(lambda b, like: I64(like.kind.rows))
_lowers(simd.width_of)(lambda b, like: I64(like.kind.vectors * LANES))
_lowers(simd.lane_bits)(lambda b, mask: b.zext(b.bitcast(mask[0], ir.IntType(LANES)), I64))
_lowers(simd.f32)(lambda b, value: value)
_lowers(simd.float_bits)(lambda b, value: b.sext(b.bitcast(value, I32), I64))
_lowers(simd.float_from_bits)(lambda b, bits: b.bitcast(b.trunc(bits, I32), F32))
_lowers(simd.lowest_bit)(lambda b, bits: b.cttz(bits, I1(1)))
_lowers(simd.count_bits)(lambda b, bits: b.ctpop(bits))
_lowers(simd.ints_at)(lambda b, address: b.inttoptr(address, I64.as_pointer()))
_lowers(simd.load_acquire)(lambda b, word: b.load_atomic(word, "acquire", 8))
_lowers(simd.fetch_add)(lambda b, word, amount: b.atomic_rmw("add", word, amount, "acq_rel"))


@_lowers(simd.store)
def _store(builder: Any, target: Value, value: _Tile) -> None:
    builder.store(value[0], _vector_at(builder, target), align=4)


@_lowers(simd.load_first)
def _load_first(builder: Any, source: Value, count: Value, fill: Value) -> list[Value]:
    address, slot = _vector_at(builder, source), cgutils.alloca_once(builder, REGISTER)
    with builder.if_else(builder.icmp_signed(">=", count, I64(LANES)), likely=True) as (whole, part):
        with whole:
            builder.store(builder.load(address, align=4), slot)
        with part:
            arguments = address, I32(4), _first_lanes(builder, count), broadcast(builder, fill)
            builder.store(_call(builder, f"llvm.masked.load.v{LANES}f32.p0", REGISTER, *arguments), slot)
    return [builder.load(slot)]


@_lowers(simd.store_first)
def _store_first(builder: Any, target: Value, value: _Tile, count: Value) -> None:
    address = _vector_at(builder, target)
    with builder.if_else(builder.icmp_signed(">=", count, I64(LANES)), likely=True) as (whole, part):
        with whole:
            builder.store(value[0], address, align=4)
        with part, builder.if_then(builder.icmp_signed(">", count, I64(0))):
            # By halves: NEON has no masked store, and some x86 cores take dozens of cycles over theirs.
            rest, size = value[0], LANES // 2
            while size:
                low, high = (shuffle(builder, rest, rest, range(start, start + size)) for start in (0, size))
                is_due = builder.icmp_signed("!=", builder.and_(count, I64(size)), I64(0))
                with builder.if_then(is_due):
                    done = builder.gep(target, [builder.and_(count, I64(-2 * size))])
                    builder.store(low, builder.bitcast(done, low.type.as_pointer()), align=4)
                rest, size = builder.select(is_due, high, low), size // 2


def _gathered(builder: Any, source: Value, stride: Value, element: Any) -> Value:
    vector = ir.Constant(ir.VectorType(element, LANES), ir.Undefined)
    for lane, address in enumerate(_strided(builder, source, stride, LANES)):
        vector = builder.insert_element(vector, builder.load(address), I32(lane))
    return vector


_lowers(simd.load_strided)(lambda b, source, stride: [_gathered(b, source, stride, F32)])


@_lowers(simd.load_bytes)
def _load_bytes(builder: Any, source: Value, stride: Value, flip: Value) -> list[Value]:
    flips = broadcast(builder, builder.trunc(flip, ir.IntType(8)))
    return [builder.uitofp(builder.xor(_gathered(builder, source, stride, ir.IntType(8)), flips), REGISTER)]


@_lowers(simd.store_strided)
def _store_strided(builder: Any, target: Value, stride: Value, value: _Tile) -> None:
    for lane, address in enumerate(_strided(builder, target, stride, LANES)):
        builder.store(builder.extract_element(value[0], I32(lane)), address)


@_lowers(simd.load_pixels, lambda *kinds: types.UniTuple(VEC, 3))
def _load_pixels(builder: Any, source: Value, offsets: Value, has_fourth: Value) -> list[Value]:
    slot = cgutils.alloca_once(builder, _INDICES)
    with builder.if_else(has_fourth, likely=True) as branches:
        for branch, bits in zip(branches, (32, 24)):
            with branch:
                words = ir.Constant(_INDICES, ir.Undefined)
                for lane, offset in enumerate(_strided(builder, offsets, I64(1), LANES)):
                    pixel = builder.bitcast(builder.gep(source, [builder.load(offset)]), ir.IntType(bits).as_pointer())
                    words = builder.insert_element(words, builder.zext(builder.load(pixel, align=1), I32), I32(lane))
                builder.store(words, slot)
    words = builder.load(slot)
    colours = (builder.and_(builder.lshr(words, _INDICES(shift)), _INDICES(255)) for shift in (0, 8, 16))
    return [cgutils.pack_array(builder, [builder.sitofp(colour, REGISTER)]) for colour in colours]


@_lowers(simd.bytes_at_least)
def _bytes_at_least(builder: Any, source: Value, step: Value, count: Value, flip: Value, floor: Value) -> Value:
    kind = ir.VectorType(ir.IntType(8), simd.BYTE_LANES)
    flips, floors = (broadcast(builder, builder.trunc(value, kind.element), kind.count) for value in (flip, floor))
    largest = cgutils.alloca_once_value(builder, kind(None))
    with cgutils.for_range(builder, count) as loop:
        address = builder.bitcast(builder.gep(source, [builder.mul(loop.index, step)]), kind.as_pointer())
        values = builder.xor(builder.load(address, align=1), flips)
        builder.store(_call(builder, f"llvm.umax.v{kind.count}i8", kind, builder.load(largest), values), largest)
    passes = builder.icmp_unsigned(">=", builder.load(largest), floors)
    return builder.zext(builder.bitcast(passes, ir.IntType(kind.count)), I64)


def _fold_lanes(combine: Callable[..., Value]) -> Callable[..., Value]:
    def emit(builder: Any, value: _Tile) -> Value:
        vector = value[0]
        while (half := vector.type.count // 2) > 0:
            low, high = (shuffle(builder, vector, vector, range(start, start + half)) for start in (0, half))
            vector = combine(builder, low, high)
        return builder.extract_element(vector, I32(0))

    return emit


_lowers(simd.sum_lanes)(_fold_lanes(ir.IRBuilder.fadd))
_lowers(simd.max_lanes)(_fold_lanes(lambda b, low, high: b.select(b.fcmp_ordered("<", low, high), high, low)))


@_lowers(simd.load_tile, _like_first)
def _load_tile(builder: Any, like: _Tile, source: Value, row_stride: Value) -> list[Value]:
    return [builder.load(address, align=4) for address in _tile_addresses(builder, like.kind, source, row_stride)]


@_lowers(simd.store_tile)
def _store_tile(builder: Any, target: Value, row_stride: Value, tile: _Tile) -> None:
    for register, address in zip(tile, _tile_addresses(builder, tile.kind, target, row_stride)):
        builder.store(register, address, align=4)


@_lowers(simd.transpose, _like_first)
def _transpose(builder: Any, tile: _Tile) -> list[Value]:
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


@_lowers(simd.row_pointers, lambda like, base, offsets: types.UniTuple(FLOATS, like.rows))
def _row_pointers(builder: Any, like: _Tile, base: Value, offsets: Value) -> list[Value]:
    return [
        builder.gep(base, [builder.load(address)]) for address in _strided(builder, offsets, I64(1), like.kind.rows)
    ]


def _after(builder: Any, pointer: Value, vectors: Sequence[Value]) -> Value:
    """The pointer, as if made from these vectors. LLVM would else load all values first, and spill them."""
    if not (IS_X86 or IS_ARM):
        return pointer
    operands = [pointer, *(builder.extract_element(vector, I32(0)) for vector in vectors)]
    prototype = ir.FunctionType(pointer.type, [operand.type for operand in operands])
    return builder.asm(prototype, "", "=r,0" + (",w" if IS_ARM else ",v") * len(vectors), operands, side_effect=False)


@_lowers(simd.add_outer_product, _like_first)
def _add_outer_product(builder: Any, tile: _Tile, rows: _Tile, index: Value, columns: Value) -> list[Value]:
    if tile.kind.vectors == 1 or (tile.kind.rows > 6 and "+avx512f" in FEATURES):  # The tiles that LLVM would spill.
        columns = _after(builder, columns, tile)
    panel = [builder.load(_vector_at(builder, columns, vector * LANES), align=4) for vector in range(tile.kind.vectors)]
    sums, result = iter(tile), []
    for row in rows:
        factor = broadcast(builder, builder.load(builder.gep(row, [index])))
        result += [_math("fmuladd")(builder, factor, column, next(sums)) for column in panel]
    return result


@_lowers(simd.add_row_products, _like_first)
def _add_row_products(builder: Any, tile: _Tile, rows: _Tile, index: Value, factors: _Tile) -> list[Value]:
    values = (builder.load(_vector_at(builder, builder.gep(row, [index])), align=4) for row in rows)
    return [_math("fmuladd")(builder, value, factors[0], total) for value, total in zip(values, tile)]


def _add_correlation(
    builder: Any, tile: _Tile, taps: _Tile, stride: _Tile, source: Value, step: Value, *padded: Value
) -> list[Value]:
    sums, reach = list(tile), (len(tile) - 1) * len(stride) + len(taps)
    for at in range(reach):
        address = source
        if padded and not len(taps) // 2 <= at < reach - len(taps) // 2:
            first, stop, padding = padded
            is_inside = builder.icmp_unsigned("<", builder.sub(I64(at), first), builder.sub(stop, first))
            address = builder.select(is_inside, address, padding)
        value = builder.load(_vector_at(builder, address), align=4)
        rows = [row for row in range(len(tile)) if 0 <= at - row * len(stride) < len(taps)]
        for row in rows:
            sums[row] = _math("fmuladd")(builder, value, taps[at - row * len(stride)], sums[row])
        source = _after(builder, builder.gep(source, [step]), [sums[row] for row in rows])
    return sums


_lowers(simd.add_correlation, _like_first)(_add_correlation)
_lowers(simd.add_padded_correlation, _like_first)(_add_correlation)


def _control_register(builder: Any, name: str, value: Value) -> Value:
    slot = cgutils.alloca_once_value(builder, builder.trunc(value, I32))
    _call(builder, f"llvm.x86.sse.{name}", ir.VoidType(), slot)
    return builder.zext(builder.load(slot), I64)


def _set_float_mode(builder: Any, mode: Value) -> None:
    if IS_X86:
        _control_register(builder, "ldmxcsr", mode)
    elif IS_ARM:
        _call(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), mode)


@_lowers(simd.flush_denormals)
def _flush_denormals(builder: Any) -> Value:
    mode = _control_register(builder, "stmxcsr", I64(0)) if IS_X86 else I64(0)
    if IS_ARM:
        mode = _call(builder, "llvm.aarch64.get.fpcr", I64)
    _set_float_mode(builder, builder.or_(mode, I64(1 << 24 if IS_ARM else 0x8040)))
    return mode


_lowers(simd.restore_denormals)(_set_float_mode)


def _in_float64(name: str) -> Callable[..., Value]:
    double = ir.DoubleType()
    return lambda b, value: b.fptrunc(_call(b, f"llvm.{name}.f64", double, b.fpext(value, double)), F32)


def _exact_exp(builder: Any, value: Value) -> Value:
    """2^n * e^r in float64, with the series of e^r to 13 terms."""
    is_vector = value.type == REGISTER
    real, whole = (ir.VectorType(kind, LANES) if is_vector else kind for kind in (ir.DoubleType(), I64))
    fma = partial(_call, builder, f"llvm.fmuladd.{f'v{LANES}' if is_vector else ''}f64", real)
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


_lowers_lanewise(simd.exact_exp, _exact_exp)
_lowers(simd.exact_cos)(_in_float64("cos"))
_lowers(simd.exact_sin)(_in_float64("sin"))


@_lowers(simd.store_release)
def _store_release(builder: Any, word: Value, value: Value) -> None:
    builder.store_atomic(value, word, "release", 8)


@_lowers(simd.compare_and_swap)
def _compare_and_swap(builder: Any, word: Value, expected: Value, value: Value) -> Value:
    return builder.extract_value(builder.cmpxchg(word, expected, value, "acq_rel", "acquire"), 1)


@_lowers(simd.pause)
def _pause(builder: Any) -> None:
    if IS_X86:
        _call(builder, "llvm.x86.sse2.pause", ir.VoidType())
    elif IS_ARM:  # `yield` takes no time on most cores, so a count of them measures nothing.
        _call(builder, "llvm.aarch64.isb", ir.VoidType(), I32(15))


@_lowers(simd.call_address)
def _call_address(builder: Any, function: Value, *arguments: Value) -> Value:
    return builder.call(builder.inttoptr(function, ir.FunctionType(I64, [I64] * 4).as_pointer()), arguments)


# These take constants, which Numba offers first as literals and then, if that fails, as plain numbers.


def _zero_tile(rows: Any, vectors: Any) -> tuple[Any, Any]:
    kind = VecType(rows.literal_value, vectors.literal_value)
    return kind(rows, vectors), lambda context, *_: context.get_constant_null(kind)


def _stack(kind: Any, element: Any) -> Callable[[Any], tuple[Any, Any]]:
    def typer(count: Any) -> tuple[Any, Any]:
        def lower(context: Any, builder: Any, *_: object) -> Value:
            with builder.goto_entry_block():
                room = builder.alloca(element, count.literal_value)
            room.align = 4 * LANES
            return room

        return kind(count), lower

    return typer


_register(simd.zero_tile, _zero_tile)
_register(simd.stack_floats, _stack(FLOATS, F32))
_register(simd.stack_ints, _stack(INTS, I64))

"""Bits, the stack, the floating-point mode, and what threads need."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from graphrt_numba import simd
from graphrt_numba.native.cpu import IS_ARM, IS_X86, LANES
from graphrt_numba.native.lowering.intrinsics import Value, call_named, lowers, register_primitive
from graphrt_numba.native.vector_types import BYTES, F32, FLOATS, I1, I8, I32, I64, INTS

_X86_FLUSH_DENORMALS = 0x8040  # MXCSR's "flush to zero" and "denormals are zero".
_ARM_FLUSH_DENORMALS = 1 << 24  # FPCR's FZ.
_ARM_FULL_BARRIER = 15

# The argument of `f32` has been converted already, as its annotation asks.
lowers(simd.f32)(lambda builder, value: value)
lowers(simd.float_bits)(lambda builder, value: builder.sext(builder.bitcast(value, I32), I64))
lowers(simd.float_from_bits)(lambda builder, bits: builder.bitcast(builder.trunc(bits, I32), F32))
lowers(simd.lowest_bit)(lambda builder, bits: builder.cttz(bits, I1(1)))
lowers(simd.count_bits)(lambda builder, bits: builder.ctpop(bits))
lowers(simd.as_floats)(lambda builder, data: builder.bitcast(data, F32.as_pointer()))
lowers(simd.as_bytes, lambda data: BYTES)(lambda builder, data: builder.bitcast(data, I8.as_pointer()))
lowers(simd.as_ints)(lambda builder, data: builder.bitcast(data, I64.as_pointer()))
lowers(simd.as_int32s)(lambda builder, data: builder.bitcast(data, I32.as_pointer()))
lowers(simd.address_in)(lambda builder, data: builder.ptrtoint(data, I64))
lowers(simd.ints_at)(lambda builder, address: builder.inttoptr(address, I64.as_pointer()))
lowers(simd.load_acquire)(lambda builder, word: builder.load_atomic(word, "acquire", align=8))
lowers(simd.fetch_add)(lambda builder, word, amount: builder.atomic_rmw("add", word, amount, "acq_rel"))


def _through_memory(builder: Any, instruction: str, value: Value) -> Value:
    """x86 reads and writes its control register only by way of memory. Returns what is there afterwards."""
    slot = cgutils.alloca_once_value(builder, builder.trunc(value, I32))
    call_named(builder, f"llvm.x86.sse.{instruction}", ir.VoidType(), slot)
    return builder.zext(builder.load(slot), I64)


def _float_mode(builder: Any) -> Value:
    if IS_X86:
        return _through_memory(builder, "stmxcsr", I64(0))
    if IS_ARM:
        return call_named(builder, "llvm.aarch64.get.fpcr", I64)
    return I64(0)


def _set_float_mode(builder: Any, mode: Value) -> None:
    if IS_X86:
        _through_memory(builder, "ldmxcsr", mode)
    elif IS_ARM:
        call_named(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), mode)


@lowers(simd.flush_denormals)
def _flush_denormals(builder: Any) -> Value:
    mode = _float_mode(builder)
    flush = _ARM_FLUSH_DENORMALS if IS_ARM else _X86_FLUSH_DENORMALS
    _set_float_mode(builder, builder.or_(mode, I64(flush)))
    return mode


lowers(simd.restore_denormals)(_set_float_mode)


@lowers(simd.prefetch)
def _prefetch(builder: Any, source: Value) -> None:
    for_reading, to_second_level, as_data = I32(0), I32(2), I32(1)
    call_named(builder, "llvm.prefetch.p0", ir.VoidType(), source, for_reading, to_second_level, as_data)


@lowers(simd.store_release)
def _store_release(builder: Any, word: Value, value: Value) -> None:
    builder.store_atomic(value, word, "release", align=8)


@lowers(simd.compare_and_swap)
def _compare_and_swap(builder: Any, word: Value, expected: Value, value: Value) -> Value:
    old_value_and_success = builder.cmpxchg(word, expected, value, "acq_rel", "acquire")
    return builder.extract_value(old_value_and_success, 1)


@lowers(simd.pause)
def _pause(builder: Any) -> None:
    if IS_X86:
        call_named(builder, "llvm.x86.sse2.pause", ir.VoidType())
    elif IS_ARM:  # `yield` takes no time on most cores, so a count of them measures nothing.
        call_named(builder, "llvm.aarch64.isb", ir.VoidType(), I32(_ARM_FULL_BARRIER))


@lowers(simd.call_address)
def _call_address(builder: Any, function: Value, *arguments: Value) -> Value:
    prototype = ir.FunctionType(I64, [I64] * 4)
    return builder.call(builder.inttoptr(function, prototype.as_pointer()), arguments)


def _stack(kind: Any, element: Any) -> Callable[[Any], tuple[Any, Any]]:
    """The typer of a primitive that makes room on the stack. In the entry block, that is done once even in a loop."""

    def typer(count: Any) -> tuple[Any, Any]:
        def lower(context: Any, builder: Any, *_: object) -> Value:
            with builder.goto_entry_block():
                room = builder.alloca(element, count.literal_value)
            room.align = 4 * LANES
            return room

        return kind(count), lower

    return typer


register_primitive(simd.stack_floats, _stack(FLOATS, F32))
register_primitive(simd.stack_ints, _stack(INTS, I64))

"""Bits, the stack, the floating-point mode, and what threads need."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from graphrt_numba import simd
from graphrt_numba.native.cpu import IS_ARM, IS_X86, LANES
from graphrt_numba.native.lowering.intrinsics import Value, call_named, lowers, register_primitive
from graphrt_numba.native.vector_types import F32, FLOATS, I1, I32, I64, INTS

lowers(simd.f32)(lambda b, value: value)
lowers(simd.float_bits)(lambda b, value: b.sext(b.bitcast(value, I32), I64))
lowers(simd.float_from_bits)(lambda b, bits: b.bitcast(b.trunc(bits, I32), F32))
lowers(simd.lowest_bit)(lambda b, bits: b.cttz(bits, I1(1)))
lowers(simd.count_bits)(lambda b, bits: b.ctpop(bits))
lowers(simd.ints_at)(lambda b, address: b.inttoptr(address, I64.as_pointer()))
lowers(simd.load_acquire)(lambda b, word: b.load_atomic(word, "acquire", 8))
lowers(simd.fetch_add)(lambda b, word, amount: b.atomic_rmw("add", word, amount, "acq_rel"))


def _control_register(builder: Any, name: str, value: Value) -> Value:
    slot = cgutils.alloca_once_value(builder, builder.trunc(value, I32))
    call_named(builder, f"llvm.x86.sse.{name}", ir.VoidType(), slot)
    return builder.zext(builder.load(slot), I64)


def _set_float_mode(builder: Any, mode: Value) -> None:
    if IS_X86:
        _control_register(builder, "ldmxcsr", mode)
    elif IS_ARM:
        call_named(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), mode)


@lowers(simd.flush_denormals)
def _flush_denormals(builder: Any) -> Value:
    mode = _control_register(builder, "stmxcsr", I64(0)) if IS_X86 else I64(0)
    if IS_ARM:
        mode = call_named(builder, "llvm.aarch64.get.fpcr", I64)
    _set_float_mode(builder, builder.or_(mode, I64(1 << 24 if IS_ARM else 0x8040)))
    return mode


lowers(simd.restore_denormals)(_set_float_mode)


@lowers(simd.store_release)
def _store_release(builder: Any, word: Value, value: Value) -> None:
    builder.store_atomic(value, word, "release", 8)


@lowers(simd.compare_and_swap)
def _compare_and_swap(builder: Any, word: Value, expected: Value, value: Value) -> Value:
    return builder.extract_value(builder.cmpxchg(word, expected, value, "acq_rel", "acquire"), 1)


@lowers(simd.pause)
def _pause(builder: Any) -> None:
    if IS_X86:
        call_named(builder, "llvm.x86.sse2.pause", ir.VoidType())
    elif IS_ARM:  # `yield` takes no time on most cores, so a count of them measures nothing.
        call_named(builder, "llvm.aarch64.isb", ir.VoidType(), I32(15))


@lowers(simd.call_address)
def _call_address(builder: Any, function: Value, *arguments: Value) -> Value:
    return builder.call(builder.inttoptr(function, ir.FunctionType(I64, [I64] * 4).as_pointer()), arguments)


def _stack(kind: Any, element: Any) -> Callable[[Any], tuple[Any, Any]]:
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

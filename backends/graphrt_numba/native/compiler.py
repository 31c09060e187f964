"""Compiles a kernel with Numba into object code that needs neither Numba nor Python to run."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from types import FunctionType
from typing import Any, get_type_hints

import numba
import numpy as np
from llvmlite import binding
from numba import types
from numba.core.codegen import CPUCodeLibrary
from numba.core.compiler import Flags, compile_extra
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from graphrt import BackendError
from graphrt_numba.native import cpu
from graphrt_numba.native.lowering import INTRINSICS, as_intrinsic
from graphrt_numba.native.signature import fields, is_record
from graphrt_numba.native.vector_types import BYTES, F32, FLOATS, I32, I64, INT32S, INTS, VecType
from graphrt_numba.simd import Bytes, Floats, Int32s, Ints, TileShape, Window

_POINTERS = {Floats: FLOATS, Ints: INTS, Int32s: INT32S, Bytes: BYTES}
_NUMBERS: dict[object, Any] = {int: types.int64, float: types.float32, bool: types.boolean}
_C_LIBRARY = {"sin", "cos", "sincos", "memcpy", "memmove", "memset"}


class _IrLibrary(CPUCodeLibrary):
    """Only gathers IR. Numba would optimise and generate code for each helper, which triples the time."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _compile(function: Any, kinds: tuple[Any, ...]) -> Any:
    """With its helpers and primitives in their compiled forms, and its float literals float32."""
    names = dict(function.__globals__)
    for name in function.__code__.co_names:
        if role := getattr(names.get(name), "native", None):
            names[name] = INTRINSICS[names[name]] if role == "primitive" else _helper(names[name])
    literals = tuple(np.float32(value) if type(value) is float else value for value in function.__code__.co_consts)
    twin = FunctionType(function.__code__.replace(co_consts=literals), names, closure=function.__closure__)
    flags = Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = True
    flags.error_model, flags.nrt, flags.no_rewrites = "numpy", False, True
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = _IrLibrary(target.codegen(), function.__name__)
    returned = _NUMBERS.get(get_type_hints(function).get("return"))
    with global_compiler_lock:
        compiled = compile_extra(typing, target, twin, kinds, returned, flags, {}, library)
        library.finalize()
    return compiled


@functools.cache
def _helper(function: Any) -> Any:
    """A function that kernels call, compiled for each set of tiles that it is given."""
    compiled_for = functools.cache(functools.partial(_compile, function))
    hints = list(get_type_hints(function).values())

    def typer(*given: Any) -> tuple[Any, Any]:
        compiled = compiled_for(tuple(_NUMBERS.get(hint) or types.unliteral(kind) for hint, kind in zip(hints, given)))

        def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
            context.add_linking_libs([compiled.library])
            callee = context.declare_function(builder.module, compiled.fndesc)
            attributes = ("noinline",) if getattr(function, "native", None) == "outlined" else ()
            result_type, kinds = signature.return_type, signature.args
            return context.call_conv.call_function(builder, callee, result_type, kinds, values, attrs=attributes)[1]

        return compiled.signature, lower

    return as_intrinsic(function, typer)


def _numba_type(kind: Any) -> Any:
    if is_record(kind):
        return types.BaseTuple.from_types([_numba_type(field) for field in fields(kind).values()], kind)
    return _POINTERS.get(kind) or _NUMBERS[kind]


def _unpack(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    if isinstance(kind, types.BaseTuple):
        return context.make_tuple(builder, kind, [_unpack(context, builder, field, words) for field in kind])
    word = next(words)
    if kind == types.float32:
        return builder.bitcast(builder.trunc(word, I32), F32)
    if isinstance(kind, types.CPointer):
        base = builder.load(builder.inttoptr(word, I64.as_pointer()))
        return builder.inttoptr(builder.add(base, next(words)), context.get_value_type(kind))
    return context.cast(builder, word, types.int64, kind)


def _entry(function: Callable[..., Any], variant: Mapping[str, Any]) -> Any:
    """A C function `(block, start, stop, thread) -> failed` that unpacks the block and calls the kernel."""
    kinds = [
        VecType(*variant[name])
        if isinstance(variant.get(name), TileShape)
        else types.int64
        if name in variant
        else _numba_type(kind)
        for name, kind in fields(function).items()
    ]
    arguments = types.Tuple(kinds)

    def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        block = builder.inttoptr(values[0], I64.as_pointer())
        words = (builder.load(builder.gep(block, [I64(index)])) for index in count())
        unpacked = [
            _unpack(context, builder, kind, words)
            if name not in variant
            else context.get_constant_null(kind)
            if isinstance(kind, VecType)
            else I64(variant[name])
            for name, kind in zip(fields(function), kinds)
        ]
        return context.make_tuple(builder, arguments, unpacked)

    unpack = intrinsic(lambda typing_context, block: (arguments(block), lower))
    body = _helper(function)

    def checking(block: int, start: int, stop: int, thread: int) -> int:
        return int(body(Window(start, stop, thread), *unpack(block)))

    def plain(block: int, start: int, stop: int, thread: int) -> int:
        body(Window(start, stop, thread), *unpack(block))
        return 0

    return _compile(plain if function.__annotations__["return"] is None else checking, (types.int64,) * 4)


def optimised_module(function: Callable[..., Any], variant: Mapping[str, Any], symbol: str) -> binding.ModuleRef:
    compiled = _entry(function, variant)
    # Numba's functions return through their first argument, and report exceptions, which kernels never raise.
    # Without builtins, no loop becomes a call of memcpy, around which every vector register would be spilled.
    module = binding.parse_assembly(
        f"""{compiled.library.get_llvm_str()}
        define i64 @{symbol}(i64 %block, i64 %start, i64 %stop, i64 %thread) "no-builtins" {{
            %result = alloca i64
            %exception = alloca ptr
            call i32 @"{compiled.fndesc.mangled_name}"(
                ptr %result, ptr %exception, i64 %block, i64 %start, i64 %stop, i64 %thread)
            %failed = load i64, ptr %result
            ret i64 %failed
        }}"""
    )
    module.data_layout = str(cpu.target_machine().target_data)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"
    tuning = binding.create_pipeline_tuning_options(speed_level=3)
    # Vectors and tiles are explicit. LLVM's own add set-up to loops that mostly run a few times.
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
    passes = binding.create_pass_builder(cpu.target_machine(), tuning)
    passes.getModulePassManager().run(module, passes)
    # LLVM ends the process on a symbol that it cannot find.
    needed = {value.name for value in (*module.functions, *module.global_variables) if value.is_declaration}
    if missing := {name for name in needed - _C_LIBRARY if not name.startswith("llvm.")}:
        raise BackendError(f"kernel {function.__name__} calls {sorted(missing)} of Numba {numba.__version__}")
    return module


def object_code(function: Callable[..., Any], variant: Mapping[str, Any], symbol: str) -> bytes:
    return bytes(cpu.target_machine().emit_object(optimised_module(function, variant, symbol)))

"""Compiles a kernel with Numba into object code that needs neither Numba nor Python to run.

1. `_entry` wraps the kernel in a function that reads its arguments from a block of words.
2. Numba types that function and each helper that it reaches, and turns them into LLVM IR; see `frontend.py`.
3. `optimised_module` gives the IR a C entry point and optimises it as a whole.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FunctionType
from typing import Any, get_type_hints

import numba
import numpy as np
from llvmlite import binding
from numba import types
from numba.extending import intrinsic

from graphrt import BackendError
from graphrt_numba.native import cpu
from graphrt_numba.native.frontend import to_ir
from graphrt_numba.native.lowering import INTRINSICS, as_intrinsic
from graphrt_numba.native.signature import fields, is_enum, is_record, value_type
from graphrt_numba.native.vector_types import BYTES, F32, FLOATS, I32, I64, INT32S, INTS, VecType
from graphrt_numba.simd import Bytes, Floats, Int32s, Ints, Vec, Window

_POINTERS = {Floats: FLOATS, Ints: INTS, Int32s: INT32S, Bytes: BYTES}
_NUMBERS: dict[object, Any] = {int: types.int64, float: types.float32, bool: types.boolean}
_C_LIBRARY = {"sin", "cos", "sincos", "memcpy", "memmove", "memset"}
"""All that a kernel's code may call outside itself."""


def _scalar_type(annotation: Any) -> Any:
    """Numba's type for a number or an enum; None for anything else."""
    if is_enum(annotation):
        return types.IntEnumMember(annotation, types.int64)
    return _NUMBERS.get(annotation)


def _numba_type(annotation: Any) -> Any:
    if is_record(annotation):
        field_types = [_numba_type(field) for field in fields(annotation).values()]
        return types.BaseTuple.from_types(field_types, annotation)
    found = _POINTERS.get(annotation) or _scalar_type(annotation)
    if found is None:
        raise BackendError(f"it takes a {annotation}, which is no number, IntEnum, pointer or NamedTuple of those")
    return found


def _prepared_for_numba(function: Any) -> FunctionType:
    """A copy whose helpers and primitives are their compiled forms, and whose float literals are float32."""
    code = function.__code__
    names = dict(function.__globals__)
    for name in code.co_names:
        role = getattr(names.get(name), "native", None)
        if role == "primitive":
            names[name] = INTRINSICS[names[name]]
        elif role is not None:
            names[name] = _helper(names[name])
    literals = tuple(np.float32(value) if type(value) is float else value for value in code.co_consts)
    return FunctionType(code.replace(co_consts=literals), names, closure=function.__closure__)


def _compile(function: Any, argument_types: tuple[Any, ...]) -> Any:
    return_type = _scalar_type(get_type_hints(function).get("return"))
    return to_ir(_prepared_for_numba(function), argument_types, return_type)


@functools.cache
def _helper(function: Any) -> Any:
    """What Numba calls in place of a function of ours. That is compiled for each set of tiles that it is given."""
    compiled_for = functools.cache(functools.partial(_compile, function))
    annotations = list(get_type_hints(function).values())
    attributes = ("noinline",) if getattr(function, "native", None) == "outlined" else ()

    def typer(*given_types: Any) -> tuple[Any, Any]:
        # A number is converted to what the annotation says. Anything else keeps its type, and a tile its shape.
        argument_types = tuple(
            _scalar_type(annotation) or types.unliteral(given) for annotation, given in zip(annotations, given_types)
        )
        compiled = compiled_for(argument_types)

        def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
            context.add_linking_libs([compiled.library])
            callee = context.declare_function(builder.module, compiled.fndesc)
            _status, result = context.call_conv.call_function(
                builder, callee, signature.return_type, signature.args, values, attrs=attributes
            )
            return result

        return compiled.signature, lower

    return as_intrinsic(function, typer)


def _read_argument(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    """Takes as many words as the type needs. It undoes `Call.append`."""
    if isinstance(kind, types.BaseTuple):
        return context.make_tuple(builder, kind, [_read_argument(context, builder, field, words) for field in kind])
    word = next(words)
    if isinstance(kind, types.CPointer):
        base = builder.load(builder.inttoptr(word, I64.as_pointer()))
        byte_offset = next(words)
        return builder.inttoptr(builder.add(base, byte_offset), context.get_value_type(kind))
    if kind == types.float32:
        return builder.bitcast(builder.trunc(word, I32), F32)
    if kind == types.boolean:
        return context.cast(builder, word, types.int64, kind)
    return word


def _argument_reader(function: Callable[..., Any], variant: Mapping[str, Any]) -> Any:
    """An intrinsic that turns a block's address into the kernel's arguments, the variant's constants among them."""
    kinds = {}
    for name, annotation in fields(function).items():
        if annotation is Vec:
            kinds[name] = VecType(variant[name].rows, variant[name].vectors)
        else:
            kinds[name] = _numba_type(value_type(annotation))
    tuple_type = types.Tuple(list(kinds.values()))

    def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        block = builder.inttoptr(values[0], I64.as_pointer())
        words = (builder.load(builder.gep(block, [I64(index)])) for index in itertools.count())
        arguments = []
        for name, kind in kinds.items():
            if isinstance(kind, VecType):
                arguments.append(context.get_constant_null(kind))
            elif name in variant:
                arguments.append(I64(int(variant[name])))
            else:
                arguments.append(_read_argument(context, builder, kind, words))
        return context.make_tuple(builder, tuple_type, arguments)

    return intrinsic(lambda typing_context, block: (tuple_type(block), lower))


def _entry(function: Callable[..., Any], variant: Mapping[str, Any]) -> Any:
    """A compiled function `(block, start, stop, thread) -> failed` that calls the kernel."""
    read_arguments = _argument_reader(function, variant)
    kernel = _helper(function)

    def checking(block: int, start: int, stop: int, thread: int) -> int:
        return int(kernel(Window(start, stop, thread), *read_arguments(block)))

    def plain(block: int, start: int, stop: int, thread: int) -> int:
        kernel(Window(start, stop, thread), *read_arguments(block))
        return 0

    can_fail = get_type_hints(function)["return"] is not type(None)
    return _compile(checking if can_fail else plain, (types.int64,) * 4)


def _with_c_entry(compiled: Any, symbol: str) -> binding.ModuleRef:
    """The IR with one visible function, `symbol`, which follows C's calling convention."""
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
    return module


def _optimise(module: binding.ModuleRef) -> None:
    tuning = binding.create_pipeline_tuning_options(speed_level=3)
    # Vectors and tiles are explicit. LLVM's own add set-up to loops that mostly run a few times.
    tuning.loop_vectorization = False
    tuning.slp_vectorization = False
    tuning.loop_unrolling = False
    passes = binding.create_pass_builder(cpu.target_machine(), tuning)
    passes.getModulePassManager().run(module, passes)


def _check_self_contained(module: binding.ModuleRef) -> None:
    """LLVM ends the process when it loads code with a symbol that it cannot find."""
    needed = {value.name for value in (*module.functions, *module.global_variables) if value.is_declaration}
    missing = sorted(name for name in needed - _C_LIBRARY if not name.startswith("llvm."))
    if missing:
        raise BackendError(f"it calls {missing} of Numba {numba.__version__}")


def optimised_module(function: Callable[..., Any], variant: Mapping[str, Any], symbol: str) -> binding.ModuleRef:
    module = _with_c_entry(_entry(function, variant), symbol)
    _optimise(module)
    _check_self_contained(module)
    return module


def object_code(function: Callable[..., Any], variant: Mapping[str, Any], symbol: str) -> bytes:
    return bytes(cpu.target_machine().emit_object(optimised_module(function, variant, symbol)))

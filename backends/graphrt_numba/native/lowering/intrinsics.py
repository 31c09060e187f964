"""Turns a function that emits LLVM code into something that Numba can call."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from graphrt_numba.native.cpu import LANES
from graphrt_numba.native.vector_types import FLOATS, I32, I64, INTS, REGISTER, VEC, each_register, widest

INTRINSICS: dict[object, Any] = {}
INDICES = ir.VectorType(I32, LANES)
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


def register_primitive(primitive: Callable[..., Any], typer: Callable[..., tuple[Any, Any]]) -> None:
    INTRINSICS[primitive] = as_intrinsic(primitive, typer)


def lowers(primitive: Callable[..., Any], result: Callable[..., Any] | None = None) -> Callable[[Any], None]:
    """Registers `emit(builder, *arguments)`. A vector comes and goes as a list of registers, with `.kind` its type."""
    *parameters, returned = primitive.__annotations__.values()

    def decorate(emit: Callable[..., Any]) -> None:
        def lower(context: Any, builder: Any, signature: Any, values: Sequence[Value]) -> Value:
            arguments = [
                Tile(builder, value, kind) if isinstance(value.type, ir.ArrayType) else value
                for kind, value in zip(signature.args, values)
            ]
            value = emit(builder, *arguments)
            return cgutils.pack_array(builder, value) if isinstance(value, list) else value

        def typer(*kinds: Any) -> tuple[Any, Any]:
            wanted = [kind if name == "Vec" else _DECLARED.get(name, kind) for name, kind in zip(parameters, kinds)]
            return (result(*kinds) if result else _DECLARED[returned])(*wanted), lower

        register_primitive(primitive, typer)

    return decorate


class Tile(list[Value]):
    def __init__(self, builder: Any, value: Value, kind: Any) -> None:
        super().__init__(cgutils.unpack_tuple(builder, value))
        self.kind = kind


def lowers_lanewise(primitive: Callable[..., Any], emit: Callable[..., Value]) -> None:
    def typer(*kinds: Any) -> tuple[Any, Any]:
        return (widest(kinds) or types.float32)(*map(types.unliteral, kinds)), each_register(emit)

    register_primitive(primitive, typer)


def call_named(builder: Any, name: str, result: Any, *arguments: Value) -> Value:
    prototype = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), arguments)


def math_function(name: str) -> Callable[..., Value]:
    def emit(builder: Any, *arguments: Value) -> Value:
        kind = arguments[0].type
        return call_named(builder, f"llvm.{name}.{f'v{LANES}' if kind == REGISTER else ''}f32", kind, *arguments)

    return emit


def vector_at(builder: Any, pointer: Value, offset: int = 0) -> Value:
    return builder.bitcast(builder.gep(pointer, [I64(offset)]), REGISTER.as_pointer())


def strided_addresses(builder: Any, pointer: Value, stride: Value, count: int) -> list[Value]:
    return [builder.gep(pointer, [builder.mul(stride, I64(index))]) for index in range(count)]

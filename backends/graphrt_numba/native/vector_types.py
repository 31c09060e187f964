"""Teaches Numba the pointer, vector and mask types, and their operators."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from graphrt_numba.native.cpu import LANES

F32, I1, I32, I64 = ir.FloatType(), ir.IntType(1), ir.IntType(32), ir.IntType(64)
REGISTER, PREDICATE = ir.VectorType(F32, LANES), ir.VectorType(I1, LANES)


class PointerType(types.CPointer):
    pass


class _Registers(types.Type):
    def __init__(self, rows: int = 1, vectors: int = 1) -> None:
        self.rows, self.vectors, self.count = rows, vectors, rows * vectors
        super().__init__(name=f"{type(self).__name__}({rows}x{vectors})")


class VecType(_Registers):
    element = REGISTER


class MaskType(_Registers):
    element = PREDICATE


class _RegistersModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, ir.ArrayType(kind.element, kind.count))


register_model(PointerType)(models.PointerModel)
register_model(VecType)(_RegistersModel)
register_model(MaskType)(_RegistersModel)

FLOATS, INTS, INT32S = PointerType(types.float32), PointerType(types.int64), PointerType(types.int32)
BYTES, VEC = PointerType(types.uint8), VecType()


def shuffle(builder: Any, a: Any, b: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes)))


def broadcast(builder: Any, scalar: Any, lanes: int = LANES) -> Any:
    first = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined), scalar, I32(0))
    return shuffle(builder, first, first, [0] * lanes)


def widest(kinds: Sequence[Any]) -> VecType | None:
    """The shape of a result: a scalar or a single vector is repeated over the other operands' tile."""
    shapes = [kind for kind in kinds if isinstance(kind, _Registers)]
    shape = max(shapes, key=lambda kind: kind.count, default=None)
    return shape and VecType(shape.rows, shape.vectors)


def each_register(emit: Callable[..., Any]) -> Callable[..., Any]:
    """The lowering of an operation that `emit(builder, *registers)` does for one register, or for scalars."""

    def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        count: Any = getattr(signature.return_type, "count", None)
        operands = []
        for kind, value in zip(signature.args, values):
            if isinstance(kind, _Registers):
                operands.append(cgutils.unpack_tuple(builder, value) * (count // kind.count))
            else:
                scalar = context.cast(builder, value, kind, types.float32)
                operands.append([scalar] if count is None else [broadcast(builder, scalar)] * count)
        results = [emit(builder, *registers) for registers in zip(*operands)]
        return results[0] if count is None else cgutils.pack_array(builder, results)

    return lower


def _overload(functions: Sequence[Any], result: Callable[..., Any], lower: Any, *patterns: Sequence[Any]) -> None:
    class Template(AbstractTemplate):
        def generic(self, kinds: Sequence[Any], keywords: object) -> Any:
            if any(len(pattern) == len(kinds) and all(map(isinstance, kinds, pattern)) for pattern in patterns):
                return result(kinds)(*map(types.unliteral, kinds))
            return None

    for function in functions:
        infer_global(function)(Template)
        for pattern in patterns:
            lower_builtin(function, *pattern)(lower)


def _mask_like(kinds: Sequence[Any]) -> MaskType:
    shape: Any = widest(kinds)
    return MaskType(shape.rows, shape.vectors)


def _comparison(symbol: str) -> Callable[..., Any]:
    compare = ir.IRBuilder.fcmp_unordered if symbol == "!=" else ir.IRBuilder.fcmp_ordered
    return each_register(lambda builder, a, b: compare(builder, symbol, a, b))


def _move_pointer(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
    return builder.gep(values[0], [context.cast(builder, values[1], signature.args[1], types.int64)])


_MIXED = (VecType, VecType), (VecType, types.Number), (types.Number, VecType)
for _name, _instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    _functions = getattr(operator, _name), getattr(operator, f"i{_name}")
    _overload(_functions, widest, each_register(getattr(ir.IRBuilder, _instruction)), *_MIXED)
for _name, _symbol in (("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "=="), ("ne", "!=")):
    _overload([getattr(operator, _name)], _mask_like, _comparison(_symbol), *_MIXED)
_overload([operator.neg], widest, each_register(ir.IRBuilder.fneg), [VecType])
_overload([operator.and_, operator.iand], _mask_like, each_register(ir.IRBuilder.and_), [MaskType, MaskType])
_overload([operator.or_, operator.ior], _mask_like, each_register(ir.IRBuilder.or_), [MaskType, MaskType])
_overload([operator.invert], _mask_like, each_register(ir.IRBuilder.not_), [MaskType])
_overload([operator.add, operator.iadd], operator.itemgetter(0), _move_pointer, [PointerType, types.Integer])

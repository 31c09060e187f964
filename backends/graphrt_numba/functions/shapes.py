"""Ops that only move data."""

from collections.abc import Sequence
from typing import Any, cast

from graphrt import Node, Tensor, ops
from graphrt.backend import Context, Factory
from graphrt_numba.function import NativeFunction
from graphrt_numba.functions.strided import View, copy, dense, permuted
from graphrt_numba.native.kernel import Place


def whole_words(node: Node) -> str | None:
    dtype = node.outputs[0].dtype
    return None if dtype.itemsize % 4 == 0 else f"moves only 4-byte and 8-byte elements, not {dtype}"


def in_words(tensor: Tensor) -> tuple[int, ...]:
    """The shape with one more axis, over an element's words."""
    return (*tensor.sizes, tensor.dtype.itemsize // 4)


def word_pointer(place: Place) -> Any:
    return Place(place.base, place.offset)


def _view(node: Node, context: Context) -> NativeFunction:
    f, words = NativeFunction(node, context), node.outputs[0].nbytes // 4
    f.add(copy([words], View(f.output(), [1]), View(f.input(0), [1])))
    return f


def _transpose(node: Node, context: Context) -> NativeFunction:
    f, x, shape = NativeFunction(node, context), node.operands[0], in_words(node.outputs[0])
    order: Sequence[int] = (*cast(ops.Transpose, node.op).order(x.rank), x.rank)
    f.add(copy(shape, dense(f.output(), shape), permuted(dense(f.input(0), in_words(x)), order)))
    return f


def _concat(node: Node, context: Context) -> NativeFunction:
    f, y = NativeFunction(node, context), node.outputs[0]
    axis = cast(ops.Concat, node.op).axis % y.rank
    target = dense(word_pointer(f.output()), in_words(y))
    for position, x in enumerate(node.operands):
        f.add(copy(in_words(x), target, dense(f.input(position), in_words(x))))
        target = View(target.data + x.sizes[axis] * target.strides[axis], target.strides)
    return f


FUNCTIONS = {
    ops.Concat: Factory(_concat, whole_words),
    ops.Flatten: Factory(_view, whole_words),
    ops.Identity: Factory(_view, whole_words),
    ops.Reshape: Factory(_view, whole_words),
    ops.Transpose: Factory(_transpose, whole_words),
}

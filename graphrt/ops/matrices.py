"""Matrix products."""

import re
from typing import Annotated

from graphrt.dims import Shape, broadcast, differ, show
from graphrt.errors import GraphError
from graphrt.op import Op
from graphrt.ops._common import expect_broadcast
from graphrt.tensor import Tensor, common_dtype, expect, fits


class Gemm(Op, onnx=True):
    """`alpha * a @ b + beta * c`, with `c` broadcast to the result."""

    alpha: Annotated[float, "scales the product"] = 1.0
    beta: Annotated[float, "scales `c`"] = 1.0
    transA: Annotated[bool, "`a` is [K, M]"] = False
    transB: Annotated[bool, "`b` is [N, K]"] = False

    def infer(self, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
        if self.transA:
            depth, rows = expect(a, "a", ("K", "M"))
        else:
            rows, depth = expect(a, "a", ("M", "K"))
        if self.transB:
            columns, _ = expect(b, "b", ("N", depth))
        else:
            _, columns = expect(b, "b", (depth, "N"))
        if c is not None:
            expect_broadcast(c, "c", (rows, columns))
        return Tensor((rows, columns))


class MatMul(Op, onnx=True):
    """NumPy's `a @ b`."""

    def infer(self, a: Tensor, b: Tensor) -> Tensor:
        # A vector has only the axis that is summed over, and leaves none in the result.
        if a.rank == 0 or b.rank == 0 or differ(a.shape[-1], b.shape[-2 if b.rank > 1 else 0]):
            raise GraphError(f"cannot multiply {show(a.shape)} by {show(b.shape)}")
        columns = b.shape[-1:] if b.rank > 1 else ()
        return Tensor((*broadcast(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *columns), common_dtype(a, b))


class Einsum(Op, onnx=True):
    """NumPy's `einsum`."""

    equation: Annotated[str, "such as `bij,bjk->bik`"]

    def infer(self, *inputs: Tensor) -> Tensor:
        wrong = GraphError(f"the equation {self.equation!r} does not fit the inputs")
        if "*" in self.equation:
            raise wrong
        # With `*` for the ellipsis, each character stands for some axes. `found` has their sizes.
        left, arrow, right = self.equation.replace(" ", "").replace("...", "*").partition("->")
        terms = left.split(",")
        if len(terms) != len(inputs) or not re.fullmatch("[a-zA-Z*,]*", left):
            raise wrong
        found: dict[str, Shape] = {"*": ()}
        for term, tensor in zip(terms, inputs):
            sizes = _sizes_by_letter(term, tensor.shape)
            if sizes is None:
                raise wrong
            for letter, shape in sizes.items():
                found[letter] = broadcast(found.get(letter, ()), shape)
        result = right
        if not arrow:
            unsummed = sorted(letter for letter in found if letter != "*" and left.count(letter) == 1)
            result = "*" + "".join(unsummed)
        if not set(result) <= found.keys() or len(set(result)) < len(result):
            raise wrong
        return Tensor([size for letter in result for size in found[letter]], common_dtype(*inputs))


def _sizes_by_letter(term: str, shape: Shape) -> dict[str, Shape] | None:
    """For one input of an Einsum. None if the term does not fit its shape."""
    spare = len(shape) - len(term.replace("*", ""))  # The axes that the ellipsis stands for.
    if spare < 0 or term.count("*") > 1 or (spare and "*" not in term):
        return None
    sizes: dict[str, Shape] = {}
    at = 0
    for letter in term:
        width = spare if letter == "*" else 1
        own = shape[at : at + width]
        earlier = sizes.get(letter, own)
        if not fits(own, earlier):  # A letter that repeats takes a diagonal, and that does not broadcast.
            return None
        sizes[letter] = broadcast(earlier, own)
        at += width
    return sizes

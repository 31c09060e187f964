"""Matrix products."""

from typing import Annotated

from graphrt.dims import differ, show
from graphrt.errors import GraphError
from graphrt.op import Op
from graphrt.tensor import Tensor, expect


class Gemm(Op):
    """`alpha * a @ b + beta * c`, with `c` broadcast to the result."""

    alpha: Annotated[float, "scales the product"] = 1.0
    beta: Annotated[float, "scales `c`"] = 1.0
    transA: Annotated[bool, "`a` is [K, M]"] = False
    transB: Annotated[bool, "`b` is [N, K]"] = False

    def infer(self, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
        rows, depth = expect(a, "a", "KM")[::-1] if self.transA else expect(a, "a", "MK")
        columns = expect(b, "b", ("N", depth))[0] if self.transB else expect(b, "b", (depth, "N"))[1]
        if c is not None:
            sizes = zip(reversed(expect(c, "c")), (columns, rows))
            if c.rank > 2 or any(differ(size, 1) and differ(size, wanted) for size, wanted in sizes):
                raise GraphError(
                    f"input 'c' has shape {show(c.shape)}, which does not broadcast to {show((rows, columns))}"
                )
        return Tensor((rows, columns))

"""Control flow."""

from typing import Annotated

from graphrt.dims import Unknown
from graphrt.errors import GraphError
from graphrt.graph import Graph
from graphrt.op import Op
from graphrt.ops._common import expect_scalar
from graphrt.tensor import BOOL, Tensor, expect


class If(Op):
    """Runs one of two graphs. After the condition come the values for the branches' inputs, which both list in order.

    The branches' outputs must agree in dtype and rank.
    """

    then_branch: Annotated[Graph, "run if the condition's one element is true"]
    else_branch: Annotated[Graph, "run otherwise"]

    def infer(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        expect_scalar(inputs[0], "condition", BOOL)
        for branch in (self.then_branch, self.else_branch):
            if len(branch.inputs) != len(inputs) - 1:
                raise GraphError(
                    f"a branch has {len(branch.inputs)} input(s), but {len(inputs) - 1} follow the condition"
                )
            for (name, declared), given in zip(branch.inputs.items(), inputs[1:]):
                expect(given, name, declared.shape, dtype=declared.dtype)
        first, second = (list(branch.outputs.values()) for branch in (self.then_branch, self.else_branch))
        if [(t.dtype, t.rank) for t in first] != [(t.dtype, t.rank) for t in second]:
            raise GraphError(f"the branches give {first} and {second}, expected the same dtypes and ranks")
        return tuple(
            Tensor([m if isinstance(m, int) and m == n else Unknown() for m, n in zip(a.shape, b.shape)], a.dtype)
            for a, b in zip(first, second)
        )

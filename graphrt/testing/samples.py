"""A small graph with inputs, on which a backend is checked."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graphrt.graph import Graph
from graphrt.op import Op
from graphrt.tensor import Array, Input, Tensor


class Sample:
    """`build`, an op or a function of tensors, applied to `operands`.

    A NumPy array among them becomes an input; a list, a number or a Constant is part of the graph.
    expected: the outputs, for an op that the numpy backend does not have.
    """

    def __init__(
        self,
        build: Op | Callable[..., Any],
        *operands: object,
        expected: Sequence[ArrayLike] | None = None,
        name: str | None = None,
    ) -> None:
        self._build, self._operands, self.expected = build, operands, expected
        self.name: str = name or (build.op_name if isinstance(build, Op) else build.__name__.strip("_"))
        self.inputs: dict[str, Array] = {f"x{at}": x for at, x in enumerate(operands) if isinstance(x, np.ndarray)}

    def graph(self) -> Graph:
        inputs = {name: Input(name, array.shape, array.dtype) for name, array in self.inputs.items()}
        build: Callable[..., Any] = self._build
        result = build(*(inputs.get(f"x{at}", operand) for at, operand in enumerate(self._operands)))
        outputs = [result] if isinstance(result, Tensor) else result
        return Graph({f"y{at}": tensor for at, tensor in enumerate(outputs)}, inputs=inputs.values())

    def emptied(self) -> list[Sample]:
        """With no rows in each input that has as many as the first, or as another. Not every op takes these."""
        arrays = [operand for operand in self._operands if isinstance(operand, np.ndarray) and operand.ndim]

        def without(rows: int, operand: Any) -> object:
            if not (isinstance(operand, np.ndarray) and operand.ndim):
                return operand
            is_counts = operand.dtype == np.int32 and operand.ndim == 1 and operand.sum() == rows
            return operand * 0 if is_counts else operand[:0] if len(operand) == rows else operand

        counts = dict.fromkeys(map(len, arrays))
        return [Sample(self._build, *(without(rows, x) for x in self._operands), name=self.name) for rows in counts]

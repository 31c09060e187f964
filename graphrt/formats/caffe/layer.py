"""A Caffe layer with its bottoms and weights, as the converters see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from graphrt.dims import Dim, show
from graphrt.errors import GraphError
from graphrt.formats.caffe.caffemodel import Weights
from graphrt.tensor import Array, Constant, Tensor


@dataclass(frozen=True)
class Layer:
    spec: Any
    bottoms: Sequence[Tensor]
    weights: Weights
    weights_name: str

    @property
    def x(self) -> Tensor:
        return self.expect_bottoms(1)[0]

    def expect_bottoms(self, *counts: int) -> Sequence[Tensor]:
        if len(self.bottoms) not in counts:
            raise GraphError(f"has {len(self.bottoms)} bottom(s), expected {' or '.join(map(str, counts))}")
        return self.bottoms

    def blobs(self, *shapes: Sequence[Dim]) -> list[Array]:
        return self.weights.blobs(self.weights_name, shapes)

    def constant(self, role: str, value: Any, dtype: str = "float32") -> Constant:
        return Constant(value, dtype, name=f"{self.spec.name}.{role}")

    def channels(self) -> Dim:
        if self.x.rank < 2:
            raise GraphError(f"its bottom has shape {show(self.x.shape)}, expected [N, C, ...]")
        return self.x.shape[1]


Layers = dict[str, Callable[[Layer], Tensor | Sequence[Tensor]]]

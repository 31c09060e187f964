"""Caffe's named blobs, through which layers pass their results. An in-place layer overwrites the one it reads."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from graphrt.dims import as_identifier
from graphrt.errors import GraphError, unknown
from graphrt.graph import Graph
from graphrt.tensor import Input, Tensor


class _Write(NamedTuple):
    tensor: Tensor
    blob: str
    layer: str


class Blobs:
    def __init__(self) -> None:
        self._inputs: list[Input] = []
        self._current: dict[str, Tensor] = {}
        self._unread: dict[str, Tensor] = {}
        self._writes: list[_Write] = []

    def declare_inputs(self, names: Sequence[str], shapes: Sequence[Sequence[int]]) -> None:
        """The batch size, and a map's height and width, may differ from the declared ones."""
        if len(names) != len(shapes):
            raise GraphError(f"{len(names)} input(s) are declared with {len(shapes)} shape(s)")
        for name, declared in zip(names, shapes):
            self._expect_new(name)
            # The first input's sizes are N, H and W; those of `im_info` are im_info_N and so on.
            prefix = f"{as_identifier(name)}_" if self._inputs else ""
            shape: list[int | str] = list(declared)
            if len(shape) > 1:
                shape[0] = f"{prefix}N"
            if len(shape) == 4:
                shape[2:] = [f"{prefix}H", f"{prefix}W"]
            tensor = Input(name, shape, default=list(declared))
            self._inputs.append(tensor)
            self._current[name] = tensor

    def read(self, name: str) -> Tensor:
        if name not in self._current:
            raise GraphError(unknown("bottom", name, self._current))
        self._unread.pop(name, None)
        return self._current[name]

    def write(self, spec: Any, tensors: Sequence[Tensor]) -> None:
        """Give a layer's results to its tops. It may leave out the later ones, such as a Proposal's scores."""
        if len(spec.top) > len(tensors) or (tensors and not spec.top):
            raise GraphError(f"has {len(spec.top)} top(s), expected {len(tensors)}")
        for name, tensor in zip(spec.top, tensors):
            if name not in spec.bottom:
                self._expect_new(name)
            self._current[name] = tensor
            self._unread[name] = tensor
            self._writes.append(_Write(tensor, blob=name, layer=spec.name))

    def _expect_new(self, name: str) -> None:
        if not name:
            raise GraphError("a top's name is empty")
        if name in self._current:
            raise GraphError(f"its top {name!r} is already another layer's")

    def graph(self) -> Graph:
        """The outputs are the blobs that no layer reads.

        A blob's name goes to its last value; earlier ones are called after the layer that made them.
        """
        if not self._unread:
            raise GraphError("the file has no layer that gives an output")
        input_names = {tensor.name for tensor in self._inputs}
        for tensor, blob, layer in self._writes:
            if self._current[blob] is tensor and blob not in input_names:
                tensor.named(blob)
            elif layer in self._current:
                tensor.named(f"{layer}:0")
            else:
                tensor.named(layer)
        return Graph(self._unread, inputs=self._inputs)

"""Turns a picture into a graph's inputs, as a description says."""

from collections.abc import Mapping

import numpy as np

from graphrt.detect.description import PictureInput
from graphrt.dims import show
from graphrt.errors import GraphError, unknown
from graphrt.formats.edge_grids import input_grid
from graphrt.graph import Graph
from graphrt.op import building
from graphrt.ops.pictures import Placement
from graphrt.tensor import FLOAT, Array, DType, Input, fits


class Preparation:
    def __init__(self, picture: PictureInput, network: Graph | None) -> None:
        """Without a `network`, the picture goes to a backbone outside the graph."""
        self.op = picture.prepare
        self._fill = picture.fill
        self._fill_dtypes = dict.fromkeys(picture.fill, FLOAT)
        self.input: str | None = None
        self.shapes: dict[str, tuple[int, ...]] = {name: (1, len(values)) for name, values in picture.fill.items()}
        """Of the inputs that this makes, for a picture of the usual size."""
        with building(picture.place):
            prepared = self.op(Input("pixels", [1, "H", "W", 3], "uint8"))
            if network is not None:
                self.input = _choose_input(picture, network.inputs)
                takes_bytes = prepared.dtype == FLOAT != network.inputs[self.input].dtype
                if takes_bytes and (grid := input_grid(network, self.input)):
                    prepared = grid.quantize(prepared)
                self._fit_to(network.inputs, self.input, prepared.dtype)
            self.graph = Graph({"x": prepared})

    def _fit_to(self, inputs: Mapping[str, Input], picture_input: str, dtype: DType) -> None:
        for name, values in self._fill.items():
            leading_axes = (1,) * (inputs[name].rank - 1)
            self.shapes[name] = (*leading_axes, len(values))
            if all(_is_whole(value) for value in values):
                self._fill_dtypes[name] = inputs[name].dtype
        prepared = self.op(Input("pixels", [1, *self.op.size, 3], "uint8"))
        self.shapes[picture_input] = prepared.sizes[-inputs[picture_input].rank :]  # Some have no batch axis.
        for name, shape in self.shapes.items():
            if not fits(shape, inputs[name].shape):
                raise GraphError(f"this makes {name!r} {show(shape)}, but the graph takes {inputs[name]}")
        if dtype != inputs[picture_input].dtype:
            raise GraphError(f"'dtype' is {dtype}, but the graph takes {inputs[picture_input]}")

    def as_input(self, x: Array) -> dict[str, Array]:
        """The prepared picture, under the name and with the rank of the graph's input."""
        assert self.input is not None
        return {self.input: x.reshape(x.shape[-len(self.shapes[self.input]) :])}

    def filled(self, placement: Placement) -> dict[str, Array]:
        """The further inputs, for a picture that lies so."""
        scale_y = placement.resized[0] / placement.picture[0]
        scale_x = placement.resized[1] / placement.picture[1]
        facts = {
            "height": placement.frame[0],
            "width": placement.frame[1],
            "scale": min(scale_y, scale_x),
            "scale_y": scale_y,
            "scale_x": scale_x,
            "picture_height": placement.picture[0],
            "picture_width": placement.picture[1],
        }
        inputs = {}
        for name, values in self._fill.items():
            numbers = [facts[value] if isinstance(value, str) else value for value in values]
            inputs[name] = np.array(numbers).astype(self._fill_dtypes[name]).reshape(self.shapes[name])
        return inputs


def _is_whole(value: str | float) -> bool:
    return not value.startswith("scale") if isinstance(value, str) else value % 1 == 0


def _choose_input(picture: PictureInput, inputs: Mapping[str, Input]) -> str:
    for name in (picture.input, *picture.fill):
        if name is not None and name not in inputs:
            raise GraphError(unknown("input", name, inputs))
    unfilled = [name for name in inputs if name not in picture.fill]
    if len(unfilled) != 1 or picture.input not in (None, unfilled[0]) or inputs[unfilled[0]].rank not in (3, 4):
        raise GraphError(
            f"the picture is one input and 'fill' must give all others, but it leaves {unfilled}; "
            "a tail takes these as tensors, or pictures through Detector(backbone=...)"
        )
    return unfilled[0]

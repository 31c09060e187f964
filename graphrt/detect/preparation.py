"""A detector's `picture` section: how a picture becomes the network's inputs."""

from collections.abc import Mapping, Sequence

import numpy as np

from graphrt import ops
from graphrt.dims import show
from graphrt.errors import GraphError, unknown
from graphrt.formats.yaml_document import Section
from graphrt.graph import Graph
from graphrt.op import building
from graphrt.ops.pictures import Placement
from graphrt.tensor import Array, Input, fits

_FACTS = ("height", "width", "scale", "scale_y", "scale_x", "picture_height", "picture_width")


class Preparation:
    def __init__(self, section: Section, inputs: Mapping[str, Input] | None) -> None:
        """Without `inputs`, the picture goes to a backbone outside the graph."""
        section.allow("input", "fill", "default_size", *ops.PreparePicture.declared())
        fills = section.section("fill")
        self._fills = {name: _read_fill(fills, name) for name in fills}
        self.shapes: dict[str, tuple[int, ...]] = {name: (1, len(values)) for name, values in self._fills.items()}
        with building(section.place()):
            self.input = None if inputs is None else self._choose_input(section.take("input", str, None), inputs)
            declared = inputs[self.input] if inputs and self.input else None
            attributes = {key: value for key, value in section.items() if key in ops.PreparePicture.declared()}
            if "size" not in attributes:
                attributes["size"] = _own_size(declared, section) or section.take("default_size", list, None)
                if attributes["size"] is None:
                    raise GraphError("'size' is missing, and the network has none of its own")
            self.op = ops.PreparePicture(**attributes)
            self.graph = Graph({"x": self.op(Input("pixels", [1, "H", "W", 3], "uint8"))})
            made = self.op(Input("pixels", [1, *self.op.size, 3], "uint8"))
            if inputs and declared:
                self.shapes = {name: (*[1] * (inputs[name].rank - 1), size) for name, (_, size) in self.shapes.items()}
                for name, shape in (self.shapes | {declared.name: made.sizes}).items():
                    if not fits(shape, inputs[name].shape):
                        raise GraphError(f"this makes {name!r} {show(shape)}, but the graph takes {inputs[name]}")
                if made.dtype != declared.dtype:
                    raise GraphError(f"'dtype' is {made.dtype}, but the graph takes {declared}")
                self.shapes[declared.name] = made.sizes

    def _choose_input(self, named: str | None, inputs: Mapping[str, Input]) -> str:
        for name in filter(None, [named, *self._fills]):
            if name not in inputs:
                raise GraphError(unknown("input", name, inputs))
        unfilled = [name for name in inputs if name not in self._fills]
        if len(unfilled) != 1 or named not in (None, unfilled[0]) or inputs[unfilled[0]].rank != 4:
            raise GraphError(
                f"the picture is one input and 'fill' must give all others, but it leaves {unfilled}; "
                "a tail takes these as tensors, or pictures through Detector(backbone=...)"
            )
        return unfilled[0]

    def filled(self, placement: Placement) -> dict[str, Array]:
        scales = [after / before for before, after in zip(placement.picture, placement.resized)]
        facts = dict(zip(_FACTS, (*placement.frame, min(scales), *scales, *placement.picture)))
        return {
            name: np.array([facts.get(str(value), value) for value in values], np.float32).reshape(self.shapes[name])
            for name, values in self._fills.items()
        }


def _read_fill(fills: Section, name: str) -> Sequence[str | float]:
    values: list[str | float] = fills.take(name, list)
    for value in values:
        if type(value) not in (int, float) and value not in _FACTS:
            raise GraphError(unknown("value to fill in", value, _FACTS), fills.place(name))
    return values


def _own_size(declared: Input | None, section: Section) -> Sequence[int] | None:
    shape = (declared.default or declared.shape) if declared else ()
    sizes = [size for size in (shape[1:3] if section.get("layout") == "NHWC" else shape[2:]) if isinstance(size, int)]
    return sizes if len(sizes) == 2 else None

"""A graph file that also says how pictures go in and what comes out."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Annotated, Literal

import numpy as np

from graphrt.attributes import AtLeast
from graphrt.backend import Backend
from graphrt.detect.detections import Detections
from graphrt.detect.pictures import Picture, read_picture
from graphrt.detect.preparation import Preparation
from graphrt.dims import product, show
from graphrt.errors import GraphError, InputError, unknown
from graphrt.formats import zoo
from graphrt.formats.files import as_path
from graphrt.formats.foreign import YAML_SUFFIXES
from graphrt.formats.yaml_document import Section
from graphrt.formats.yaml_reader import GraphFile
from graphrt.graph import Graph
from graphrt.model import compile
from graphrt.op import building
from graphrt.tensor import Array, fits

_WIDTHS = {"boxes": 4, "scores": 1, "classes": 1, "landmarks": 2}


@dataclass(frozen=True, kw_only=True)
class _Columns:
    """Some columns of a tensor with a row for each detection."""

    tensor: str
    column: Annotated[int, AtLeast(0)] = 0
    points: Annotated[int, AtLeast(1)] = 1
    units: Literal["pixels", "fractions"] = "pixels"


class Detector:
    """Finds objects in pictures.

    model: a zoo name or a detector's YAML file.
    weights: a file, or the folder that holds the network's files.
    conf, iou, parameters: values for the parameters that the file declares.
    The other arguments are those of `compile`.
    """

    def __init__(
        self,
        model: str | PathLike[str],
        weights: str | PathLike[str] | None = None,
        *,
        conf: float | None = None,
        iou: float | None = None,
        parameters: Mapping[str, object] | None = None,
        backend: str | Backend | Sequence[str | Backend] = "numba",
        threads: int | None = None,
        fallback: bool = True,
        optimize: bool = True,
    ) -> None:
        path = zoo.locate(model)
        is_yaml = path.suffix.lower() in YAML_SUFFIXES
        file = GraphFile(path, None if weights is None else as_path(weights, "weights")) if is_yaml else None
        if file is None or "picture" not in file.document:
            raise GraphError(
                "takes tensors, not pictures; to be a detector it needs a YAML file with 'picture' and 'detections'",
                str(path),
            )
        document = file.document
        self._preparation = document.section("picture", required=True).read_as(Preparation)
        section = document.section("detections", required=True)
        self._columns = _read_columns(section)
        self.labels: tuple[str, ...] = tuple(document.names("labels", []))
        given = {name: value for name, value in (("conf", conf), ("iou", iou)) if value is not None}
        with building(section.place()):
            outputs = list(dict.fromkeys(columns.tensor for columns in self._columns.values()))
            graph = file.build(None, outputs, {**(parameters or {}), **given})
        with building(document.place("picture")):
            self._input, self._shapes = self._input_shapes(graph)
        self.model = compile(graph, backend, threads=threads, fallback=fallback, optimize=optimize)
        planned = self.model.plan(self._shapes).graph.outputs
        for role, columns in self._columns.items():
            tensor, stop = planned[columns.tensor], columns.column + _WIDTHS[role] * columns.points
            if tensor.rank == 0 or (isinstance(width := product(tensor.shape[1:]), int) and stop > width):
                raise GraphError(
                    f"{role!r} needs rows of at least {stop} values, but reads {tensor}", section.place(role)
                )

    def __call__(self, picture: Picture) -> Detections:
        """`picture` is a path, a PIL image or an RGB array."""
        preparation = self._preparation
        x, placement = preparation.prepare(read_picture(picture))
        filled = {name: preparation.filled(name, placement).reshape(self._shapes[name]) for name in preparation.fills}
        outputs = self.model.run({self._input: x, **filled})
        found = {role: self._take(role, outputs) for role in self._columns}
        if len({len(rows) for rows in found.values()}) > 1:
            raise InputError(
                f"the rows of 'detections' disagree: { {role: len(rows) for role, rows in found.items()} }"
            )
        order = np.argsort(-found["scores"][:, 0], kind="stable")

        def points(role: str) -> Array:
            pairs = found[role][order].reshape(len(order), found[role].shape[1] // 2, 2)
            return placement.to_picture(
                pairs * (preparation.size[::-1] if self._columns[role].units == "fractions" else 1)
            )

        classes = found["classes"][order, 0].astype(np.int64) if "classes" in found else np.zeros(len(order), np.int64)
        return Detections(
            xyxy=points("boxes").clip(0, placement.picture).reshape(-1, 4).astype(np.float32),
            confidence=found["scores"][order, 0].astype(np.float32),
            class_id=classes,
            labels=tuple(self.labels[i] if 0 <= i < len(self.labels) else str(i) for i in classes.tolist()),
            landmarks=points("landmarks").astype(np.float32) if "landmarks" in found else None,
            width=int(placement.picture[0]),
            height=int(placement.picture[1]),
        )

    def _take(self, role: str, outputs: Mapping[str, Array]) -> Array:
        columns = self._columns[role]
        array = outputs[columns.tensor]
        rows = array.reshape(len(array), math.prod(array.shape[1:]))
        return rows[:, columns.column : columns.column + _WIDTHS[role] * columns.points]

    def _input_shapes(self, graph: Graph) -> tuple[str, dict[str, tuple[int, ...]]]:
        """The picture's input, and the shapes of all."""
        preparation = self._preparation
        for name in filter(None, [preparation.input, *preparation.fills]):
            if name not in graph.inputs:
                raise GraphError(unknown("input", name, graph.inputs))
        unfilled = [name for name in graph.inputs if name not in preparation.fills]
        if len(unfilled) != 1 or preparation.input not in (None, unfilled[0]):
            raise GraphError(f"the picture is one input and 'fill' must give all others, but it leaves {unfilled}")
        shapes = {
            name: (*[1] * (graph.inputs[name].rank - 1), len(values)) for name, values in preparation.fills.items()
        }
        shapes[unfilled[0]] = preparation.shape
        for name, shape in shapes.items():
            if not fits(shape, graph.inputs[name].shape):
                raise GraphError(f"this makes {name!r} {show(shape)}, but the graph takes {graph.inputs[name]}")
        return unfilled[0], shapes


def _read_columns(section: Section) -> dict[str, _Columns]:
    section.allow(*_WIDTHS)
    columns = {}
    for role in _WIDTHS:
        if role in section or role in ("boxes", "scores"):
            spec = section.section(role, required=True)
            spec.allow("tensor", "column", *{"boxes": ["units"], "landmarks": ["units", "points"]}.get(role, []))
            columns[role] = spec.read_as(_Columns)
    return columns

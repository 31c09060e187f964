"""A detector's `detections` section: which outputs are boxes, scores, classes and landmarks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from graphrt.attributes import AtLeast
from graphrt.dims import product
from graphrt.errors import GraphError, InputError
from graphrt.formats.yaml_document import Section
from graphrt.ops.pictures import Placement
from graphrt.tensor import Array, Tensor

WIDTHS = {"boxes": 4, "scores": 1, "classes": 1, "landmarks": 2}
FURTHER_KEYS = {"boxes": ["units", "order"], "landmarks": ["units", "order", "points"]}


@dataclass(frozen=True, kw_only=True)
class Columns:
    """Some columns of a tensor with a row for each detection."""

    tensor: str
    column: Annotated[int, AtLeast(0)] = 0
    points: Annotated[int, AtLeast(1)] = 1
    units: Literal["pixels", "fractions"] = "pixels"
    order: Literal["xy", "yx"] = "xy"


class Readout:
    def __init__(self, section: Section) -> None:
        section.allow(*WIDTHS)
        self._columns: dict[str, Columns] = {}
        self._places = {role: section.place(role) for role in section}
        for role in WIDTHS:
            if role in section or role in ("boxes", "scores"):
                spec = section.section(role, required=True)
                spec.allow("tensor", "column", *FURTHER_KEYS.get(role, []))
                self._columns[role] = spec.read_as(Columns)
        self.tensors = list(dict.fromkeys(columns.tensor for columns in self._columns.values()))

    def check(self, outputs: Mapping[str, Tensor]) -> None:
        for role, columns in self._columns.items():
            tensor, stop = outputs[columns.tensor], columns.column + WIDTHS[role] * columns.points
            if tensor.rank == 0 or (isinstance(width := product(tensor.shape[1:]), int) and stop > width):
                raise GraphError(
                    f"{role!r} needs rows of at least {stop} values, but reads {tensor}", self._places[role]
                )

    def read(self, outputs: Mapping[str, Array], placement: Placement) -> tuple[Array, Array, Array, Array | None]:
        """Boxes, scores, classes and landmarks, in the picture's pixels."""
        found = {role: self._take(role, outputs) for role in self._columns}
        if len({len(rows) for rows in found.values()}) > 1:
            raise InputError(
                f"the rows of 'detections' disagree: { {role: len(rows) for role, rows in found.items()} }"
            )
        picture, resized, corner, frame = np.array(placement)[:, ::-1]

        def points(role: str) -> Array:
            columns, rows = self._columns[role], found[role]
            pairs = rows.reshape(len(rows), rows.shape[1] // 2, 2)[..., :: -1 if columns.order == "yx" else 1]
            mapped: Array = (pairs * (frame if columns.units == "fractions" else 1) - corner) * (picture / resized)
            return mapped

        scores = found["scores"][:, 0].astype(np.float32)
        return (
            points("boxes").clip(0, picture).reshape(-1, 4).astype(np.float32),
            scores,
            found["classes"][:, 0].astype(np.int64) if "classes" in found else np.zeros(len(scores), np.int64),
            points("landmarks").astype(np.float32) if "landmarks" in found else None,
        )

    def _take(self, role: str, outputs: Mapping[str, Array]) -> Array:
        columns = self._columns[role]
        array = outputs[columns.tensor]
        rows = array.reshape(len(array), math.prod(array.shape[1:]))
        return rows[:, columns.column : columns.column + WIDTHS[role] * columns.points]

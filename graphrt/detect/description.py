"""A detector as plain data. A YAML file gives one, and `Detector` runs one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

from graphrt import ops
from graphrt.attributes import AtLeast, Attribute
from graphrt.formats.parameters import Parameter
from graphrt.graph import Graph

FILL_FACTS = ("height", "width", "scale", "scale_y", "scale_x", "picture_height", "picture_width")
"""What a further input can be told of each picture."""


@dataclass(frozen=True, kw_only=True)
class PictureInput:
    """How a picture becomes the graph's inputs."""

    prepare: ops.PreparePicture
    input: str | None = None
    """By default, the only one that is not filled."""
    fill: Mapping[str, Sequence[str | float]] = field(default_factory=dict)
    """Further inputs, each a list of numbers and of FILL_FACTS."""
    place: str | None = field(default=None, compare=False)


@dataclass(frozen=True, kw_only=True)
class Columns:
    """Some columns of a tensor with a row for each detection."""

    tensor: str
    column: Annotated[int, AtLeast(0)] = 0
    points: Annotated[int, AtLeast(1)] = 1
    step: Annotated[int | None, AtLeast(1), "columns from one point to the next; by default they lie together"] = None
    units: Literal["pixels", "fractions"] = "pixels"
    order: Literal["xy", "yx"] = "xy"
    format: Annotated[Literal["xyxy", "cxcywh"], "corners, or centre and size"] = "xyxy"
    clip: Annotated[bool, "keep the points within the picture"] = False
    prototypes: Annotated[str | None, "the maps [1, P, h, w] that a row's P values weigh"] = None
    threshold: Annotated[float, "a pixel above this is in the mask"] = 0.0
    drop_empty: Annotated[bool, "leave out a row whose mask has no pixel"] = False


@dataclass(frozen=True, kw_only=True)
class Rows:
    """Where the results are among the graph's tensors."""

    boxes: Columns
    scores: Columns
    classes: Columns | None = None
    landmarks: Columns | None = None
    landmark_confidence: Columns | None = None
    angles: Columns | None = None
    """In radians, by which each box is turned about its centre, +x towards +y."""
    masks: Columns | None = None
    threshold: float | None = None
    """Only rows that score more are reported."""
    drop_repeats: bool = False
    """Whether a row that equals another in every value is reported only once."""
    places: Mapping[str, str] = field(default_factory=dict, compare=False)
    """Where each field was written, and under "detections", all of them."""

    def by_role(self) -> dict[str, Columns]:
        return {role: columns for role in ROLES if (columns := getattr(self, role))}

    def tensors(self) -> list[str]:
        names = [name for columns in self.by_role().values() for name in (columns.tensor, columns.prototypes) if name]
        return list(dict.fromkeys(names))


def as_threshold(value: object) -> float | None:
    attribute = Attribute("threshold", float, optional=True, rules=(), doc="", default=None)
    threshold: float | None = attribute.read(value)
    return threshold


@dataclass(frozen=True)
class Role:
    """One kind of result."""

    width: int
    """How many columns it takes; for landmarks, each point. A mask takes one for each prototype."""
    keys: Sequence[str] = ("tensor", "column")
    """The fields of Columns that apply to it."""
    required: bool = False


ROLES = {
    "boxes": Role(4, ("tensor", "column", "units", "order", "format"), required=True),
    "scores": Role(1, required=True),
    "classes": Role(1),
    "landmarks": Role(2, ("tensor", "column", "units", "order", "points", "step", "clip")),
    "landmark_confidence": Role(1, ("tensor", "column", "points", "step")),
    "angles": Role(1),
    "masks": Role(1, ("tensor", "column", "prototypes", "threshold", "drop_empty")),
}


@dataclass(frozen=True, kw_only=True)
class Description:
    graph: Graph
    """The network and the nodes after it, with no parameter set."""
    picture: PictureInput
    detections: Rows
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    labels: tuple[str, ...] = ()
    place: str | None = field(default=None, compare=False)

    def rows_at(self, conf: object) -> Rows:
        """If the rows have a threshold of their own, `conf` replaces it. None is the parameter's default."""
        if conf is None and "conf" in self.parameters:
            conf = self.parameters["conf"].default
        if conf is None or self.detections.threshold is None:
            return self.detections
        return replace(self.detections, threshold=as_threshold(conf))

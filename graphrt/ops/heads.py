"""Decoders of one-stage heads. Each turns the rows that score above a threshold into MulticlassNMS's inputs."""

import itertools
import math
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

import numpy as np

from graphrt.attributes import Above, AtLeast, AtMost, Length, NotEmpty, Since, by_dialect
from graphrt.dims import Dim, at_most, differ, is_multiple, product, show, total
from graphrt.errors import GraphError, unknown
from graphrt.op import Op
from graphrt.ops._common import Layout
from graphrt.tensor import FLOAT, INT32, Tensor, fits

FIELDS = ("box", "objectness", "classes", "landmarks", "extras")

_Contents = Annotated[Sequence[str], NotEmpty, "`box`, `objectness`, `classes`, `landmarks`, `extras`, joined by `+`"]


class Candidates(NamedTuple):
    boxes: Tensor
    scores: Tensor
    counts: Tensor
    landmarks: Tensor


class Part(NamedTuple):
    """Where a level's rows are in one input. Each row is an anchor of a cell, and has `width` values."""

    position: int
    fields: Sequence[str]
    images: Dim
    width: Dim
    first_row: Dim


class Level(NamedTuple):
    down: Dim
    across: Dim
    anchors: int
    parts: Sequence[Part]


class _Grid(NamedTuple):
    """A level, before its tensors are checked."""

    down: Dim
    across: Dim
    anchors: int
    first_row: Dim
    tensor_rows: Dim | None
    """How many rows its tensors have in all; None if a later level's rows follow in them."""


class Head(Op, private=True):
    """
    A head has a *level* for each stride: a grid of *cells*, that many pixels apart. Each cell has one or more
    *anchors*, and the head gives a *row* of values for each anchor. In the formulas, t is one such value.

    The head's tensors are float32, int8 or uint8. `contents` says what each tensor of a level holds, such as
    `[box, classes]` or `[box+objectness+classes]`. They are given level after level, or once for all levels with the
    rows joined. With K values for each of a cell's A anchors, a tensor is a map `[N, A*K, H, W]` or columns `[N, K, M]`
    in the layout `NCHW`, and `[N, H, W, A*K]`, `[N, A, H, W, K]`, or rows `[N, M, K]` or `[M, K]` in `NHWC`. M runs
    over rows of cells, cells, and then anchors.

    A class's score is its probability times the objectness, if there is one. A row is a candidate if both factors and
    their product are above `score_threshold` for some class; nothing else of the other rows is read.

    Outputs, ordered by image, level, anchor and cell: `boxes [R, 4]` in pixels; `scores [R, C]`, with 0 for the classes
    that did not pass; int32 `counts [N]`; `landmarks [R, 2L + E]`, which has the points in pixels and then the extras.
    These are MulticlassNMS's inputs, in order.
    """

    scores: Annotated[Literal["logits", "probabilities"], "whether the sigmoids are still to be applied"]
    score_threshold: Annotated[float, AtLeast(0), "a candidate scores more than this"] = 0.25
    best_class_only: Annotated[bool, "a row offers only its best class; of equals, the first"] = False
    background_label: Annotated[int, AtLeast(-1), "the class that is never a candidate; -1 is none"] = -1
    contents: _Contents = ("box+objectness+classes",)
    landmarks: Annotated[int, AtLeast(0), "L, the number of (x, y) points in a row"] = 0
    layout: Annotated[Layout, "`NCHW`: a row's values lie apart; `NHWC`: together"] = "NCHW"
    image_size: Annotated[
        Sequence[int] | None, AtLeast(1), Length(2), "[height, width] of the network's input; rows and columns need it"
    ] = None
    scales: Annotated[Sequence[float], Above(0), "for each 8-bit input: a value is `(q - zero_point) * scale`"] = ()
    zero_points: Annotated[Sequence[int], AtLeast(-128), AtMost(255), "for each 8-bit input"] = ()
    extras: Annotated[
        int, AtLeast(0), Since(2), "E, the number of values in a row that are passed on undecoded, such as a mask's"
    ] = 0

    def __init_subclass__(cls, *, private: bool = False, onnx: bool = False) -> None:
        """Each head's page in the manual ends with the text above."""
        super().__init_subclass__(private=private, onnx=onnx)
        if not cls.__name__.startswith("_"):
            cls.__doc__ = f"{cls.__doc__}".rstrip() + f"\n{Head.__doc__}"

    def grids(self) -> Sequence[tuple[float, int]]:
        """The stride and the number of anchors of each level."""
        raise NotImplementedError

    def widths(self) -> dict[str, int]:
        """Of the fields other than `classes`, which takes what is left of its tensor."""
        return {"box": 4, "objectness": 1, "landmarks": 2 * self.landmarks, "extras": self.extras}

    def check(self) -> None:
        named = "+".join(self.contents).split("+")
        for field in named:
            if field not in FIELDS:
                raise GraphError(f"'contents' has an {unknown('field', field, FIELDS)}")
        if len(set(named)) < len(named) or not {"box", "classes"} <= set(named):
            raise GraphError(f"'contents' is {list(self.contents)}, expected 'box' and 'classes', and no field twice")
        for field, count in {"landmarks": self.landmarks, "extras": self.extras}.items():
            if (field in named) != (count > 0):
                raise GraphError(f"{field!r} is {count}, but 'contents' is {list(self.contents)}")

    def infer(self, *tensors: Tensor) -> Candidates:
        self._check_quantisation(tensors)
        levels = self.levels(tensors)
        parts = [part for level in levels for part in level.parts]
        classes = self.classes(levels)
        for part in parts:
            wanted = total(self.widths().get(field, classes) for field in part.fields)
            if differ(part.width, wanted) or differ(part.images, parts[0].images):
                expected = f"{parts[0].images} image(s) with rows of {wanted} values ({'+'.join(part.fields)})"
                raise self._wrong(tensors, part.position, expected)
        if isinstance(classes, int) and self.background_label >= classes:
            raise GraphError(f"'background_label' is {self.background_label}, but there are {classes} classes")
        rows = at_most(total(product((level.down, level.across, level.anchors)) for level in levels) * parts[0].images)
        return Candidates(
            Tensor((rows, 4)),
            Tensor((rows, classes)),
            Tensor((parts[0].images,), INT32),
            Tensor((rows, 2 * self.landmarks + self.extras)),
        )

    def classes(self, levels: Sequence[Level]) -> Dim:
        part = next(part for part in levels[0].parts if "classes" in part.fields)
        others = sum(self.widths().get(field, 0) for field in part.fields)
        if isinstance(part.width, int) and part.width <= others:
            fields = "+".join(part.fields)
            raise GraphError(
                f"input #{part.position + 1} has rows of {part.width} values as {self.layout}, too few for {fields}"
            )
        return part.width - others

    def levels(self, tensors: Sequence[Tensor]) -> list[Level]:
        grids = self.grids()
        per_level = len(self.contents)
        if len(tensors) not in (per_level, per_level * len(grids)):
            counts = " or ".join(map(str, sorted({per_level, per_level * len(grids)})))
            raise GraphError(
                f"got {len(tensors)} input(s), expected {counts}: {list(self.contents)} at {len(grids)} stride(s)"
            )
        is_joined = len(tensors) < per_level * len(grids)
        levels = []
        first_row: Dim = 0
        for index, (stride, anchors) in enumerate(grids):
            first_input = 0 if is_joined else index * per_level
            down, across = self._cells(tensors[first_input : first_input + per_level], stride, anchors, is_joined)
            end_row = first_row + product((down, across, anchors))
            ends_its_tensors = not is_joined or index == len(grids) - 1
            grid = _Grid(down, across, anchors, first_row, end_row if ends_its_tensors else None)
            parts = [self._part(tensors, first_input + at, content, grid) for at, content in enumerate(self.contents)]
            levels.append(Level(down, across, anchors, parts))
            if is_joined:
                first_row = end_row
        return levels

    def _cells(self, tensors: Sequence[Tensor], stride: float, anchors: int, is_joined: bool) -> tuple[Dim, Dim]:
        if self.image_size:
            return math.ceil(self.image_size[0] / stride), math.ceil(self.image_size[1] / stride)
        if is_joined or tensors[0].rank < 4:
            raise GraphError("the inputs are not a map for each stride, so 'image_size' must give the grids")
        shape = tensors[0].shape
        return (shape[2], shape[3]) if self.layout == "NCHW" else (shape[-3], shape[-2])

    def _part(self, tensors: Sequence[Tensor], position: int, content: str, grid: _Grid) -> Part:
        shape = tensors[position].shape
        if len(shape) == 2 and self.layout == "NHWC":
            shape = (1, *shape)
        forms = self._forms(grid)
        if not any(fits(shape, form) for form in forms):
            raise self._wrong(tensors, position, " or ".join(map(show, forms)))
        width = shape[1] if self.layout == "NCHW" else shape[-1]
        if len(shape) == 4:  # A map's channels hold all of a cell's anchors.
            if not is_multiple(width, grid.anchors):
                raise self._wrong(tensors, position, " or ".join(map(show, forms)))
            width = width // grid.anchors
        return Part(position, content.split("+"), shape[0], width, grid.first_row)

    def _forms(self, grid: _Grid) -> list[list[Dim | str]]:
        """The shapes that a tensor of this level may have."""
        rows = "M" if grid.tensor_rows is None else grid.tensor_rows
        is_alone = grid.tensor_rows is not None and not differ(grid.first_row, 0)
        channels = f"{grid.anchors}K"
        forms: list[list[Dim | str]]
        if self.layout == "NCHW":
            forms = [["N", "K", rows], ["N", channels, grid.down, grid.across]]
        else:
            forms = [["N", rows, "K"], ["N", grid.down, grid.across, channels]]
            forms.append(["N", grid.anchors, grid.down, grid.across, "K"])
        return forms if is_alone else forms[:1]

    def _wrong(self, tensors: Sequence[Tensor], position: int, expected: str) -> GraphError:
        return GraphError(
            f"input #{position + 1} is {tensors[position]}, expected {expected} in the layout {self.layout}"
        )

    def _check_quantisation(self, tensors: Sequence[Tensor]) -> None:
        narrow = [tensor.dtype for tensor in tensors if tensor.dtype != FLOAT]
        if any(dtype.name not in ("int8", "uint8") for dtype in narrow):
            raise GraphError("expected inputs of float32, int8 or uint8")
        if not len(narrow) == len(self.scales) == len(self.zero_points):
            counts = f"{len(self.scales)} 'scales' and {len(self.zero_points)} 'zero_points'"
            raise GraphError(f"{len(narrow)} input(s) are 8-bit, but there are {counts}")
        for dtype, point in zip(narrow, self.zero_points):
            if not np.iinfo(dtype).min <= point <= np.iinfo(dtype).max:
                raise GraphError(f"'zero_points' has {point}, which is not a value of {dtype}")


class _Strided(Head):
    strides: Annotated[Sequence[int], AtLeast(1), NotEmpty, "pixels from cell to cell, for each level"] = (8, 16, 32)

    def grids(self) -> Sequence[tuple[float, int]]:
        return [(stride, 1) for stride in self.strides]


class _Anchored(_Strided):
    anchors: Annotated[Sequence[float], Above(0), NotEmpty, "width, height, width, ... in pixels, level after level"]
    anchor_counts: Annotated[
        Sequence[int], AtLeast(1), "for each level; by default they share the anchors equally"
    ] = ()

    def grids(self) -> Sequence[tuple[float, int]]:
        equal_share = len(self.anchors) // 2 // len(self.strides)
        return list(zip(self.strides, self.anchor_counts or itertools.repeat(equal_share)))

    def check(self) -> None:
        super().check()
        if self.anchor_counts and len(self.anchor_counts) != len(self.strides):
            raise GraphError(f"there are {len(self.anchor_counts)} 'anchor_counts' for {len(self.strides)} 'strides'")
        if 2 * sum(count for _, count in self.grids()) != len(self.anchors):
            shares = f"the counts {list(self.anchor_counts)}" if self.anchor_counts else f"{len(self.strides)} strides"
            raise GraphError(f"'anchors' has {len(self.anchors)} values, which are not pairs for {shares}")


class YoloDecode(_Anchored):
    """Decodes the anchor-based heads of YOLOv3 to v7.

    With t a row's box and s `scale_xy`, the centre is `(cell + sigmoid(t) * s - (s - 1) / 2) * stride`. The size is the
    anchor's times `exp(t)` in the dialect `v3`, which is v4's too, and times `(2 * sigmoid(t))^2` in `v5`, as in
    scaled v4 and v7. With `scores: probabilities`, these sigmoids too have been applied.
    """

    dialect: Literal["v3", "v5"] = "v5"
    scale_xy: Annotated[float, Above(0), "Darknet's `scale_x_y`"] = by_dialect(2.0, v3=1.0)

    def check(self) -> None:
        super().check()
        if self.landmarks:
            raise GraphError("these heads have no 'landmarks'")


class YoloxDecode(_Strided):
    """Decodes the heads of YOLOX and YuNet.

    The centre and each landmark are `(cell + t) * stride`, and the size is `exp(t) * stride`.
    """


class DistanceDecode(_Strided):
    """Decodes the distances to a box's sides, as in YOLOv8 and 11, PicoDet, NanoDet, SCRFD and FCOS.

    The box spreads left, up, right and down from `(cell + offset) * stride`, by distances counted in strides. With
    `bins`, a distance is the mean of 0, 1, ... under the softmax of so many logits. A landmark is that point plus
    `t * stride`.
    """

    contents: _Contents = ("box+classes",)
    bins: Annotated[int, AtLeast(1), AtMost(64), "values for a side: 16 in YOLOv8, 8 in PicoDet"] = 1
    offset: Annotated[float, "of the point in its cell; 0 in SCRFD and NanoDet-Plus"] = 0.5
    anchors_per_cell: Annotated[int, AtLeast(1), "2 in SCRFD"] = 1

    def grids(self) -> Sequence[tuple[float, int]]:
        return [(stride, self.anchors_per_cell) for stride in self.strides]

    def widths(self) -> dict[str, int]:
        return super().widths() | {"box": 4 * self.bins}


class SsdDecode(_Anchored):
    """Decodes against SSD-style anchors, with landmarks, as in BlazeFace, RetinaFace and the YuNet of 2022.

    The centre and each landmark are `(cell + offset) * stride + t * variances[0] * anchor`. With u a size's t times
    `variances[1]`, the size is the anchor's times `exp(u)`, or times u itself. BlazeFace's anchors are 1 x 1.
    """

    contents: _Contents = ("box", "classes")
    variances: Annotated[Sequence[float], Above(0), Length(2), "of points, and of sizes"] = (0.1, 0.2)
    sizes: Annotated[Literal["exp", "linear"], "how a size is coded"] = "exp"
    offset: Annotated[float, "of the anchor's centre in its cell"] = 0.5


class PlainDecode(Head):
    """Picks the candidates of a head whose network has already decoded the boxes, as most YOLO exports do.

    It has no strides, so of the forms below it takes only rows and columns, with all levels joined.
    """

    box_format: Annotated[Literal["cxcywh", "xyxy"], "centre and size, or corners"] = "cxcywh"
    units: Annotated[Literal["pixels", "fractions"], "fractions are multiplied by `image_size`"] = "pixels"

    def grids(self) -> Sequence[tuple[float, int]]:
        return [(0, 1)]  # One level, whose cells are the rows.

    def check(self) -> None:
        super().check()
        if self.units == "fractions" and self.image_size is None:
            raise GraphError("'units: fractions' needs 'image_size'")

    def _cells(self, tensors: Sequence[Tensor], stride: float, anchors: int, is_joined: bool) -> tuple[Dim, Dim]:
        if tensors[0].rank not in (2, 3):
            raise self._wrong(tensors, 0, "[N, K, M]" if self.layout == "NCHW" else "[N, M, K]")
        return 1, tensors[0].shape[-1 if self.layout == "NCHW" else -2]


HEADS = (DistanceDecode, PlainDecode, SsdDecode, YoloDecode, YoloxDecode)

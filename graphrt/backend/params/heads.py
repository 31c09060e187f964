"""Every head as groups of rows: where their values lie, and the few numbers that turn them into boxes."""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from graphrt import ops
from graphrt.op import Node
from graphrt.ops.heads import FIELDS

# The margins are far wider than float32's rounding, and still let few rows through that then fail.
_PROBABILITY_MARGIN = 1e-5
_LOGIT_MARGIN = 1e-3
_LEAST_PROBABILITY = 1e-30
"""Below this, near the end of float32's range, the margins may not hold."""


class BoxCode(IntEnum):
    """What a box's four values t are. The first three codes are a centre, and then a size."""

    EXP = 0
    """The size is `exp(t * log_scale)`."""
    LINEAR = 1
    SQUARE = 2
    """The size is `(2 * t) ** 2`."""
    CORNERS = 3
    DISTANCES = 4
    """From the cell's point to the left, top, right and bottom sides."""


EXP, LINEAR, SQUARE, CORNERS, DISTANCES = BoxCode


class Field(NamedTuple):
    """Value k of a cell is element `start + image * image_step + cell * cell_step + k * step` of an input."""

    position: int
    start: int
    image_step: int
    cell_step: int
    step: int
    scale: float
    zero_point: float


class Geometry(NamedTuple):
    """A point is `(cell + offset) * stride + t * unit`, and a size is `size` times its decoded t."""

    cells: int
    across: int
    stride: float
    offset: float
    unit_x: float
    unit_y: float
    size_x: float
    size_y: float


class Group(NamedTuple):
    """One anchor of one level."""

    geometry: Geometry
    fields: Sequence[Field | None]
    """Its box, objectness, classes and landmarks; and then its extras, only if the head has any."""

    def field(self, name: str) -> Field | None:
        """By its name in the op's `contents`. None if the head has no such field."""
        return dict(zip(FIELDS, self.fields)).get(name)


class HeadRules(NamedTuple):
    classes: int
    background: int
    threshold: float
    best_class_only: bool
    logits: bool
    landmarks: int
    code: BoxCode
    bins: int
    """If more than 1, each of a box's values is the mean of a softmax over so many."""
    log_scale: float
    """Multiplies t under `exp`."""
    box_logits: int
    """How many of a box's values still need a sigmoid."""
    extras: int = 0


class HeadParams(NamedTuple):
    rules: HeadRules
    images: int
    groups: Sequence[Group]


class _Units(NamedTuple):
    """The fields of `Geometry` that differ between the families."""

    offset: float
    unit_x: float
    unit_y: float
    size_x: float
    size_y: float


def head_params(op: Any, node: Node) -> HeadParams:
    """`op` is any of the heads."""
    levels: Sequence[Any] = op.levels(node.operands)
    classes = op.classes(levels)
    field_names = [name for name in FIELDS if name != "extras" or op.extras]
    groups: list[Group] = []
    for level, (stride, _) in zip(levels, op.grids()):
        for anchor in range(level.anchors):
            units = head_units(op, stride, group=len(groups))
            geometry = Geometry(cells=level.down * level.across, across=level.across, stride=stride, **units._asdict())
            fields: dict[str, Field] = {}
            for part in level.parts:
                fields |= _fields(op, node, level, part, anchor=anchor, classes=classes)
            groups.append(Group(geometry, [fields.get(name) for name in field_names]))
    return HeadParams(head_rules(op, classes), images=levels[0].parts[0].images, groups=groups)


def head_rules(op: Any, classes: int) -> HeadRules:
    logits = op.scores == "logits"
    rules = HeadRules(
        classes=classes,
        background=op.background_label,
        threshold=op.score_threshold,
        best_class_only=op.best_class_only,
        logits=logits,
        landmarks=op.landmarks,
        code=BoxCode.EXP,
        bins=1,
        log_scale=1.0,
        box_logits=0,
        extras=op.extras,
    )
    if isinstance(op, ops.YoloDecode) and op.dialect == "v3":
        return rules._replace(box_logits=2 if logits else 0)
    if isinstance(op, ops.YoloDecode):
        return rules._replace(code=BoxCode.SQUARE, box_logits=4 if logits else 0)
    if isinstance(op, ops.DistanceDecode):
        return rules._replace(code=BoxCode.DISTANCES, bins=op.bins)
    if isinstance(op, ops.SsdDecode):
        return rules._replace(code=BoxCode.EXP if op.sizes == "exp" else BoxCode.LINEAR, log_scale=op.variances[1])
    if isinstance(op, ops.PlainDecode):
        return rules._replace(code=BoxCode.LINEAR if op.box_format == "cxcywh" else BoxCode.CORNERS)
    return rules


def head_units(op: Any, stride: float, group: int) -> _Units:
    if isinstance(op, ops.PlainDecode):
        height, width = op.image_size if op.image_size and op.units == "fractions" else (1, 1)
        return _Units(offset=0, unit_x=width, unit_y=height, size_x=width, size_y=height)
    if not isinstance(op, ops.YoloDecode | ops.SsdDecode):  # Heads without anchors count in strides.
        offset = op.offset if isinstance(op, ops.DistanceDecode) else 0.0
        return _Units(offset, unit_x=stride, unit_y=stride, size_x=stride, size_y=stride)
    anchor_width, anchor_height = op.anchors[2 * group : 2 * group + 2]
    if isinstance(op, ops.YoloDecode):
        unit = op.scale_xy * stride
        return _Units(offset=(1 - op.scale_xy) / 2, unit_x=unit, unit_y=unit, size_x=anchor_width, size_y=anchor_height)
    centre_variance, size_variance = op.variances
    size_factor = size_variance if op.sizes == "linear" else 1.0
    return _Units(
        offset=op.offset,
        unit_x=centre_variance * anchor_width,
        unit_y=centre_variance * anchor_height,
        size_x=size_factor * anchor_width,
        size_y=size_factor * anchor_height,
    )


def _fields(op: Any, node: Node, level: Any, part: Any, *, anchor: int, classes: int) -> dict[str, Field]:
    """Where one anchor's values lie in the input of one `Part` of a `Level`. All their sizes are known by now."""
    tensor = node.operands[part.position]
    cells = level.down * level.across
    if op.layout == "NCHW" and tensor.rank == 4:  # [N, anchors * values, H, W]
        start = anchor * part.width * cells
        cell_step = 1
        step = cells
    elif op.layout == "NCHW":  # [N, values, rows]
        start = part.first_row + anchor
        cell_step = level.anchors
        step = tensor.sizes[2]
    elif tensor.rank == 5:  # [N, anchors, H, W, values]
        start = anchor * part.width * cells
        cell_step = part.width
        step = 1
    else:  # [N, H, W, anchors * values] or [N, rows, values]
        start = (part.first_row + anchor) * part.width
        cell_step = level.anchors * part.width
        step = 1
    image_step = math.prod(tensor.sizes[1:])
    scale, zero_point = _quantisation(op, node, part.position)
    fields = {}
    for name in part.fields:
        fields[name] = Field(part.position, start, image_step, cell_step, step, scale, zero_point)
        start += op.widths().get(name, classes) * step
    return fields


def _quantisation(op: Any, node: Node, position: int) -> tuple[float, float]:
    """An input's scale and zero point. The op lists them only for its 8-bit inputs."""
    are_8_bit = [tensor.dtype.itemsize == 1 for tensor in node.operands]
    if not are_8_bit[position]:
        return 1, 0
    earlier = sum(are_8_bit[:position])
    return op.scales[earlier], op.zero_points[earlier]


def least_passing_value(rules: HeadRules) -> float:
    return least_value_above(rules.threshold, logits=rules.logits)


def least_value_above(threshold: float, *, logits: bool) -> float:
    """A little under the least value that scores above the threshold, whatever the rounding."""
    lower = threshold * (1 - _PROBABILITY_MARGIN)
    if not logits:
        return lower
    if lower < _LEAST_PROBABILITY:
        return -math.inf
    if lower >= 1:
        return math.inf
    return math.log(lower / (1 - lower)) - _LOGIT_MARGIN

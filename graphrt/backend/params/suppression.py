"""One greedy NMS serves every node; these are its switches, and those of the nodes built on it."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from graphrt import ops
from graphrt.op import Node

UNLIMITED = 2**62
"""Stands for a count that has no limit."""


class NmsRules(NamedTuple):
    iou_threshold: float
    eta: float = 1.0
    """Multiplies a threshold that is above 0.5, each time that a box is kept."""
    offset: float = 0.0
    """Added to each side's length: 1 where corners name pixels."""
    gap_separates: bool = True
    """Boxes with a gap between them do not overlap, even if `offset` would bridge it."""
    flipped_survive: bool = True
    """A box with x2 < x1 or y2 < y1 overlaps nothing."""
    empty_collide: bool = False
    """A box of zero area suppresses every other such box."""


class Selection(NamedTuple):
    """How an image's (box, class) pairs become its detections."""

    nms: NmsRules
    classes: int
    background: int
    score_threshold: float
    top_k: int
    """Candidates of each class that go into NMS."""
    keep_top_k: int
    """Detections of all classes that come out."""
    one_top_k: bool
    """`top_k` counts the candidates of all classes together."""
    sort_by_class: bool
    one_group: bool = False
    """All classes suppress each other."""


class DetectionOutputParams(NamedTuple):
    selection: Selection
    share_location: bool
    corner_coded: bool
    has_variances: bool
    prior_width: float
    """With `prior_height`, what the priors are divided by."""
    prior_height: float
    clip_before: bool
    clip_after: bool
    max_x: float
    max_y: float
    best_class_only: bool
    """A prior offers only its best class, which is reported one less."""


def limit(top_k: int) -> int:
    """For an attribute in which -1 means all."""
    return UNLIMITED if top_k < 0 else min(top_k, UNLIMITED)


def float32_before(threshold: float) -> float:
    """Kernels test with `>`, and `>=` a number is `>` the one before it."""
    with np.errstate(over="ignore"):
        return float(np.nextafter(np.float32(threshold), np.float32(-math.inf)))


def detection_output_params(op: ops.DetectionOutput, node: Node) -> DetectionOutputParams:
    height, width = op.image_size or (math.inf, math.inf)
    in_pixels = not op.normalized and op.dialect == "caffe"
    scales_priors = not op.normalized and op.dialect == "openvino"
    threshold = float32_before(op.score_threshold) if op.decrease_label_id else float(np.float32(op.score_threshold))
    selection = Selection(
        nms=NmsRules(op.iou_threshold, op.eta, offset=float(in_pixels)),
        classes=op.num_classes,
        background=op.background_label,
        score_threshold=threshold,
        top_k=limit(op.nms_top_k),
        keep_top_k=limit(op.keep_top_k),
        one_top_k=op.decrease_label_id,
        sort_by_class=op.sort_by == "class",
    )
    return DetectionOutputParams(
        selection=selection,
        share_location=op.share_location,
        corner_coded=op.code_type == "corner",
        has_variances=not op.variance_encoded_in_target,
        prior_width=width if scales_priors else 1.0,
        prior_height=height if scales_priors else 1.0,
        clip_before=op.clip_before_nms,
        clip_after=op.clip_after_nms,
        max_x=width - 1 if in_pixels else 1.0,
        max_y=height - 1 if in_pixels else 1.0,
        best_class_only=op.decrease_label_id,
    )


class NmsMethod(IntEnum):
    """What becomes of a box that overlaps a better one."""

    HARD = 0
    """It is dropped."""
    SOFT = 1
    """Its score decays, once for each better box that stays."""
    MATRIX = 2
    """Its score decays once, by the better box that harms it most."""
    WEIGHTED = 3
    """It is averaged into the better one."""


HARD, SOFT, MATRIX, WEIGHTED = NmsMethod


class MulticlassParams(NamedTuple):
    selection: Selection
    method: NmsMethod
    gaussian: bool
    sigma: float
    post_threshold: float
    min_size: float


def multiclass_params(op: ops.MulticlassNMS, node: Node) -> MulticlassParams:
    selection = Selection(
        nms=NmsRules(op.iou_threshold, op.eta if op.method == "hard" else 1.0, offset=float(op.pixel_offset)),
        classes=node.operands[1].sizes[-1],
        background=op.background_label,
        score_threshold=op.score_threshold,
        top_k=limit(op.nms_top_k),
        keep_top_k=limit(op.keep_top_k),
        one_top_k=op.class_agnostic,
        sort_by_class=op.sort_by == "class",
        one_group=op.class_agnostic,
    )
    method, _, decay = op.method.partition("_")
    return MulticlassParams(
        selection=selection,
        method=NmsMethod[method.upper()],
        gaussian=decay == "gaussian",
        sigma=op.sigma,
        post_threshold=op.post_threshold,
        min_size=-math.inf if op.min_size is None else op.min_size,
    )


class BoxForm(IntEnum):
    CORNERS = 0
    """Any two opposite ones."""
    CENTRES = 1
    """A centre and a size."""
    ROTATED = 2
    """A centre, a size and an angle."""


CORNERS, CENTRES, ROTATED = BoxForm


class NmsParams(NamedTuple):
    """Where the node has an input for one of the first three, that counts instead."""

    most: int
    """Boxes kept of each class."""
    iou_threshold: float
    score_threshold: float
    """NaN if there is none."""
    form: BoxForm
    angle_sign: float


def nms_params(op: ops.NonMaxSuppression | ops.NMSRotated, node: Node) -> NmsParams:
    if isinstance(op, ops.NMSRotated):
        form = BoxForm.ROTATED
        angle_sign = 1.0 if op.clockwise else -1.0
    else:
        form = BoxForm.CENTRES if op.center_point_box else BoxForm.CORNERS
        angle_sign = 1.0
    return NmsParams(
        most=op.max_output_boxes_per_class,
        iou_threshold=op.iou_threshold,
        score_threshold=math.nan if op.score_threshold is None else op.score_threshold,
        form=form,
        angle_sign=angle_sign,
    )


class CollectParams(NamedTuple):
    per_image: int
    in_all: int


def collect_params(op: ops.CollectProposals, node: Node) -> CollectParams:
    most = limit(op.keep_top_k)
    if op.per_image:
        return CollectParams(per_image=most, in_all=UNLIMITED)
    return CollectParams(per_image=UNLIMITED, in_all=most)

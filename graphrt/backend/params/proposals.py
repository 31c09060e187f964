"""Proposal and GenerateProposals are one pipeline: decode, clip, test the size, rank, suppress."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from graphrt import ops
from graphrt.backend.params.priors import Grid, shifting_grid
from graphrt.backend.params.suppression import UNLIMITED, NmsRules
from graphrt.op import Node
from graphrt.ops import boxes
from graphrt.tensor import Array


class Extent(IntEnum):
    """How the image's size is rounded before boxes are clipped to it."""

    AS_IS = 0
    ROUND = 1
    FLOOR = 2


class SmallBoxes(IntEnum):
    """What becomes of a box that is smaller than `min_size`."""

    SCORE_ZERO = 0
    DROP_BEFORE_TOP_K = 1
    DROP_AFTER_TOP_K = 2
    TEST_OVERLAP = 3
    """Nothing: the minimum applies to its intersection with each kept box instead."""


AS_IS, ROUND, FLOOR = Extent
SCORE_ZERO, DROP_BEFORE_TOP_K, DROP_AFTER_TOP_K, TEST_OVERLAP = SmallBoxes


class ProposalParams(NamedTuple):
    grid: Grid
    anchors_per_cell: int
    nms: NmsRules
    pre_nms_topn: int
    post_nms_topn: int
    min_size: float
    small: SmallBoxes
    channels_last: bool = False
    first_score_channel: int = 0
    anchors_per_map: bool = False
    """The anchors are given for every cell, not for one."""
    transposed: bool = False
    """TensorFlow's way: x is the vertical axis, and anchors are clipped to the image."""
    shift_divisor: float = 1.0
    size_divisor: float = 1.0
    max_log_scale: float = math.inf
    inset: float = 0.0
    """Taken off the far corner of a decoded box."""
    clip_before: bool = True
    extent: Extent = Extent.AS_IS
    scale_min_size: bool = True
    centre_inside: bool = False
    """A box whose centre is beyond the image counts as too small."""
    positive_only: bool = False
    """Only a score above 0 competes."""
    clip_after: bool = False
    normalize: bool = False


class ProposalSetup(NamedTuple):
    """The parameters, and the operands that attributes supply in place of inputs."""

    params: ProposalParams
    anchors: Array | None = None
    im_info: Array | None = None


def proposal_setup(op: ops.Proposal, node: Node) -> ProposalSetup:
    _, channels, height, width = node.operands[0].sizes
    tensorflow = op.framework == "tensorflow"
    params = ProposalParams(
        grid=Grid(height, width, step_x=op.feat_stride, step_y=op.feat_stride, offset=0.0),
        anchors_per_cell=channels // 2,
        nms=NmsRules(op.iou_threshold, offset=0.0 if tensorflow else 1.0, flipped_survive=False),
        pre_nms_topn=op.pre_nms_topn,
        post_nms_topn=min(op.pre_nms_topn, op.post_nms_topn),
        min_size=op.min_size,
        small=SmallBoxes.SCORE_ZERO if op.dialect == "openvino" else SmallBoxes.DROP_BEFORE_TOP_K,
        first_score_channel=channels // 2,
        transposed=tensorflow,
        shift_divisor=op.box_coordinate_scale,
        size_divisor=op.box_size_scale,
        clip_before=op.clip_before_nms,
        clip_after=op.clip_after_nms,
        normalize=op.normalize,
    )
    return ProposalSetup(params, anchors=_base_anchors(op))


def _base_anchors(op: ops.Proposal) -> Array:
    """One cell's anchors: for each ratio, each scale."""
    ratios = np.array(op.ratios, np.float32)
    scales = np.array(op.scales, np.float32)
    with np.errstate(all="ignore"):
        widths = np.sqrt(np.float32(op.base_size) ** 2 / ratios)
        if op.framework == "tensorflow":
            heights = widths * ratios
            centre = 0.0
            offset = 0
        else:  # Corners name whole pixels.
            widths = round_half_away(widths)
            heights = round_half_away(widths * ratios)
            centre = (op.base_size - 1) / 2
            offset = 1
        sizes = np.stack([np.outer(widths, scales), np.outer(heights, scales)], axis=-1).reshape(-1, 2)
        halves = (sizes - offset) / 2
        return np.hstack([centre - halves, centre + halves])


def round_half_away(values: Array) -> Array:
    """C's `round`. The sum is exact in float64; in float32 it would round 0.49999997 up."""
    rounded: Array = np.trunc(values + np.copysign(0.5, values, dtype=np.float64)).astype(np.float32)
    return rounded


def generate_proposals_setup(op: ops.GenerateProposals, node: Node) -> ProposalSetup:
    scores, _, anchors = node.operands[:3]
    count, height, width = (scores.sizes[op.layout.index(axis)] for axis in "CHW")
    offset = float(op.pixel_offset)
    nms = NmsRules(
        op.iou_threshold,
        op.eta,
        offset,
        gap_separates=op.dialect in ("paddle", "openvino"),
        flipped_survive=False,
        empty_collide=op.dialect == "caffe2",
    )
    params = ProposalParams(
        grid=shifting_grid(height, width, op.spatial_scale),
        anchors_per_cell=count,
        nms=nms,
        pre_nms_topn=op.pre_nms_topn,
        post_nms_topn=min(op.pre_nms_topn, op.post_nms_topn),
        min_size=op.min_size,
        small=SmallBoxes.DROP_AFTER_TOP_K,
        channels_last=op.layout == "NHWC",
        anchors_per_map=anchors.sizes != (count, 4),
        max_log_scale=boxes.LOG_SCALE_LIMIT,
        inset=offset,
    )
    im_info = None if op.image_size is None else np.array([*op.image_size, op.image_scale], np.float32)
    return ProposalSetup(_in_dialect(params, op.dialect), im_info=im_info)


def _in_dialect(params: ProposalParams, dialect: str) -> ProposalParams:
    """`params` are OpenVINO's."""
    if dialect == "acl":
        return params._replace(
            inset=0.0, extent=Extent.ROUND, small=SmallBoxes.TEST_OVERLAP, positive_only=True, pre_nms_topn=UNLIMITED
        )
    if dialect == "caffe2":
        return params._replace(extent=Extent.FLOOR, centre_inside=True)
    if dialect == "paddle":
        return params._replace(min_size=max(params.min_size, 1.0), scale_min_size=False)
    return params

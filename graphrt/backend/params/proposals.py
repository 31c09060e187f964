"""Proposal and GenerateProposals are one pipeline: decode, clip, test the size, rank, suppress."""

import math
from typing import Any, Final, NamedTuple

import numpy as np

from graphrt import ops
from graphrt.backend.params.priors import Grid, shifting_grid
from graphrt.backend.params.suppression import UNLIMITED, NmsRules
from graphrt.op import Node
from graphrt.tensor import Array

# How the image's size is rounded before boxes are clipped to it.
AS_IS, ROUND, FLOOR = range(3)

# What becomes of a box that is too small.
SCORE_ZERO: Final = 0
DROP_BEFORE_TOP_K: Final = 1
DROP_AFTER_TOP_K: Final = 2
TEST_OVERLAP: Final = 3
"""Nothing: the minimum applies to its intersection with each kept box instead."""

_LOG_SCALE_LIMIT = math.log(1000 / 16)


class ProposalParams(NamedTuple):
    grid: Grid
    anchors_per_cell: int
    nms: NmsRules
    pre_nms_topn: int
    post_nms_topn: int
    min_size: float
    small: int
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
    extent: int = AS_IS
    scale_min_size: bool = True
    centre_inside: bool = False
    positive_only: bool = False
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
        grid=Grid(height, width, op.feat_stride, op.feat_stride, 0.0),
        anchors_per_cell=channels // 2,
        nms=NmsRules(op.iou_threshold, offset=float(not tensorflow), flipped_survive=False),
        pre_nms_topn=op.pre_nms_topn,
        post_nms_topn=min(op.pre_nms_topn, op.post_nms_topn),
        min_size=op.min_size,
        small=SCORE_ZERO if op.dialect == "openvino" else DROP_BEFORE_TOP_K,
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
    ratios, scales = np.array(op.ratios, np.float32), np.array(op.scales, np.float32)
    with np.errstate(all="ignore"):
        widths = np.sqrt(np.float32(op.base_size) ** 2 / ratios)
        if op.framework == "tensorflow":
            heights, centre, offset = widths * ratios, 0.0, 0
        else:
            widths = round_half_away(widths)
            heights, centre, offset = round_half_away(widths * ratios), (op.base_size - 1) / 2, 1
        halves = (np.stack([np.outer(widths, scales), np.outer(heights, scales)], axis=-1).reshape(-1, 2) - offset) / 2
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
        small=DROP_AFTER_TOP_K,
        channels_last=op.layout == "NHWC",
        anchors_per_map=anchors.sizes != (count, 4),
        max_log_scale=_LOG_SCALE_LIMIT,
        inset=offset,
    )
    switches: dict[str, dict[str, Any]] = {
        "acl": {"inset": 0.0, "extent": ROUND, "small": TEST_OVERLAP, "positive_only": True, "pre_nms_topn": UNLIMITED},
        "caffe2": {"extent": FLOOR, "centre_inside": True},
        "paddle": {"min_size": max(op.min_size, 1.0), "scale_min_size": False},
        "openvino": {},
    }
    im_info = None if op.image_size is None else np.array([*op.image_size, op.image_scale], np.float32)
    return ProposalSetup(params._replace(**switches[op.dialect]), im_info=im_info)

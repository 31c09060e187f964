"""graphrt's own ops in terms of ONNX's, where that gives the same result on finite data.

An expansion takes an op and its node. It returns the tensors that replace the node's outputs, or None if the node can
be written as it is, or raises Inexact.
"""

from collections.abc import Callable
from typing import Any

from graphrt import ops
from graphrt.formats.onnx.expansions import boxes, heads, layers, multiclass, post_process, proposals, rois, suppression
from graphrt.formats.onnx.expansions.common import Inexact
from graphrt.op import Node, Op
from graphrt.ops.heads import HEADS
from graphrt.passes.rewrite import Replacement

__all__ = ["EXPANSIONS", "NEED_SIZES", "Inexact"]

NEED_SIZES = (ops.PriorBox, ops.PriorBoxClustered, ops.DetectionOutput, ops.DetectionPostProcess, ops.GenerateProposals)
"""Ops that can be expanded only if the sizes of their inputs are fixed."""

EXPANSIONS: dict[type[Op], Callable[[Any, Node], Replacement]] = {
    ops.AveragePool: layers.with_explicit_pads,
    ops.BoxClip: boxes.box_clip,
    ops.BoxDecode: boxes.box_decode,
    ops.ComputeAllAnchors: boxes.constant_priors,
    ops.DetectionOutput: suppression.detection_output,
    ops.DetectionPostProcess: post_process.detection_post_process,
    ops.GaussianNMS: multiclass.gaussian_nms,
    ops.GenerateProposals: proposals.generate_proposals,
    ops.L2Normalize: layers.l2_normalize,
    ops.MaxPool: layers.with_explicit_pads,
    ops.MulticlassNMS: multiclass.multiclass_nms,
    ops.NonMaxSuppression: suppression.non_max_suppression,
    ops.PriorBox: boxes.prior_box,
    ops.PriorBoxClustered: boxes.prior_box,
    ops.QuantizeLinear: layers.quantize_linear,
    ops.RoIAlign: rois.roi_align,
    ops.RoIPool: rois.roi_pool,
    ops.SpaceToDepth: layers.space_to_depth,
    ops.Swish: layers.swish,
    **dict.fromkeys(HEADS, heads.decode_head),
}

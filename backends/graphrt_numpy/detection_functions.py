"""The detection ops, each with its shared factory and its function."""

from collections.abc import Callable
from functools import partial
from typing import Any

from graphrt import Op, ops
from graphrt.backend import Factory, NumpyFunction
from graphrt.backend import function_helpers as helpers
from graphrt.ops.heads import HEADS
from graphrt_numpy import (
    boxes,
    gaussian_nms,
    heads,
    masks,
    pictures,
    post_process,
    priors,
    proposals,
    rois,
    suppression,
)

_DETECTION: dict[type[Op], tuple[Callable[[Any], Factory], Callable[..., Any]]] = {
    ops.AssembleMasks: (helpers.create_masks, masks.assemble_masks),
    ops.BoxClip: (helpers.create_box_clip, boxes.box_clip),
    ops.BoxDecode: (helpers.create_box_decode, boxes.box_decode),
    ops.CollectProposals: (helpers.create_collect_proposals, proposals.collect_proposals),
    ops.ComputeAllAnchors: (helpers.create_compute_all_anchors, priors.spread),
    ops.DetectionOutput: (helpers.create_detection_output, suppression.detection_output),
    ops.DetectionPostProcess: (helpers.create_detection_post_process, post_process.detection_post_process),
    ops.GaussianNMS: (helpers.create_gaussian_nms, gaussian_nms.gaussian_nms),
    ops.GenerateProposals: (helpers.create_generate_proposals, proposals.generate_proposals),
    ops.HasMask: (helpers.create_masks, masks.has_mask),
    ops.MulticlassNMS: (helpers.create_multiclass_nms, suppression.multiclass_nms),
    ops.MultiScaleRoIAlign: (helpers.create_roi_pooling, rois.pool_rois),
    ops.NMSRotated: (helpers.create_non_max_suppression, suppression.non_max_suppression),
    ops.NonMaxSuppression: (helpers.create_non_max_suppression, suppression.non_max_suppression),
    ops.PreparePicture: (helpers.create_prepare_picture, pictures.prepare_picture),
    ops.PriorBox: (helpers.create_prior_box, priors.prior_box),
    ops.PriorBoxClustered: (helpers.create_prior_box, priors.prior_box),
    ops.Proposal: (helpers.create_proposal, proposals.proposal),
    ops.PSROIPooling: (helpers.create_roi_pooling, rois.pool_rois),
    ops.RoIAlign: (helpers.create_roi_pooling, rois.pool_rois),
    ops.RoIPool: (helpers.create_roi_pooling, rois.pool_rois),
    **dict.fromkeys(HEADS, (helpers.create_head_decode, heads.decode_head)),
}

FUNCTIONS = {op: create(partial(NumpyFunction, function)) for op, (create, function) in _DETECTION.items()}

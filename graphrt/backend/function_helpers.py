"""Factories that backends share, in the manner of Arm Compute Library's FunctionHelpers.

`create_x(kernel)` gives a factory that resolves a node's dialect into flat parameters and hands them to
`kernel(params, node, context)`. That returns the configured function, with the scratch memory it needs.
Each instantiation is logged to `graphrt.backend` at level INFO.
"""

from graphrt import ops
from graphrt.backend.api import Factory, Validate
from graphrt.backend.layer_helpers import (
    Kernel,
    create,
    create_activation,
    create_arithmetic,
    create_convolution,
    create_formula,
    create_if,
    create_loop,
    create_pooling,
)
from graphrt.backend.params.boxes import BoxClipParams, BoxDecodeParams, box_clip_params, box_decode_params
from graphrt.backend.params.gaussian_nms import GaussianParams, gaussian_params
from graphrt.backend.params.heads import HeadParams, head_params
from graphrt.backend.params.masks import MaskParams, mask_params
from graphrt.backend.params.pictures import PictureParams, picture_params
from graphrt.backend.params.post_process import PostProcessParams, post_process_params
from graphrt.backend.params.priors import Grid, PriorParams, anchor_grid, prior_params
from graphrt.backend.params.proposals import ProposalSetup, generate_proposals_setup, proposal_setup
from graphrt.backend.params.rois import RoiParams, roi_params
from graphrt.backend.params.suppression import (
    CollectParams,
    DetectionOutputParams,
    MulticlassParams,
    NmsParams,
    collect_params,
    detection_output_params,
    multiclass_params,
    nms_params,
)
from graphrt.ops.heads import HEADS

__all__ = [
    "create_activation",
    "create_arithmetic",
    "create_box_clip",
    "create_box_decode",
    "create_collect_proposals",
    "create_compute_all_anchors",
    "create_convolution",
    "create_detection_output",
    "create_detection_post_process",
    "create_formula",
    "create_gaussian_nms",
    "create_generate_proposals",
    "create_head_decode",
    "create_if",
    "create_loop",
    "create_masks",
    "create_multiclass_nms",
    "create_non_max_suppression",
    "create_pooling",
    "create_prepare_picture",
    "create_prior_box",
    "create_proposal",
    "create_roi_pooling",
]


def create_prior_box(kernel: Kernel[PriorParams], validate: Validate | None = None) -> Factory:
    return create((ops.PriorBox, ops.PriorBoxClustered), prior_params, kernel, validate)


def create_compute_all_anchors(kernel: Kernel[Grid], validate: Validate | None = None) -> Factory:
    return create((ops.ComputeAllAnchors,), anchor_grid, kernel, validate)


def create_proposal(kernel: Kernel[ProposalSetup], validate: Validate | None = None) -> Factory:
    return create((ops.Proposal,), proposal_setup, kernel, validate)


def create_generate_proposals(kernel: Kernel[ProposalSetup], validate: Validate | None = None) -> Factory:
    return create((ops.GenerateProposals,), generate_proposals_setup, kernel, validate)


def create_box_clip(kernel: Kernel[BoxClipParams], validate: Validate | None = None) -> Factory:
    return create((ops.BoxClip,), box_clip_params, kernel, validate)


def create_detection_output(kernel: Kernel[DetectionOutputParams], validate: Validate | None = None) -> Factory:
    return create((ops.DetectionOutput,), detection_output_params, kernel, validate)


def create_detection_post_process(kernel: Kernel[PostProcessParams], validate: Validate | None = None) -> Factory:
    return create((ops.DetectionPostProcess,), post_process_params, kernel, validate)


def create_box_decode(kernel: Kernel[BoxDecodeParams], validate: Validate | None = None) -> Factory:
    return create((ops.BoxDecode,), box_decode_params, kernel, validate)


def create_non_max_suppression(kernel: Kernel[NmsParams], validate: Validate | None = None) -> Factory:
    return create((ops.NonMaxSuppression, ops.NMSRotated), nms_params, kernel, validate)


def create_multiclass_nms(kernel: Kernel[MulticlassParams], validate: Validate | None = None) -> Factory:
    return create((ops.MulticlassNMS,), multiclass_params, kernel, validate)


def create_gaussian_nms(kernel: Kernel[GaussianParams], validate: Validate | None = None) -> Factory:
    return create((ops.GaussianNMS,), gaussian_params, kernel, validate)


def create_collect_proposals(kernel: Kernel[CollectParams], validate: Validate | None = None) -> Factory:
    return create((ops.CollectProposals,), collect_params, kernel, validate)


def create_roi_pooling(kernel: Kernel[RoiParams], validate: Validate | None = None) -> Factory:
    return create((ops.RoIAlign, ops.MultiScaleRoIAlign, ops.RoIPool, ops.PSROIPooling), roi_params, kernel, validate)


def create_head_decode(kernel: Kernel[HeadParams], validate: Validate | None = None) -> Factory:
    return create(HEADS, head_params, kernel, validate)


def create_masks(kernel: Kernel[MaskParams], validate: Validate | None = None) -> Factory:
    return create((ops.AssembleMasks, ops.HasMask), mask_params, kernel, validate)


def create_prepare_picture(kernel: Kernel[PictureParams], validate: Validate | None = None) -> Factory:
    return create((ops.PreparePicture,), picture_params, kernel, validate)

"""Proposal, GenerateProposals and CollectProposals."""

import math
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from graphrt import Constant, Node, Op, Tensor, ops
from graphrt.backend import Context, Factory
from graphrt.backend.checks import check_im_info, check_levels
from graphrt.backend.function_helpers import create_collect_proposals, create_generate_proposals, create_proposal
from graphrt.backend.params.proposals import ProposalParams, ProposalSetup, SmallBoxes
from graphrt.backend.params.suppression import CollectParams
from graphrt_opencl.detection.selection import Boxes, SelectingFunction, refuse_too_many
from graphrt_opencl.programs import Kernel
from graphrt_opencl.structs import struct

_OFFER_ANCHORS = Kernel("proposals.cl", "offer_anchors")
_WRITE_ROIS = Kernel("proposals.cl", "write_rois")
_CLEAR_REPORT = Kernel("collect_proposals.cl", "clear_report")
_OFFER_ROIS = Kernel("collect_proposals.cl", "offer_rois")
_DEAL_ROIS = Kernel("collect_proposals.cl", "deal_rois")
_WRITE_COLLECTED = Kernel("collect_proposals.cl", "write_collected")


class Proposals(SelectingFunction):
    def __init__(self, setup: ProposalSetup, node: Node, context: Context) -> None:
        super().__init__(node, context)
        params = setup.params
        scores, deltas = node.operands[:2]
        anchors = _operand(node, "anchors", setup.anchors)
        im_info = _operand(node, "im_info", setup.im_info)
        variances = node.input("variances")
        rois, roi_scores, _ = node.outputs
        self.checked = [im_info]
        per_image = params.grid.height * params.grid.width * params.anchors_per_cell
        count = self.images * per_image
        settings = _settings(params, self.images, im_info, variances)

        corners = self.reserve(np.float32, count, 4)
        box_scores = self.reserve(np.float32, count)
        demands = self.reserve(np.float32, self.images, 4) if params.small == SmallBoxes.TEST_OVERLAP else None
        candidates = self.open_lists(1, per_image)
        inputs = scores, deltas, anchors, im_info, variances
        outputs = corners, box_scores, demands, *candidates.operands, self.report
        self.for_each(_OFFER_ANCHORS, count, *inputs, *outputs, settings)
        ranked = self.sort(candidates, params.pre_nms_topn)
        chosen = self.suppress(ranked, Boxes(corners), params.nms, params.post_nms_topn, demands=demands)
        self.write_rows(_WRITE_ROIS, chosen, corners, box_scores, im_info, rois, roi_scores, settings)

    def explain(self, arrays: list[NDArray[Any]]) -> None:
        check_im_info(arrays[0])


def _operand(node: Node, role: str, from_attributes: NDArray[Any] | None) -> Tensor:
    return cast(Tensor, node.input(role)) if from_attributes is None else Constant(from_attributes)


def _settings(params: ProposalParams, images: int, im_info: Tensor, variances: Tensor | None) -> NDArray[Any]:
    return struct(
        images=images,
        height=params.grid.height,
        width=params.grid.width,
        anchors_per_cell=params.anchors_per_cell,
        info_rows=math.prod(im_info.sizes[:-1]),
        info_columns=im_info.sizes[-1],
        channels_last=params.channels_last,
        first_score_channel=params.first_score_channel,
        anchors_per_map=params.anchors_per_map,
        variances_per_map=variances is not None and variances.rank > 1,
        transposed=params.transposed,
        clip_before=params.clip_before,
        extent=params.extent,
        small=params.small,
        scale_min_size=params.scale_min_size,
        centre_inside=params.centre_inside,
        positive_only=params.positive_only,
        clip_after=params.clip_after,
        normalize=params.normalize,
        step_x=float(params.grid.step_x),
        step_y=float(params.grid.step_y),
        cell_offset=float(params.grid.offset),
        shift_divisor=float(params.shift_divisor),
        size_divisor=float(params.size_divisor),
        offset=float(params.nms.offset),
        inset=float(params.inset),
        max_log_scale=float(params.max_log_scale),
        min_size=float(params.min_size),
    )


class CollectProposals(SelectingFunction):
    kernel = _DEAL_ROIS.name

    def __init__(self, params: CollectParams, node: Node, context: Context) -> None:
        super().__init__(node, context)
        inputs = node.operands
        self.checked = inputs
        all_rows = sum(scores.sizes[0] for scores in inputs[1::3])

        joined_rois = self.reserve(np.float32, all_rows, 5)
        joined_scores = self.reserve(np.float32, all_rows)
        candidates = self.open_one_list(all_rows)
        self.for_each(_CLEAR_REPORT, 1, self.report)
        outputs = joined_rois, joined_scores, *candidates.operands, self.report
        first_index = 0
        for rois, scores, counts in zip(inputs[0::3], inputs[1::3], inputs[2::3]):
            (rows,) = scores.sizes
            first_rows = self.find_first_rows(counts)
            self.for_each(_OFFER_ROIS, rows, rois, scores, first_rows, *outputs, self.images, rows, first_index)
            first_index += rows

        best = self.sort(candidates, params.in_all) if params.in_all < all_rows else candidates
        by_image = self.open_lists(1, best.longest)
        self.for_each_key(_DEAL_ROIS, best, joined_rois, *by_image.operands, best.longest)
        chosen = self.sort(by_image, params.per_image)
        self.write_rows(_WRITE_COLLECTED, chosen, joined_rois, joined_scores, *node.outputs[:2])

    def explain(self, arrays: list[NDArray[Any]]) -> None:
        check_levels(*arrays)


FUNCTIONS: dict[type[Op], Factory] = {
    ops.CollectProposals: create_collect_proposals(CollectProposals, refuse_too_many),
    ops.Proposal: create_proposal(Proposals, refuse_too_many),
    ops.GenerateProposals: create_generate_proposals(Proposals, refuse_too_many),
}

"""Proposal, GenerateProposals and CollectProposals."""

import numpy as np

from graphrt.backend.checks import check_im_info, check_levels
from graphrt.backend.params import proposals as switches
from graphrt.backend.params.proposals import ProposalParams, ProposalSetup, round_half_away
from graphrt.backend.params.suppression import CollectParams, NmsRules
from graphrt_numpy.boxes import clip, decode, sides
from graphrt_numpy.nms import greedy_nms, intersection, iou, ranked
from graphrt_numpy.priors import spread
from graphrt_numpy.table import Array


def proposal(setup: ProposalSetup, scores: Array, deltas: Array, im_info: Array) -> tuple[Array, Array, Array]:
    return generate_proposals(setup, scores[:, setup.params.first_score_channel :], deltas, setup.anchors, im_info)


def generate_proposals(
    setup: ProposalSetup, scores: Array, deltas: Array, anchors: Array, im_info: Array = None, variances: Array = None
) -> tuple[Array, Array, Array]:
    p = setup.params
    im_info = setup.im_info if im_info is None else im_info
    check_im_info(im_info)
    images = len(scores)
    if not p.channels_last:
        scores, deltas = scores.transpose(0, 2, 3, 1), deltas.transpose(0, 2, 3, 1)
    deltas = deltas.reshape(images, -1, 4) / np.array([p.shift_divisor] * 2 + [p.size_divisor] * 2, np.float32)
    if variances is not None:
        deltas = deltas * variances.reshape(-1, 4)
    anchors = anchors.reshape(-1, 4) if p.anchors_per_map else spread(p.grid, anchors, p.transposed)
    infos = np.broadcast_to(im_info, (images, im_info.shape[-1]))

    found = [_propose(p, scores[n].reshape(-1), deltas[n], anchors, infos[n]) for n in range(images)]
    rois = np.concatenate([np.insert(boxes, 0, n, axis=1) for n, (boxes, _) in enumerate(found)])
    return rois, np.concatenate([kept for _, kept in found]), np.array([len(kept) for _, kept in found])


def _propose(p: ProposalParams, scores: Array, deltas: Array, anchors: Array, info: Array) -> tuple[Array, Array]:
    """One image's boxes and their scores."""
    offset = p.nms.offset
    image = info[[0, 1]] if p.transposed else info[[1, 0]]
    minimum = p.min_size * info[[-1, 2]] if p.scale_min_size and len(info) > 2 else np.float32(p.min_size)

    boxes = decode(clip(anchors, image) if p.transposed else anchors, deltas, offset, p.inset, p.max_log_scale)
    if p.clip_before:
        extent = {switches.AS_IS: image, switches.ROUND: round_half_away(image), switches.FLOOR: np.floor(image)}
        boxes = clip(boxes, extent[p.extent] - offset)

    usable = np.isfinite(boxes).all(axis=1) & ~np.isnan(scores)
    large = (sides(boxes, offset) >= minimum).all(axis=1)
    if p.centre_inside:
        large &= (boxes[:, :2] + sides(boxes, offset) / 2 < image).all(axis=1)
    if p.small == switches.SCORE_ZERO:
        scores = np.where(large, scores, 0)
    elif p.small != switches.TEST_OVERLAP:
        usable &= large

    competes = (usable | (p.small == switches.DROP_AFTER_TOP_K)) & ((scores > 0) | (not p.positive_only))
    order = ranked(scores, competes)[: p.pre_nms_topn]
    order = order[usable[order]]

    def overlap_or_too_little(box: Array, others: Array, rules: NmsRules) -> Array:
        near, common = intersection(box, others, offset)
        return np.where(
            ((common < minimum) | (near + common / 2 >= image)).any(axis=1), np.inf, iou(box, others, rules)
        )

    overlap = overlap_or_too_little if p.small == switches.TEST_OVERLAP else iou
    order = order[greedy_nms(boxes[order], p.nms, p.post_nms_topn, overlap)]
    kept = clip(boxes[order], image) if p.clip_after else boxes[order]
    return kept / np.tile(image, 2) if p.normalize else kept, scores[order]


def collect_proposals(p: CollectParams, *levels: Array) -> tuple[Array, Array, Array]:
    check_levels(*levels)
    rois, scores, images = np.concatenate(levels[::3]), np.concatenate(levels[1::3]), len(levels[2])
    best = ranked(scores, True)[: p.in_all]
    kept = [best[rois[best, 0] == image][: p.per_image] for image in range(images)]
    rows = np.concatenate([best[:0], *kept])
    return rois[rows], scores[rows], np.array(list(map(len, kept)), int)

"""The nodes that make, move and clip boxes."""

import math

import numpy as np
from numpy.typing import ArrayLike

from graphrt import Node, ops
from graphrt.arithmetic import divide_round_up
from graphrt.backend import Context, checks
from graphrt.backend import function_helpers as helpers
from graphrt.backend.params.boxes import BoxClipParams, BoxDecodeParams
from graphrt.backend.params.priors import Grid, PriorParams
from graphrt.backend.params.proposals import ProposalSetup
from graphrt.backend.params.suppression import CollectParams
from graphrt.passes.nodes import required_input
from graphrt_numba.common.functions.ranking import level_floors, ranking_scratch
from graphrt_numba.common.functions.strided import View, copy
from graphrt_numba.common.kernels import ranking
from graphrt_numba.detection.functions.suppression import close_gaps
from graphrt_numba.detection.kernels import boxes, collect, nms, priors, proposals
from graphrt_numba.function import NativeFunction, Place, table
from graphrt_numba.native.kernel import Work
from graphrt_numba.simd import LANES

_CYCLES_PER_PROPOSAL = 1000
_CYCLES_PER_DECODED_BOX = 20


def _im_info(data: Place, shape: tuple[int, ...]) -> boxes.ImInfo:
    return boxes.ImInfo(data, rows=math.prod(shape[:-1]), width=shape[-1])


def _corners(extent: ArrayLike, lowest: ArrayLike, highest: ArrayLike) -> priors.Corners:
    def as_vector(values: ArrayLike) -> Place:
        return table(np.resize(values, LANES))

    return priors.Corners(as_vector([1, 0]), as_vector(extent), as_vector(lowest), as_vector(highest))


def _spread(f: NativeFunction, grid: Grid, cell_boxes: Place, floats_per_cell: int, corners: priors.Corners) -> None:
    work = Work(grid.height, grid.height * grid.width * floats_per_cell)
    f.add(priors.spread(work, f.output(), grid, cell_boxes, floats_per_cell, corners))


def _prior_box(p: PriorParams, node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    _spread(f, p.grid, table(p.cell_boxes), p.cell_boxes.size, _corners(p.extent, p.lowest, p.highest))
    # The output's second half repeats the variances for each box.
    half = node.outputs[0].sizes[2]
    f.add(copy((half // 4, 4), View(f.output() + half, (4, 1)), View(table(p.variances), (0, 1))))
    return f


def _compute_all_anchors(grid: Grid, node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    unchanged = _corners(extent=1, lowest=-math.inf, highest=math.inf)
    _spread(f, grid, f.input("anchors"), math.prod(node.operands[0].sizes), unchanged)
    return f


def _proposals(setup: ProposalSetup, node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    p = setup.params
    if setup.im_info is None:
        position = f.input_position("im_info")
        im_info = _im_info(f.input(position), node.operands[position].sizes)
        f.explain = lambda *arrays: checks.check_im_info(arrays[position])
    else:
        im_info = _im_info(table(setup.im_info), setup.im_info.shape)
    variances = node.input("variances")
    maps = proposals.Maps(
        scores=f.input("scores"),
        deltas=f.input("deltas"),
        anchors=f.input("anchors") if setup.anchors is None else table(setup.anchors),
        variances=f.input("variances") if variances else table([1] * 4),
        variance_stride=4 if variances and variances.rank > 1 else 0,
        anchors_per_cell=proposals.divisor(p.anchors_per_cell),
        width=proposals.divisor(p.grid.width),
    )
    images = node.operands[0].sizes[0]
    room = node.outputs[0].room[0] // images
    candidates = p.anchors_per_cell * p.grid.height * p.grid.width
    work = Work(images, images * (candidates + _CYCLES_PER_PROPOSAL * room))
    f.add(
        proposals.propose(
            work,
            p,
            proposals.Results(f.output("rois"), f.output("roi_scores"), f.output("counts"), room),
            maps,
            im_info,
            floors=level_floors(0) if p.positive_only else level_floors(),
            ranking_scratch=ranking_scratch(f, work, candidates),
            kept_scratch=f.per_thread(work, ints=0, floats=nms.kept_room(room)),
        )
    )
    close_gaps(f, room, f.output("counts"), images)
    return f


def _box_clip(p: BoxClipParams, node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    rows, *row_shape = node.operands[0].sizes
    im_info = _im_info(f.input("im_info"), required_input(node, "im_info").sizes)
    if p.has_image_column:
        f.add(boxes.clip_rois(Work(), p, f.output(), f.input("boxes"), rows, im_info))
    else:
        counts = node.input("counts")
        f.add(
            boxes.clip_boxes(
                Work(),
                p,
                f.output(),
                f.input("boxes"),
                rows=rows,
                width=math.prod(row_shape),
                im_info=im_info,
                counts=f.input("counts") if counts else table([rows], np.int32),
                images=counts.sizes[0] if counts else 1,
            )
        )
    f.explain = checks.check_box_clip
    f.may_overwrite("boxes")
    return f


def _box_decode(p: BoxDecodeParams, node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    rows, width = node.operands[0].sizes
    shape = node.outputs[0].sizes
    has_variances = node.input("variances") is not None
    references = boxes.References(
        boxes=f.input("boxes") + (width - 4),  # After any column with the image's number.
        box_stride=width,
        variances=f.input("variances") if has_variances else table([1] * 4),
        variance_stride=4 if has_variances else 0,
        rows=rows,
        sets=shape[-1] // 4,
    )
    count = math.prod(shape) // 4
    work = Work(divide_round_up(count, LANES), _CYCLES_PER_DECODED_BOX * count)
    f.add(boxes.box_decode(work, p, f.output(), f.input("deltas"), count, references))
    f.may_overwrite("deltas")
    return f


def _collect(p: CollectParams, node: Node, context: Context) -> NativeFunction:
    """The inputs are the rois, scores and counts of each level in turn."""
    f = NativeFunction(node, context)
    images = f.output_tensor("counts").sizes[0]
    rows_of_levels = [rois.sizes[0] for rois in node.operands[::3]]
    total = sum(rows_of_levels)
    all_rois = f.scratch(5 * total)
    all_scores = f.scratch(total)
    start = 0
    for level, rows in enumerate(rows_of_levels):
        rois, scores, counts = (f.input(3 * level + position) for position in range(3))
        f.add(collect.join_level(Work(), all_rois + 5 * start, all_scores + start, rois, scores, counts, rows, images))
        start += rows
    room = node.outputs[0].room[0]
    f.add(
        collect.collect(
            Work(),
            p,
            rois=f.output("rois"),
            scores=f.output("roi_scores"),
            counts=f.output("counts"),
            images=images,
            room=room,
            all_rois=all_rois,
            candidates=ranking.Scores(all_scores, planes=1, plane_size=total, floors=level_floors(), period=LANES),
            ranking_scratch=ranking_scratch(f, Work(), total),
            chosen=f.scratch(room + images, np.int64),
        )
    )
    f.explain = checks.check_levels
    return f


FUNCTIONS = {
    ops.PriorBox: helpers.create_prior_box(_prior_box),
    ops.PriorBoxClustered: helpers.create_prior_box(_prior_box),
    ops.ComputeAllAnchors: helpers.create_compute_all_anchors(_compute_all_anchors),
    ops.Proposal: helpers.create_proposal(_proposals),
    ops.GenerateProposals: helpers.create_generate_proposals(_proposals),
    ops.BoxClip: helpers.create_box_clip(_box_clip),
    ops.BoxDecode: helpers.create_box_decode(_box_decode),
    ops.CollectProposals: helpers.create_collect_proposals(_collect),
}

"""The detection nodes, on the shared factories."""

import math
from typing import Any

import numpy as np

from graphrt import GraphError, Node, Tensor, ops
from graphrt.backend import Context, checks
from graphrt.backend import function_helpers as helpers
from graphrt.backend.params.boxes import BoxClipParams
from graphrt.backend.params.priors import Grid, PriorParams
from graphrt.backend.params.proposals import ProposalSetup
from graphrt.backend.params.suppression import DetectionOutputParams, Selection
from graphrt_numba.function import NativeFunction, table
from graphrt_numba.functions.strided import View, copy
from graphrt_numba.kernels import boxes, nms, priors, proposals, ranking, selection
from graphrt_numba.kernels.scratch import Scratch
from graphrt_numba.native.kernel import Work
from graphrt_numba.simd import LANES


def per_thread(f: NativeFunction, work: Work, ints: int, floats: int) -> Scratch:
    threads = f.context.threads if work.items > 1 else 1
    ints, floats = -(-ints // 8) * 8, -(-floats // 16) * 16
    return Scratch(f.scratch(threads * ints, np.int64), ints, f.scratch(threads * floats), floats)


def ranking_scratch(f: NativeFunction, work: Work, candidates: int) -> Scratch:
    if candidates > ranking.MOST_CANDIDATES:
        raise GraphError(f"an image has {candidates:,} candidates; the limit is {ranking.MOST_CANDIDATES:,}")
    return per_thread(f, work, *ranking.ranking_room(candidates))


def close_gaps(f: NativeFunction, room: int, counts: Any, groups: int) -> None:
    """For each output but the last, `counts`."""
    for position, tensor in enumerate(f.node.outputs[:-1] if groups > 1 else ()):
        width = math.prod(tensor.room[1:]) * tensor.dtype.itemsize // 4
        f.add(nms.close_gaps(Work(), f.output(position), width, room, counts, groups))


def _im_info(data: Any, shape: tuple[int, ...]) -> boxes.ImInfo:
    return boxes.ImInfo(data, math.prod(shape[:-1]), shape[-1])


def _spread(f: NativeFunction, grid: Grid, cell_boxes: Any, count: int, *patterns: Any) -> None:
    repeated = table([np.resize(pattern, LANES) for pattern in ([1, 0], *patterns)])
    f.add(
        priors.spread(
            Work(grid.height, grid.height * grid.width * count), f.output(), grid, cell_boxes, count, repeated
        )
    )


def _prior_box(p: PriorParams, node: Node, context: Context) -> NativeFunction:
    f, values = NativeFunction(node, context), node.outputs[0].sizes[2]
    _spread(f, p.grid, table(p.cell_boxes), p.cell_boxes.size, p.extent, p.lowest, p.highest)
    f.add(copy((values // 4, 4), View(f.output() + values, (4, 1)), View(table(p.variances), (0, 1))))
    return f


def _compute_all_anchors(grid: Grid, node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    _spread(f, grid, f.input(0), math.prod(node.operands[0].sizes), [1], [-math.inf], [math.inf])
    return f


def _proposals(setup: ProposalSetup, node: Node, context: Context) -> NativeFunction:
    f, p, images = NativeFunction(node, context), setup.params, node.operands[0].sizes[0]
    candidates, room = p.anchors_per_cell * p.grid.height * p.grid.width, node.outputs[0].room[0] // images
    anchors = f.input(2) if setup.anchors is None else table(setup.anchors)
    if setup.im_info is None:
        position = node.roles.index("im_info")
        im_info = _im_info(f.input(position), node.operands[position].sizes)
        f.explain = lambda *arrays: checks.check_im_info(arrays[position])
    else:
        im_info = _im_info(table(setup.im_info), setup.im_info.shape)
    variances: Tensor | None = node.input("variances")
    stride = 4 if variances and variances.rank > 1 else 0
    maps = proposals.Maps(f.input(0), f.input(1), anchors, f.input(4) if variances else table([1] * 4), stride)
    floors = table([0 if p.positive_only else math.nan] * 2 * LANES)
    work = Work(images, images * (candidates + 1000 * room))
    scratch = ranking_scratch(f, work, candidates), per_thread(f, work, 0, nms.kept_room(room))
    f.add(proposals.propose(work, p, f.output(0), f.output(1), f.output(2), room, maps, im_info, floors, *scratch))
    close_gaps(f, room, f.output(2), images)
    return f


def _box_clip(p: BoxClipParams, node: Node, context: Context) -> NativeFunction:
    f, (rows, *rest), counts = NativeFunction(node, context), node.operands[0].sizes, node.input("counts")
    im_info, images = _im_info(f.input(1), node.operands[1].sizes), counts.sizes[0] if counts else -1
    f.add(boxes.box_clip(Work(), p, f.output(), f.input(0), rows, math.prod(rest), im_info, f.input(2), images))
    f.explain = checks.check_box_clip
    f.in_place = (0,)
    return f


def selector(f: NativeFunction, work: Work, s: Selection, count: int) -> selection.Selector:
    """For images of at most `count` boxes."""
    per_class = min(count, s.top_k)
    room, period = min(per_class * s.classes, s.keep_top_k), s.classes * -(-LANES // s.classes)
    kept_floats = nms.kept_room(min(per_class, room))
    return selection.Selector(
        s=s,
        ranking=ranking_scratch(f, work, count * s.classes),
        floors=per_thread(f, work, 0, period + LANES),
        period=period,
        classes=per_thread(f, work, 2 * s.classes, s.classes * kept_floats),
        kept_floats=kept_floats,
        found=per_thread(f, work, room, 4 * room),
        room=room,
    )


def _detection_output(p: DetectionOutputParams, node: Node, context: Context) -> NativeFunction:
    f, images = NativeFunction(node, context), node.operands[0].sizes[0]
    sets, planes, values = node.operands[2].sizes
    work = Work(images, images * (values * p.selection.classes + 10_000))
    chooser = selector(f, work, p.selection, values // 4)
    operands = f.output(0), f.output(1), f.input(0), f.input(1), f.input(2)
    f.add(selection.detection_output(work, p, chooser, *operands, values // 4, planes * values if sets > 1 else 0))
    close_gaps(f, chooser.room, f.output(1), images)
    return f


FUNCTIONS = {
    ops.PriorBox: helpers.create_prior_box(_prior_box),
    ops.PriorBoxClustered: helpers.create_prior_box(_prior_box),
    ops.ComputeAllAnchors: helpers.create_compute_all_anchors(_compute_all_anchors),
    ops.Proposal: helpers.create_proposal(_proposals),
    ops.GenerateProposals: helpers.create_generate_proposals(_proposals),
    ops.BoxClip: helpers.create_box_clip(_box_clip),
    ops.DetectionOutput: helpers.create_detection_output(_detection_output),
}

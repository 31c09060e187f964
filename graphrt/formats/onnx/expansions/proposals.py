"""GenerateProposals, image by image. A candidate is known by its number, which is `cell * anchors + anchor`."""

import math
from collections.abc import Sequence

from graphrt import ops
from graphrt.backend.params.proposals import Extent, ProposalParams, SmallBoxes, generate_proposals_setup
from graphrt.formats.calls import call, call_all, ints, reshape
from graphrt.formats.onnx.expansions.boxes import clipped, decoded, halves
from graphrt.formats.onnx.expansions.common import Inexact, add, cast, divide, gather, multiply, subtract
from graphrt.formats.onnx.expansions.overlaps import greedy_survivors
from graphrt.formats.onnx.expansions.rows import as_column, both, count_true, greater, join_columns
from graphrt.op import Node
from graphrt.tensor import Constant, Tensor


def generate_proposals(op: ops.GenerateProposals, node: Node) -> Sequence[Tensor]:
    params, _, fixed_info = generate_proposals_setup(op, node)
    if params.small == SmallBoxes.TEST_OVERLAP or (params.nms.empty_collide and params.min_size == 0):
        raise Inexact(f"ONNX's NMS cannot follow how the dialect {op.dialect} treats small boxes")
    scores, deltas, anchors = node.operands[:3]
    if not params.channels_last:
        scores = call(ops.Transpose(perm=(0, 2, 3, 1)), scores)
        deltas = call(ops.Transpose(perm=(0, 2, 3, 1)), deltas)
    im_info = node.input("im_info") or Constant(fixed_info)  # type: ignore[arg-type]
    infos = reshape(im_info, -1, im_info.sizes[-1])

    # Not -1: the anchors are for this map's size, so a file that is given another size must fail.
    candidate_count = math.prod(scores.sizes[1:])
    rois = []
    roi_scores = []
    for image in range(scores.sizes[0]):
        all_scores = reshape(gather(scores, image), candidate_count)
        best_scores, best = call_all(ops.TopK(axis=0), all_scores, ints(min(params.pre_nms_topn, *all_scores.sizes)))
        moves = gather(reshape(gather(deltas, image), -1, 4), best)
        if variances := node.input("variances"):
            moves = multiply(moves, variances if variances.rank == 1 else gather(reshape(variances, -1, 4), best))
        info = gather(infos, image % infos.sizes[0])
        boxes, kept = _propose(params, _anchors_of(params, anchors, best), moves, info)
        roi_scores.append(gather(best_scores, kept))
        numbers = call(ops.ConstantOfShape(), call(ops.Shape(), kept), Constant([float(image)]))
        rois.append(join_columns(as_column(numbers), gather(boxes, kept)))
    counts = call(ops.Concat(axis=0), *(call(ops.Shape(), kept_scores) for kept_scores in roi_scores))
    return call(ops.Concat(axis=0), *rois), call(ops.Concat(axis=0), *roi_scores), cast(counts, "int32")


def _anchors_of(params: ProposalParams, anchors: Tensor, candidates: Tensor) -> Tensor:
    if params.anchors_per_map:
        return gather(reshape(anchors, -1, 4), candidates)
    grid = params.grid
    cells = as_column(divide(candidates, params.anchors_per_cell))
    x = multiply(cast(call(ops.Mod(), cells, grid.width), "float32"), grid.step_x)
    y = multiply(cast(divide(cells, grid.width), "float32"), grid.step_y)
    return add(join_columns(x, y, x, y), gather(anchors, call(ops.Mod(), candidates, params.anchors_per_cell)))


def _propose(params: ProposalParams, anchors: Tensor, deltas: Tensor, info: Tensor) -> tuple[Tensor, Tensor]:
    """The candidates' boxes, and the positions of those that stay. `info` is a row of `im_info`."""
    offset = params.nms.offset
    extent = gather(info, ints(1, 0, 1, 0))
    if params.extent == Extent.FLOOR:
        extent = call(ops.Floor(), extent)
    boxes = decoded(anchors, deltas, offset=offset, inset=params.inset, max_log_scale=params.max_log_scale)
    boxes = clipped(boxes, subtract(extent, offset))

    near, far = halves(boxes)
    sides = add(subtract(far, near), offset)
    least: Tensor = Constant(params.min_size)
    if params.scale_min_size and info.sizes[0] > 2:
        least = multiply(least, gather(info, ints(-1, 2)))
    are_large = call(ops.GreaterOrEqual(), sides, least)
    if params.centre_inside:
        are_large = both(are_large, greater(gather(info, ints(1, 0)), add(near, multiply(sides, 0.5))))
    members = reshape(call(ops.Equal(), count_true(are_large, axis=1), 2), 1, -1)
    return boxes, greedy_survivors(boxes, members, params.nms, params.post_nms_topn)

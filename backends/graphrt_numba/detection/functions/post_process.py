"""DetectionPostProcess, on inputs that are floats or bytes."""

from typing import cast

import numpy as np

from graphrt import Node, ops
from graphrt.arithmetic import divide_round_up
from graphrt.backend import Context, Factory
from graphrt.backend import function_helpers as helpers
from graphrt.backend.params.post_process import PostProcessParams, post_process_params
from graphrt_numba.common.functions.ranking import check_candidates, level_floors, ranking_scratch
from graphrt_numba.detection.functions.suppression import CYCLES_PER_IMAGE
from graphrt_numba.detection.fused import PostProcessOfBytes
from graphrt_numba.detection.kernels import class_scores, nms, post_process
from graphrt_numba.detection.kernels.stored import Stored
from graphrt_numba.function import NativeFunction, Place
from graphrt_numba.native.kernel import Work
from graphrt_numba.quantized.grid import HIGHEST_LEVEL, Grid, all_bytes, flip_of
from graphrt_numba.simd import LANES

_CYCLES_PER_VECTOR = 3
_CYCLES_PER_ROW = 8


def _stored(data: Place, grid: Grid | None) -> Stored:
    if grid is None:
        return Stored(data, is_bytes=False, flip=0, zero_point=0.0, scale=1.0)
    return Stored(data, is_bytes=True, flip=flip_of(grid.dtype), zero_point=grid.zero_level, scale=grid.scales[0])


def _least_level(p: PostProcessParams, grid: Grid) -> int:
    """No byte under this level passes the threshold."""
    failing = np.count_nonzero(grid.dequantized(all_bytes(grid.dtype)) <= p.score_threshold)
    return min(int(failing), HIGHEST_LEVEL)


def _add_best_scores(f: NativeFunction, scores: class_scores.ClassScores, rows: int, least_level: int) -> Place:
    best = f.scratch(rows)
    cycles = rows * (_CYCLES_PER_ROW + _CYCLES_PER_VECTOR * scores.classes / LANES)
    work = Work(divide_round_up(rows, class_scores.ROWS_PER_ITEM), cycles)
    f.add(class_scores.best_scores(work, best, scores, rows, least_level))
    return best


def _memory(f: NativeFunction, work: Work, p: PostProcessParams, anchors: int) -> post_process.Memory:
    groups = p.classes if p.by_class else 1
    check_candidates(anchors * groups)
    kept_floats = nms.kept_room(min(p.most_of_class, anchors))
    return post_process.Memory(
        ranking=ranking_scratch(f, work, anchors),
        ranking_floors=level_floors(p.score_threshold),
        groups=f.per_thread(work, ints=2 * groups, floats=groups * kept_floats),
        kept_floats=kept_floats,
        pairs=f.per_thread(work, ints=anchors if p.by_class else 0, floats=2 * p.classes),
    )


def _post_process(
    p: PostProcessParams,
    node: Node,
    context: Context,
    encodings_grid: Grid | None = None,
    scores_grid: Grid | None = None,
) -> NativeFunction:
    """An input with a grid is bytes."""
    f = NativeFunction(node, context)
    images, anchors, encoding_width = node.operands[0].sizes
    stored_scores = _stored(f.input("scores") + p.first_class, scores_grid)
    scores = class_scores.ClassScores(stored_scores, p.classes, row_step=p.first_class + p.classes)
    least_level = _least_level(p, scores_grid) if scores_grid else 0
    inputs = post_process.Inputs(
        encodings=_stored(f.input("box_encodings"), encodings_grid),
        encoding_width=encoding_width,
        scores=scores,
        best_scores=_add_best_scores(f, scores, images * anchors, least_level),
        anchors=f.input("anchors"),
        anchor_count=anchors,
    )
    outputs = post_process.Outputs(f.output("boxes"), f.output("classes"), f.output("scores"), f.output("count"))
    work = Work(images, images * (anchors + CYCLES_PER_IMAGE))
    kernel = post_process.regular_post_process if p.by_class else post_process.fast_post_process
    f.add(kernel(work, p, inputs, outputs, _memory(f, work, p, anchors)))
    return f


def _of_bytes(node: Node, context: Context) -> NativeFunction:
    op = cast(PostProcessOfBytes, node.op)
    return _post_process(post_process_params(op.layer, node), node, context, op.encodings_grid, op.scores_grid)


FUNCTIONS = {
    ops.DetectionPostProcess: helpers.create_detection_post_process(_post_process),
    PostProcessOfBytes: Factory(_of_bytes),
}

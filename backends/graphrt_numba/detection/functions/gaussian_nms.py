"""The node that chooses among rotated boxes by their Gaussians."""

import numpy as np

from graphrt import Node, ops
from graphrt.arithmetic import round_up
from graphrt.backend import Context
from graphrt.backend import function_helpers as helpers
from graphrt.backend.params.gaussian_nms import GaussianParams
from graphrt_numba.common.functions.ranking import ranking_scratch
from graphrt_numba.common.kernels.ranking import SCORES_PER_WORD
from graphrt_numba.detection.functions.suppression import CYCLES_PER_IMAGE, checked_row_counts, close_gaps
from graphrt_numba.detection.kernels.gaussian_nms import FIELDS, Memory, Results, Rows, gaussian_nms
from graphrt_numba.function import NativeFunction, table
from graphrt_numba.native.kernel import Work
from graphrt_numba.simd import LANES


def _gaussian_nms(p: GaussianParams, node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    boxes, scores, *_, extras = node.operands
    images = f.output_tensor("counts").sizes[0]
    most_rows = scores.sizes[-2]  # Of one image.
    rows = Rows(
        boxes=f.input("boxes"),
        boxes_per_row=boxes.sizes[-1] // 4,
        scores=f.input("scores"),
        counts=checked_row_counts(f, images, most_rows),
        extras=f.input("extras"),
        extras_per_row=extras.sizes[-1],
    )
    room = min(min(most_rows, p.top_k) * p.classes, p.keep_top_k)
    results = Results(f.output("detections"), f.output("indices"), f.output("counts"), room)
    work = Work(images, images * (most_rows * p.classes + CYCLES_PER_IMAGE))
    f.add(gaussian_nms(work, p, rows, results, _memory(f, work, p, most_rows, room)))
    close_gaps(f, room, f.output("counts"), images)
    return f


def _memory(f: NativeFunction, work: Work, p: GaussianParams, most_rows: int, room: int) -> Memory:
    period = round_up(LANES, p.classes)
    labels = np.arange(period + SCORES_PER_WORD) % p.classes
    groups = 1 if p.one_group else p.classes
    largest_group = min(most_rows * p.classes // groups, p.top_k)
    floats_per_group = round_up(largest_group, LANES) * FIELDS
    return Memory(
        floors=table(np.where(labels == p.background, np.inf, p.score_threshold)),
        period=period,
        ranking=ranking_scratch(f, work, most_rows * p.classes),
        groups=f.per_thread(work, ints=p.classes, floats=groups * floats_per_group),
        floats_per_group=floats_per_group,
        kept=f.per_thread(work, ints=room, floats=0),
    )


FUNCTIONS = {ops.GaussianNMS: helpers.create_gaussian_nms(_gaussian_nms)}

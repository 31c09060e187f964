"""The nodes that choose among overlapping boxes."""

import math

import numpy as np

from graphrt import Node, ops
from graphrt.arithmetic import round_up
from graphrt.backend import Context, checks
from graphrt.backend import function_helpers as helpers
from graphrt.backend.params.suppression import (
    DetectionOutputParams,
    MulticlassParams,
    NmsMethod,
    NmsParams,
    Selection,
)
from graphrt.passes.nodes import required_input
from graphrt_numba.common.functions.ranking import ranking_scratch
from graphrt_numba.common.kernels.ranking import SCORES_PER_WORD
from graphrt_numba.detection.kernels import decay, detection_output, multiclass, nms, per_class, selection
from graphrt_numba.function import NOWHERE, NativeFunction, Place, table
from graphrt_numba.native.kernel import Work
from graphrt_numba.simd import LANES

CYCLES_PER_IMAGE = 10_000
"""A rough cost, beside that of reading the scores."""


def close_gaps(f: NativeFunction, room: int, counts: Place, groups: int) -> None:
    """Each group wrote its rows at a multiple of `room`. Moves them together, in all outputs but the last."""
    if groups <= 1:
        return
    for position, tensor in enumerate(f.node.outputs[:-1]):
        words_per_row = math.prod(tensor.room[1:]) * tensor.dtype.itemsize // 4
        f.add(nms.close_gaps(Work(), f.output(position), words_per_row, room, counts, groups))


def checked_row_counts(f: NativeFunction, images: int, most_rows: int) -> Place:
    """The input `row_counts`. Without it, every image has `most_rows`."""
    row_counts = f.input("row_counts")
    if row_counts is NOWHERE:
        return table([most_rows] * images, np.int32)
    f.add(multiclass.check_rows(Work(), row_counts, images, most_rows))
    position = f.input_position("row_counts")
    f.explain = lambda *arrays: checks.check_counts(arrays[position], most_rows, "row_counts")
    return row_counts


def _selector(f: NativeFunction, work: Work, rules: Selection, most_rows: int) -> selection.Selector:
    of_each_class = min(most_rows, rules.top_k)
    room = min(of_each_class * rules.classes, rules.keep_top_k)
    period = round_up(LANES, rules.classes)
    groups = 1 if rules.one_group else rules.classes
    largest_group = rules.top_k if rules.one_group else of_each_class
    kept_floats = nms.kept_room(min(largest_group, room))
    return selection.Selector(
        rules=rules,
        ranking=ranking_scratch(f, work, most_rows * rules.classes),
        floors=f.per_thread(work, ints=0, floats=period + SCORES_PER_WORD),
        period=period,
        groups=f.per_thread(work, ints=2 * rules.classes, floats=groups * kept_floats),
        kept_floats=kept_floats,
        found=f.per_thread(work, ints=room, floats=4 * room),
        room=room,
    )


def _detection_output(p: DetectionOutputParams, node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    loc, _, priors = node.operands
    images = loc.sizes[0]
    sets_of_priors, planes, values = priors.sizes
    inputs = detection_output.Inputs(
        loc=f.input("loc"),
        conf=f.input("conf"),
        priors=f.input("priors"),
        prior_count=values // 4,
        priors_stride=planes * values if sets_of_priors > 1 else 0,
    )
    work = Work(images, images * (values * p.selection.classes + CYCLES_PER_IMAGE))
    selector = _selector(f, work, p.selection, inputs.prior_count)
    f.add(detection_output.detection_output(work, p, selector, f.output("detections"), f.output("counts"), inputs))
    close_gaps(f, selector.room, f.output("counts"), images)
    return f


def _multiclass(p: MulticlassParams, node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    boxes, scores, *_ = node.operands
    landmarks = node.input("landmarks")
    images = f.output_tensor("counts").sizes[0]
    most_rows = scores.sizes[-2]
    rows = multiclass.Rows(
        boxes=f.input("boxes"),
        boxes_per_row=boxes.sizes[-1] // 4,
        scores=f.input("scores"),
        counts=checked_row_counts(f, images, most_rows),
        landmarks=f.input("landmarks"),
        landmarks_per_row=0 if landmarks is None else landmarks.sizes[-1],
    )
    add_multiclass(f, p, rows, most_rows)
    return f


def add_multiclass(f: NativeFunction, p: MulticlassParams, rows: multiclass.Rows, most_rows: int) -> None:
    """Into the function's three outputs, for images of at most `most_rows`."""
    rules = p.selection
    results = multiclass.Results(f.output("detections"), f.output("indices"), f.output("counts"))
    images = f.output_tensor("counts").sizes[0]
    work = Work(images, images * (most_rows * rules.classes + CYCLES_PER_IMAGE))
    selector = _selector(f, work, rules, most_rows)
    if p.method == NmsMethod.HARD:
        f.add(multiclass.suppress(work, p, selector, rows, results))
    elif p.method == NmsMethod.WEIGHTED:
        sums = selector.room * (5 + rows.landmarks_per_row)
        memory = f.per_thread(work, ints=0, floats=sums + nms.kept_room(selector.room))
        f.add(multiclass.merge(work, p, selector, rows, results, memory))
    else:
        groups = 1 if rules.one_group else rules.classes
        largest_group = min(most_rows * rules.classes // groups, rules.top_k)
        most = groups * largest_group
        memory = f.per_thread(work, ints=3 * most + rules.classes + 1, floats=nms.kept_room(largest_group))
        f.add(decay.decay(work, p, selector, rows, results, memory, most))
    close_gaps(f, selector.room, f.output("counts"), images)


def _limits(f: NativeFunction, p: NmsParams) -> per_class.Limits:
    """NMSRotated has no inputs for them, so they go by position."""
    most, iou_threshold, score_threshold = (f.input(position) for position in (2, 3, 4))
    return per_class.Limits(
        most=table([p.most], np.int64) if most is NOWHERE else most,
        iou_threshold=table([p.iou_threshold]) if iou_threshold is NOWHERE else iou_threshold,
        score_threshold=table([p.score_threshold]) if score_threshold is NOWHERE else score_threshold,
        has_score_threshold=score_threshold is not NOWHERE,
    )


def _non_max_suppression(p: NmsParams, node: Node, context: Context) -> NativeFunction:
    f = NativeFunction(node, context)
    images, classes, box_count = required_input(node, "scores").sizes
    groups = images * classes
    room = node.outputs[0].room[0] // max(groups, 1)
    group_counts = f.scratch(groups, np.int32)
    limits = _limits(f, p)
    work = Work(groups, groups * 4 * box_count)
    f.add(
        per_class.non_max_suppression(
            work,
            p,
            limits,
            per_class.Inputs(f.input("boxes"), f.input("scores"), classes, box_count),
            selected=f.output("selected"),
            group_counts=group_counts,
            room=room,
            ranking_scratch=ranking_scratch(f, work, box_count),
            kept_scratch=f.per_thread(work, ints=0, floats=nms.kept_room(room)),
        ),
        per_class.count_images(Work(), f.output("counts"), group_counts, images, classes, limits),
    )
    f.explain = lambda boxes, scores, most, iou_threshold, *_: checks.check_iou_threshold(iou_threshold)
    close_gaps(f, room, group_counts, groups)
    return f


FUNCTIONS = {
    ops.DetectionOutput: helpers.create_detection_output(_detection_output),
    ops.MulticlassNMS: helpers.create_multiclass_nms(_multiclass),
    ops.NMSRotated: helpers.create_non_max_suppression(_non_max_suppression),
    ops.NonMaxSuppression: helpers.create_non_max_suppression(_non_max_suppression),
}

"""GaussianNMS, worked out by hand.

Equal boxes that lie d apart along a side of length L have the Bhattacharyya distance D = 1.5 (d / L)^2.
Boxes of L x S and S x L with one centre have D = log((L^2 + S^2) / (2 L S)). The IoU is 1 - sqrt(1 - exp(-D)).
"""

import numpy as np
import pytest
from numpy import inf, nan, pi

from graphrt import GraphError, Input, InputError, ops
from support import BACKENDS, f32, run_op

backends = pytest.mark.parametrize("backend", BACKENDS)


def box(x, y=0, width=40, height=10, angle=0):
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2, angle]


def kept(backend, rows, scores=None, **attributes):
    """The rows that stay. Unless `scores` say otherwise, they are of one class, and the first is the best."""
    rows = f32(rows).reshape(1, -1, 5)
    scores = np.linspace(0.9, 0.1, rows.shape[1])[:, None] if scores is None else scores
    op = ops.GaussianNMS(**attributes)
    return run_op(backend, op, rows[..., :4], f32(scores)[None], None, rows[..., 4:])[1].tolist()


@backends
@pytest.mark.parametrize(
    ("first", "second", "iou"),
    [
        (box(0), box(10), 0.7009),  # D = 0.09375
        (box(0), box(0, 5), 0.4408),  # D = 0.375
        (box(0), box(60), 0.01726),  # D = 3.375, though they do not touch.
        (box(0), box(0, angle=pi / 2), 0.2724),  # exp(-D) = 8 / 17
        (box(0, angle=pi / 4), box(50**0.5, 50**0.5, angle=pi / 4), 0.7009),  # Along the long side.
        (box(0, angle=-pi / 4), box(50**0.5, 50**0.5, angle=-pi / 4), 0.1186),  # Across it: D = 1.5
    ],
)
def test_the_iou_of_a_pair(backend, first, second, iou):
    assert kept(backend, [first, second], iou_threshold=iou - 0.0002) == [0]
    assert kept(backend, [first, second], iou_threshold=iou + 0.0002) == [0, 1]


@backends
def test_the_guard_keeps_equal_boxes_from_an_iou_of_1(backend):
    # 1 - sqrt(2e-7) is 0.99955.
    assert kept(backend, [box(0), box(0)], iou_threshold=0.999) == [0]
    assert kept(backend, [box(0), box(0)], iou_threshold=0.9996) == [0, 1]


@backends
def test_a_suppressed_box_still_suppresses(backend):
    # Neighbours have an IoU of 0.70, and the outer two one of 0.44.
    assert kept(backend, [box(0), box(10), box(20)], iou_threshold=0.6) == [0]
    assert kept(backend, [box(0), box(20)], iou_threshold=0.6) == [0, 1]


@backends
def test_classes_and_limits(backend):
    rows = [box(0), box(0), box(500), box(900)]
    scores = [[0, 0.9], [0.8, 0], [0, 0.7], [0.6, 0]]
    assert kept(backend, rows, scores) == [0, 1, 2, 3]
    assert kept(backend, rows, scores, class_agnostic=True) == [0, 2, 3]
    assert kept(backend, rows, scores, class_agnostic=True, nms_top_k=3) == [0, 2]
    assert kept(backend, rows, scores, nms_top_k=1) == [0, 1]
    assert kept(backend, rows, scores, keep_top_k=3, sort_by="class") == [1, 0, 2]
    assert kept(backend, rows, scores, background_label=1) == [1, 3]
    assert kept(backend, rows, scores, score_threshold=0.7) == [0, 1]


@backends
def test_images_are_apart_and_extras_go_along(backend):
    boxes = f32([[0, 0, 40, 10]] * 3)
    scores = f32([[0.25, 0], [0.5, 0], [0, 0.75]])
    extras = f32([[0, 7], [0, 8], [1, nan]])
    detections, indices, counts = run_op(backend, ops.GaussianNMS(), boxes, scores, np.int32([2, 0, 1]), extras)
    np.testing.assert_array_equal(detections, [[0, 0, 40, 10, 0.5, 0, 0, 8], [0, 0, 40, 10, 0.75, 1, 1, nan]])
    assert indices.tolist() == [1, 2]
    assert counts.tolist() == [1, 0, 1]
    with pytest.raises(InputError, match="add up to the 3 rows"):
        run_op(backend, ops.GaussianNMS(), boxes, scores, np.int32([2, 2]), extras)


@backends
def test_no_rows(backend):
    assert kept(backend, []) == []


@backends
def test_nan_is_no_candidate_infinity_is_first_and_ties_go_to_the_lower_index(backend):
    assert kept(backend, [box(0), box(200), box(400), box(600)], [[0.5], [nan], [inf], [0.5]]) == [2, 0, 3]


@backends
@pytest.mark.parametrize("value", [nan, inf, -inf])
def test_a_broken_box_or_angle_is_dropped_before_top_k(backend, value):
    assert kept(backend, [*np.where(np.eye(5), value, box(0)), box(0)], nms_top_k=1) == [5]


@backends
def test_an_inverted_box_is_the_same_rectangle_and_an_empty_one_is_like_no_full_one(backend):
    assert kept(backend, [box(0), box(0, width=-40), box(0, width=0)]) == [0, 2]


@pytest.mark.parametrize(
    ("shape", "message"), [(None, "'extras' is required"), ([1, 3, 0], "no columns"), ([1, 2, 1], r"\[1, 3, E\]")]
)
def test_every_row_needs_an_angle(shape, message):
    with pytest.raises(GraphError, match=message):
        ops.GaussianNMS()(Input("boxes", [1, 3, 4]), Input("scores", [1, 3, 2]), None, shape and Input("extras", shape))

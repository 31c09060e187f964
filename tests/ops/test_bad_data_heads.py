"""The head nodes' stated answer to each kind of bad data, worked out by hand."""

import itertools

import numpy as np
import pytest
from numpy import inf, nan

import graphrt
from graphrt import ops
from support import BACKENDS, f32, run_op
from support.graphs import APART
from support.opencl import OPENCL, needs_opencl

backends = pytest.mark.parametrize("backend", [*BACKENDS, OPENCL])
host_backends = pytest.mark.parametrize("backend", BACKENDS)

METHODS = ["hard", "soft_linear", "soft_gaussian", "matrix_linear", "matrix_gaussian"]
POOLS = [
    ops.RoIAlign(output_size=[1, 1], spatial_scale=0.5),
    ops.RoIAlign(output_size=[1, 1], spatial_scale=0.5, mode="max"),
    ops.RoIPool(output_size=[1, 1], spatial_scale=0.5),
    ops.PSROIPooling(group_size=1, spatial_scale=0.5),
    ops.MultiScaleRoIAlign(output_size=[1, 1], scales=[0.5]),
]
pools = pytest.mark.parametrize("op", POOLS, ids=repr)
ONES = np.ones((2, 1, 4, 4), np.float32)


def detect(backend, scores, loc=0, **attributes):
    """DetectionOutput on one foreground class; a row is (score, x1)."""
    op = ops.DetectionOutput(num_classes=1, background_label=-1, code_type="corner", **attributes)
    priors = np.stack([APART, np.ones_like(APART)]).reshape(1, 2, -1)
    return run_op(backend, op, np.broadcast_to(f32(loc), (4, 4)).reshape(1, -1), f32([scores]), priors)[0][
        :, 2:4
    ].tolist()


@backends
def test_detection_output_scores(backend):
    assert detect(backend, [0.5, nan, inf, 0.5], score_threshold=-1) == [[inf, 40], [0.5, 0], [0.5, 60]]


@backends
@pytest.mark.parametrize("value", [nan, inf])
def test_detection_output_drops_a_broken_box_before_clipping_and_top_k(backend, value):
    loc = [[0, 0, value, 0], [0] * 4, [0] * 4, [0] * 4]
    assert detect(backend, [4, 3, 2, 1], loc, nms_top_k=2, clip_before_nms=True) == [[3, 1], [2, 1]]


def selected(backend, kind, scores, boxes=APART, most=9, **attributes):
    """The boxes that a node keeps of one class, in its order."""
    scores, boxes = f32(scores), f32(boxes)[None]
    if kind in METHODS:
        op = ops.MulticlassNMS(method=kind, nms_top_k=most, **attributes)
        return run_op(backend, op, boxes, scores[None, :, None])[1].tolist()
    if kind is ops.NMSRotated:
        boxes = np.concatenate([boxes[..., :2], boxes[..., 2:] - boxes[..., :2], 0 * boxes[..., :1]], axis=-1)
    return run_op(backend, kind(max_output_boxes_per_class=most, **attributes), boxes, scores[None, None])[0][
        :, 2
    ].tolist()


suppressors = pytest.mark.parametrize(
    ("backend", "kind"),
    [
        *itertools.product(BACKENDS, [*METHODS, ops.NonMaxSuppression, ops.NMSRotated]),
        *(pytest.param("opencl", kind, marks=needs_opencl) for kind in ("hard", ops.NonMaxSuppression)),
    ],
)


@suppressors
def test_nan_is_no_candidate_infinity_is_first_and_ties_go_to_the_lower_index(backend, kind):
    assert selected(backend, kind, [0.5, nan, inf, 0.5]) == [2, 0, 3]
    assert selected(backend, kind, [0.5, nan, inf, 0.5], score_threshold=0.5) == [2]


@suppressors
@pytest.mark.parametrize("value", [nan, inf])
def test_a_broken_box_is_dropped_before_any_top_k(backend, kind, value):
    assert selected(backend, kind, [4, 3, 2, 1], [[0, 0, value, 10], *APART[1:]], most=2) == [1, 2]


@suppressors
def test_tiny_top_k(backend, kind):
    assert [selected(backend, kind, [1, 3, 2, 1], most=most) for most in (0, 1)] == [[], [1]]


@host_backends
@pytest.mark.parametrize("method", ["soft_linear", "matrix_linear"])
def test_a_decay_that_gives_nan_drops_the_candidate(backend, method):
    assert selected(backend, method, [inf, inf], APART[[0, 0]]) == [0]


@host_backends
def test_a_decayed_logit_rises_above_earlier_ones(backend):
    # Box 2 covers three quarters of box 0, so its -4 becomes -1 and passes box 1.
    boxes = [[0, 0, 8, 8], [20, 0, 30, 10], [0, 0, 8, 6]]
    assert selected(backend, "soft_linear", [-0.5, -2, -4], boxes, score_threshold=-9, keep_top_k=2) == [0, 2]


@backends
def test_equal_scores_go_to_the_lower_box_then_class_level_and_row(backend):
    rows, indices, _ = run_op(backend, ops.MulticlassNMS(), APART[None, :2], np.ones((1, 2, 2), "f4"))
    assert (indices.tolist(), rows[:, 5].tolist()) == ([0, 0, 1, 1], [0, 1, 0, 1])
    rois = np.insert(APART, 0, 0, axis=1)
    levels = rois[2:], f32([1, 1]), np.int32([2]), rois[:2], f32([nan, 1]), np.int32([2])
    assert run_op(backend, ops.CollectProposals(keep_top_k=9), *levels)[0][:, 1].tolist() == [40, 60, 20]


@backends
def test_nan_and_infinity_flow_through_box_decode(backend):
    decoded = run_op(backend, ops.BoxDecode(image_size=[50, 50]), APART[:2], f32([[0, 0, nan, 0], [inf, 0, 0, 0]]))
    np.testing.assert_array_equal(decoded, [[nan, 0, nan, 10], [50, 0, 50, 10]])


@backends
@pools
@pytest.mark.parametrize("value", [nan, inf])
def test_nan_and_infinity_flow_through_pooling(backend, op, value):
    features = ONES.copy()
    features[0, 0, 1, 1] = value
    first, second = run_op(backend, op, features, f32([[0, 0, 0, 6, 6], [1, 0, 0, 6, 6]])).ravel()
    np.testing.assert_array_equal(first, value)
    assert np.isfinite(second)


@backends
@pools
@pytest.mark.parametrize("image", [-1, 2, 0.5, nan, inf, 3e9])
def test_a_roi_of_no_image_is_an_error(backend, op, image):
    with pytest.raises(
        graphrt.InputError, match=r"node 'pool'.*roi row 1 names image " + f"{image:g}".replace("+", ".")
    ):
        run_op(backend, op.named("pool"), ONES, f32([[0, 0, 0, 1, 1], [image, 0, 0, 1, 1]]))


@backends
@pools
@pytest.mark.parametrize("corner", [nan, inf, -inf, 2.0**26, -1e30])
def test_a_corner_that_is_not_finite_or_too_large_is_an_error(backend, op, corner):
    with pytest.raises(graphrt.InputError, match=r"node 'pool'.*roi row 1 is"):
        run_op(backend, op.named("pool"), ONES, f32([[0, 0, 0, 1, 1], [1, 0, 0, corner, 1]]))


@backends
@pytest.mark.parametrize("side", [1000, 2**24])
def test_a_huge_roi_costs_no_more_than_the_map(backend, side):
    # Samples lie at 0.5, 1.5, ...; four a side are on the map, of side^2 in all.
    rois = f32([[0, 0, 0, 2 * side, 2 * side]])
    expected = [16 / side**2, 1, 1, 1, 16 / side**2]
    np.testing.assert_allclose([run_op(backend, op, ONES, rois).item() for op in POOLS], expected, rtol=1e-5)


@backends
@pytest.mark.parametrize("counts", [[1, 2], [5, -1]])
def test_row_counts_must_add_up(backend, counts):
    with pytest.raises(graphrt.InputError, match=r"row_counts is .* add up to the 4 rows"):
        run_op(backend, ops.MulticlassNMS(), APART, np.ones((4, 1), "f4"), np.int32(counts))
    with pytest.raises(graphrt.InputError, match=r"counts of level 0 is .* add up to the 4 rows"):
        run_op(backend, ops.CollectProposals(keep_top_k=1), np.zeros((4, 5), "f4"), np.ones(4, "f4"), np.int32(counts))


@backends
def test_a_rois_image_must_agree_with_counts(backend):
    with pytest.raises(graphrt.InputError, match="roi row 3 of level 0 names image 0, but counts says 1"):
        run_op(backend, ops.CollectProposals(keep_top_k=1), np.zeros((4, 5), "f4"), np.ones(4, "f4"), np.int32([3, 1]))


@backends
@pytest.mark.parametrize("threshold", [-0.1, 1.5, nan])
def test_an_iou_input_out_of_range_is_an_error(backend, threshold):
    with pytest.raises(graphrt.InputError, match=r"iou_threshold is .* from 0 to 1"):
        run_op(backend, ops.NonMaxSuppression(), APART[None], np.ones((1, 1, 4), "f4"), np.int64(1), f32(threshold))


@host_backends
@pytest.mark.parametrize(
    ("make", "shapes", "message"),
    [
        (lambda: ops.MulticlassNMS(), [(1, 3, 8), (1, 3, 3)], r"\[1, 3, 8\], expected \[1, 3, 4\] or \[1, 3, 12\]"),
        (lambda: ops.MulticlassNMS(background_label=3), [(1, 3, 4), (1, 3, 3)], "is 3, but there are 3 classes"),
        (lambda: ops.MulticlassNMS(method="soft"), [], "unknown method 'soft'"),
        (lambda: ops.MulticlassNMS(keep_top_k=-2), [], "'keep_top_k' is -2"),
        (lambda: ops.NMSRotated(), [(1, 3, 5), (1, 2, 4)], r"expected \[1, C, 3\]"),
        (lambda: ops.BoxDecode(weights=[2] * 4), [(3, 4)] * 3, "not both"),
        (lambda: ops.BoxDecode(dialect="acl"), [], "needs the attribute 'image_size'"),
        (lambda: ops.DetectionOutput(num_classes=2), [(1, 8), (1, 5), (1, 2, 8)], "2 priors and 2 classes"),
        (lambda: ops.PSROIPooling(group_size=2), [(1, 6, 2, 2), (1, 5)], "6 channels"),
        (lambda: ops.MultiScaleRoIAlign(output_size=[1, 1], scales=[0.5, 0.2]), [], "each half the one before"),
        (lambda: ops.RoIAlign(output_size=[0, 1]), [], "'output_size' is"),
    ],
)
def test_what_disagrees_is_refused_when_built(backend, make, shapes, message):
    with pytest.raises(graphrt.GraphError, match=f"node: .*{message}"):
        run_op(backend, make(), *(np.zeros(shape, "f4") for shape in shapes))

"""The proposal nodes' stated answer to each kind of bad data, worked out by hand."""

import numpy as np
import pytest
from numpy import inf, nan

import graphrt
from graphrt import ops
from support import BACKENDS, f32, run_op
from support.graphs import APART
from support.opencl import OPENCL

pytestmark = pytest.mark.parametrize("backend", [*BACKENDS, OPENCL])

INFO = f32([[100, 100, 1]])


def generate(backend, scores, deltas=0, anchors=APART, info=INFO, **attributes):
    """GenerateProposals on one cell, where zero deltas give back the anchors."""
    op = ops.GenerateProposals(**{"dialect": "openvino", "min_size": 1} | attributes)
    deltas = np.broadcast_to(f32(deltas), (len(anchors), 4)).reshape(1, -1, 1, 1)
    return run_op(backend, op, f32(scores).reshape(1, -1, 1, 1), deltas, f32(anchors), info)


def propose(backend, scores, deltas=0, **attributes):
    """Proposal on a row of cells, each with one anchor of 16 pixels, far apart."""
    cells = len(scores)
    op = ops.Proposal(ratios=[1], scales=[1], feat_stride=32, **{"min_size": 4} | attributes)
    both = f32([[0] * cells, scores]).reshape(1, 2, 1, cells)
    deltas = np.broadcast_to(f32(deltas), (cells, 4)).T.reshape(1, 4, 1, cells)
    return run_op(backend, op, both, deltas, f32([100, 200, 1]))


def test_equal_scores_rank_by_index_and_both_zeros_are_equal(backend):
    rois, _, _ = generate(backend, [-0.0, 0.0, 0.5, 0.5])
    assert rois[:, 1].tolist() == [40, 60, 0, 20]


def test_ties_go_by_cell_before_anchor(backend):
    op = ops.GenerateProposals(dialect="openvino", min_size=1, spatial_scale=0.02)
    rois, _, _ = run_op(backend, op, np.ones((1, 2, 1, 2), "f4"), np.zeros((1, 8, 1, 2), "f4"), APART[:2], INFO)
    assert rois[:, 1].tolist() == [0, 20, 50, 70]


def test_nan_score_uses_no_place(backend):
    rois, _, _ = generate(backend, [nan, 0.1, nan, 0.2], pre_nms_topn=2)
    assert rois[:, 1].tolist() == [60, 20]


def test_infinite_scores_rank_like_numbers(backend):
    assert generate(backend, [-inf, 1, inf, -1])[1].tolist() == [inf, 1, -1, -inf]


def test_a_small_box_is_assigned_score_zero(backend):
    small, usual = [0, 0, -9, -9], [0, 0, 0, 0]
    rois, scores, _ = propose(backend, [-1, inf, nan, 0.5, -inf], [usual, small, small, usual, small])
    assert scores.tolist() == [0.5, 0, 0, -1]
    assert (rois[:, 1] // 32).tolist() == [3, 1, 4, 0]


@pytest.mark.parametrize("delta", [1e30, inf])
def test_huge_deltas_are_clamped_or_clipped(backend, delta):
    rois, _, _ = generate(backend, [1], [0, 0, delta, 0], APART[:1], f32([900, 900]))
    np.testing.assert_allclose(rois, [[0, 0, 0, 5 + 5 * 1000 / 16, 10]], rtol=1e-6)
    assert propose(backend, [1], [0, 0, delta, delta])[0].tolist() == [[0, 0, 0, 199, 99]]


def test_a_nan_corner_is_dropped_after_or_before_top_k(backend):
    deltas = [[0, 0, nan, 0], [0] * 4, [0] * 4, [0] * 4]
    assert generate(backend, [4, 3, 2, 1], deltas, pre_nms_topn=2)[1].tolist() == [3]
    assert generate(backend, [4, 3, 2, 1], deltas, pre_nms_topn=2, dialect="acl", min_size=0)[1].tolist() == [3, 2]
    for dialect in ("caffe", "openvino"):
        assert propose(backend, [4, 3, 2, 1], deltas, pre_nms_topn=2, dialect=dialect)[1].tolist() == [3, 2]


def test_an_infinite_corner_is_dropped_when_nothing_clips_it(backend):
    assert propose(backend, [2, 1], [[0, 0, inf, 0], [0] * 4], clip_before_nms=False)[1].tolist() == [1]


def test_an_iou_that_overflows_suppresses_nothing(backend):
    assert propose(backend, [2, 1], [0, 0, 60, 60], clip_before_nms=False)[1].tolist() == [2, 1]


@pytest.mark.parametrize("entry", [0, -1, nan, inf])
@pytest.mark.parametrize("column", range(3))
def test_bad_im_info_names_the_node_and_the_image(backend, entry, column):
    info = np.repeat(INFO, 2, axis=0)
    info[1, column] = entry
    zeros = np.zeros((2, 4, 1, 1), "f4")
    for op, *arrays in [
        (ops.Proposal(ratios=[1], scales=[1]), zeros[:, :2], zeros, info),
        (ops.GenerateProposals(), zeros[:, :1], zeros, APART[:1], info),
        (ops.BoxClip(), APART, info, np.int32([2, 2])),
    ]:
        with pytest.raises(graphrt.InputError, match=r"node 'culprit'.*im_info of image 1"):
            run_op(backend, op.named("culprit"), *arrays)


@pytest.mark.parametrize("shape", [(0, 2, 3, 3), (1, 2, 0, 3), (1, 2, 3, 0), (1, 0, 3, 3), (1, 4, 3, 3)])
def test_empty_or_disagreeing_maps_are_refused_when_built(backend, shape):
    with pytest.raises(graphrt.GraphError, match=r"Proposal node.*'scores'"):
        run_op(backend, ops.Proposal(ratios=[1], scales=[1]), np.zeros(shape, "f4"), np.zeros((1, 4, 3, 3), "f4"), INFO)


def test_no_survivors_flow_through_box_clip(backend):
    model = graphrt.compile(graphrt.load("rpn_proposal"), backend, fallback=False)
    outputs = model.run(
        {"scores": np.full((2, 18, 3, 3), nan), "deltas": np.zeros((2, 36, 3, 3)), "im_info": [INFO[0]] * 2}
    )
    assert (outputs["boxes"].shape, outputs["roi_scores"].shape, outputs["counts"].tolist()) == ((0, 5), (0,), [0, 0])


def test_box_clip_keeps_nan_and_clips_infinities(backend):
    np.testing.assert_array_equal(run_op(backend, ops.BoxClip(), f32([[nan, -inf, inf, 5]]), INFO), [[nan, 0, 99, 5]])


@pytest.mark.parametrize("counts", [[1, 2], [5, -1], [2**31 - 1, 2**31 - 1]])
def test_box_clip_refuses_counts_that_do_not_add_up(backend, counts):
    with pytest.raises(graphrt.InputError, match="add up to the 4 rows"):
        run_op(backend, ops.BoxClip(), APART, INFO, np.int32(counts))


@pytest.mark.parametrize("image", [-1, 2, 0.5, nan, 1e30])
def test_box_clip_refuses_a_roi_of_no_image(backend, image):
    rois = f32([[0, 1, 1, 2, 2], [image, 1, 1, 200, 2]])
    with pytest.raises(graphrt.InputError, match="roi row 1 names image"):
        run_op(backend, ops.BoxClip(), rois, np.repeat(INFO, 2, axis=0))
    np.testing.assert_array_equal(run_op(backend, ops.BoxClip(), rois, INFO)[1], f32([image, 1, 1, 99, 2]))

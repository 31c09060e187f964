"""The head decoders against hand calculations, and the tails against a trained head."""

import math

import numpy as np
import pytest

import graphrt
from graphrt import ops
from graphrt.backend.params.heads import head_params
from graphrt.formats import zoo
from support import BACKENDS, SHARED, f32, needs_shared, published, run_op
from support.opencl import OPENCL

THIRD = math.log(3)  # Its sigmoid is 0.75.
ANCHORS = {"strides": [8], "anchors": [2, 2, 10, 20]}
# The row is the second anchor, where there are two, of the cell x = 2, y = 1.
BY_HAND = {
    "v3": (
        ops.YoloDecode(dialect="v3", scores="logits", **ANCHORS),
        [THIRD, 0, math.log(2), 0, 0, -9, THIRD],
        [12, 2, 32, 22],
        0.375,
    ),
    "v4": (
        ops.YoloDecode(dialect="v3", scale_xy=1.5, scores="logits", **ANCHORS),
        [THIRD, 0, 0, 0, 0, -9, THIRD],
        [18, 2, 28, 22],
        0.375,
    ),
    "v5": (
        ops.YoloDecode(scores="logits", **ANCHORS),
        [THIRD, 0, THIRD, 0, 0, -9, THIRD],
        [12.75, 2, 35.25, 22],
        0.375,
    ),
    "v5 past its sigmoids": (
        ops.YoloDecode(scores="probabilities", **ANCHORS),
        [0.75, 0.5, 0.75, 0.5, 0.5, 0, 0.75],
        [12.75, 2, 35.25, 22],
        0.375,
    ),
    "yolox": (
        ops.YoloxDecode(scores="probabilities", strides=[8]),
        [0.5, 0, 0, math.log(2), 0.5, 0, 0.8],
        [16, 0, 24, 16],
        0.4,
    ),
    "dfl": (
        ops.DistanceDecode(scores="logits", strides=[8], bins=2),
        [0, 0, 0, THIRD, THIRD, 0, -99, 0, -9, THIRD],
        [16, 6, 22, 20],
        0.75,
    ),
    "scrfd": (
        ops.DistanceDecode(
            scores="probabilities",
            strides=[8],
            offset=0,
            anchors_per_cell=2,
            contents=["box+classes+landmarks"],
            landmarks=1,
        ),
        [1, 0.5, 2, 3, 0, 0.5, -1, 2],
        [8, 4, 32, 32, 8, 24],
        0.5,
    ),
    "retinaface": (
        ops.SsdDecode(
            scores="probabilities", contents=["box+classes+landmarks"], landmarks=1, background_label=0, **ANCHORS
        ),
        [1, -1, 5 * math.log(2), 0, 0.4, 0.6, 2, 3],
        [11, 0, 31, 20, 22, 18],
        0.6,
    ),
    "v5 with a mask's coefficients": (
        ops.YoloDecode(scores="logits", contents=["box+objectness+classes+extras"], extras=3, **ANCHORS),
        [THIRD, 0, THIRD, 0, 0, -9, THIRD, 7, -2.5, 0],
        [12.75, 2, 35.25, 22, 7, -2.5, 0],
        0.375,
    ),
    "extras that stand before the landmarks come out after them": (
        ops.YoloxDecode(
            scores="probabilities", strides=[8], contents=["box+extras+classes+landmarks"], landmarks=1, extras=1
        ),
        [0.5, 0, 0, math.log(2), 40, 0, 0.8, 1, 2],
        [16, 0, 24, 16, 24, 24, 40],
        0.8,
    ),
}


@pytest.mark.parametrize("backend", [*BACKENDS, OPENCL])
@pytest.mark.parametrize("form", ["NCHW", "NHWC", "five", "rows", "columns"])
@pytest.mark.parametrize("name", BY_HAND)
def test_by_hand(name, form, backend):
    op, row, points, score = BY_HAND[name]
    x = np.full((2, 2, 3, op.grids()[0][1], len(row)), -9, np.float32)
    x[1, 1, 2, -1] = row
    maps, rows = x.reshape(2, 2, 3, -1), x.reshape(2, -1, len(row))
    x = {"NCHW": np.moveaxis(maps, 3, 1), "NHWC": maps, "five": np.moveaxis(x, 3, 1), "rows": rows, "columns": rows.mT}[
        form
    ]
    op = op.replace(
        layout="NCHW" if form in ("NCHW", "columns") else "NHWC", image_size=[16, 24] if x.ndim == 3 else None
    )
    boxes, scores, counts, landmarks = run_op(backend, op, x)
    np.testing.assert_allclose(np.hstack([boxes, landmarks]), [points], atol=1e-4)
    np.testing.assert_allclose(scores, [[0, score]], atol=1e-6)
    assert counts.tolist() == [0, 1]


@pytest.mark.parametrize("backend", [*BACKENDS, OPENCL])
@pytest.mark.parametrize(("dtype", "zero"), [(np.int8, -28), (np.uint8, 100)])
def test_the_threshold_is_strict_on_quantised_scores(backend, dtype, zero):
    op = ops.PlainDecode(
        scores="probabilities", contents=["box+classes"], layout="NHWC", scales=[1 / 64], zero_points=[zero]
    )
    x = (np.array([[[64, 64, 32, 32, 16, 16], [128, 64, 64, 32, 17, 16]]]) + zero).astype(dtype)
    boxes, scores, _, _ = run_op(backend, op, x)
    assert (boxes.tolist(), scores.tolist()) == ([[1.5, 0.75, 2.5, 1.25]], [[17 / 64, 0]])


@pytest.mark.parametrize("backend", [*BACKENDS, OPENCL])
def test_quantised_extras_of_their_own_reach_the_rows_of_the_nms(backend):
    head = ops.PlainDecode(
        scores="probabilities",
        contents=["box+classes", "extras"],
        extras=3,
        box_format="xyxy",
        layout="NHWC",
        scales=[0.5],
        zero_points=[-10],
    )
    rows = f32([[[0, 0, 10, 10, 0.5], [1, 0, 11, 10, 0.75], [20, 0, 30, 10, 0.125], [40, 0, 50, 10, 0.5]]])
    extras = np.arange(-12, 0, dtype=np.int8).reshape(1, 4, 3)
    candidates = head(graphrt.Input("rows", rows.shape), graphrt.Input("extras", extras.shape, "int8"))
    graph = graphrt.Graph({"found": ops.MulticlassNMS(iou_threshold=0.5)(*candidates).detections})
    found = graphrt.compile(graph, backend, fallback=False).run({"rows": rows, "extras": extras})["found"]
    assert found.tolist() == [[1, 0, 11, 10, 0.75, 0, 0.5, 1, 1.5], [40, 0, 50, 10, 0.5, 0, 3.5, 4, 4.5]]


def test_a_group_has_four_fields_unless_there_are_extras():
    x = graphrt.Input("x", [1, 12, 5])
    plain = ops.PlainDecode(scores="logits")
    with_extras = plain.replace(contents=["box+classes+extras"], extras=2)
    groups = [head_params(op, op(x).boxes.node).groups[0] for op in (plain, with_extras)]
    assert [len(group.fields) for group in groups] == [4, 5]
    assert groups[0].field("extras") is None
    assert groups[1].field("extras").start == 10 * 5


@pytest.mark.parametrize("backend", [*BACKENDS, OPENCL])
@pytest.mark.parametrize("pixel_offset", [False, True])
def test_an_iou_threshold_of_one_suppresses_nothing(backend, pixel_offset):
    rng = np.random.default_rng(0)
    boxes = np.sort(f32(rng.uniform(0, 640, (100, 2, 2))), axis=1).reshape(100, 4)
    boxes[0] = 5
    twins = np.concatenate([boxes, boxes, np.nextafter(boxes, np.float32(np.inf))])[None]
    op = ops.MulticlassNMS(iou_threshold=1, pixel_offset=pixel_offset, keep_top_k=-1, nms_top_k=-1)
    assert run_op(backend, op, twins, f32(rng.uniform(0.5, 1, (1, 300, 1))))[2].tolist() == [300]


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_weighted_merge_moves_boxes_and_landmarks(backend):
    boxes, marks = f32([[[0, 0, 10, 10], [4, 0, 14, 10], [8, 0, 18, 10]]]), f32([[[0, 4], [8, 0], [5, 5]]])
    op = ops.MulticlassNMS(method="weighted", iou_threshold=0.3)
    found, indices, _ = run_op(backend, op, boxes, f32([[[0.75], [0.25], [0.5]]]), None, marks)
    assert found.tolist() == [[1, 0, 11, 10, 0.75, 0, 2, 3], [8, 0, 18, 10, 0.5, 0, 5, 5]]
    assert indices.tolist() == [0, 2]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_box_joins_the_best_that_suppresses_it_whatever_the_order_of_the_output(backend):
    boxes, scores = f32([[[0, 0, 10, 10], [4, 0, 14, 10], [8, 0, 18, 10]]]), f32([[[0, 0.75], [0, 0.25], [0.5, 0]]])
    op = ops.MulticlassNMS(method="weighted", iou_threshold=0.3, class_agnostic=True, sort_by="class")
    assert run_op(backend, op, boxes, scores)[0].tolist() == [[8, 0, 18, 10, 0.5, 0], [1, 0, 11, 10, 0.75, 1]]


@pytest.mark.parametrize(
    ("attributes", "shapes", "dtype", "message"),
    [
        ({}, [(1, 85, 8, 8)] * 2, "float32", r"got 2 input\(s\), expected 1 or 3"),
        ({}, [(1, 85, 84)], "float32", "'image_size' must give the grids"),
        ({"image_size": [64, 64]}, [(1, 84, 85)], "float32", r"expected \[N, K, 84\] in the layout NCHW"),
        ({}, [(1, 8, 8, 85), (1, 4, 4, 85), (1, 2, 2, 85)], "float32", "input #2 .* rows of 8 values"),
        ({"strides": [8]}, [(1, 5, 8, 8)], "float32", "too few for"),
        ({"strides": [8]}, [(1, 6, 8, 8)], "int8", "0 'scales'"),
        ({"strides": [8], "scales": [1], "zero_points": [128]}, [(1, 6, 8, 8)], "int8", "not a value of int8"),
        ({"strides": [8], "scales": [1], "zero_points": [0]}, [(1, 6, 8, 8)], "float32", r"0 input\(s\) are 8-bit"),
        ({"contents": ["box+clases"]}, [], "float32", "did you mean 'classes'"),
        ({"landmarks": 5}, [], "float32", "'landmarks' is 5, but"),
        ({"extras": 32}, [], "float32", "'extras' is 32, but"),
        ({"contents": ["box+classes+extras"]}, [], "float32", "'extras' is 0, but"),
        ({"strides": [8], "contents": ["box+classes+extras"], "extras": 2}, [(1, 6, 8, 8)], "float32", "too few for"),
    ],
)
def test_a_wrong_head_is_refused(attributes, shapes, dtype, message):
    with pytest.raises(graphrt.GraphError, match=message):
        ops.YoloxDecode(scores="logits", **attributes)(
            *(graphrt.Input(f"x{i}", s, dtype) for i, s in enumerate(shapes))
        )


@pytest.mark.parametrize("name", [name for name, path in zoo.entries().items() if "tails" in path.parts])
def test_each_tail_finds_its_one_hot_cell(name):
    dtype, is_v8, is_flat = np.dtype(name.split("_")[2]), "v8" in name, "flat" in name
    zero, depths = np.iinfo(dtype).min, [64, 3] if is_v8 else [24 if "v5" in name else 8]
    tensors = [np.full((1, k, 640 // s, 640 // s), zero, dtype) for s in (8, 16, 32) for k in depths]
    tensors = [np.full((1, 7, 8400), zero, dtype)] if is_flat else tensors
    # The centre is (320, 320) in the flat head, (336, 336) in the cell (10, 10), and (320, 320) at its corner.
    tensors[-1][(0, slice(None), 10, 10)[: tensors[-1].ndim]][: 3 if is_v8 and not is_flat else 8] = zero + np.array(
        [100, 100, 50, 50, 0, 0, 180] if is_flat else [0, 0, 180] if is_v8 else [100, 100, 100, 100, 200, 0, 0, 180]
    )
    tensors = [np.moveaxis(t, 1, 3) for t in tensors] if "nhwc" in name else tensors

    def backbone(x):
        assert (x.shape, x.dtype) == ((1, 640, 640, 3), np.uint8)
        return tensors

    quantisation = {"scales": [0.005] * len(tensors), "zero_points": [zero] * len(tensors)}
    found = graphrt.Detector(name, parameters=quantisation, backbone=backbone, fallback=False)(
        np.zeros((320, 320, 3), np.uint8)
    )
    assert (found.labels, found.confidence.round(4).tolist()) == (("car",), [pytest.approx(0.9)])
    np.testing.assert_allclose(found.xyxy.reshape(2, 2).mean(axis=0), [160 if is_flat else 168] * 2, atol=1e-3)
    with pytest.raises(graphrt.GraphError, match="'scales' is required"):
        graphrt.load(name)


@needs_shared
def test_a_tail_after_a_trained_network_that_is_quantised(tmp_path):
    path, card, _, _ = published("yolox_nano")
    network = graphrt.compile(graphrt.load(path))

    def backbone(x):
        rows = network.run({"images": np.moveaxis(x, 3, 1).astype(np.float32)})["output"][0]
        levels = np.split(np.rint(rows / 0.03).clip(-128, 127).astype(np.int8), [52 * 52, 52 * 52 + 26 * 26])
        return [level.T.reshape(1, 85, side, side) for level, side in zip(levels, (52, 26, 13))]

    (tmp_path / "tail.yaml").write_text(zoo.locate("yolox_tail_int8_nchw").read_text().replace("640", "416"))
    parameters = {"scales": [0.03] * 3, "zero_points": [0] * 3}
    detector = graphrt.Detector(tmp_path / "tail.yaml", conf=0.5, parameters=parameters, backbone=backbone)
    found = detector(SHARED / card["picture"]["file"])
    assert list(found.labels) == [row["label"] for row in card["detections"]]
    np.testing.assert_allclose(found.xyxy, [row["box"] for row in card["detections"]], atol=9)

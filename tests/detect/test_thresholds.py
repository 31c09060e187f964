"""`conf` and `iou` for one call."""

import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphrt
from graphrt import ops
from graphrt.backend import Backend, from_numpy
from graphrt.scheduler import Scheduler
from graphrt_numba.function import NativeFunction
from support import BACKENDS, SHARED, needs_shared
from support.detectors import assert_same
from support.opencl import OPENCL

WHITE = np.full((40, 40, 3), 255, np.uint8)

# The first two boxes have an IoU of 0.6. A white picture gives the scores as they are.
START = """
version: 1
picture: {scale: [0.003921568627451]}
detections:
  boxes: {tensor: kept_boxes}
  scores: {tensor: kept_scores}
%(rows)s
inputs: {image: {shape: [1, 3, 40, 40]}%(inputs)s}
constants:
  boxes: [[[0, 0, 10, 10], [0, 0, 10, 6], [20, 20, 30, 30]]]
  weights: [[[0.9, 0.7, 0.2]]]
  two: 2
  zero: 0
  most: [3]
  half: [0.5]
  also_half: [0.5]
outputs: [kept_boxes, kept_scores]
parameters: %(parameters)s
nodes:
  - {op: ReduceMax, inputs: [image], outputs: [white], attrs: {keepdims: false}}
  - {op: Mul, inputs: [weights, white], outputs: [scores]}
  - {op: NonMaxSuppression, name: nms, inputs: [boxes, %(nms)s], outputs: [selected], attrs: %(attrs)s}
  - {op: Gather, inputs: [selected, two], outputs: [rows], attrs: {axis: 1}}
  - {op: Gather, inputs: [boxes, zero], outputs: [all_boxes]}
  - {op: Squeeze, inputs: [scores], outputs: [all_scores]}
  - {op: Gather, inputs: [all_boxes, rows], outputs: [kept_boxes]}
  - {op: Gather, inputs: [all_scores, rows], outputs: [kept_scores]}
"""
ATTRIBUTES = {
    "rows": "",
    "inputs": "",
    "parameters": "{conf: {sets: [nms.score_threshold]}, iou: {sets: [nms.iou_threshold]}}",
    "nms": "scores, most",
    "attrs": "{iou_threshold: 0.5, score_threshold: 0.5}",
}
KINDS = {
    "attributes": {},
    "attributes that inputs override": {"nms": "scores, most, half, also_half", "attrs": "{}"},
    "constants": {
        "nms": "scores, most, half, also_half",
        "parameters": "{conf: {sets: [also_half]}, iou: {sets: [half]}}",
    },
    "inputs": {
        "inputs": ", c: {shape: [1]}, i: {shape: [1]}",
        "nms": "scores, most, i, c",
        "parameters": "{conf: {sets: [c], default: 0.5}, iou: {sets: [i], default: 0.5}}",
    },
    "outside": {
        "rows": "  threshold: 0.5",
        "parameters": "{iou: {sets: [nms.iou_threshold]}}",
        "attrs": "{iou_threshold: 0.5}",
    },
}


def detector_with(changes, folder, **options):
    (folder / "d.yaml").write_text(START % (ATTRIBUTES | changes))
    return graphrt.Detector(folder / "d.yaml", **options)


def scores(detector, **thresholds):
    return detector(WHITE, **thresholds).confidence.astype(float).round(3).tolist()


@pytest.fixture
def plans(monkeypatch):
    """A list that grows with each plan that is made."""
    made = []
    plan = Scheduler.plan
    monkeypatch.setattr(Scheduler, "plan", lambda self, shapes: made.append(shapes) or plan(self, shapes))
    return made


@pytest.mark.parametrize("backend", [*BACKENDS, OPENCL])
@pytest.mark.parametrize("kind", KINDS)
def test_thresholds_go_down_and_up_with_no_new_plan(kind, backend, tmp_path, plans):
    detector = detector_with(KINDS[kind], tmp_path, backend=backend)
    assert scores(detector) == [0.9]
    plans.clear()
    assert scores(detector, conf=0.1) == [0.9, 0.2]
    assert scores(detector, iou=np.float32(0.7)) == [0.9, 0.7]
    assert scores(detector, conf=0, iou=1) == [0.9, 0.7, 0.2]
    assert scores(detector, conf=0.95) == []
    assert scores(detector) == [0.9]
    assert plans == []
    assert list(detector.prepare(WHITE)) == list(detector.model.graph.inputs) == ["image"]


def test_a_node_with_no_threshold_needs_one_plan(tmp_path, plans):
    detector = detector_with({"attrs": "{iou_threshold: 0.5}"}, tmp_path)
    assert scores(detector) == [0.9, 0.2]
    plans.clear()
    assert [scores(detector, conf=conf) for conf in (0.5, 0.1, 0.95)] == [[0.9], [0.9, 0.2], []]
    assert scores(detector, iou=0.7) == [0.9, 0.7, 0.2]
    assert len(plans) == 1


def test_a_folded_node_still_gets_the_threshold(tmp_path):
    detector = detector_with({"nms": "weights, most"}, tmp_path)
    assert [scores(detector, conf=conf) for conf in (0.1, 0.95, 0.1, None)] == [[0.9, 0.2], [], [0.9, 0.2], [0.9]]


def test_a_plug_in_sees_plain_numbers_and_may_refuse_one(tmp_path):
    """This one is made for a single threshold, as a chip may be."""
    offered = []

    def validate(node):
        offered.append(node.op.score_threshold)
        return None if node.op.score_threshold == 0.5 else "only 0.5"

    best_only = from_numpy(lambda op, *inputs: (np.zeros((1, 3), np.int64), np.ones(1, np.int32)), validate)
    detector = detector_with({}, tmp_path, backend=Backend("chip", {ops.NonMaxSuppression: best_only}))
    assert scores(detector, iou=0.7) == [0.9]
    assert [scores(detector, conf=conf) for conf in (0.1, 0.5, 0.95, None)] == [[0.9, 0.2], [0.9], [], [0.9]]
    assert {type(threshold) for threshold in offered} == {float}


@pytest.mark.parametrize("wrong", [{"iou": 1.5}, {"conf": "high"}, {"conf": float("nan")}, {"iou": True}], ids=str)
def test_a_wrong_value_gets_the_constructors_error(wrong, tmp_path):
    with pytest.raises(graphrt.GraphError) as expected:
        detector_with({}, tmp_path, **wrong)
    detector = detector_with({}, tmp_path)
    for call in (detector, detector.batch, detector.stream):
        with pytest.raises(graphrt.GraphError) as caught:
            call([WHITE], **wrong)
        assert str(caught.value) == str(expected.value)


def test_a_threshold_that_the_model_lacks_or_ignores(tmp_path, caplog):
    detector = detector_with({"parameters": "{iou: {sets: []}}"}, tmp_path)
    with pytest.raises(graphrt.GraphError, match="unknown parameter 'conf'"):
        detector(WHITE, conf=0.5)
    assert scores(detector, iou=0.9) == [0.9]
    assert "iou has no effect" in caplog.text


def test_a_stream_and_a_pickled_detector_take_them(tmp_path, plans):
    detector = pickle.loads(pickle.dumps(detector_with({}, tmp_path)))
    assert scores(detector) == [0.9]
    plans.clear()
    assert [len(found) for found in detector.stream([WHITE], conf=0.1, iou=0.7)] == [3]
    assert plans == []


def test_a_stream_goes_through_a_subclass_whose_call_takes_no_thresholds():
    class BestOnly(graphrt.Detector):
        def __call__(self, picture):
            return super().__call__(picture)[:1]

    assert [len(found) for found in BestOnly("codes").stream("sample:qr_scene.png")] == [1]


def test_threads_keep_their_own_values_and_memory_stays_level(tmp_path):
    detector = detector_with({}, tmp_path)

    def functions():
        gc.collect()
        return sum(type(each) is NativeFunction for each in gc.get_objects())

    confs = np.random.default_rng(0).random(300).tolist()
    for conf in confs[:20]:
        detector(WHITE, conf=conf)
    before = functions()
    for conf in confs[20:100]:
        detector(WHITE, conf=conf)
    assert functions() <= before
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(lambda conf: scores(detector, conf=conf), confs))
    assert found == [[score for score in (0.9, 0.2) if score > conf] for conf in confs]


@needs_shared
@pytest.mark.parametrize(
    ("model", "weights"),
    [
        ("yolox_nano", "models/yolox_nano"),  # Its boxes are computed only at the cells that pass.
        ("yuface_ssd_v1", "models/yuface_ssd_v1"),
        *((SHARED / f"exports/{name}/model.onnx", None) for name in ("nms_inside", "obb", "end_to_end_segment")),
    ],
    ids=["yolox", "imported", "nms_inside", "obb", "end_to_end"],
)
def test_a_call_equals_a_detector_made_with_its_values(model, weights):
    weights = weights and SHARED / weights
    picture = SHARED / "pictures/astronaut.png"
    usual = graphrt.Detector(model, weights)
    lower = graphrt.Detector(model, weights, conf=0.02, iou=0.8)
    assert len(lower(picture)) > len(usual(picture))
    assert_same(usual(picture, conf=0.02, iou=0.8), lower(picture))

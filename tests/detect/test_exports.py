"""Real exports, from the bare file, against what their own frameworks find."""

import json
import pickle
import shutil

import numpy as np
import pytest

import graphrt
from support import BACKENDS, SHARED, iou, needs_shared
from support.commands import graphrt as command

pytestmark = needs_shared

EXPORTS = SHARED / "exports"
FOLDERS = "batch_of_four detect end_to_end end_to_end_segment half nms_inside obb pose segment".split()
SCENE = SHARED / "pictures/qr_scene.png"
ASTRONAUT = SHARED / "pictures/astronaut.png"
OPTIONAL = ("mask", "landmarks", "landmark_confidence", "xyxyxyxy")


def assert_as_expected(detector, folder):
    recorded = np.load(EXPORTS / folder / "expected.npz")
    pixels, score = (3, 0.03) if folder == "half" else (0.05, 1e-4)
    if folder == "end_to_end":  # It magnifies rounding: on the scene, onnxruntime's and NumPy's logits differ by 7e-3.
        score = 5e-4
    for picture in (SCENE, ASTRONAUT):
        expected = {key.split("/")[1]: recorded[key] for key in recorded if key.startswith(picture.name)}
        found = detector(picture)
        assert len(found) == len(expected["xyxy"])
        if not len(found):
            continue
        # Equal scores may come in either order.
        apart = np.abs(expected["xyxy"][:, None] - found.xyxy).max(axis=2)
        found = found[np.argmin(apart + 1000 * (expected["class_id"][:, None] != found.class_id), axis=1)]
        assert [name for name in OPTIONAL if getattr(found, name) is None] == [n for n in OPTIONAL if n not in expected]
        for name, values in expected.items():
            if name == "mask":
                assert ((found.mask != values).sum(axis=(1, 2)) <= 0.01 * values.sum(axis=(1, 2)) + 1).all()
            else:
                np.testing.assert_allclose(getattr(found, name), values, atol=score if "conf" in name else pixels)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("folder", FOLDERS)
def test_a_bare_export_gives_ultralytics_results(folder, backend):
    assert_as_expected(graphrt.Detector(EXPORTS / folder / "model.onnx", backend=backend), folder)


@pytest.mark.parametrize("folder", FOLDERS)
def test_the_file_that_init_writes_gives_them_too(folder, tmp_path):
    shutil.copy(EXPORTS / folder / "model.onnx", tmp_path / "best.onnx")
    (tmp_path / "first").mkdir()
    assert command("init", tmp_path / "best.onnx", "-o", tmp_path / "first/d.yaml").exit_code == 0
    moved = (tmp_path / "first").rename(tmp_path / "second")
    assert_as_expected(graphrt.Detector(moved / "d.yaml", backend="numpy"), folder)


@pytest.mark.parametrize(("template", "folder"), [("yolov8", "pose"), ("yolo11", "obb"), ("yolov5", "end_to_end")])
def test_templates_decode_every_head(template, folder):
    assert_as_expected(graphrt.Detector(template, EXPORTS / folder, backend="numpy"), folder)


@pytest.mark.parametrize("folder", ["detect", "segment", "end_to_end_segment", "nms_inside"])
def test_templates_take_another_format_that_has_lost_the_metadata(folder, tmp_path):
    graphrt.load(EXPORTS / folder / "model.onnx").save(tmp_path / "best.yaml")
    assert_as_expected(graphrt.Detector("yolov8", tmp_path / "best.yaml", backend="numpy"), folder)


def test_an_ir_folder_with_its_metadata_file(tmp_path):
    openvino = pytest.importorskip("openvino")
    openvino.save_model(openvino.Core().read_model(EXPORTS / "pose/model.onnx"), tmp_path / "best.xml", False)
    text = (tmp_path / "best.xml").read_text()
    (tmp_path / "best.xml").write_text(text[: text.index("</edges>")] + "</edges></net>")
    (tmp_path / "metadata.yaml").write_text("task: pose\nnames:\n  0: no\nkpt_shape:\n- 17\n- 3\n")
    detector = graphrt.Detector(tmp_path, backend="numpy")
    assert detector.labels == ("no",)
    assert_as_expected(detector, "pose")


def test_a_fixed_batch_runs_one_picture_and_stays_whole_for_tensors():
    file = EXPORTS / "batch_of_four/model.onnx"
    graph = graphrt.Detector(file, backend="numpy").model.graph
    assert {node.outputs[0].shape[0] for node in graph.nodes if isinstance(node.op, graphrt.ops.Conv)} == {1}
    assert graphrt.load("yolov8", file).inputs["images"].shape[0] == 4


@pytest.mark.parametrize("settings", [{"conf": 0.1}, {"conf": 0.4}, {"iou": 0.2}])
def test_thresholds_reach_an_nms_inside(settings):
    """These two files hold the same weights."""
    inside, outside = (
        graphrt.Detector(EXPORTS / folder / "model.onnx", backend="numpy", **settings)(SCENE)
        for folder in ("nms_inside", "batch_of_four")
    )
    assert len(inside) != 45
    np.testing.assert_allclose(inside.confidence, outside.confidence, atol=1e-5)


def test_masks_survive_selection_and_pickling():
    detector = pickle.loads(pickle.dumps(graphrt.Detector(EXPORTS / "segment/model.onnx", backend=["numpy"])))
    found = detector(SCENE)
    few = pickle.loads(pickle.dumps(found[[4, 1]]))
    assert "mask" not in vars(found)
    np.testing.assert_array_equal(few.mask, found.mask[[4, 1]])
    assert detector(ASTRONAUT).mask.shape == (0, 512, 512)


@pytest.mark.parametrize(
    "model",
    [
        "published/deimv2_atto",
        "published/st_yolo26_qdq",
        "published/st_yolo26_pose_qdq",
        "models/yolo_fastest_1_1/yolo-fastest-1.1.cfg",
    ],
)
def test_published_files_find_the_astronaut(model):
    result = command("run", SHARED / model, ASTRONAUT, "--format", "jsonl", "--backend", "numpy")
    (person,) = json.loads(result.stdout)["detections"]
    assert iou(person["box"], [20, 15, 365, 511]) > 0.8
    assert result.stderr.startswith("Assuming") and result.stderr.count("\n") == 1
    if "pose" in model:
        assert np.hypot(*np.subtract(person["landmarks"][0], (225, 125))) < 15  # Her nose.


def test_imgsz_is_refused_where_the_layers_need_the_files_size():
    for size in (320, (256, 192)):  # The second has the same area, so every Reshape would go through.
        with pytest.raises(graphrt.GraphError, match=r"model.onnx: the network does not take .* is for 192x256"):
            graphrt.Detector(EXPORTS / "detect/model.onnx", imgsz=size)
    assert_as_expected(graphrt.Detector(EXPORTS / "detect/model.onnx", imgsz=(192, 256), backend="numpy"), "detect")


def test_darknet_at_another_size_equals_opencv():
    cv2 = pytest.importorskip("cv2")
    cfg = SHARED / "models/yolo_fastest_1_1/yolo-fastest-1.1.cfg"
    peer = cv2.dnn_DetectionModel(str(cfg), str(cfg.with_suffix(".weights")))
    peer.setInputParams(1 / 255, (416, 256), swapRB=True)
    _, scores, boxes = peer.detect(cv2.imread(str(ASTRONAUT)), 0.25, 0.45)
    for detector in (cfg, "yolo_fastest_1_1"):
        found = graphrt.Detector(detector, cfg.parent, imgsz=(256, 416), backend="numpy")(ASTRONAUT)
        np.testing.assert_allclose(found.confidence[0], scores.max(), atol=0.01)
        np.testing.assert_allclose(found.xywh[0], boxes[scores.argmax()], atol=2)

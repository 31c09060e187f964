"""What release 0.2 added keeps working. Values are worked out by hand, unless a test names their source."""

import re

import numpy as np
import pytest
import yaml
from safetensors.numpy import load_file

import graphrt
from support import BACKENDS, ROOT, f32

FILES = ROOT / "tests/data/release_0_2"


def written_nodes(name):
    return yaml.safe_load((FILES / name).read_text())["nodes"]


def results(feeds, *names):
    """Of the part of the new ops' graph that reads these inputs."""
    graph = graphrt.load(FILES / "new_ops.yaml")
    part = graphrt.Graph({name: graph.outputs[name] for name in names})
    return [array.tolist() for array in graphrt.compile(part, "numpy").run(feeds).values()]


def test_the_saved_graph_has_every_new_op_and_attribute():
    new = re.findall(r"^op (\w+)\.(\w+):", (ROOT / "tests/data/names_0_2.txt").read_text(), re.M)
    saved = {(node["op"], name) for node in written_nodes("new_ops.yaml") for name in node.get("attrs", {})}
    assert new
    assert set(new) - saved == set()


@pytest.mark.parametrize("file", ["new_ops.yaml", "converted.yaml", "quantized.yaml"])
def test_a_saved_graph_opens_whole(file):
    graph = graphrt.load(FILES / file)
    assert len(graph.nodes) == len(written_nodes(file))
    for node in written_nodes(file):
        op = graph.tensor(node["outputs"][0]).node.op
        assert op.op_name == node["op"]
        for name, value in node.get("attrs", {}).items():
            assert name == "body" or getattr(op, name) == (tuple(value) if isinstance(value, list) else value)


def test_masks():
    """The window leaves out the nines, and the last row stays under the threshold."""
    feeds = {
        "maps": f32([[[9, 1, 0, 9], [9, 0, 1, 9]], [[9, 0, 0, 9], [9, 0, 2, 9]]]),
        "mask_boxes": f32([[0, 0, 2, 2]] * 3),
        "coefficients": f32([[1, 0], [0, 1], [0.25, 0]]),
    }
    masks, has_mask = results(feeds, "masks", "has_mask")
    assert masks == [[[1, 0], [0, 1]], [[0, 0], [0, 1]], [[0, 0], [0, 0]]]
    assert has_mask == [True, True, False]


def test_rotated_boxes():
    """One rectangle four times: as background, as two classes, and turned across itself, at an IoU of 0.22."""
    feeds = {
        "rectangles": f32([[[0, 0, 20, 4]] * 4]),
        "rectangle_scores": f32([[[1, 0, 0], [0, 0, 0.875], [0, 0.75, 0], [0, 0.5, 0]]]),
        "angles": f32([[[0], [0], [0], [1.5625]]]),
    }
    assert results(feeds, "rotated") == [[[0, 0, 20, 4, 0.5, 1, 1.5625], [0, 0, 20, 4, 0.875, 2, 0]]]


def test_detection_post_process():
    """The first anchor moves by half its height and a quarter of its width. The second is far from it."""
    feeds = {
        "encodings": f32([[[1, 1, 0, 0], [0, 0, 0, 0]]]),
        "anchor_scores": f32([[[0, 0.875, 0.25], [0, 0.5, 0.0625]]]),
        "anchors": f32([[2, 2, 4, 4], [20, 20, 2, 2]]),
    }
    first, second = [2, 1, 6, 5], [19, 19, 21, 21]
    fast = results(feeds, "fast_boxes", "fast_classes", "fast_scores", "fast_count")
    assert fast == [[[first, first, second, second]], [[0, 1, 0, 1]], [[0.875, 0.25, 0.5, 0.0625]], [2]]
    regular = results(feeds, "regular_boxes", "regular_classes", "regular_scores", "regular_count")
    assert regular == [[[first, first]], [[0, 1]], [[0.875, 0.25]], [2]]


@pytest.mark.parametrize(("count", "factorial", "tens"), [(3, 6, [0, 10, 20]), (9, 24, [0, 10, 20, 30])])
def test_a_loop_that_stops_at_its_count_or_at_twenty(count, factorial, tens):
    assert results({"count": np.array(count)}, "factorial", "tens") == [factorial, tens]


def test_each_head_passes_on_its_extras():
    feeds = {"cell": f32([0.25, 0.25, 0.5, 0.5, 0.75, -3, 11]).reshape(1, 7, 1, 1)}
    names = [f"{head}_extras" for head in ("yolo", "yolox", "ssd", "distance", "plain")]
    assert results(feeds, *names) == [[[-3, 11]]] * 5


def test_a_small_picture_is_only_padded_to_a_multiple():
    feeds = {"pixels": np.full((1, 1, 3, 3), 100, np.uint8)}
    assert results(feeds, "prepared") == [[[[[100, 100, 100, 7], [7, 7, 7, 7]]]]]


def test_a_detector_of_masks_and_keypoints():
    """The first map falls from 1 to -1 across the picture, and is over 0.5 in its first three columns."""
    detector = graphrt.Detector(FILES / "masks_and_keypoints.yaml", backend="numpy")
    picture = np.zeros((4, 8, 3), np.uint8)
    assert detector.prepare(picture)["picture"].shape == (1, 3, 4, 8)
    found = detector(picture)
    assert (found.xyxy.tolist(), found.confidence.tolist(), found.labels) == ([[1, 1, 7, 3]], [0.875], ("dog",))
    assert (found.landmarks.tolist(), found.landmark_confidence.tolist()) == ([[[2, 1], [8, 3]]], [[0.75, 0.25]])
    assert np.argwhere(found.mask[0]).tolist() == [[1, 1], [1, 2], [2, 1], [2, 2]]


def test_a_detector_of_rotated_boxes_and_whole_maps():
    """Turned, the half sides of the box are (4, 3) and (-1.5, 2), about the centre (8, 8)."""
    picture = np.zeros((16, 16, 3), np.uint8)
    picture[7, 9, 0] = 255
    found = graphrt.Detector(FILES / "rotated.yaml", backend="numpy")(picture)
    corners = sorted(found.xyxyxyxy[0].tolist())
    np.testing.assert_allclose(corners, [[2.5, 7], [5.5, 3], [10.5, 13], [13.5, 9]], atol=1e-4)
    np.testing.assert_allclose(found.xyxy, [[2.5, 3, 13.5, 13]], atol=1e-4)
    assert np.argwhere(found.mask[0]).tolist() == [[7, 9]]


@pytest.mark.parametrize("file", ["converted.yaml", "converted.onnx"])
def test_a_converted_ssd_keeps_its_metadata(file):
    """Its boxes are its anchors. The metadata has a mean of 10, a deviation of 2, a threshold of 0.7 and the labels."""
    detector = graphrt.Detector(FILES / file, backend="numpy")
    picture = np.full((32, 64, 3), 30, np.uint8)
    assert np.unique(detector.prepare(picture)["picture"]).tolist() == [10]
    assert detector(picture).labels == ("nut",)
    found = detector(picture, conf=0.5)
    assert (found.xyxy.tolist(), found.labels) == ([[8, 4, 24, 12], [16, 20, 48, 28]], ("nut", "bolt"))


def test_a_quantised_detector_has_all_its_weights():
    graph = graphrt.load(FILES / "quantized.yaml")
    for name, array in load_file(FILES / "quantized.safetensors").items():
        np.testing.assert_array_equal(graph.tensor(name).value, array)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_quantised_detector(backend):
    """The values are from onnxruntime 1.32, which ran the file's layers, and YOLOX's formulas on its result."""
    picture = (np.arange(768) * 37 % 256).astype(np.uint8).reshape(16, 16, 3)
    found = graphrt.Detector(FILES / "quantized.yaml", backend=backend, conf=0.64)(picture)
    boxes = [[1.9342, 0, 6.0656, 1.8775], [0, 0, 1.1815, 0.961], [10.7972, 5.5119, 14.798, 11.6166]]
    np.testing.assert_allclose(found.xyxy, boxes, atol=1e-3)
    np.testing.assert_allclose(found.confidence, [0.6767, 0.6646, 0.6442], atol=1e-4)
    assert found.labels == ("d", "d", "d")

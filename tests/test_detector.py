"""From a picture to boxes."""

import cv2
import numpy as np
import pytest
from PIL import Image

import graphrt
from graphrt.detect.resize import resize
from support import SHARED, needs_shared, published

# Reports fixed rows, in pixels of a 40 x 40 input; the second output shows what the network was given.
FIXED = """
version: 1
inputs: {image: {shape: [1, 3, 40, 40]}, im_info: {shape: [1, 3]}}
constants:
  rows: [[10, 15, 30, 25, 0.25, 1, 20, 20], [-5, 0, 99, 99, 0.5, 7, 0, 10]]
nodes:
  - {op: GlobalMaxPool, inputs: [image], outputs: [brightest]}
  - {op: Flatten, inputs: [brightest], outputs: [colour]}
  - {op: Concat, inputs: [colour, im_info], outputs: [seen], attrs: {axis: 0}}
outputs: [rows, seen]
picture:
  size: [40, 40]
  resize: letterbox
  channels: BGR
  mean: [1, 2, 3]
  scale: [0.5]
  fill: {im_info: [height, picture_width, scale]}
detections:
  boxes: {tensor: rows}
  scores: {tensor: rows, column: 4}
  classes: {tensor: rows, column: 5}
  landmarks: {tensor: rows, column: 6, points: 1}
labels: [yes, no]
"""
SEEN = FIXED.replace("scores: {tensor: rows, column: 4}", "scores: {tensor: seen, column: 2}")
PICTURE = np.full((100, 200, 3), [203, 100, 50], np.uint8)


@pytest.fixture
def detector(tmp_path):
    def make(text=FIXED, **options):
        (tmp_path / "d.yaml").write_text(text)
        return graphrt.Detector(tmp_path / "d.yaml", **options)

    return make


def test_points_map_back_through_the_letterbox_best_first(detector):
    found = detector()(PICTURE)
    assert found.xyxy.tolist() == [[0, 0, 200, 100], [50, 25, 150, 75]]
    assert found.landmarks.tolist() == [[[0, 0]], [[100, 50]]]
    assert (found.confidence.tolist(), found.class_id.tolist(), found.labels) == ([0.5, 0.25], [7, 1], ("7", "no"))


def test_the_network_sees_the_prepared_picture_and_the_filled_input(detector):
    np.testing.assert_allclose(detector(SEEN)(PICTURE).confidence, [(203 - 3) * 0.5, 40 / 200])


def test_a_picture_is_read_upright_in_any_mode(detector, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(PICTURE).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(np.full((5, 5), 203 * 257, np.uint16)).save(tmp_path / "deep.png")
    detect = detector(SEEN)
    assert (detect(tmp_path / "turned.png").width, detect(tmp_path / "turned.png").height) == (100, 200)
    for picture in (tmp_path / "deep.png", Image.fromarray(PICTURE).quantize(), PICTURE[..., 0]):
        assert detect(picture).confidence[0] == 100
    with pytest.raises(graphrt.InputError, match="expected uint8"):
        detect(PICTURE / 255)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("channels: BGR", "chanels: BGR", "d.yaml:14: unknown key 'chanels'; did you mean 'channels'"),
        ("resize: letterbox", "resize: leterbox", "d.yaml:12: .* did you mean 'letterbox'"),
        ("size: [40, 40]", "size: [41, 40]", r"makes 'image' \[1, 3, 41, 40\]"),
        ("picture_width", "with", "did you mean 'width'"),
        ("column: 6", "column: 7", "d.yaml:22: 'landmarks' needs rows of at least 9"),
        ("boxes: {tensor: rows}", "boxes: {tensor: row}", "did you mean 'rows'"),
        ("  fill: {im_info: [height, picture_width, scale]}\n", "", "'fill' must give all others"),
    ],
)
def test_a_wrong_detector_file_is_refused(detector, old, new, message):
    with pytest.raises(graphrt.GraphError, match=message):
        detector(SEEN.replace(old, new))


@pytest.mark.parametrize("size", [(24, 31), (150, 97), (61, 200)])
@pytest.mark.parametrize("method", ["nearest", "linear", "cubic"])
def test_resizing_is_within_one_grey_level_of_opencv(size, method):
    pixels = np.random.default_rng(0).integers(0, 256, (61, 83, 3), np.uint8)
    expected = cv2.resize(pixels, size[::-1], interpolation=getattr(cv2, f"INTER_{method.upper()}"))
    np.testing.assert_allclose(resize(pixels, *size, method), expected.astype(int), atol=int(method != "nearest"))


@needs_shared
@pytest.mark.parametrize("name", ["wechat_qr_ssd", "yuface_ssd_v1"])
def test_a_zoo_entry_gives_its_cards_detections(name):
    path, card, _, _ = published(name)
    detector = graphrt.Detector(name, weights=path.parent, fallback=False)
    found, expected = detector(SHARED / card["picture"]["file"]), card["detections"]
    np.testing.assert_allclose(found.xyxy, [row["box"] for row in expected], atol=0.1)
    np.testing.assert_allclose(found.confidence, [row["score"] for row in expected], atol=1e-3)
    assert list(found.labels) == [row["label"] for row in expected]


@needs_shared
def test_the_threshold_can_be_lowered_below_the_networks_own():
    folder, picture = SHARED / "models/wechat_qr_ssd", SHARED / "pictures/qr_scene.png"
    assert len(graphrt.Detector("wechat_qr_ssd", folder, conf=0.9997)(picture)) == 2
    assert graphrt.Detector("wechat_qr_ssd", folder, conf=1e-4)(picture).confidence.min() < 0.2

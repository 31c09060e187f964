"""From a picture to boxes."""

import pickle

import numpy as np
import pytest
from PIL import Image

import graphrt
from graphrt.detect.pictures import read_picture
from support.detectors import FIXED, PICTURE

SEEN = FIXED.replace("scores: {tensor: rows, column: 4}", "scores: {tensor: seen, column: 2}")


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
        ("resize: letterbox", "resize: leterbox", "d.yaml:12: .*did you mean 'letterbox'"),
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


def test_a_wide_picture_maps_back_within_half_a_pixel(detector):
    # The bars are 373 and 374 rows, and the 533 rows between them are 1571 / 533 pixels each.
    text = FIXED.replace("40, 40", "1280, 1280").replace("[10, 15, 30, 25,", "[640, 373, 1280, 639.5,")
    found = detector(text)(np.zeros((1571, 3775, 3), np.uint8))
    np.testing.assert_allclose(found.xyxy[1], [1887.5, 0, 3775, 785.5], atol=0.01)


@pytest.mark.parametrize(
    ("mode", "colour", "suffix", "red"),
    [
        ("L", 90, "png", 90),
        ("1", 1, "png", 255),
        ("LA", (0, 0), "png", 255),
        ("RGBA", (55, 0, 0, 51), "png", 215),
        ("CMYK", (55, 0, 0, 0), "jpg", 200),
        ("CMYK", (0, 255, 255, 155), "tif", 100),
        ("I;16", 257 * 77, "tif", 77),
        ("I;16B", 257 * 77, "tif", 77),
        ("I;16", 257 * 77, "pgm", 77),
    ],
)
def test_modes(tmp_path, mode, colour, suffix, red):
    Image.new(mode, (9, 8), colour).save(tmp_path / f"a.{suffix}")
    pixels = read_picture(tmp_path / f"a.{suffix}")
    assert (pixels.shape, pixels.dtype, pixels[0, 0, 0]) == ((8, 9, 3), np.uint8, red)


def test_filters_keep_the_best_of_the_wanted_classes(detector):
    assert detector(max_det=1)(PICTURE).class_id.tolist() == [7]
    assert detector(max_det=1, classes=["no"])(PICTURE).class_id.tolist() == [1]
    assert detector(classes=[0])(PICTURE).xyxy.shape == (0, 4)
    with pytest.raises(graphrt.Error, match="unknown class 'yess'; did you mean 'yes'"):
        detector(classes=["yess"])


def test_labels_come_from_a_file(detector, tmp_path):
    (tmp_path / "names.txt").write_text("\ufeffa b\r\nné\r\n\r\n", encoding="utf-8")
    assert detector(FIXED.replace("[yes, no]", "names.txt")).labels == ("a b", "né")
    assert detector(labels=tmp_path / "names.txt").labels == ("a b", "né")


def test_detections_are_indexed_and_drawn(detector):
    found = detector()(PICTURE)
    weak = found[found.confidence < 0.3]
    assert (len(weak), weak.labels, weak.xywh.tolist()) == (1, ("no",), [[50, 25, 100, 50]])
    assert weak.landmarks.tolist() == [[[100, 50]]]
    assert [one.class_id.tolist() for one in found] == [[7], [1]]
    assert len(found[[]]) == len(found[2:]) == 0
    changed = (np.asarray(weak.plot()) != PICTURE).any(axis=2)
    assert changed[74, 51:149].all()
    assert not changed[77:].any()
    assert found._repr_png_().startswith(b"\x89PNG")


def test_to_supervision(detector):
    pytest.importorskip("supervision")
    theirs = detector()(PICTURE).to_supervision()
    assert theirs[theirs.class_id == 1].xyxy.tolist() == [[50, 25, 150, 75]]
    assert theirs["class_name"].tolist() == ["7", "no"]


def test_a_detector_pickles_without_its_files(detector, tmp_path):
    pickled = pickle.dumps(detector(SEEN, threads=3))
    (tmp_path / "d.yaml").unlink()
    twin = pickle.loads(pickled)
    assert (twin(PICTURE).confidence[0], twin.model.threads) == (100, 3)


def test_a_long_graph_pickles():
    x = graphrt.Input("x", ["N"])
    for _ in range(3000):
        x = graphrt.ops.Add()(x, 1)
    graph = graphrt.Graph({"y": x})
    assert pickle.loads(pickle.dumps(graph)) == graph


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: graphrt.Detector("codes", parameters=3), "parameters is 3, expected a mapping"),
        (lambda: graphrt.load("codes", parameters=["conf"]), "expected a mapping"),
        (lambda: graphrt.Detector("codes", backbone="model.rknn"), "expected a function"),
        (lambda: graphrt.Detector("codes").stream(1.5), "each source must be a path, .* got a float"),
        (lambda: graphrt.Detector("codes").model.plan({"picture": 5}), "expected a mapping from an input's name"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_named(call, message):
    with pytest.raises(graphrt.Error, match=message):
        call()


def test_a_threshold_given_as_a_percentage_is_pointed_out(caplog):
    assert len(graphrt.Detector("codes", conf=50)("sample:qr_scene.png")) == 0
    assert "conf is 50, but a score is usually at most 1" in caplog.text

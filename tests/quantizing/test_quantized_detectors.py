"""Detectors, from pictures to the written file."""

import json
import logging
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import graphrt
from graphrt.quantizing import samples
from graphrt.quantizing.agreement import likenesses
from graphrt.quantizing.detectors import DetectorSubject
from graphrt.quantizing.samples import Pictures
from support import SHARED, f32, iou, needs_shared
from support.commands import graphrt as command

# The score is the picture's mean red over 256, times the parameter `gain`.
RED = """
version: 1
weights: red.npz
inputs: {image: {shape: [1, 3, 16, 16]}}
constants: {box: [[2, 2, 12, 10]], gain: 1.0}
nodes:
  - {op: Conv, name: spread, inputs: [image, spreading], outputs: [wide]}
  - {op: Conv, name: mix, inputs: [wide, mixing], outputs: [mixed]}
  - {op: Mul, inputs: [mixed, gain], outputs: [scaled]}
  - {op: GlobalAveragePool, inputs: [scaled], outputs: [score]}
outputs: [score]
picture: {scale: [0.00390625]}
parameters: {gain: {sets: [gain]}}
detections: {boxes: {tensor: box}, scores: {tensor: score}, threshold: 0.3}
labels: [red]
"""


@pytest.fixture
def red(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "red.yaml").write_text(RED)
    spreading = np.tile(f32([1, 0, 0]), (32, 1))[..., None, None]
    np.savez("red.npz", spreading=spreading, mixing=np.full((8, 32, 1, 1), 1 / 32, np.float32))
    (tmp_path / "photos").mkdir()
    for at, value in enumerate([250, 100, 20, 180, 140, 40, 220, 90]):
        Image.new("RGB", (32, 32), (value, 0, 0)).save(f"photos/{at}.png")
    return tmp_path


def _of_red(value):
    return np.full((20, 20, 3), [value, 0, 0], np.uint8)


def test_the_file_is_whole_and_its_parameters_still_work(red):
    result = command("quantize", "red.yaml", "photos", "-o", "out/small.yaml", "--conf", 0.25, "--json")
    assert result.exit_code == 0 and json.loads(result.stdout)["integer_layers"] == ["mix"]
    (red / "red.npz").unlink()
    found = graphrt.Detector("out/small.yaml")(_of_red(72))
    assert found.labels == ("red",) and found.confidence == pytest.approx([72 / 256], abs=0.005)
    doubled = graphrt.Detector("out/small.yaml", parameters={"gain": 2})(_of_red(72))
    assert doubled.confidence == pytest.approx([144 / 256], abs=0.01)


def test_a_file_of_labels_is_not_replaced(red):
    (red / "names.yaml").write_text("crimson")
    result = command("quantize", "red.yaml", "photos", "--labels", "names.yaml", "-o", "names.yaml")
    assert result.exit_code == 2 and (red / "names.yaml").read_text() == "crimson"


def test_an_unreadable_picture_is_reported_and_left_out(red):
    (red / "photos/bad.png").write_bytes(b"no picture")
    result = command("quantize", "red.yaml", "photos", "missing.jpg", "-o", "small.yaml")
    assert result.exit_code == 1 and "bad.png" in result.stderr and "missing.jpg" in result.stderr
    assert "Calibrated on 6, and checked on 2" in result.stdout and (red / "small.yaml").exists()


@pytest.mark.parametrize(
    ("reds", "message"),
    [
        ([100, 200], "too few pictures: got 2"),
        ([100] * 9, "too few pictures: got 1"),
        ([], "too few pictures: got 0"),
        (range(6), "none of the 6 pictures has a detection"),
    ],
)
def test_pictures_that_will_not_do(red, reds, message):
    with pytest.raises(graphrt.InputError, match=message):
        graphrt.quantize("red.yaml", [_of_red(value) for value in reds], "small.yaml")
    assert not (red / "small.yaml").exists()


def test_an_iterator_may_reuse_its_array_and_a_bad_picture_is_named(red):
    def reusing_one_array():
        pixels = _of_red(0)
        for value in range(100, 220, 20):
            pixels[..., 0] = value
            yield pixels

    taken = Pictures(samples.as_entries(reusing_one_array()))
    assert [pixels[0, 0, 0] for pixels in taken] == [100, 120, 140, 160, 180, 200]
    with pytest.raises(graphrt.FileError, match=r"pictures\[1\]: not a picture"):
        graphrt.quantize("red.yaml", ["photos", b"words"], "small.yaml")
    with pytest.raises(graphrt.InputError, match="too few pictures: got 1"):
        graphrt.quantize("red.yaml", bytearray(Path("photos/0.png").read_bytes()), "small.yaml")


def test_many_pictures_and_frames_are_thinned_evenly(tmp_path, monkeypatch, caplog):
    av = pytest.importorskip("av")
    with av.open(str(tmp_path / "clip.mkv"), "w") as container:
        stream = container.add_stream("ffv1", rate=10, width=20, height=20, pix_fmt="bgr0")
        for value in range(10):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(_of_red(value), "rgb24")))
        container.mux(stream.encode())
    monkeypatch.setattr(samples, "MOST_USED", 5)
    with caplog.at_level(logging.INFO, "graphrt"):
        chosen = list(Pictures([tmp_path / "clip.mkv", *map(_of_red, range(10, 13))]))
    assert [pixels[0, 0, 0] for pixels in chosen] == [0, 3, 6, 9, 12]
    assert "Using 5 of the 13 pictures" in caplog.text


def _one(box=(0, 0, 29, 39), score=0.8, class_id=0, landmarks=None, **more):
    fields = {"xyxy": f32([box]), "confidence": f32([score]), "class_id": np.array([class_id]), "labels": ("a",)}
    return graphrt.Detections(**fields, landmarks=landmarks, width=50, height=50, **more)


CORNERS = f32([[[0, 0], [30, 0], [30, 40], [0, 40]]])
BOX = (0, 0, 30, 40)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (_one(), _one(), 1),
        (_one(), _one(class_id=1), 0),
        (_one(), _one()[:0], 0),
        (_one(), _one((0, 0, 29, 19), score=0.7), 0.5 * 0.9),
        (_one(score=8), _one(score=6), 0.75),
        (_one(_masks=np.array([[[1, 1, 1, 0]]], bool)), _one(_masks=np.array([[[0, 1, 1, 1]]], bool)), 0.5),
        (_one(BOX, landmarks=f32([[[0, 0]]])), _one(BOX, landmarks=f32([[[3, 4]]])), 0.8),
        (_one(BOX, xyxyxyxy=CORNERS), _one(BOX, xyxyxyxy=np.roll(CORNERS, 1, axis=1) + f32([3, 4])), 0.8),
    ],
)
def test_likeness(a, b, expected):
    assert likenesses(a, b) == pytest.approx([expected], abs=1e-6)


def _subject(pictures):
    options = {"weights": None, "values": {}, "labels": None, "imgsz": None, "threads": 1}
    return DetectorSubject("red.yaml", pictures, Path("small.yaml"), **options)


def test_the_check_fails_a_model_whose_scores_all_slip_under_the_threshold(red):
    subject = _subject([_of_red(80) + np.uint8([0, green, 0]) for green in range(20)])
    assert len(list(subject.calibration_inputs())) == 15
    assert subject.agreement(graphrt.Detector("red.yaml", parameters={"gain": 0.9})) == 0


def test_the_check_forgives_a_score_that_slips_under_the_threshold_but_not_a_lost_box(red):
    subject = _subject(list(map(_of_red, (80, 250, 240, 230))))
    assert len(list(subject.calibration_inputs())) == 3  # The first is held back, and scores 80 / 256.
    assert subject.agreement(graphrt.Detector("red.yaml", parameters={"gain": 0.9})) == pytest.approx(1 - 8 / 256)
    assert subject.agreement(graphrt.Detector("red.yaml", parameters={"gain": 0.4})) == 0


@needs_shared
def test_a_slim_detector_keeps_its_detections_on_other_photos(tmp_path):
    photos = sorted((SHARED / "pictures/coco/photos").iterdir())
    result = graphrt.quantize(
        "yolo_fastest_1_1", photos[:20], tmp_path / "small.yaml", weights=SHARED / "models", agreement=0.8
    )
    assert result.size[1] < 0.35 * result.size[0] and len(result.integer_layers) > 30
    expected = graphrt.Detector("yolo_fastest_1_1", SHARED / "models", conf=0.4).batch(photos[26:])
    given = graphrt.Detector(tmp_path / "small.yaml").batch(photos[26:])
    overlaps = np.hstack([iou(a.xyxy, b.xyxy).max(axis=1, initial=0) for a, b in zip(expected, given)])
    assert len(overlaps) > 10 and overlaps.min() > 0.5 and np.median(overlaps) > 0.93

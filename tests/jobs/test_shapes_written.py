"""Masks, keypoints and rotated boxes in each format of `graphrt run`."""

import csv
import io
import json
import pickle
from pathlib import Path

import cv2
import numpy as np
import pytest
from faster_coco_eval import mask as coco

from graphrt import Detections, Detector
from graphrt.detect.sources import Source, frames_of
from graphrt.jobs.work import Work
from support.commands import graphrt
from support.shapes import RING, SIZE, write_detector, write_pictures

POSE = ("landmarks", "landmark_confidence")
TURNED = [[15, 5], [15, 25], [25, 5], [25, 25]]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pictures("a.png", "b.png")


def run(form, *more):
    return graphrt("run", "d.yaml", "a.png", "--backend", "numpy", "--format", form, *more)


def yolo_numbers():
    _, line = run("yolo").stdout.splitlines()
    return [float(word) for word in line.split()]


def test_jsonl_has_everything():
    write_detector("masks", *POSE)
    result = run("jsonl")
    (found,) = json.loads(result.stdout)["detections"]
    np.testing.assert_array_equal(coco.decode(found["mask"]), RING)
    assert (found["landmarks"], found["landmark_confidence"]) == ([[12, 14], [50, 16]], [0.75, 0.25])
    assert result.stderr == ""
    write_detector("angles")
    (found,) = json.loads(run("jsonl").stdout)["detections"]
    assert (sorted(found["xyxyxyxy"]), found["box"]) == (TURNED, [15, 5, 25, 25])


def test_coco_has_segmentations_and_keypoints():
    def annotation(*roles, **options):
        write_detector(*roles, **options)
        return json.loads(run("coco").stdout)["annotations"][0]

    masked = annotation("masks")
    np.testing.assert_array_equal(coco.decode(masked["segmentation"]), RING)
    assert masked["area"] == 200 - 24
    rotated = annotation("angles")
    assert (sorted(np.reshape(rotated["segmentation"], (4, 2)).tolist()), rotated["area"]) == (TURNED, 200)
    assert annotation(*POSE)["keypoints"] == [12, 14, 0.75, 50, 16, 0.25]
    assert annotation("landmarks")["keypoints"] == [12, 14, 2, 50, 16, 2]
    lost = annotation(*POSE, points=[(np.nan, 1, 1), (2, 3, 1)])
    assert (lost["keypoints"], lost["num_keypoints"]) == ([0, 0, 0, 2, 3, 1], 1)


def test_csv_gains_columns_only_for_what_the_detector_has():
    write_detector("angles", *POSE)
    (row,) = csv.DictReader(io.StringIO(run("csv").stdout))
    assert list(row)[-4:] == ["y2", "landmarks", "landmark_confidence", "xyxyxyxy"]
    assert (json.loads(row["landmark_confidence"]), sorted(json.loads(row["xyxyxyxy"]))) == ([0.75, 0.25], TURNED)
    write_detector("landmarks")
    assert run("csv").stdout.splitlines()[0].endswith(",y2,landmarks")


def test_a_yolo_polygon_fills_to_the_mask():
    write_detector("masks")
    class_id, *fractions = yolo_numbers()
    corners = (np.reshape(fractions, (-1, 2)) * SIZE).astype(np.int32)
    np.testing.assert_array_equal(cv2.fillPoly(np.zeros(RING.shape, np.uint8), [corners], 1), RING)
    assert class_id == 1


def test_an_empty_mask_has_no_yolo_line():
    write_detector("masks", mask=RING & False)
    result = run("yolo", "b.png", "-o", "txt")
    assert Path("txt/a.txt").read_text() == ""
    assert result.stderr == "2 detection(s) have no line, as their mask or outline is empty\nWrote txt\n"


def test_yolo_keypoints_follow_the_box_and_stay_in_the_picture():
    box = [1, 0.5, 0.375, 0.5, 0.25]
    write_detector(*POSE)
    assert yolo_numbers() == [*box, 0.3, 0.35, 0.75, 1, 0.4, 0.25]
    write_detector("landmarks")
    assert yolo_numbers() == box


@pytest.mark.parametrize(
    ("box", "ys", "is_far"),
    [((10, 10, 30, 20), (5, 25), False), ((0, 10, 40, 20), (-5, 35), False), ((-5, 10, 45, 20), (-10, 40), True)],
)
def test_yolo_corners_are_not_clipped_but_those_that_training_refuses_are_counted(box, ys, is_far):
    write_detector("angles", box=box)
    corners = np.reshape(yolo_numbers()[1:], (4, 2)) * SIZE
    assert sorted(corners.round(3).tolist()) == [[x, y] for x in (15, 25) for y in ys]
    assert ("1 rotated box(es) reach so far" in run("yolo").stderr) == is_far


@pytest.mark.parametrize(
    ("form", "roles", "words"),
    [
        ("csv", ["masks", *POSE], "masks"),
        ("yolo", ["landmarks"], "landmarks"),
        ("yolo", ["angles", "landmarks"], "landmarks"),
    ],
)
def test_what_a_format_leaves_out_is_said_once_and_not_made(form, roles, words, monkeypatch):
    monkeypatch.setattr(Detections, "mask", property(lambda _: pytest.fail("a mask was made")))
    write_detector(*roles)
    result = run(form, "b.png")
    assert result.exit_code == 0
    assert result.stderr == f"The format {form} leaves out the {words}; --format jsonl has them\n"


def test_a_table_makes_no_masks_and_has_no_warning(monkeypatch):
    monkeypatch.setattr(Detections, "mask", property(lambda _: pytest.fail("a mask was made")))
    write_detector("masks", *POSE)
    result = run("table")
    assert (result.exit_code, result.stderr) == (0, "")


def test_a_resumed_job_keeps_its_masks():
    write_detector("masks")
    run("jsonl", "-o", "o.jsonl")
    assert run("jsonl", "b.png", "-o", "o.jsonl", "--resume").exit_code == 0
    assert Path("o.jsonl").read_text() == run("jsonl", "b.png").stdout


def test_a_job_without_masks_is_not_resumed_into_a_format_with_them(monkeypatch):
    write_detector("masks")
    with monkeypatch.context() as patch:
        patch.setattr("graphrt.jobs.journal.Journal.discard", lambda _: None)
        run("csv", "-o", "out")
    result = run("coco", "-o", "out", "--resume")
    assert (result.exit_code, "started with format 'csv', not 'coco'" in result.stderr) == (2, True)


def test_work_and_its_result_travel_to_a_worker_and_back():
    write_detector("masks")
    work = pickle.loads(pickle.dumps(Work(Detector("d.yaml", backend="numpy"), records_masks=True)))
    (frame,) = frames_of(Source("a.png"), decode=False)
    result = pickle.loads(pickle.dumps(work.process(frame)))
    np.testing.assert_array_equal(coco.decode(result.record["detections"][0]["mask"]), RING)

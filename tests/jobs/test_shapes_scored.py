"""`graphrt eval` for masks and keypoints. With one object, AP is the share of the ten thresholds that it passes."""

import json
from pathlib import Path

import numpy as np
import pytest
from faster_coco_eval import mask as coco

from support.commands import graphrt
from support.shapes import RING, write_detector, write_pictures

POSE = ("landmarks", "landmark_confidence")
OUTLINE = [10, 10, 30, 10, 30, 20, 10, 20]
TWO_POINTS = [12, 16, 2, 0, 0, 0]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pictures("a.png")


def evaluate(*objects, options=()):
    truth = {
        "images": [{"id": "a", "file_name": "a.png"}, {"id": "gone", "file_name": "gone.png"}],
        "categories": [{"id": 17, "name": "cat"}, {"id": 18, "name": "dog"}],
        "annotations": [{"image_id": "a", "category_id": 17, "bbox": [10, 10, 20, 10]} | entry for entry in objects],
    }
    if all(entry["image_id"] == "a" for entry in truth["annotations"]):
        truth["images"].pop()
    Path("truth.json").write_text(json.dumps(truth))
    return graphrt("eval", "d.yaml", "truth.json", "--backend", "numpy", *options)


def scores(*objects, options=()):
    return json.loads(evaluate(*objects, options=["--json", *options]).stdout)


def ring_as_rle():
    return {"size": [40, 40], "counts": coco.encode(np.asfortranarray(RING, np.uint8))["counts"].decode()}


@pytest.mark.parametrize(
    ("segmentation", "expected"),
    [
        ([OUTLINE], 0.8),  # The ring covers 176 of its 200 pixels.
        ([[1, 1, 5, 5], OUTLINE], 0.8),
        ([[10, 10, 20, 10]], 0),
        ({"size": [40, 40], "counts": [410, *[10, 30] * 19, 10, 420]}, 0.8),
        (ring_as_rle(), 1),
    ],
)
def test_masks_by_hand(segmentation, expected):
    write_detector("masks")
    found = scores({"segmentation": segmentation})
    assert (found["AP"], found["segm"]["AP"]) == pytest.approx((1, expected))


@pytest.mark.parametrize("segmentation", [[OUTLINE], ring_as_rle()])
def test_the_masks_of_a_picture_that_fails_are_missed(segmentation):
    write_detector("masks")
    found = scores({"segmentation": ring_as_rle()}, {"image_id": "gone", "segmentation": segmentation})
    assert (found["failed"], found["segm"]["AR100"]) == (1, 0.5)


@pytest.mark.parametrize(("sigmas", "expected"), [("0.1", 0.6), ("0.1,9", 0.6), ("0.2,0.01", 0.9)])
def test_keypoints_by_hand(sigmas, expected):
    """OKS is exp(-2 ** 2 / (2 * 200 * (2 * sigma) ** 2)): 0.78 for 0.1, and 0.94 for 0.2."""
    write_detector(*POSE)
    found = scores({"keypoints": TWO_POINTS}, {"bbox": [0, 0, 1, 1]}, options=["--sigmas", sigmas])
    assert (found["keypoints"]["AP"], found["keypoints"]["AR50"]) == pytest.approx((expected, 1))


def test_seventeen_keypoints_have_cocos_sigmas():
    """The nose's is 0.026, so half a pixel gives an OKS of 0.79."""
    write_detector(*POSE, points=[(12, 14, 1)] * 17)
    assert scores({"keypoints": [12, 14.5, 1] + [0] * 48})["keypoints"]["AP"] == pytest.approx(0.6)


def test_more_objects_than_coco_counts_are_warned_of():
    write_detector(*POSE)
    assert "count as missed" not in evaluate(*[{}] * 100, {"iscrowd": 1}, {"category_id": 18}).stderr
    assert "101 objects of one category, but COCO's bbox figures" in evaluate(*[{}] * 101).stderr
    assert "only its best 20" in evaluate(*[{"keypoints": TWO_POINTS}] * 21, options=["--sigmas", "0.1"]).stderr


def test_results_and_tables_hold_what_is_scored():
    write_detector("masks", *POSE)
    entry = {"segmentation": [OUTLINE], "keypoints": TWO_POINTS}
    lines = evaluate(entry, options=["--sigmas", "0.1", "-o", "r.json"]).stdout.splitlines()
    assert [line.split()[0] for line in lines if line.endswith("value")] == ["metric", "segm", "keypoints"]
    (result,) = json.loads(Path("r.json").read_text())
    assert (result["category_id"], result["segmentation"]) == (17, ring_as_rle())
    assert result["keypoints"] == [12, 14, 0.75, 50, 16, 0.25]
    assert not {"segm", "keypoints"} & set(scores(entry, options=["--metrics", "bbox"]))


@pytest.mark.parametrize(
    ("roles", "objects", "metric", "message"),
    [
        (["masks"], [{"segmentation": []}], "segm", "the annotations have no 'segmentation'"),
        (["masks"], [{"segmentation": [OUTLINE]}, {}], "segm", "no 'segmentation', such as annotations[1]"),
        (POSE, [{}], "keypoints", "the annotations have no 'keypoints'"),
        (POSE, [{"keypoints": [1, 1, 2]}], "keypoints", "annotations[0] are not 2 x 3 numbers"),
        (POSE, [{"keypoints": TWO_POINTS}], "keypoints", "give --sigmas"),
    ],
)
def test_what_cannot_be_scored_is_a_warning_unless_it_is_asked_for(roles, objects, metric, message):
    write_detector(*roles)
    for options, status in (([], 0), (["--metrics", metric], 2)):
        result = evaluate(*objects, options=options)
        assert (result.exit_code, message in result.stderr) == (status, True)


@pytest.mark.parametrize(
    ("roles", "entry", "options", "message"),
    [
        ([], {"segmentation": [OUTLINE]}, ["--metrics", "segm"], "cannot score masks: the detector gives none"),
        ([], {}, ["--sigmas", "0.1"], "cannot score keypoints: the detector gives none"),
        ([], {}, ["--metrics", "masks"], "is not one of 'bbox', 'segm', 'keypoints'"),
        (POSE, {}, ["--sigmas", "nan"], "above 0"),
        (POSE, {"keypoints": TWO_POINTS}, ["--sigmas", "1,1,1"], "--sigmas has 3 values"),
        (POSE, {"keypoints": [None] * 6}, ["--sigmas", "1"], "annotations[0] has 'keypoints' that are not numbers"),
        (["masks"], {"segmentation": OUTLINE}, [], "neither an RLE nor lists"),
        (["masks"], {"segmentation": [[*OUTLINE, 1e12, 0]]}, [], "neither an RLE nor lists"),
        (["masks"], {"segmentation": {"size": [40, 40], "counts": [5, 5]}}, [], "do not fill its 'size'"),
        (["masks"], {"segmentation": {"size": [40, 40], "counts": "é"}}, [], "do not fill its 'size'"),
        (["masks"], {"segmentation": {"size": [2, 5], "counts": [5, 5]}}, [], "RLE of 5 x 2, but its picture is 40"),
    ],
)
def test_wrong_calls(roles, entry, options, message):
    write_detector(*roles)
    result = evaluate(entry, options=options)
    assert (result.exit_code, message in result.stderr) == (2, True)

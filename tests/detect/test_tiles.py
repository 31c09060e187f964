"""`tile=` with real detectors. test_tile_merging.py has the rules."""

import json

import numpy as np
import pytest
from PIL import Image

import graphrt
from graphrt.detect.mask_parts import occupied_part
from graphrt.detect.pictures import read_picture
from graphrt.jobs import rle
from support import SHARED, commands, iou, needs_shared
from support.detectors import assert_same

# (left, top, side): at the corners, on seams and where four tiles meet, touching, over the overlap and over a tile.
PLACES = [
    *[(0, 0, 130), (4870, 0, 130), (0, 3170, 130), (4870, 3170, 130)],
    *[(575, 100, 130), (1011, 575, 130), (2000, 880, 130), (2130, 880, 130)],
    *[(1650, 1700, 330), (3000, 380, 300), (400, 2200, 520), (3300, 1800, 900)],
]


@pytest.fixture(scope="module")
def wall():
    """A picture with twelve codes, and their boxes."""
    label = json.loads((SHARED / "pictures/codes/boxes.json").read_text())["pictures"][1]
    left, top, right, bottom = label["codes"][0]["box"]
    margin = (right - left) / 10
    photo = Image.open(SHARED / "pictures/codes" / label["file"])
    code = photo.crop((left - margin, top - margin, right + margin, bottom + margin))
    picture = Image.new("RGB", (5000, 3300), "grey")
    for x, y, side in PLACES:
        picture.paste(code.resize((side, side)), (x, y))
    return np.asarray(picture), [np.array([x, y, x, y]) + np.array([1, 1, 11, 11]) * side / 12 for x, y, side in PLACES]


@needs_shared
def test_twelve_codes_come_out_once_each(wall):
    pixels, boxes = wall
    found = graphrt.Detector("codes", tile=640, threads=2)(pixels)
    assert (len(found), found.width, found.height) == (12, 5000, 3300)
    assert iou(boxes, found.xyxy).max(axis=1).min() > 0.8
    assert set(found.labels) == {"qr_code"}
    assert_same(graphrt.Detector("codes", tile=640, threads=1, max_det=5)(pixels), found[:5])


@pytest.mark.parametrize("options", [{}, {"max_det": 2}, {"classes": ["barcode"], "conf": 0.001}], ids=str)
def test_a_picture_that_fits_in_a_tile_gives_the_plain_result(options):
    expected = graphrt.Detector("codes", **options)("sample:qr_scene.png")
    assert len(expected) > 0
    assert_same(graphrt.Detector("codes", tile=600, **options)("sample:qr_scene.png"), expected)


@pytest.mark.parametrize("tile", [0, 31, 640.0, "640", True])
def test_a_wrong_tile(tile):
    with pytest.raises(graphrt.Error, match=r"tile is .*, expected a whole number of at least 32"):
        graphrt.Detector("codes", tile=tile)


def test_classes_and_a_calls_thresholds_reach_the_tiles():
    pixels = np.tile(read_picture("sample:qr_scene.png"), (1, 2, 1))
    detector = graphrt.Detector("codes", tile=600, classes=["barcode"])
    assert len(detector(pixels)) == 0
    assert set(detector(pixels, conf=0.001).labels) == {"barcode"}


@needs_shared
@pytest.mark.parametrize("task", ["segment", "pose", "obb"])
def test_a_tiles_rows_arrive_at_their_place_in_the_picture(task):
    """These networks have random weights and find no objects, so the truth is the plain result for the last tile."""
    model = SHARED / f"exports/{task}/model.onnx"
    pixels = read_picture(SHARED / "pictures/astronaut.png")[:400]
    left, top = 192, 80
    plain = graphrt.Detector(model, conf=0.002)(pixels[top:, left:])
    found = graphrt.Detector(model, conf=0.002, tile=320)(pixels)
    rows, plain_rows = np.nonzero((found.xyxy[:, None] == plain.xyxy + np.float32([left, top] * 2)).all(axis=2))
    assert len(rows) > 0
    found, plain = found[rows], plain[plain_rows]
    if task == "segment":
        assert (found.mask != np.pad(plain.mask, ((0, 0), (top, 0), (left, 0)))).sum() <= plain.mask.sum() / 1000
        assert plain.mask.any()
    else:
        name = "landmarks" if task == "pose" else "xyxyxyxy"
        np.testing.assert_allclose(getattr(found, name), getattr(plain, name) + np.array([left, top]), atol=1e-3)


@needs_shared
def test_run_writes_and_draws_the_masks(tmp_path):
    model = SHARED / "exports/segment/model.onnx"
    picture = SHARED / "pictures/astronaut.png"
    result = commands.graphrt("run", model, picture, "--tile=320", "--conf=0.002", "--format=jsonl", "--draw", tmp_path)
    found = graphrt.Detector(model, conf=0.002, tile=320)(picture)
    assert len(found) > 0
    expected = [rle.encode_part(occupied_part(mask), *mask.shape) for mask in found.mask]
    assert [each["mask"] for each in json.loads(result.stdout)["detections"]] == expected
    np.testing.assert_array_equal(Image.open(tmp_path / "astronaut.png"), found.plot())


@needs_shared
def test_eval_scores_the_merged_picture(wall, tmp_path):
    pixels, boxes = wall
    Image.fromarray(pixels[:1100, :2400]).save(tmp_path / "wall.bmp")
    shown = [[*box[:2], *(box[2:] - box[:2])] for box in boxes if box[2] < 2400 and box[3] < 1100]
    annotations = {
        "images": [{"id": 1, "file_name": "wall.bmp", "width": 2400, "height": 1100}],
        "categories": [{"id": 1, "name": "qr_code"}],
        "annotations": [
            {"id": number, "image_id": 1, "category_id": 1, "bbox": box, "area": box[2] * box[3], "iscrowd": 0}
            for number, box in enumerate(shown, 1)
        ],
    }
    (tmp_path / "wall.json").write_text(json.dumps(annotations))
    result = commands.graphrt("eval", "codes", tmp_path / "wall.json", tmp_path, "--tile=640", "--json")
    assert json.loads(result.stdout)["AP75"] == pytest.approx(1)

"""PreparePicture against OpenCV and Pillow."""

import cv2
import numpy as np
import pytest
from PIL import Image

from graphrt import GraphError, Input, ops
from support import BACKENDS, SHARED, needs_shared, published, run_op
from support.opencl import OPENCL

PIXELS = np.random.default_rng(0).integers(0, 256, (60, 84, 3), np.uint8)
OPENCV = {"nearest": "NEAREST", "linear": "LINEAR", "cubic": "CUBIC", "area": "AREA", "lanczos": "LANCZOS4"}
PILLOW = {"pillow_linear": "BILINEAR", "pillow_cubic": "BICUBIC", "pillow_lanczos": "LANCZOS"}
pytestmark = pytest.mark.parametrize("backend", [*BACKENDS, OPENCL])


def prepared(backend, pixels=PIXELS, **attributes):
    return run_op(backend, ops.PreparePicture(layout="NHWC", **attributes), pixels[None])[0]


@pytest.mark.parametrize("size", [(24, 31), (150, 97), (41, 200), (30, 42), (20, 21), (60, 84), (1, 1)], ids=str)
@pytest.mark.parametrize("method", [*OPENCV, *PILLOW])
def test_resizing_is_within_one_grey_level_of_its_library(backend, method, size):
    if method in OPENCV:
        expected = cv2.resize(PIXELS, size[::-1], interpolation=getattr(cv2, f"INTER_{OPENCV[method]}"))
    else:
        image, kind = Image.fromarray(PIXELS), Image.Resampling[PILLOW[method]]
        expected = np.asarray(image.resize((size[1], image.height), kind).resize(size[::-1], kind))
    difference = np.abs(prepared(backend, size=size, interpolation=method) - expected)
    assert difference.max() <= (method != "nearest")
    assert difference.mean() < 0.07


@pytest.mark.parametrize(
    ("resize", "size", "shape", "box"),
    [
        ("letterbox", (33, 33), (33, 33), (4, 28, 0, 33)),  # 60 * 33 / 84 is 23.57.
        ("letterbox_top_left", (33, 33), (33, 33), (0, 23, 0, 33)),
        ("letterbox", (30, 51), (30, 51), (0, 30, 4, 46)),
        ("shorter_side", (32, 99), (32, 44), (0, 32, 0, 44)),
        ("shorter_side", (32, 40), (29, 40), (0, 29, 0, 40)),
    ],
)
def test_placement(backend, resize, size, shape, box):
    expected = np.full((*shape, 3), 114, np.uint8)
    expected[box[0] : box[1], box[2] : box[3]] = 1, 2, 3
    pixels = np.full_like(PIXELS, (3, 2, 1))
    result = prepared(backend, pixels, size=size, resize=resize, pad_value=114, channels="BGR", dtype="uint8")
    np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize(
    ("attributes", "shape", "box"),
    [
        ({"resize": "letterbox", "size": (64, 64), "multiple": 16}, (48, 64), (1, 47, 0, 64)),  # 45.7 rows.
        ({"resize": "letterbox_top_left", "size": (64, 64), "multiple": 16}, (48, 64), (0, 45, 0, 64)),
        ({"resize": "letterbox", "size": (99, 99), "enlarge": False}, (99, 99), (19, 79, 7, 91)),
        ({"resize": "letterbox", "size": (30, 99), "enlarge": False}, (30, 99), (0, 30, 28, 70)),
        ({"resize": "letterbox_top_left", "size": (99, 99), "enlarge": False}, (99, 99), (0, 60, 0, 84)),
        ({"resize": "letterbox", "size": (320, 320), "enlarge": False, "multiple": 32}, (64, 96), (2, 62, 6, 90)),
        ({"resize": "shorter_side", "size": (40, 99), "multiple": 16}, (32, 48), (0, 32, 0, 48)),  # From 40 x 56.
        ({"resize": "shorter_side", "size": (16, 17), "multiple": 16}, (16, 16), (0, 16, 0, 16)),  # From 12 x 17.
    ],
)
def test_multiple_and_enlarge(backend, attributes, shape, box):
    expected = np.full((*shape, 3), 114, np.uint8)
    expected[box[0] : box[1], box[2] : box[3]] = 7
    result = prepared(backend, np.full_like(PIXELS, 7), pad_value=114, dtype="uint8", **attributes)
    np.testing.assert_array_equal(result, expected, strict=True)

    op = ops.PreparePicture(**attributes)
    assert op(Input("pixels", [1, "H", "W", 3], "uint8")).is_static == op.has_fixed_frame == (op.multiple is None)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"multiple": 8}, "'multiple' is for the letterboxes and shorter_side"),
        ({"resize": "letterbox", "multiple": 48}, "expected multiples of 48"),
        ({"resize": "shorter_side", "multiple": 80}, "more than a side"),
        ({"enlarge": False}, "'enlarge: false' is for the letterboxes"),
        ({"resize": "shorter_side", "enlarge": False}, "'enlarge: false' is for the letterboxes"),
    ],
)
def test_a_meaningless_combination_is_refused(backend, attributes, message):
    with pytest.raises(GraphError, match=message):
        prepared(backend, size=(64, 96), **attributes)


def test_grey_is_opencvs(backend):
    expected = (cv2.cvtColor(PIXELS, cv2.COLOR_RGB2GRAY) - 100.0) * 0.5
    np.testing.assert_array_equal(
        prepared(backend, size=(60, 84), channels="grey", mean=[100], scale=[0.5])[..., 0], expected
    )


@needs_shared
@pytest.mark.parametrize("name", ["yolox_nano", "picodet_xs_320", "wechat_qr_ssd", "yunet_n_dynamic"])
def test_the_cards_pixels(backend, name):
    _, card, _, reference = published(name)
    spec, pixels = card["input"], np.asarray(Image.open(SHARED / card["picture"]["file"]).convert("RGB"))
    op = ops.PreparePicture(
        size=spec["shape"][2:],
        resize=spec["resize"],
        interpolation=spec["interpolation"].removesuffix("4"),
        channels=spec["channel_order"].replace("GRAY", "grey"),
        pad_value=spec["pad_value"] or 0,
    )
    difference = np.abs(run_op(backend, op, pixels[None]) - reference["pixels"])
    assert difference.max() <= 1
    assert difference.mean() < 0.002

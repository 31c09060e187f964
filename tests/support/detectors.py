"""Detector files whose results can be worked out by hand, and pictures for them."""

from pathlib import Path

import numpy as np
from PIL import Image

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


PICTURE = np.full((100, 200, 3), [203, 100, 50], np.uint8)

# One box, whose score is the picture's brightest red over 256.
RED = """
version: 1
inputs: {image: {shape: [1, 3, 40, 40]}}
constants: {box: [[10, 10, 30, 20]], class: [[1]]}
nodes:
  - {op: GlobalMaxPool, inputs: [image], outputs: [colour]}
outputs: [colour]
picture: {scale: [0.00390625]}
detections: {boxes: {tensor: box}, scores: {tensor: colour}, classes: {tensor: class}}
labels: [nothing, "=1+1"]
"""


def picture(path, red=128):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (80, 40), (red, 0, 0)).save(path)


def assert_same(found, expected):
    """Two Detections, bit for bit."""
    assert (found.labels, found.width, found.height) == (expected.labels, expected.width, expected.height)
    for name in ("xyxy", "confidence", "class_id", "landmarks", "landmark_confidence", "xyxyxyxy", "mask"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), err_msg=name)

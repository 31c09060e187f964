"""Draws the README's picture: boxes, a mask and keypoints, side by side, as `--draw` gives them."""

import argparse
from pathlib import Path

from PIL import Image

import graphrt

_ROOT = Path(__file__).parents[1]
_HEIGHT = 400
_GAP = 8


def _drawing(model: Path | str, picture: Path) -> Image.Image:
    photo = Image.open(picture).convert("RGB")
    photo = photo.resize((round(photo.width * _HEIGHT / photo.height), _HEIGHT))
    return graphrt.Detector(model)(photo).plot()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=_ROOT.parent / "shared")
    shared = parser.parse_args().shared
    (segmenter,) = (shared / "published/yolo11n_seg_tflite").glob("*.tflite")
    (pose_model,) = (shared / "published/st_yolo26_pose_qdq").glob("*.onnx")
    drawings = [
        _drawing("codes", shared / "pictures/qr_scene.png"),
        _drawing(segmenter, shared / "pictures/camera.png"),
        _drawing(pose_model, shared / "pictures/astronaut.png"),
    ]

    width = sum(drawing.width for drawing in drawings) + _GAP * (len(drawings) - 1)
    strip = Image.new("RGB", (width, _HEIGHT), "white")
    left = 0
    for drawing in drawings:
        strip.paste(drawing, (left, 0))
        left += drawing.width + _GAP
    strip.save(_ROOT / "docs/pictures/detections.jpg", quality=85)


if __name__ == "__main__":
    main()

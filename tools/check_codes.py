"""Measures `codes`: on real photos, against the torch model, on composed pictures, and beside `wechat_qr_ssd`.

Needs what `train_codes.py` does.
"""

import argparse
import json
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from torchvision.ops import box_iou

import graphrt
from bench.timing import interleaved
from codes.network import Codes
from codes.scenes import PAD_VALUE, scene
from train_codes import WEIGHTS


def _count(title: str, detector: graphrt.Detector, labelled: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
    """A code is found by one box at an IoU over 0.5. Every other box is a stray."""
    pictures = codes = hits = boxes = 0
    for pixels, truth in labelled:
        found = detector(pixels).xyxy
        overlaps = box_iou(torch.tensor(truth, dtype=torch.float32).reshape(-1, 4), torch.from_numpy(found))
        pictures, codes, boxes = pictures + 1, codes + len(overlaps), boxes + len(found)
        hits += int((overlaps > 0.5).any(dim=1).sum())
    print(f"{title}: {hits} of {codes} codes found and {boxes - hits} stray boxes, in {pictures} pictures")


def _compare_with_torch(photos: Iterable[np.ndarray]) -> None:
    model, ours, worst = Codes.from_folded(load_file(WEIGHTS)), graphrt.compile(graphrt.load("codes")), np.zeros(6)
    for pixels in photos:
        grey, canvas = Image.fromarray(pixels).convert("L"), Image.new("L", (384, 384), PAD_VALUE)
        canvas.paste(grey.resize([side * 384 // max(grey.size) for side in grey.size], Image.Resampling.BILINEAR))
        x = (np.asarray(canvas, np.float32)[None, None] - 128) / 64
        found = ours.run({"picture": x, "im_info": [[384, 384, 1]]})["found"]
        expected = model.detect(torch.from_numpy(x), conf=0.7, iou=0.2).numpy()
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-2, strict=True)
        worst = np.maximum(worst, np.abs(found - expected).max(axis=0, initial=0))
    print(f"The torch model has the same detections, within {worst[:4].max():.0e} pixels and {worst[4]:.0e} in score")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path(__file__).parents[2] / "shared")
    parser.add_argument("--without-codes", type=Path, metavar="FOLDER", help="of pictures that have no code")
    arguments = parser.parse_args()
    folder = arguments.shared / "pictures/codes"
    labelled = [
        (
            np.asarray(Image.open(folder / entry["file"]).convert("RGB")),
            np.array([code["box"] for code in entry["codes"]]),
        )
        for entry in json.loads((folder / "boxes.json").read_text())["pictures"]
    ]
    detectors = {
        "codes": graphrt.Detector("codes", threads=2, fallback=False),
        "wechat_qr_ssd": graphrt.Detector("wechat_qr_ssd", arguments.shared / "models", threads=2),
    }
    for name, detector in detectors.items():
        _count(f"{name}, real photos", detector, labelled)
        if arguments.without_codes:
            _count(f"{name}, no codes", detector, ((path, np.zeros(0)) for path in arguments.without_codes.iterdir()))
        scenes = (scene(np.random.default_rng([1, number]), 384, is_hard=True) for number in range(500))
        _count(f"{name}, composed", detector, ((pixels, codes[:, :4]) for pixels, codes in scenes))
    _compare_with_torch(pixels for pixels, _ in labelled)
    largest = max((pixels for pixels, _ in labelled), key=np.size)
    for name, seconds in interleaved(
        {name: partial(detect, largest) for name, detect in detectors.items()}, 15
    ).items():
        print(f"{name}: {1e3 * seconds:.1f} ms from a decoded {largest.shape[1]} x {largest.shape[0]} picture to boxes")


if __name__ == "__main__":
    main()

"""Whole trained detectors, from the input tensor to the detections."""

from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import graphrt
from bench.timing import interleaved, print_header, print_row
from published import read_published

_SSDS = ("wechat_qr_ssd", "yuface_ssd_v1")


def _run_opencv(net: Any, x: np.ndarray) -> np.ndarray:
    net.setInput(x)
    return net.forward()


def run(models: Path, rounds: int) -> None:
    print_header("model", "threads")
    for name in _SSDS:
        path, _, inputs, _ = read_published(models / name)
        for threads in (1, 2):
            cv2.setNumThreads(threads)
            ours = partial(graphrt.compile(graphrt.load(path), threads=threads, fallback=False).run, inputs)
            runners = {"graphrt": ours}
            for winograd in (True, False):
                net = cv2.dnn.readNet(str(path), str(path.with_suffix(".caffemodel")))
                net.enableWinograd(winograd)
                peer = runners["OpenCV" if winograd else "without Winograd"] = partial(
                    _run_opencv, net, *inputs.values()
                )
                padded = peer().reshape(-1, 7)
                np.testing.assert_allclose(*ours().values(), padded[padded[:, 2] > 0], atol=1e-3)
            print_row([name, threads], interleaved(runners, rounds))

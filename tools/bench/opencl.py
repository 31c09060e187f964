"""Whole detectors on one OpenCL device: graphrt's `opencl` backend against OpenCV's OpenCL target."""

import os
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import graphrt
from bench.networks import OPENCV, assert_agree
from bench.timing import interleaved, print_header, print_row
from graphrt_opencl.choice import choose_device, describe
from published import read_published


def _give_opencv(name: str) -> None:
    """Left alone, it takes only a GPU by Intel, and silently runs on its CPU target if there is none."""
    os.environ["OPENCV_OPENCL_DEVICE"] = f":ALL:{name.split(':')[0]}"
    os.environ["OPENCV_DNN_OPENCL_ALLOW_ALL_DEVICES"] = "1"
    if not cv2.ocl.haveOpenCL():
        raise SystemExit("OpenCV finds no OpenCL loader; install one, such as Debian's ocl-icd-libopencl1")
    if not cv2.ocl.useOpenCL() or cv2.ocl.Device.getDefault().name().strip() != name:
        raise SystemExit(f"OpenCV does not use the OpenCL device {name}; run this suite on its own")


def _in_opencv(path: Path, inputs: dict[str, np.ndarray]) -> Callable[[], Sequence[np.ndarray]]:
    net = cv2.dnn.readNet(str(path), str(path.with_suffix(".weights" if path.suffix == ".cfg" else ".caffemodel")))
    net.setPreferableBackend(cv2.dnn.DNN_BACKEND_OPENCV)
    net.setPreferableTarget(cv2.dnn.DNN_TARGET_OPENCL)
    outputs = net.getUnconnectedOutLayersNames()

    def run() -> Sequence[np.ndarray]:
        net.setInput(*inputs.values())
        return net.forward(outputs)

    run()
    if "OCV/OCL" not in net.dump():
        raise SystemExit(f"OpenCV did not put {path.name} on its OpenCL target")
    return run


def _compare(folder: Path, rounds: int) -> float:
    path, _, inputs, _ = read_published(folder)
    ours = partial(graphrt.compile(graphrt.load(path), "opencl", fallback=False).run, inputs)
    theirs = _in_opencv(path, inputs)
    assert_agree(path, ours().values(), theirs(), f"{folder.name} in OpenCV")
    return print_row([folder.name], interleaved({"graphrt": ours, "OpenCV": theirs}, rounds))


def run(models: Path, rounds: int) -> None:
    device = choose_device(None)
    _give_opencv(device.name.strip())
    print(f"\nOn {describe(device)}, with the transfers of inputs and outputs:")
    print_header("model")
    speeds = [_compare(models / name, rounds) for name in OPENCV]
    print(f"\nGeometric mean: {statistics.geometric_mean(speeds):.2f} x")

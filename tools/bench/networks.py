"""Whole detectors, from the input tensor to the outputs."""

import tempfile
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

import graphrt
from bench import network_peers
from bench.detectors import Inputs, onnx_detectors, with_card
from bench.timing import THREADS, Group, interleaved, print_header, print_means, print_row
from graphrt import ops

OPENCV = ("wechat_qr_ssd", "yuface_ssd_v1", "yolo_fastest_1_1")


def _write_vgg16(path: Path) -> Inputs:
    """Its thirteen convolutions at 300 x 300, with random weights that keep the signal's size."""
    rng, x = np.random.default_rng(0), graphrt.Input("x", [1, 3, 300, 300])
    for block, (filters, layers) in enumerate([(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)]):
        x = ops.MaxPool(kernel_shape=[2, 2], strides=[2, 2], ceil_mode=True)(x) if block else x
        for _ in range(layers):
            weights = rng.normal(0, (2 / 9 / x.shape[1]) ** 0.5, (filters, x.shape[1], 3, 3))
            x = ops.Relu()(ops.Conv(pads=[1] * 4)(x, weights, rng.normal(0, 0.1, filters)))
    graphrt.Graph({"y": x}).save(path)
    return {"x": rng.standard_normal((1, 3, 300, 300), np.float32)}


def _assert_same_rows(outputs: Iterable[np.ndarray], peer_outputs: Iterable[np.ndarray], what: str) -> None:
    """For the labels, boxes and scores of one picture's best rows. Rows of near-equal scores may change places."""
    ours, theirs = (np.column_stack([output[0] for output in each]) for each in (outputs, peer_outputs))
    is_alike = np.isclose(ours[:, None], theirs, 2e-3, 2e-3).all(axis=2)
    assert is_alike.any(axis=0).all() and is_alike.any(axis=1).all(), what


def assert_agree(path: Path, outputs: Collection[np.ndarray], peer_outputs: Iterable[np.ndarray], what: str) -> None:
    if any(output.dtype.kind == "i" for output in outputs):
        _assert_same_rows(outputs, peer_outputs, what)
        return
    for ours, theirs in zip(outputs, peer_outputs, strict=True):
        if path.suffix == ".prototxt":  # OpenCV pads its detections with zeros,
            theirs = theirs.reshape(-1, 7)[theirs.reshape(-1, 7)[:, 2] > 0]
        elif path.suffix == ".cfg":  # and zeroes low class scores.
            ours[:, 5:] *= ours[:, 5:] > 0.2
        np.testing.assert_allclose(ours, theirs, 2e-3, 2e-3, err_msg=what)


def _compare(name: str, path: Path, inputs: Inputs, threads: int, rounds: int) -> float:
    runners = {"graphrt": partial(graphrt.compile(graphrt.load(path), threads=threads).run, inputs)}
    peers = network_peers.onnx_peers if path.suffix == ".onnx" else network_peers.opencv_peers
    for peer, run in peers(path, inputs, threads).items():
        assert_agree(path, runners["graphrt"]().values(), run(), f"{name} in {peer}")
        runners[peer] = run
    return print_row([name, threads], interleaved(runners, rounds))


def _compare_all(networks: Sequence[tuple[str, Path, Inputs]], rounds: int) -> dict[int, list[float]]:
    print_header("model", "threads")
    speeds = {}
    for threads in THREADS:
        speeds[threads] = [_compare(name, path, inputs, threads, rounds) for name, path, inputs in networks]
    print_means(speeds)
    return speeds


def run(models: Path, rounds: int) -> list[Group]:
    with tempfile.TemporaryDirectory() as folder:
        onnx_speeds = _compare_all(list(onnx_detectors(models, Path(folder))), rounds)
        opencv_speeds = _compare_all([with_card(models, name) for name in OPENCV], rounds)
        print_header("model", "threads")
        path = Path(folder) / "vgg16.onnx"
        _compare("VGG-16's convolutions", path, _write_vgg16(path), 2, rounds)
    return [
        Group("Float ONNX", network_peers.ONNX_PEERS, onnx_speeds),
        Group("Caffe and Darknet", ("OpenCV",), opencv_speeds),
    ]

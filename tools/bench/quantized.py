"""Quantised detectors, beside the peers on the same file."""

import logging
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

import graphrt
from bench import network_peers
from bench.detectors import Inputs, published_onnx
from bench.timing import THREADS, Group, interleaved, print_header, print_means, print_row
from published import read_published

_PUBLISHED = ("st_yolo26_qdq", "st_yolo26_pose_qdq", "yunet_2023mar_qoperator")
_PER_CHANNEL_OPSET = 13
_NUDGED_SHARE = 1e-4


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, inputs: Inputs) -> None:
        self._batches = iter([inputs])

    def get_next(self) -> Inputs | None:
        return next(self._batches, None)


def _quantize(path: Path, inputs: Inputs, target: Path) -> None:
    """With a scale for each filter, and uint8 activations, which onnxruntime runs fastest on x86."""
    model = onnx.load_from_string(network_peers.at_its_best(path, inputs))
    onnx.save(onnx.version_converter.convert_version(model, _PER_CHANNEL_OPSET), target)
    logging.getLogger().setLevel(logging.ERROR)
    uint8 = quantization.QuantType.QUInt8
    quantization.quantize_static(target, target, _Calibration(inputs), per_channel=True, activation_type=uint8)


def workloads(models: Path, folder: Path) -> Iterator[tuple[str, Path, Inputs]]:
    for name in _PUBLISHED:
        yield published_onnx(models, name)
    path, _, inputs, _ = read_published(models / "yolox_nano")
    _quantize(path, inputs, folder / "yolox_nano_qdq.onnx")
    yield "yolox_nano_qdq", folder / "yolox_nano_qdq.onnx", inputs


def _as_written(path: Path, inputs: Inputs) -> list[np.ndarray]:
    """onnxruntime's outputs with its optimisations off, so that every node has the meaning that ONNX gives it."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"]).run(None, inputs)


def _error(outputs: list[np.ndarray], expected: list[np.ndarray]) -> float:
    """The RMS error of all outputs together, as a share of their standard deviation."""
    got, wanted = (np.concatenate([y.ravel() for y in arrays]) for arrays in (outputs, expected))
    return float(np.sqrt(np.mean((got - wanted) ** 2)) / wanted.std())


def _nudged(x: np.ndarray) -> np.ndarray:
    is_moved = np.random.default_rng(0).random(x.shape) < _NUDGED_SHARE
    return (x + is_moved * np.ptp(x) / 255).astype(x.dtype)


def _compare(name: str, path: Path, inputs: Inputs, threads: int, rounds: int) -> float:
    model = graphrt.compile(graphrt.load(path), threads=threads, fallback=False)
    peers = network_peers.onnx_peers(path, inputs, threads)
    # One rounding grows through a network, so no two runtimes agree closely. graphrt may be as far from the reference
    # as it is from itself, when a few of the input's values move by a level.
    expected = _as_written(path, inputs)
    errors = {peer: _error(list(run()), expected) for peer, run in peers.items()}
    ours = _error(list(model.run(inputs).values()), expected)
    noise = _error(_as_written(path, {key: _nudged(x) for key, x in inputs.items()}), expected)
    if ours > 1.5 * noise + 0.02:
        raise AssertionError(f"{name}: graphrt's error is {ours:.1%}, and rounding explains {noise:.1%}")
    shown = ", ".join(
        f"{runtime} {error:.1%}" for runtime, error in {"graphrt": ours, **errors, "nudged": noise}.items()
    )
    return print_row([name, threads, shown], interleaved({"graphrt": partial(model.run, inputs), **peers}, rounds))


def run(models: Path, rounds: int) -> list[Group]:
    print_header("model", "threads", "error")
    speeds = {}
    with tempfile.TemporaryDirectory() as folder:
        files = list(workloads(models, Path(folder)))
        for threads in THREADS:
            speeds[threads] = [_compare(name, path, inputs, threads, rounds) for name, path, inputs in files]
    print_means(speeds)
    return [Group("Quantised ONNX", network_peers.ONNX_PEERS, speeds)]

"""The published TFLite detectors, beside LiteRT with XNNPACK and OpenVINO on the same file."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import openvino
from ai_edge_litert.interpreter import Interpreter

import graphrt
from bench.network_peers import Peers
from bench.timing import THREADS, Group, interleaved, print_header, print_means, print_row

Tensors = dict[str, np.ndarray]


def _litert(path: Path, inputs: Tensors, threads: int) -> Callable[[], Sequence[np.ndarray]]:
    interpreter = Interpreter(str(path), num_threads=threads)
    interpreter.allocate_tensors()
    feeds = [(detail["index"], inputs[detail["name"]]) for detail in interpreter.get_input_details()]
    outputs = [detail["index"] for detail in interpreter.get_output_details()]

    def run() -> Sequence[np.ndarray]:
        for index, array in feeds:
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return run


def peers_for(path: Path, inputs: Tensors, threads: int) -> Peers:
    """Without OpenVINO where it cannot read the file."""
    peers = {"LiteRT": _litert(path, inputs, threads)}
    core = openvino.Core()
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    try:
        request = core.compile_model(str(path), "CPU", settings).create_infer_request()
    except Exception:  # Its readers raise several kinds, which share no base.
        return peers
    arrays = list(inputs.values())
    return peers | {"OpenVINO": lambda: request.infer(arrays, share_inputs=True, share_outputs=True).to_tuple()}


def _rms(difference: np.ndarray) -> float:
    return float(np.sqrt(np.mean(difference**2)))


def _check(name: str, outputs: Tensors, reference: Tensors, ranks_rows: bool) -> None:
    """Near-equal rows swap in a file that ranks them, so there only the scores are compared; the tests match rows."""
    for key, got in outputs.items():
        got = got.astype(np.float64)
        wanted = reference[f"output/{key}"].astype(np.float64)
        if ranks_rows:
            is_scores = wanted.ndim == 2 and np.any(wanted % 1)
            agrees = not is_scores or np.allclose(got, wanted, atol=0.05)
        elif f"second/{key}" in reference:
            agrees = _rms(got - wanted) <= 1.5 * _rms(reference[f"second/{key}"] - wanted) + 0.02 * wanted.std()
        else:
            agrees = np.allclose(got, wanted, 0.002, 0.002 * np.abs(wanted).mean())
        if not agrees:
            raise AssertionError(f"{name}: the output {key!r} differs from the reference")


def tensors_of(path: Path) -> tuple[Tensors, Tensors]:
    """The inputs, and all of the reference."""
    reference = dict(np.load(path.parent / "reference.npz"))
    return {key.removeprefix("input/"): x for key, x in reference.items() if key.startswith("input/")}, reference


def _compare(path: Path, threads: int, rounds: int) -> float:
    inputs, reference = tensors_of(path)
    model = graphrt.compile(graphrt.load(path), threads=threads, fallback=False)
    ranks_rows = any(node.op.op_name in ("DetectionPostProcess", "TopK") for node in model.graph.nodes)
    _check(path.parent.name, model.run(inputs), reference, ranks_rows)
    runners = {"graphrt": partial(model.run, inputs), **peers_for(path, inputs, threads)}
    return print_row([path.parent.name, threads], interleaved(runners, rounds))


def _is_integer(path: Path) -> bool:
    return any(key.startswith("second/") for key in np.load(path.parent / "reference.npz"))


def _compare_all(title: str, paths: Sequence[Path], rounds: int) -> Group:
    print_header("model", "threads")
    speeds = {threads: [_compare(path, threads, rounds) for path in paths] for threads in THREADS}
    print_means(speeds)
    return Group(title, ("LiteRT", "OpenVINO"), speeds)


def run(models: Path, rounds: int) -> list[Group]:
    paths = sorted((models.parent / "published").glob("*/*.tflite"))
    return [
        _compare_all("Integer TFLite", [path for path in paths if _is_integer(path)], rounds),
        _compare_all("Float TFLite", [path for path in paths if not _is_integer(path)], rounds),
    ]

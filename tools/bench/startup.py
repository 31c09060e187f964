"""Whole processes that load a model, run it once and save the result: their time and peak memory."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from bench.detectors import Inputs, with_card, write_export

_SCRIPTS = {
    "graphrt, a script": """import graphrt
outputs = graphrt.compile(graphrt.load(model)).run(inputs).values()""",
    "onnxruntime": """import onnxruntime
session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
outputs = session.run(None, inputs)""",
    "OpenVINO": """import openvino
outputs = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(inputs).to_tuple()""",
}
_FRAME = """import sys, numpy
model, inputs = sys.argv[1], dict(numpy.load(sys.argv[2]))
{}
numpy.savez(sys.argv[3], *outputs)"""
# A child's peak counts that of the process that started it, so a small one does the starting.
_MEASURE = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3)"""


def measure(arguments: list[object], cache: str | None = None) -> list[float]:
    """Of Python with these arguments: seconds, seconds of all cores together, and its largest process's megabytes."""
    time.sleep(0.05)
    command = [sys.executable, "-Sc", _MEASURE, sys.executable, *map(str, arguments)]
    # An installed package has its bytecode, as the peers do; an editable one must be allowed to write it.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | ({"GRAPHRT_CACHE": cache} if cache else {})
    return list(map(float, subprocess.check_output(command, env=environment).split()))


def _medians(path: Path, inputs: Inputs, rounds: int) -> dict[str, list[float]]:
    with tempfile.TemporaryDirectory() as folder:
        given = Path(folder) / "in.npz"
        saved = Path(folder) / "out.npz"
        np.savez(given, **inputs)
        commands = {"graphrt run": ["-m", "graphrt", "run", path, given, "--output", saved]}
        commands |= {name: ["-c", _FRAME.format(script), path, given, saved] for name, script in _SCRIPTS.items()}
        results = {"graphrt run, empty cache": [measure(commands["graphrt run"], folder)]}
        for _ in range(max(1, rounds // 3)):
            for name, arguments in commands.items():
                results.setdefault(name, []).append(measure(arguments, folder))
    return {name: list(map(statistics.median, zip(*runs))) for name, runs in results.items()}


def run(models: Path, rounds: int) -> None:
    print("\n| model | process | seconds | over onnxruntime's | CPU seconds | peak memory, MB |")
    print("| --- | --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        picture = np.random.default_rng(0).random((1, 3, 640, 640), np.float32)
        export = "yolo11n", write_export(models, "yolo11n", Path(folder)), {"images": picture}
        for model, path, inputs in (export, with_card(models, "yolox_nano"), with_card(models, "ultraface_rfb_320")):
            medians = _medians(path, inputs, rounds)
            for name, (seconds, cpu_seconds, megabytes) in medians.items():
                ratio = seconds / medians["onnxruntime"][0]
                print(f"| {model} | {name} | {seconds:.2f} | {ratio:.2f} x | {cpu_seconds:.2f} | {megabytes:.0f} |")

"""Whole processes that load a model, run it once and save the result: their time and peak memory."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from published import read_published

_SCRIPTS = {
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
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3)"""


def measure(arguments: list[object], cache: str | None = None) -> list[float]:
    """The seconds and megabytes of Python with these arguments."""
    time.sleep(0.05)
    command = [sys.executable, "-Sc", _MEASURE, sys.executable, *map(str, arguments)]
    # An installed package has its bytecode, as the peers do; an editable one must be allowed to write it.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | ({"GRAPHRT_CACHE": cache} if cache else {})
    return list(map(float, subprocess.check_output(command, env=environment).split()))


def run(models: Path, rounds: int) -> None:
    path, _, inputs, _ = read_published(models / "yolox_nano")
    with tempfile.TemporaryDirectory() as folder:
        given, saved = Path(folder) / "in.npz", Path(folder) / "out.npz"
        np.savez(given, **inputs)
        commands = {"graphrt": ["-m", "graphrt", "run", path, given, "--output", saved]}
        commands |= {name: ["-c", _FRAME.format(script), path, given, saved] for name, script in _SCRIPTS.items()}
        results = {"graphrt, empty cache": [measure(commands["graphrt"], folder)]}
        for _ in range(max(1, rounds // 3)):
            for name, arguments in commands.items():
                results.setdefault(name, []).append(measure(arguments, folder))
    print("\n| yolox_nano | seconds | peak memory, MB |\n| --- | --- | --- |")
    for name, runs in results.items():
        seconds, megabytes = map(statistics.median, zip(*runs))
        print(f"| {name} | {seconds:.2f} | {megabytes:.0f} |")

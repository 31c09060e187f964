"""Shows that two cores give at least 1.8 times one core's throughput: for a folder, for `batch` and for tiles.

    python tools/check_throughput.py [MODEL] [--weights PATH] [--seconds 2] [--rounds 5]

Run it on a quiet Linux machine. Each figure is the best of the rounds, from processes that are held to their cores.
The folder's time is that of the command, less that of the same command for one picture. The line "two processes" is
the machine's own limit: it is well under 2 where the two cores are threads of one.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import graphrt
from graphrt.detect.pictures import read_picture

LEAST_RATIO = 1.8
SCENE = read_picture("sample:qr_scene.png")
HUGE_HEIGHT = 3300
HUGE_WIDTH = 5000


def small_picture() -> bytes:
    file = io.BytesIO()
    Image.fromarray(SCENE).save(file, "JPEG", quality=90)
    return file.getvalue()


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def pictures_per_second(task: str, model: str, weights: str | None, seconds: float) -> float:
    """In this process, on the cores that it has."""
    detector = graphrt.Detector(model, weights, tile=640 if task == "tiles" else None)
    if task == "tiles":
        padding = ((0, HUGE_HEIGHT - SCENE.shape[0]), (0, HUGE_WIDTH - SCENE.shape[1]), (0, 0))
        pictures: list[bytes | np.ndarray] = [np.pad(SCENE, padding, "wrap")]
    else:
        pictures = [small_picture()] * 64
    detector.batch(pictures)
    count = 0
    start = time.perf_counter()
    while time.perf_counter() - start < seconds:
        count += len(detector.batch(pictures))
    return count / (time.perf_counter() - start)


def started(cores: Sequence[int], *arguments: object) -> subprocess.Popen[bytes]:
    command = ["taskset", "--cpu-list", ",".join(map(str, cores)), sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


def output_of(process: subprocess.Popen[bytes]) -> bytes:
    output, _ = process.communicate()
    if process.returncode:
        sys.exit(f"{process.args!r} failed")
    return output


class Check:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self._model = [options.model, *(["--weights", options.weights] if options.weights else [])]
        self._seconds = options.seconds
        self._folder = folder
        one_core = [min(os.sched_getaffinity(0))]
        self._count = max(16, round(options.seconds * self.in_python("batch", one_core)))
        picture = small_picture()
        for number in range(self._count):
            (folder / f"{number}.jpg").write_bytes(picture)

    def _child(self, task: str, cores: Sequence[int]) -> subprocess.Popen[bytes]:
        return started(cores, __file__, *self._model, "--seconds", self._seconds, "--child", task)

    def in_python(self, task: str, cores: Sequence[int]) -> float:
        return float(output_of(self._child(task, cores)))

    def in_processes(self, cores: Sequence[int]) -> float:
        children = [self._child("batch", [core]) for core in cores]
        return sum(float(output_of(child)) for child in children)

    def for_folder(self, cores: Sequence[int]) -> float:
        def run(source: Path) -> None:
            output_of(started(cores, "-m", "graphrt", "run", *self._model, source, "--format", "jsonl"))

        start_up = min(seconds_of(partial(run, self._folder / "0.jpg")) for _ in range(2))
        return (self._count - 1) / (seconds_of(partial(run, self._folder)) - start_up)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", nargs="?", default="codes")
    parser.add_argument("--weights")
    parser.add_argument("--seconds", type=float, default=2, help="about how long one measurement takes")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=["folder", "batch", "tiles"])
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(pictures_per_second(options.child, options.model, options.weights, options.seconds))
        return
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        sys.exit("this needs two cores")

    with tempfile.TemporaryDirectory() as folder:
        check = Check(options, Path(folder))
        tasks: dict[str, Callable[[Sequence[int]], float]] = {
            "folder": check.for_folder,
            "batch": partial(check.in_python, "batch"),
            "tiles": partial(check.in_python, "tiles"),
            "two processes": check.in_processes,
        }
        print(f"{'pictures a second':<18}{'one core':>10}{'two cores':>11}{'ratio':>7}")
        too_slow = []
        for name in [options.only] if options.only else tasks:
            rounds = [(tasks[name](cores[:1]), tasks[name](cores)) for _ in range(options.rounds)]
            one, two = np.max(rounds, axis=0)
            print(f"{name:<18}{one:>10.2f}{two:>11.2f}{two / one:>7.2f}", flush=True)
            if two < LEAST_RATIO * one and name != "two processes":
                too_slow.append(name)
    if too_slow:
        sys.exit(f"under {LEAST_RATIO}: {', '.join(too_slow)}")


if __name__ == "__main__":
    main()

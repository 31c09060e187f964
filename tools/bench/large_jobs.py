"""How a job's time and memory grow from its usual size to ten times that.

Each job runs on one thread in a process of its own. Its CPU seconds leave out the start of that process and the loading
of the model. Its peak memory is that of the whole process, as Linux reports it.
"""

import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

import graphrt
from graphrt.detect.pictures import read_picture
from graphrt.detect.tracking import Trackers
from graphrt.detect.video import Playback, writing_video

_SCENE = "sample:qr_scene.png"
_FRAMES = 50
_PICTURES = 20
_TRACKED_FRAMES = 50


class _Files(NamedTuple):
    video: Path
    pictures: Path
    segmenter: Path

    @classmethod
    def of_size(cls, folder: Path, times: int, models: Path) -> "_Files":
        return cls(folder / f"{times}.mp4", folder / f"{times}", models.parent / "exports/segment/model.onnx")

    def write(self, times: int) -> None:
        scene = read_picture(_SCENE)
        rate = Fraction(25)
        with writing_video(self.video) as writer:
            for number in range(times * _FRAMES):
                writer.write(np.roll(scene, number, axis=1), Playback(float(number / rate), rate))
        self.pictures.mkdir()
        for number in range(times * _PICTURES):
            Image.fromarray(np.roll(scene, number, axis=1)).save(self.pictures / f"{number}.jpg")


_Work = Callable[[], int]
"""It gives the job's size, counted from its results."""


def _codes(tile: int | None = None) -> graphrt.Detector:
    detector = graphrt.Detector("codes", tile=tile, threads=1)
    detector(_SCENE)
    return detector


def _count(results: Iterable[graphrt.Detections]) -> int:
    return sum(1 for _ in results)


def _video(files: _Files, times: int) -> _Work:
    detector = _codes()
    return lambda: _count(detector.stream(files.video))


def _pipe(files: _Files, times: int) -> _Work:
    detector = _codes()
    pipe = files.video.with_name(f"pipe{os.getpid()}")
    os.mkfifo(pipe)

    def send() -> None:
        with pipe.open("wb") as target:
            for path in files.pictures.iterdir():
                with path.open("rb") as picture:
                    shutil.copyfileobj(picture, target)

    threading.Thread(target=send).start()
    return lambda: _count(detector.stream(pipe))


def _batch(files: _Files, times: int) -> _Work:
    detector = _codes()
    return lambda: len(detector.batch(files.pictures.iterdir()))


def _tiles(files: _Files, times: int) -> _Work:
    detector = _codes(tile=640)
    scene = read_picture(_SCENE)
    height, width = (round(side * times**0.5) for side in (2000, 3000))
    pixels = np.pad(scene, [(0, height - scene.shape[0]), (0, width - scene.shape[1]), (0, 0)], "wrap")

    def work() -> int:
        found = detector(pixels, conf=0.001)
        return round(found.width * found.height / 1e6)

    return work


def _masks(files: _Files, times: int) -> _Work:
    detector = graphrt.Detector(files.segmenter, conf=0.001, iou=0.95, max_det=30 * times, threads=1)
    pixels = np.asarray(Image.fromarray(read_picture(_SCENE)).resize((1920, 1080)))
    detector(pixels)[:1].plot()

    def work() -> int:
        found = detector(pixels)
        found.plot()
        return len(found)

    return work


def _tracking(files: _Files, times: int) -> _Work:
    """The tracker alone, on a grid of boxes that drifts. An object whose id changed would count twice."""
    trackers = Trackers()
    cells = np.array(list(itertools.islice(itertools.product(range(20), range(40)), 50 * times)))
    boxes = np.hstack([cells * 90, cells * 90 + 40])

    def work() -> int:
        ids = [trackers.ids(0, boxes + 3 * step, [0] * len(boxes), 2160, 3840) for step in range(_TRACKED_FRAMES)]
        return len(np.unique(ids))

    return work


def _quantizing(files: _Files, times: int) -> _Work:
    def work() -> int:
        result = graphrt.quantize("codes", files.pictures, files.video.with_name("small.yaml"), threads=1)
        return result.calibrated_on + result.checked_on

    return work


_JOBS: dict[str, tuple[str, Callable[[_Files, int], _Work]]] = {
    "a video file": ("frames", _video),
    "JPEG files on a pipe": ("pictures", _pipe),
    "`batch`": ("pictures", _batch),
    "tiles, at a `conf` of 0.001": ("megapixels", _tiles),
    "masks drawn on 1920 x 1080": ("objects", _masks),
    f"tracking through {_TRACKED_FRAMES} frames": ("objects", _tracking),
    "`quantize`": ("pictures", _quantizing),
}


class _Cost(NamedTuple):
    size: float
    seconds: float
    megabytes: float


def _cost_here(name: str, folder: Path, times: int, models: Path) -> _Cost:
    _, make = _JOBS[name]
    work = make(_Files.of_size(folder, times, models), times)
    start = time.process_time()
    size = work()
    seconds = time.process_time() - start
    # `getrusage` would count the peak of the process that started this one.
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return _Cost(size, seconds, int(kilobytes) / 1e3)


def _cost_in_a_process(name: str, folder: Path, times: int, models: Path) -> _Cost:
    command = [sys.executable, "-m", "bench.large_jobs", name, str(folder), str(times), str(models)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # Its idle threads spin.
    output = subprocess.check_output(command, cwd=Path(__file__).parents[1], env=environment)
    return _Cost(*map(float, output.split()))


def run(models: Path, rounds: int) -> None:
    """It takes one round, as CPU seconds vary little."""
    print("\n| job | size | CPU seconds | growth | peak memory, MB |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for times in (1, 10):
            _Files.of_size(folder, times, models).write(times)
        for name, (unit, _) in _JOBS.items():
            # The first process fills the cache of kernels.
            _, usual, large = (_cost_in_a_process(name, folder, times, models) for times in (1, 1, 10))
            cells = [
                name,
                f"{usual.size:g} and {large.size:g} {unit}",
                f"{usual.seconds:.2f} and {large.seconds:.2f}",
                f"{large.seconds / usual.seconds:.1f} x",
                f"{usual.megabytes:.0f} and {large.megabytes:.0f}",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    job, folder_name, multiple, models_name = sys.argv[1:]
    print(*_cost_here(job, Path(folder_name), int(multiple), Path(models_name)))

"""A small real job for each extra. check_install.py runs it without the extra, and then with it.

Every job looks for the three codes of the sample picture. The files that it reads are made by this process, which has
the `test` extra.
"""

import json
import os
import socket
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import pillow_heif
from PIL import Image

_SAMPLE = Path(__file__).resolve().parents[1] / "models/graphrt_models/pictures/qr_scene.png"
# As x, y, width and height. They are those that WeChat's detector finds in OpenCV.
_BOXES = [[38.4, 37.9, 102.8, 99.8], [469.8, 271.0, 100.2, 99.2], [75.5, 302.7, 59.8, 62.2]]
CODES = ["qr_code"] * len(_BOXES)
_FRAMES = 3

_CLUSTER = """
import sys, distributed
local = {"dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0", "host": "127.0.0.1", "protocol": "tcp"}
scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
with distributed.LocalCluster(
    n_workers=1, processes=False, scheduler_port=int(sys.argv[1]), scheduler_kwargs=scheduler, **local
):
    print("ready", flush=True)
    sys.stdin.read()
"""

_TO_SUPERVISION = """
import graphrt
(found,) = graphrt.Detector("codes").stream("sample:qr_scene.png")
theirs = found.to_supervision()
print(type(theirs).__module__.partition(".")[0], *theirs.with_nms()["class_name"])
"""


class JobError(Exception):
    """A command failed, or its result was wrong."""


@dataclass(frozen=True)
class Installation:
    """A Python that has graphrt, and an empty folder to work in."""

    python: Path
    folder: Path

    @property
    def _process_options(self) -> dict[str, Any]:
        return {"cwd": self.folder, "env": os.environ | {"PYTHONPATH": ""}, "text": True}

    def run(self, *command: str | Path) -> subprocess.CompletedProcess[str]:
        process = subprocess.run(command, capture_output=True, **self._process_options)
        if process.returncode:
            words = " ".join(map(str, command))
            raise JobError(f"{words} gave status {process.returncode} and:\n{process.stdout}{process.stderr}")
        return process

    def start(self, *arguments: str) -> subprocess.Popen[str]:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        return subprocess.Popen([self.python, *arguments], **pipes, **self._process_options)

    def graphrt(self, *arguments: str) -> str:
        return self.run(self.python, "-m", "graphrt", *arguments).stdout

    def detect(self, *arguments: str, key: str = "label") -> list[list[Any]]:
        """For each picture, this key of each detection."""
        lines = self.graphrt("run", "codes", *arguments, "--format", "jsonl").splitlines()
        return [[found[key] for found in json.loads(line)["detections"]] for line in lines]


def expect(result: object, right: object) -> None:
    if result != right:
        raise JobError(f"the result is {result!r}, expected {right!r}")


def _video(installation: Installation) -> None:
    with av.open(installation.folder / "clip.mp4", "w") as clip:
        stream = clip.add_stream("mpeg4", rate=25, width=600, height=400, bit_rate=20_000_000)
        for _ in range(_FRAMES):
            clip.mux(stream.encode(av.VideoFrame.from_image(Image.open(_SAMPLE))))
        clip.mux(stream.encode())
    expect(installation.detect("clip.mp4", "--draw", "drawn"), [CODES] * _FRAMES)
    with av.open(installation.folder / "drawn/clip.mp4") as drawn:
        expect(len(list(drawn.decode(video=0))), _FRAMES)


def _heic(installation: Installation) -> None:
    pillow_heif.from_pillow(Image.open(_SAMPLE)).save(installation.folder / "scene.heic")
    expect(installation.detect("scene.heic"), [CODES])


def _eval(installation: Installation) -> None:
    annotations = [
        {"id": number, "image_id": 1, "category_id": 7, "bbox": box, "area": box[2] * box[3], "iscrowd": 0}
        for number, box in enumerate(_BOXES, start=1)
    ]
    truth = {
        "images": [{"id": 1, "file_name": _SAMPLE.name, "width": 600, "height": 400}],
        "categories": [{"id": 7, "name": "qr_code"}],
        "annotations": annotations,
    }
    (installation.folder / "truth.json").write_text(json.dumps(truth))
    figures = json.loads(installation.graphrt("eval", "codes", "truth.json", str(_SAMPLE.parent), "--json"))
    expect(round(figures["AP50"], 3), 1)


def _cluster(installation: Installation) -> None:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    with installation.start(
        "-c", _CLUSTER, str(port)
    ) as cluster:  # Leaving this block closes its stdin, which ends it.
        cluster.stdout.readline()
        expect(installation.detect("sample:qr_scene.png", "--cluster", f"tcp://127.0.0.1:{port}"), [CODES])


def _on_backend(name: str) -> Callable[[Installation], None]:
    def job(installation: Installation) -> None:
        expect(installation.detect("sample:qr_scene.png", "--backend", name), [CODES])
        steps = json.loads(installation.graphrt("inspect", "codes", "--backend", name, "--json"))["steps"]
        expect(steps[0]["backend"], name)

    return job


def _supervision(installation: Installation) -> None:
    printed = installation.run(installation.python, "-c", _TO_SUPERVISION).stdout
    expect(printed.split(), ["supervision", *CODES])


def _track(installation: Installation) -> None:
    """On a folder of pictures, which needs no other extra."""
    frames = installation.folder / "frames"
    frames.mkdir(exist_ok=True)
    for number in range(_FRAMES):
        Image.open(_SAMPLE).rotate(0, translate=(2 * number, 0)).save(frames / f"{number}.bmp")
    ids = installation.detect("frames", "--track", key="tracker_id")
    expect([sorted(of_frame) for of_frame in ids], [[1, 2, 3]] * _FRAMES)


JOBS: dict[str, Callable[[Installation], None]] = {
    "video": _video,
    "heic": _heic,
    "eval": _eval,
    "cluster": _cluster,
    "onnxruntime": _on_backend("onnxruntime"),
    "opencl": _on_backend("opencl"),
    "supervision": _supervision,
    "track": _track,
}

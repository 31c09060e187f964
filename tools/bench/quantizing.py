"""What `graphrt quantize` writes, beside the peers on the float file."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import graphrt
from bench import network_peers
from bench.detectors import Inputs, with_card
from bench.timing import THREADS, Group, interleaved, print_header, print_means, print_row

_DETECTORS = ("yolox_nano", "picodet_xs_320")
_LARGEST_ERROR = 0.15
"""Of each output, as a share of its standard deviation. `tools/check_quantize.py` measures what that costs in AP."""


def _compare(name: str, float_file: Path, small_file: Path, inputs: Inputs, threads: int, rounds: int) -> float:
    """Both compute the float file's outputs in full, with no head after them."""
    outputs = list(graphrt.load(float_file).outputs)
    model = graphrt.compile(graphrt.load(small_file, outputs=outputs), threads=threads, fallback=False)
    peers = network_peers.onnx_peers(float_file, inputs, threads)
    for peer, run in peers.items():
        for ours, theirs in zip(model.run(inputs).values(), run(), strict=True):
            error = np.sqrt(np.mean((ours - theirs) ** 2)) / theirs.std()
            if not error <= _LARGEST_ERROR:
                raise AssertionError(f"{name}: an output is {error:.0%} from {peer}'s")
    return print_row([name, threads], interleaved({"graphrt": partial(model.run, inputs), **peers}, rounds))


def run(models: Path, rounds: int) -> list[Group]:
    print_header("model", "threads")
    speeds: dict[int, list[float]] = {threads: [] for threads in THREADS}
    with tempfile.TemporaryDirectory() as folder:
        small_files = {name: Path(folder) / f"{name}.yaml" for name in _DETECTORS}
        for name, path in small_files.items():
            graphrt.quantize(name, models.parent / "pictures/coco/photos", path, weights=models / name)
        for threads in THREADS:
            for name, small_file in small_files.items():
                _, float_file, inputs = with_card(models, name)
                speeds[threads].append(_compare(name, float_file, small_file, inputs, threads, rounds))
    print_means(speeds)
    return [Group("Quantised by graphrt, the peers in float", network_peers.ONNX_PEERS, speeds)]

"""What is being quantised. A detector and a bare graph differ in their samples, their files and their check."""

import os
import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Generic

from graphrt.errors import FileError, InputError
from graphrt.graph import Graph
from graphrt.quantizing.preparing import Prepared
from graphrt.quantizing.samples import Inputs, Sample, Samples

HELD_BACK_EVERY = 4
_FEWEST_SAMPLES = 4
_TIMED_SECONDS = 0.5
_FEWEST_TIMED_RUNS = 3


class Subject(ABC, Generic[Sample]):
    prepared: Prepared
    samples: Samples[Sample]
    size: int
    """The bytes of the float model's files."""

    def __init__(self, threads: int | None) -> None:
        self.threads = threads
        self.held_back: list[Sample] = []

    def calibration_inputs(self) -> Iterator[Inputs]:
        """Goes through the samples, and holds some back for the check."""
        count = 0
        for sample in self.samples:
            count += 1
            if not self._holds_back(sample):
                yield self.inputs(sample)
        if count < _FEWEST_SAMPLES:
            raise InputError(
                f"too few {self.samples.noun}: got {count}, but calibrating and checking need at least "
                f"{_FEWEST_SAMPLES} different ones, and 30 or more are better"
            )

    def milliseconds(self, written: Any) -> tuple[float, float]:
        """Of a run of the float model, and of one that `open` gave. They take turns, to meet the same load."""
        runs = self._runs(written)
        times: tuple[list[float], list[float]] = ([], [])
        while len(times[0]) <= _FEWEST_TIMED_RUNS or sum(times[0]) < _TIMED_SECONDS:
            for run, seconds in zip(runs, times):
                start = time.perf_counter()
                run(self.held_back[0])
                seconds.append(time.perf_counter() - start)
        return 1e3 * statistics.median(times[0][1:]), 1e3 * statistics.median(times[1][1:])

    @abstractmethod
    def inputs(self, sample: Sample) -> Inputs:
        """What the graph takes for it."""

    @abstractmethod
    def write(self, graph: Graph, path: Path) -> None:
        """`graph` is made from the prepared one."""

    @abstractmethod
    def open(self, path: Path) -> Any:
        """What was written, ready to run."""

    @abstractmethod
    def agreement(self, written: Any) -> float:
        """With the float model, on what was held back."""

    @abstractmethod
    def _holds_back(self, sample: Sample) -> bool:
        """Whether it keeps this one for the check."""

    @abstractmethod
    def _runs(self, written: Any) -> Sequence[Callable[[Sample], object]]:
        """How the float model and the written one are run."""


def size_of(paths: Sequence[Path]) -> int:
    return sum(path.stat().st_size for path in {path.resolve() for path in paths} if path.is_file())


def check_writable(path: Path) -> None:
    """So that a wrong name is told before the long work, and not after it."""
    folder = next(folder for folder in path.absolute().parents if os.path.exists(folder))
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise FileError(f"cannot write it, as {folder} is no folder that can be written to", str(path))

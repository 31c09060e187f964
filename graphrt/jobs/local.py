"""Runs a job's frames in this process."""

from collections.abc import Iterable, Iterator

from graphrt.detect.sources import Failure, Frame
from graphrt.jobs.work import Result, Work


class LocalRunner:
    decodes_here = True

    def __init__(self, work: Work) -> None:
        self._work = work

    def map(self, frames: Iterable[Frame | Failure]) -> Iterator[Result | Failure]:
        return (self._work.process(frame) for frame in frames)

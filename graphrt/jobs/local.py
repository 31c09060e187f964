"""Runs a job's frames in this process."""

import itertools
from collections.abc import Iterable, Iterator

from graphrt.detect.sources import Failure, Frame
from graphrt.jobs.work import Result, Work


class LocalRunner:
    """Picture files run side by side, one on each core. Other frames run in turn, each as soon as it is there."""

    def __init__(self, work: Work) -> None:
        self._work = work
        # Where each core decodes its own pictures, the job need only read their files.
        self.decodes_here = not work.detector._cores.are_shared

    def map(self, frames: Iterable[Frame | Failure]) -> Iterator[Result | Failure]:
        for are_pictures, run_of_frames in itertools.groupby(frames, _is_picture_file):
            each = self._work.detector._cores.map_pictures if are_pictures else map
            yield from each(self._work.process, run_of_frames)


def _is_picture_file(frame: Frame | Failure) -> bool:
    return not (frame.source.is_video or frame.source.is_live)

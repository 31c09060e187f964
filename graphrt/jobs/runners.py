"""Runners for frames whose order in time matters."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from graphrt.detect.sources import Failure, Frame
from graphrt.detect.tracking import Trackers
from graphrt.jobs.work import Result, Runner, Work


class PromptRunner:
    """For live sources. It gives each result before it asks for the next frame, which may be long in coming."""

    decodes_here = True

    def __init__(self, work: Work) -> None:
        self._work = work

    def map(self, frames: Iterable[Frame | Failure]) -> Iterator[Result | Failure]:
        return map(self._work.process, frames)


class TrackingRunner:
    """Adds ids to another runner's results, in this process and in order. Only then can they be drawn."""

    def __init__(self, runner: Runner, work: Work) -> None:
        self._runner = runner
        self._work = work
        self._trackers = Trackers()
        self.decodes_here = runner.decodes_here

    def map(self, frames: Iterable[Frame | Failure]) -> Iterator[Result | Failure]:
        for result in self._runner.map(frames):
            yield result if isinstance(result, Failure) else self._tracked(result)

    def _tracked(self, result: Result) -> Result:
        record = result.record
        boxes = np.array([found["box"] for found in record["detections"]])
        class_ids = [found["class_id"] for found in record["detections"]]
        ids = self._trackers.ids(result.source.sequence, boxes, class_ids, record["width"], record["height"])
        for found, tracker_id in zip(record["detections"], ids.tolist()):
            found["tracker_id"] = tracker_id
        if result.to_draw is None:
            return result
        pixels, detections = result.to_draw
        return self._work.with_drawing(result, pixels, replace(detections, tracker_id=ids))

"""A detector as the subject: it is calibrated on pictures, and checked by its detections."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from graphrt.arithmetic import divide_round_up
from graphrt.detect.description import Description
from graphrt.detect.detections import Detections
from graphrt.detect.detector import Detector
from graphrt.detect.labels import as_labels
from graphrt.detect.saving import write_detector
from graphrt.detect.yaml_description import describe
from graphrt.errors import InputError
from graphrt.formats import zoo
from graphrt.formats.files import as_path, noting_reads
from graphrt.formats.fitting import as_size
from graphrt.formats.saving import check_graph_file_target
from graphrt.formats.unsupported import is_missing
from graphrt.formats.yaml_reader import GraphFile
from graphrt.graph import Graph
from graphrt.passes.cut import cut
from graphrt.quantizing.agreement import ENOUGH_DETECTIONS, count_likeness, likenesses
from graphrt.quantizing.preparing import Prepared, prepare
from graphrt.quantizing.samples import Inputs, Pictures
from graphrt.quantizing.subject import HELD_BACK_EVERY, Subject, size_of
from graphrt.tensor import Array

log = logging.getLogger("graphrt")

_LONGEST_HELD_SIDE = 1280


class DetectorSubject(Subject[Array]):
    def __init__(
        self,
        model: str | PathLike[str],
        entries: Sequence[Any],
        output: Path,
        *,
        weights: str | PathLike[str] | None,
        values: Mapping[str, object],
        labels: str | PathLike[str] | Sequence[str] | None,
        imgsz: int | Sequence[int] | None,
        threads: int | None,
    ) -> None:
        super().__init__(threads)
        # It comes first, as it words all that can be wrong with a detector.
        self._float = Detector(model, weights, parameters=values, labels=labels, imgsz=imgsz, threads=threads)
        weights_path = None if weights is None else as_path(weights, "weights")
        self._file = GraphFile(zoo.locate(model), weights_path, as_size(imgsz), for_pictures=True)
        self.size = size_of(self._file.sources)
        with noting_reads() as label_files:
            description = describe(self._file, as_labels(labels), has_backbone=False)
        check_graph_file_target(output, [*self._file.sources, *label_files])
        self._description = _with_defaults(description, values)
        self.prepared = _prepared(self._description)
        self.samples = Pictures(entries)
        self._counts = {True: 0, False: 0}
        """Of the pictures with a detection, and of those without."""
        self._expected: list[tuple[Detections, Detections]] = []
        self._lower_conf: float | None = None

    def calibration_inputs(self) -> Iterator[Inputs]:
        yield from super().calibration_inputs()
        if not self._counts[True]:
            raise InputError(
                f"none of the {self._counts[False]} pictures has a detection, so nothing could be checked; "
                "give pictures of what the model is to find, or lower --conf"
            )
        found = [self._float(picture) for picture in self.held_back]
        if (count := sum(map(len, found))) < ENOUGH_DETECTIONS:
            log.warning("The check rests on only %d detection(s); more pictures with objects make it surer", count)
        self._lower_conf = _half_threshold(self._description, found)
        lower = [self._float(picture, conf=self._lower_conf) for picture in self.held_back]
        self._expected = list(zip(found, lower))

    def _holds_back(self, sample: Array) -> bool:
        """Pictures with and without detections are shared out apart, so that both stages get some of the former."""
        has_detections = len(self._float(sample)) > 0
        self._counts[has_detections] += 1
        turn = 1 if has_detections else 0
        if self._counts[has_detections] % HELD_BACK_EVERY != turn:
            return False
        longest = max(_LONGEST_HELD_SIDE, 2 * max(self._description.picture.prepare.size))
        step = divide_round_up(max(sample.shape[:2]), longest)
        thinned = np.ascontiguousarray(sample[::step, ::step])
        keeps_detections = step == 1 or not has_detections or len(self._float(thinned)) > 0
        self.held_back.insert(0 if has_detections else len(self.held_back), thinned if keeps_detections else sample)
        return True

    def inputs(self, sample: Array) -> Inputs:
        return self._float.prepare(sample)

    def write(self, graph: Graph, path: Path) -> None:
        write_detector(self._file, replace(self._description, graph=graph), path)

    def open(self, path: Path) -> Detector:
        return Detector(path, threads=self.threads)

    def agreement(self, written: Detector) -> float:
        values = []
        found_count = 0
        for picture, (expected, expected_lower) in zip(self.held_back, self._expected):
            found = written(picture)
            found_count += len(found)
            values += _best_likenesses(expected, found, written(picture, conf=self._lower_conf))
            values += _best_likenesses(found, expected, expected_lower)
        expected_count = sum(len(expected) for expected, _ in self._expected)
        return min(float(np.mean(values)), count_likeness(expected_count, found_count))

    def _runs(self, written: Detector) -> Sequence[Callable[[Array], object]]:
        return self._float, written


def _best_likenesses(found: Detections, others: Detections, others_lower: Detections) -> list[float]:
    """A partner may score under the threshold, since a detection that is near it comes and goes.

    The lower threshold's list alone would not do: an NMS that blends boxes then gives other ones.
    """
    return list(map(max, likenesses(found, others), likenesses(found, others_lower)))


def _with_defaults(description: Description, values: Mapping[str, object]) -> Description:
    """What was set for quantising is the new file's default."""
    given = {name: value for name, value in values.items() if value is not None}
    parameters = {
        name: replace(parameter, default=given[name], required=False) if name in given else parameter
        for name, parameter in description.parameters.items()
    }
    rows = description.rows_at(given["conf"]) if "conf" in given else description.detections
    return replace(description, parameters=parameters, detections=rows)


def _prepared(description: Description) -> Prepared:
    whole = description.graph
    outputs = [name for name, tensor in whole.outputs.items() if not is_missing(tensor)]
    needed = cut(whole, outputs=[*outputs, *description.detections.tensors()])
    return prepare(whole, needed, description.parameters, description.place)


def _half_threshold(description: Description, found: Sequence[Detections]) -> float | None:
    """None if the threshold cannot be set. Where its value is not stated, the lowest score found stands for it."""
    conf = description.parameters.get("conf")
    threshold = description.detections.threshold
    if conf is not None and conf.default is not None:
        threshold = conf.default
    elif conf is not None and threshold is None:
        threshold = min(score for detections in found for score in detections.confidence.tolist())
    return None if threshold is None else threshold - abs(threshold) / 2

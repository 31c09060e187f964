"""`graphrt.quantize`: calibrate, round, check, and put layers back in float until the check passes."""

import logging
import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

from graphrt.errors import Error, InputError
from graphrt.formats.files import as_path
from graphrt.formats.parameters import as_values
from graphrt.formats.yaml_writer import weights_path
from graphrt.graph import Graph
from graphrt.quantizing.building import Builder
from graphrt.quantizing.calibration import Calibration
from graphrt.quantizing.choices import Choices
from graphrt.quantizing.costs import Costs
from graphrt.quantizing.detectors import DetectorSubject
from graphrt.quantizing.graphs import GraphSubject
from graphrt.quantizing.progress import tracked
from graphrt.quantizing.report import AgreementError, Quantization
from graphrt.quantizing.samples import are_tensors, as_entries
from graphrt.quantizing.subject import Subject, check_writable, size_of

log = logging.getLogger("graphrt")

_ENOUGH_SAMPLES = 16
_SAMPLES_FOR_COSTS = 2


def quantize(
    model: str | PathLike[str] | Graph,
    pictures: Any,
    output: str | PathLike[str],
    *,
    weights: str | PathLike[str] | None = None,
    agreement: float = 0.9,
    conf: float | None = None,
    iou: float | None = None,
    parameters: Mapping[str, object] | None = None,
    labels: str | PathLike[str] | Sequence[str] | None = None,
    imgsz: int | Sequence[int] | None = None,
    threads: int | None = None,
) -> Quantization:
    """Write an 8-bit copy of a detector or of a bare graph, and check it on pictures that were held back.

    model: what `Detector` or `load` opens, or a Graph.
    pictures: a file, folder, glob or video, or a list of those or of pictures in memory. For a bare graph, `.npz` files
        or mappings from input name to array.
    output: the .yaml file to write. Its weights go beside it.
    agreement: how well the results must agree with the float model's, from 0 to 1. If that cannot be reached, nothing
        is written and an AgreementError is raised.
    The other arguments are those of `Detector`, and become the new file's defaults.
    """
    if isinstance(agreement, bool) or not isinstance(agreement, Real) or not 0 <= agreement <= 1:
        raise Error(f"agreement is {agreement!r}, expected a number from 0 to 1")
    path = as_path(output, "the output")
    check_writable(path)
    entries = as_entries(pictures)
    shortcuts = {"conf": conf, "iou": iou}
    values = as_values(parameters) | {name: value for name, value in shortcuts.items() if value is not None}
    subject: Subject[Any]
    if are_tensors(entries):
        if labels is not None:
            raise InputError("labels are for a detector, which is calibrated on pictures")
        subject = GraphSubject(model, entries, path, weights=weights, values=values, imgsz=imgsz, threads=threads)
    elif isinstance(model, Graph):
        raise InputError("a Graph is calibrated on .npz files or mappings of its inputs; pictures need a detector")
    else:
        subject = DetectorSubject(
            model, entries, path, weights=weights, values=values, labels=labels, imgsz=imgsz, threads=threads
        )
    return _quantize(subject, path, agreement)


def _quantize(subject: Subject[Any], path: Path, wanted: float) -> Quantization:
    calibration = _calibrate(subject)
    choices = Choices(subject.prepared.layers, calibration)
    builder = Builder(calibration.moments)
    for layer, form in tracked(choices.forms.items(), "Rounding"):
        builder.round(layer, form)

    best = 0.0
    with tempfile.TemporaryDirectory(prefix="graphrt-") as folder:
        trial = Path(folder) / path.name
        for _ in _attempts(subject, choices, builder):
            graph = builder.graph(subject.prepared.graph, choices.forms)
            subject.write(graph, trial)
            written = subject.open(trial)
            reached = subject.agreement(written)
            if reached >= wanted:
                break
            log.info("The agreement is %s with %d layer(s) put back", _rounded_down(reached), len(choices.put_back))
            best = max(best, reached)
        else:
            raise AgreementError(
                f"cannot reach an agreement of {wanted:g}; the best was {_rounded_down(best)} with at least half of "
                f"the weights in 8 bits. Nothing was written. Give more {subject.samples.noun}, or ask for less"
            )
        size = size_of([trial, weights_path(trial)])
    milliseconds = subject.milliseconds(written)
    subject.write(graph, path)
    return Quantization(
        agreement=reached,
        milliseconds=milliseconds,
        size=(subject.size, size),
        calibrated_on=calibration.runs,
        checked_on=len(subject.held_back),
        integer_layers=tuple(name for layer in choices.forms if layer not in choices.reasons for name in layer.names),
        float_layers={name: reason for layer, reason in choices.reasons.items() for name in layer.names},
        failures=tuple(subject.samples.failures),
        _integer_share=choices.integer_share(),
    )


def _calibrate(subject: Subject[Any]) -> Calibration:
    calibration = Calibration(subject.prepared, subject.threads)
    for inputs in subject.calibration_inputs():
        calibration.add(inputs)
    count = calibration.runs + len(subject.held_back)
    if count < _ENOUGH_SAMPLES:
        message = "With only %d %s, others may fare worse than the check says; 30 or more are better"
        log.warning(message, count, subject.samples.noun)
    return calibration


def _attempts(subject: Subject[Any], choices: Choices, builder: Builder) -> Iterator[None]:
    """Before each attempt but the first, more layers go back: half as many again, as a check takes long."""
    yield
    samples = [subject.inputs(sample) for sample in subject.held_back[:_SAMPLES_FOR_COSTS]]
    steps = choices.putting_back(Costs(subject.prepared, builder, samples, subject.threads).of)
    taken = 0
    while more := list(islice(steps, taken // 2 + 1)):
        taken += len(more)
        yield


def _rounded_down(agreement: float) -> str:
    """So that asking for the number that is shown succeeds."""
    return f"{math.floor(1000 * agreement) / 1000:.3f}"

"""Runs under Oclgrind. It prints only lines that start with a mark, so any other line is a report."""

import contextlib
import dataclasses
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

import graphrt
import graphrt_opencl
from graphrt.backend import Backend
from graphrt.testing import Sample
from graphrt.testing.checks import Mismatch, NotApplicable, expect_same, expected_outputs, refusal, zero_rows
from graphrt.testing.stock import stock_samples
from graphrt_opencl.choice import choose_device
from simulated.isolation import IsolatingDevice
from simulated.planted import PlantedDevice
from simulated.samples import further_samples
from simulated.settings import DEVICES, FAULTS, LAUNCHED, PLANTED, SAMPLE

_BAD_FLOATS = np.nan, np.inf, -np.inf, 1e30, -1e30, 1e6, -1
_BAD_INTEGERS = 2**31 - 1, -(2**31), 10**6, -1


def _say(mark: str, text: object) -> None:
    print(f"{mark}{text}", file=sys.stderr, flush=True)


def _spoiled(array: NDArray[Any]) -> NDArray[Any]:
    rng = np.random.default_rng(0)
    values = rng.choice(_BAD_FLOATS if array.dtype.kind == "f" else _BAD_INTEGERS, array.shape).astype(array.dtype)
    return np.where(rng.random(array.shape) < 0.3, values, array)


def _check(backend: Backend, sample: Sample, *, is_first: bool) -> None:
    plain, optimised = (graphrt.compile(sample.graph(), backend, optimize=flag) for flag in (False, True))
    expect_same(plain.run(sample.inputs), expected_outputs(sample), "without passes")
    if _steps(optimised) != _steps(plain):
        expect_same(optimised.run(sample.inputs), expected_outputs(sample), "with passes")
    if is_first:
        with contextlib.suppress(NotApplicable):
            zero_rows(backend, sample)
        _run_on_bad_data(optimised, sample.inputs)


def _steps(model: graphrt.Model) -> list[graphrt.Op]:
    return [step.node.op for step in model.plan().schedule]


def _run_on_bad_data(model: graphrt.Model, inputs: Mapping[str, NDArray[Any]]) -> None:
    """One input at a time, or a bad one would hide the others. Any result will do, but no stray access or race."""
    for name, array in inputs.items():
        with contextlib.suppress(graphrt.InputError, graphrt.GraphError):
            model.run({**inputs, name: _spoiled(array)})


def _accepted_samples(backend: Backend, per_op: int | None) -> Iterator[Sample]:
    counts = Counter[str]()
    for sample in stock_samples():
        if not refusal(backend, sample) and counts[sample.name] != per_op:
            counts[sample.name] += 1
            yield sample
    yield from further_samples()


def main(device_name: str, *names: str) -> None:
    simulator = choose_device("oclgrind")
    for fault in FAULTS:
        _say(PLANTED, fault)
        PlantedDevice(simulator, rubbish=0).commit(fault)

    settings = DEVICES[device_name]
    device = IsolatingDevice(simulator, settings.rubbish)
    device.is_cpu = settings.is_cpu
    device.float_lanes = settings.float_lanes
    backend = dataclasses.replace(graphrt_opencl.backend, memory=device)
    seen = set()
    for sample in _accepted_samples(backend, settings.samples_per_op):
        if names and sample.name not in names:
            continue
        _say(SAMPLE, sample)
        try:
            _check(backend, sample, is_first=sample.name not in seen)
        except (Mismatch, graphrt.Error) as error:
            _say("", error)
        seen.add(sample.name)
    _say(LAUNCHED, " ".join(device.launched))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Every check on every sample that a backend takes, as a list of outcomes or as pytest's tests."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, ClassVar, Literal, NamedTuple

from graphrt.backend.api import Backend
from graphrt.backend.registry import find_backend
from graphrt.errors import Error
from graphrt.op import OPS
from graphrt.testing.checks import CHECKS, Mismatch, NotApplicable, refusal
from graphrt.testing.samples import Sample
from graphrt.testing.stock import stock_samples


class Outcome(NamedTuple):
    sample: str
    check: str
    status: Literal["passed", "failed", "skipped"]
    reason: str = ""


def _resolved(backend: str | Backend) -> Backend:
    return find_backend(backend) if isinstance(backend, str) else backend


def _samples(backend: Backend) -> dict[str, Sample]:
    """Those with an op in the backend's table, under names that differ."""
    named, counts = {}, Counter[str]()
    for sample in (*stock_samples(), *(backend.samples() if backend.samples else ())):
        if any(type(node.op) in backend.functions for node in sample.graph().nodes):
            counts[sample.name] += 1
            named[sample.name + (f"-{counts[sample.name]}" if counts[sample.name] > 1 else "")] = sample
    return named


def _unsampled(backend: Backend) -> list[str]:
    """Private ops are reached through the backend's passes."""
    sampled = {type(node.op) for sample in _samples(backend).values() for node in sample.graph().nodes}
    return [op.__name__ for op in backend.functions if op not in sampled and OPS.get(op.__name__) is op]


def _run(check: str, backend: Backend, sample: Sample) -> None:
    if reason := refusal(backend, sample):
        raise NotApplicable(f"refused: {reason}")
    CHECKS[check](backend, sample)


def check_backend(backend: str | Backend) -> Iterator[Outcome]:
    backend = _resolved(backend)
    for name, sample in _samples(backend).items():
        for check in CHECKS:
            try:
                _run(check, backend, sample)
            except NotApplicable as reason:
                yield Outcome(name, check, "skipped", str(reason))
            except (Mismatch, Error) as error:
                yield Outcome(name, check, "failed", error.message if isinstance(error, Error) else str(error))
            else:
                yield Outcome(name, check, "passed")
    for name in _unsampled(backend):
        yield Outcome(name, "agreement", "skipped", "there is no sample of this op; give some as Backend(samples=...)")


class BackendSuite:
    """A subclass whose name starts with `Test`, and which sets `backend`, is a pytest suite."""

    backend: ClassVar[str | Backend]

    def pytest_generate_tests(self, metafunc: Any) -> None:
        if {"sample", "check"} <= set(metafunc.fixturenames):
            samples = _samples(_resolved(self.backend))
            metafunc.parametrize("sample", samples.values(), ids=list(samples))
            metafunc.parametrize("check", list(CHECKS))

    def test_sample(self, sample: Sample, check: str) -> None:
        import pytest

        try:
            _run(check, _resolved(self.backend), sample)
        except NotApplicable as reason:
            pytest.skip(str(reason))

    def test_every_op_has_a_sample(self) -> None:
        if lacking := _unsampled(_resolved(self.backend)):
            raise Mismatch(f"there is no sample of {', '.join(lacking)}; give some as Backend(samples=...)")

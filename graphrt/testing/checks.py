"""What a backend must do with a sample. Each check raises a Mismatch, or the backend's own error."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from graphrt.backend.api import Backend
from graphrt.backend.registry import Preference
from graphrt.errors import BackendError, Error
from graphrt.model import Model, compile
from graphrt.tensor import Array
from graphrt.testing.samples import Sample

_RELATIVE, _ABSOLUTE = 1e-3, 1e-4


class Mismatch(AssertionError):
    pass


class NotApplicable(Exception):
    """The check has nothing to try on this sample."""


def refusal(backend: Backend, sample: Sample) -> str | None:
    """Why the backend runs none of the sample's nodes."""
    offers = [backend.offer(node) for node in sample.graph().nodes]
    return str(offers[0]) if all(isinstance(offer, str) for offer in offers) else None


def _model(backend: Backend, sample: Sample, threads: int = 2, **options: Any) -> Model:
    return compile(sample.graph(), backend, threads=threads, **options)


def _copies(arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {name: array.copy() for name, array in arrays.items()}


def _has_reference(sample: Sample) -> bool:
    return all(map(Preference("numpy", fallback=False).owner, sample.graph().nodes))


def _expected(sample: Sample) -> dict[str, Array]:
    graph = sample.graph()
    if sample.expected is not None:
        if len(sample.expected) != len(graph.outputs):
            raise Mismatch(f"the sample expects {len(sample.expected)} output(s), but the op has {len(graph.outputs)}")
        return {name: np.asarray(x, tensor.dtype) for (name, tensor), x in zip(graph.outputs.items(), sample.expected)}
    if not _has_reference(sample):
        raise Mismatch("the numpy backend lacks this op, so the sample needs `expected`")
    return compile(graph, "numpy", optimize=False).run(sample.inputs)


def _same(got: Mapping[str, Array], wanted: Mapping[str, Array], when: str, *, exactly: bool = False) -> None:
    for name, expected in wanted.items():
        array = got[name]
        if array.shape != expected.shape:
            raise Mismatch(f"{when}, {name} has the shape {list(array.shape)}, expected {list(expected.shape)}")
        slack = 0 if exactly or array.dtype.kind != "f" else 1
        for at in np.argwhere(~np.isclose(array, expected, slack * _RELATIVE, slack * _ABSOLUTE, equal_nan=True))[:1]:
            raise Mismatch(f"{when}, {name}{at.tolist()} is {array[tuple(at)]}, expected {expected[tuple(at)]}")


def agreement(backend: Backend, sample: Sample) -> None:
    for optimize in (False, True):
        outputs = _model(backend, sample, optimize=optimize).run(_copies(sample.inputs))
        _same(outputs, _expected(sample), "with passes" if optimize else "without passes")


def zero_rows(backend: Backend, sample: Sample) -> None:
    is_tried = False
    for empty in sample.emptied():
        try:
            expected = _expected(empty) if _has_reference(empty) else None
        except BackendError:
            raise
        except Error:  # The op itself refuses these inputs.
            continue
        if refusal(backend, empty) is None:
            is_tried, outputs = True, _model(backend, empty, debug_memory=True).run(empty.inputs)
            _same(outputs, expected or {}, f"for inputs of the shapes {[list(x.shape) for x in empty.inputs.values()]}")
    if not is_tried:
        raise NotApplicable("the op or the backend takes no empty input")


def guard_bytes(backend: Backend, sample: Sample) -> None:
    """Memory is poisoned too, so bytes that are read or handed on without having been written show as NaN."""
    for optimize in (False, True):
        outputs = _model(backend, sample, optimize=optimize, debug_memory=True).run(_copies(sample.inputs))
        _same(outputs, _expected(sample), "in poisoned memory")


def inputs_untouched(backend: Backend, sample: Sample) -> None:
    inputs = _copies(sample.inputs)
    _model(backend, sample).run(inputs)
    _same(inputs, sample.inputs, "after a run", exactly=True)


def repeatability(backend: Backend, sample: Sample) -> None:
    """In between comes a run on other values, which must leave no trace and must not see the first."""
    model, other = (
        _model(backend, sample),
        {name: x / 2 if x.dtype.kind == "f" and x.ndim != 2 else x.copy() for name, x in sample.inputs.items()},
    )
    first = model.run(_copies(sample.inputs))
    kept = _copies(first)
    _same(
        model.run(_copies(other)), _model(backend, sample).run(other), "in a second run on other values", exactly=True
    )
    _same(first, kept, "after a later run", exactly=True)
    _same(model.run(_copies(sample.inputs)), kept, "in a repeated run", exactly=True)
    _same(_model(backend, sample, threads=1).run(_copies(sample.inputs)), kept, "on one thread")


CHECKS: dict[str, Callable[[Backend, Sample], None]] = {
    check.__name__: check for check in (agreement, zero_rows, guard_bytes, inputs_untouched, repeatability)
}

"""Checks a memory plan by playing it through. It shares no code with the planner and works out its own lifetimes."""

from bisect import bisect_left
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from graphrt.errors import Error

_NOWHERE = (-1, -1)


class Access(NamedTuple):
    """The values one step touches. Its first write may lie exactly on one of `may_overwrite`."""

    name: str
    reads: Sequence[Hashable]
    writes: Sequence[Hashable]
    may_overwrite: Sequence[Hashable] = ()


def verify(
    steps: Sequence[Access],
    spans: Mapping[Hashable, tuple[int, int]],
    parts: Mapping[Any, Sequence[Hashable]],
    arena_bytes: int,
) -> None:
    """Raise unless every value read still holds the bytes that were written to it.

    `spans` gives the start and stop of each value in the arena. A value in `parts` is never written: it is a view
    of those values, end to end.
    """
    _check_spans(spans, parts, arena_bytes)

    def written(values: Sequence[Hashable]) -> Iterator[Hashable]:
        """The values with bytes of their own that these stand for."""
        pending = list(values)
        while pending:
            value = pending.pop()
            if value in parts:
                pending += parts[value]
            elif value in spans and spans[value][0] < spans[value][1]:
                yield value

    last_use = {value: at for at, step in enumerate(steps) for value in written([*step.reads, *step.writes])}
    live = _LiveSpans(spans)
    for at, step in enumerate(steps):
        reads = set(written(step.reads))
        if not all(value in live for value in reads):
            raise _fault(f"step {step.name!r} reads a value that nothing has written")
        # An input that dies here gives way to the first output, unless the step also reads it in another role.
        guarded = set(written([value for value in step.reads if value not in step.may_overwrite]))
        for value in step.may_overwrite:
            if value in spans and spans[value] == spans.get(step.writes[0]):
                live.release({part for part in written([value]) if last_use[part] == at} - guarded)
        for value in written(step.writes):
            if not live.claim(value):
                raise _fault(f"step {step.name!r} writes over a value that is still needed")
        live.release({value for value in (*reads, *written(step.writes)) if last_use[value] == at})


def _check_spans(
    spans: Mapping[Hashable, tuple[int, int]], parts: Mapping[Any, Sequence[Hashable]], arena_bytes: int
) -> None:
    for value, (start, stop) in spans.items():
        if not 0 <= start <= stop <= arena_bytes:
            raise _fault(f"{value} lies outside the arena")
        if value in parts:
            starts, stops = zip(*(spans.get(part, _NOWHERE) for part in parts[value]))
            is_end_to_end = starts[0] == start and starts[1:] == stops[:-1] and stops[-1] == stop
            if not is_end_to_end:
                raise _fault(f"the view {value} does not lie on its parts")


class _LiveSpans:
    """Values whose bytes are needed, kept disjoint and in address order."""

    def __init__(self, spans: Mapping[Hashable, tuple[int, int]]) -> None:
        self._spans = spans
        self._values: set[Hashable] = set()
        self._sorted: list[tuple[int, int]] = []

    def __contains__(self, value: Hashable) -> bool:
        return value in self._values

    def claim(self, value: Hashable) -> bool:
        """False if it would overlap another."""
        start, stop = span = self._spans[value]
        index = bisect_left(self._sorted, span)
        neighbours = self._sorted[max(index - 1, 0) : index + 1]
        if any(other_start < stop and start < other_stop for other_start, other_stop in neighbours):
            return False
        self._sorted.insert(index, span)
        self._values.add(value)
        return True

    def release(self, values: set[Hashable]) -> None:
        for value in values & self._values:
            del self._sorted[bisect_left(self._sorted, self._spans[value])]
            self._values.remove(value)


def _fault(what: str) -> Error:
    return Error(f"the memory plan is unsafe: {what}. This is a fault in graphrt; reuse_memory=False may avoid it")

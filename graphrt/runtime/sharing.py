"""Shares the cores among independent pieces of work, such as pictures.

One piece on each core is faster than all cores on one piece after another: nothing waits at the end of a layer, and
decoding and Python's part of one piece overlap with the kernels of the others.
"""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_AHEAD_PER_WORKER = 3
"""Results come in order, so behind a slow piece the other workers need further ones."""


@dataclass
class _Crew:
    """The workers of one `side_by_side`."""

    threads: int
    workers: int
    last_pieces: Sequence[Future[Any]] = ()
    """Those that were open when the items ran out."""
    is_dismissed: bool = False

    def threads_for_each(self) -> int:
        """At the end, the pieces that are left take over the cores of the idle workers."""
        busy = self.workers
        if self.last_pieces:
            busy = min(busy, sum(not piece.done() for piece in self.last_pieces))
        return self.threads // max(busy, 1)


_crew: ContextVar[_Crew | None] = ContextVar("crew", default=None)
"""That to which this thread belongs."""


def own_share(threads: int) -> int:
    """How many of so many threads the caller may use now, itself included."""
    crew = _crew.get()
    return threads if crew is None else min(threads, crew.threads_for_each())


def side_by_side(
    function: Callable[[_Item], _Result], items: Iterable[_Item], threads: int, most_at_once: int | None = None
) -> Iterator[_Result]:
    """As `map`, on at most `threads` cores, and never more than a few items ahead. It may be nested."""
    threads = own_share(threads)
    remaining = _while_wanted(items)
    first = list(itertools.islice(remaining, min(threads, most_at_once or threads)))
    workers = len(first)
    remaining = itertools.chain(first, remaining)
    if workers <= 1:
        return map(function, remaining)
    return _on_workers(function, remaining, _Crew(threads, workers))


def _on_workers(function: Callable[[_Item], _Result], items: Iterable[_Item], crew: _Crew) -> Iterator[_Result]:
    from concurrent.futures import ThreadPoolExecutor

    executor = ThreadPoolExecutor(crew.workers, "graphrt picture", initializer=_crew.set, initargs=(crew,))
    pieces: deque[Future[_Result]] = deque()
    try:
        for item in items:
            pieces.append(executor.submit(function, item))
            if len(pieces) == _AHEAD_PER_WORKER * crew.workers:
                yield pieces.popleft().result()
        crew.last_pieces = tuple(pieces)
        while pieces:
            yield pieces.popleft().result()
    finally:
        crew.is_dismissed = True
        executor.shutdown(cancel_futures=True)


def _while_wanted(items: Iterable[_Item]) -> Iterator[_Item]:
    """After Ctrl-C or an error elsewhere, a worker need not finish the tiles of a huge picture."""
    crew = _crew.get()
    for item in items:
        if crew is not None and crew.is_dismissed:
            raise InterruptedError("the result is no longer wanted")
        yield item

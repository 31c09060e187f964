"""Lets decoding run on a thread of its own, while the detector works on earlier pictures."""

import queue
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

_Item = TypeVar("_Item")
_MOST_AHEAD = 3
POLL_SECONDS = 0.1
"""How often a thread that waits looks whether it should go on."""


@dataclass(frozen=True)
class _End:
    error: BaseException | None = None


def ahead(items: Iterable[_Item], stop: threading.Event | None = None) -> Iterator[_Item]:
    """The same items, made on another thread, and never more than a few before they are wanted.

    Once `stop` is set they end, even if the next one is long in coming.
    """
    ready: queue.Queue[_Item | _End] = queue.Queue(_MOST_AHEAD)
    abandoned = threading.Event()

    def produce() -> None:
        try:
            for item in items:
                ready.put(item)
                if abandoned.is_set():
                    return
            ready.put(_End())
        except BaseException as error:
            ready.put(_End(error))

    def next_entry() -> _Item | _End:
        while not (stop and stop.is_set()):
            with suppress(queue.Empty):
                return ready.get(timeout=POLL_SECONDS)
        return _End()

    threading.Thread(target=produce, name="graphrt decoder", daemon=True).start()
    try:
        while not isinstance(entry := next_entry(), _End):
            yield entry
        if entry.error is not None:
            raise entry.error
    finally:
        abandoned.set()
        with suppress(queue.Empty):  # Make room, for the thread may be waiting to put an item.
            while True:
                ready.get_nowait()

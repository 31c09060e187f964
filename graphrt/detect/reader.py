"""The frames of a run's sources, whatever their kinds."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Self

from graphrt.detect.ahead import POLL_SECONDS, ahead
from graphrt.detect.sources import Failure, Frame, Source, frames_of
from graphrt.errors import FileError

if TYPE_CHECKING:
    from graphrt.detect.live.feed import Feed

_SECONDS_TO_HANG_UP = 0.5


class Reader:
    """Call `in_order` for all sources, and then `in_real_time`. Leaving the `with` block ends its threads."""

    def __init__(self, *, stride: int = 1, timeout: float = 10.0, stop: threading.Event | None = None) -> None:
        """Once `stop` is set, the frames end early."""
        self.stride = stride
        self._timeout = timeout
        self._stop = stop or threading.Event()
        self._closed = threading.Event()
        self._news = threading.Event()
        self._feeds: dict[Feed, threading.Thread] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        for feed, thread in list(self._feeds.items()):
            thread.join(_SECONDS_TO_HANG_UP)  # If its source has stalled, it ends at the time limit.
            feed.report()

    def in_order(self, sources: Iterable[Source], *, decode: bool = True) -> Iterator[Frame | Failure]:
        """Every frame of those that can wait. The others are only connected, as they would keep the next waiting."""
        return ahead((frame for source in sources for frame in self._frames_of(source, decode)), self._stop)

    def in_real_time(self) -> Iterator[Frame]:
        """A recent frame of each such source in turn."""
        feeds = list(self._feeds)
        while feeds and not self._stop.is_set():
            self._news.wait(POLL_SECONDS)
            self._news.clear()
            for feed in feeds:
                if frame := feed.take():
                    yield frame
            feeds = [feed for feed in feeds if not feed.is_over]

    def _frames_of(self, source: Source, decode: bool) -> Iterator[Frame | Failure]:
        if not source.is_live:
            yield from frames_of(source, decode=decode, stride=self.stride)
            return
        try:
            yield from self._connect(source)
        except FileError as error:
            yield Failure(source, error)

    def _connect(self, source: Source) -> Iterator[Frame | Failure]:
        from graphrt.detect.live.connecting import Connector, Packet
        from graphrt.detect.live.feed import Feed

        connector = Connector(source, stride=self.stride, timeout=self._timeout, closed=self._closed)
        items = connector.connect()
        for item in items:
            if not isinstance(item, Packet):
                yield item
                continue
            feed = Feed(source, self.stride, self._news, self._closed)
            arguments = (itertools.chain([item], items), connector.reconnect)
            thread = threading.Thread(target=feed.collect, args=arguments, name="graphrt feed", daemon=True)
            thread.start()
            self._feeds[feed] = thread
            return

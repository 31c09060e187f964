"""Keeps up with a source that runs in real time, by dropping the frames that nobody takes.

A thread of its own only collects packets, so it keeps up with any source. Whoever takes a frame decodes them. Since
decoding can start anew at a key frame, a long backlog is thrown away there, and so cannot grow.

Packets that may wait a little are taken one by one. Once one is late, only the newest frame is, until the taker has
caught up.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

from graphrt.detect.live.connecting import Packet
from graphrt.detect.sources import Frame, Source
from graphrt.detect.video.reading import Orientation, Playback, import_av, refused_size, stated_orientation
from graphrt.errors import FileError

log = logging.getLogger("graphrt.sources")

_LONG_BACKLOG = 16
_LONGEST_BACKLOG = 2_000  # For a stream that has no further key frames.
_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 8.0
_SOUND_CONNECTION_SECONDS = 5.0
_NOMINAL_RATE = Fraction(25)  # Only a hint for a drawing's encoder: each frame has its own time.


class Feed:
    def __init__(self, source: Source, stride: int, news: threading.Event, closed: threading.Event) -> None:
        """It sets `news` when there is something to take, and ends once `closed` is set."""
        self._source = source
        self._stride = stride
        self._news = news
        self._closed = closed
        # The collecting thread shares these.
        self._lock = threading.Lock()
        self._backlog: list[Packet] = []
        self._discarded = 0
        self._error: BaseException | None = None
        self._start: float | None = None
        self._is_complete = False
        # These are the taker's.
        self._decoded: deque[tuple[int, Any, Packet]] = deque()
        self._is_behind = False
        self._next_number = 0
        self._taken = 0
        self._orientation = Orientation()
        self._is_damaged = False

    def collect(self, packets: Iterator[Packet], reconnect: Callable[[], Iterator[Packet]]) -> None:
        """Runs until the source is complete or no longer wanted."""
        try:
            self._collect_and_reconnect(packets, reconnect)
        except BaseException as error:
            self._error = error
        self._news.set()

    @property
    def is_over(self) -> bool:
        return self._is_complete and not (self._backlog or self._decoded)

    def take(self) -> Frame | None:
        if self._error is not None:
            raise self._error
        for packet in self._next_packets():
            for number, frame in self._decode(packet):
                if number % self._stride != 0:
                    continue
                if self._is_behind:
                    self._decoded.clear()
                self._decoded.append((number, frame, packet))
        if self._backlog or len(self._decoded) > 1:
            self._news.set()
        return self._as_frame(*self._decoded.popleft()) if self._decoded else None

    def report(self) -> None:
        wanted = len(range(0, self._next_number, self._stride))
        dropped = wanted - self._taken
        level = logging.WARNING if dropped else logging.INFO
        log.log(level, "%s: dropped %d of %d frame(s) to keep up", self._source.path, dropped, wanted)

    def _next_packets(self) -> list[Packet]:
        with self._lock:
            can_fall_behind = bool(self._backlog) and not self._is_complete
            self._is_behind = can_fall_behind and (self._is_behind or self._is_late())
            count = len(self._backlog) if self._is_behind else 1
            packets = self._backlog[:count]
            del self._backlog[:count]
            discarded, self._discarded = self._discarded, 0
        if discarded:
            self._next_number += discarded + _forget_frames(packets[0].decoder)
        return packets

    def _is_late(self) -> bool:
        oldest = self._backlog[0]
        return time.monotonic() - oldest.arrival >= oldest.patience

    def _collect_and_reconnect(self, packets: Iterator[Packet], reconnect: Callable[[], Iterator[Packet]]) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while True:
            start = latest = time.monotonic()
            try:
                for count, packet in enumerate(packets):
                    if count == 0 and self._start is not None:
                        log.info("%s: connected again", self._source.path)
                    latest = packet.arrival
                    self._add(packet, starts_anew=count == 0)
                self._is_complete = not self._closed.is_set()
                return
            except FileError as error:
                if self._closed.is_set():
                    return
                if latest - start > _SOUND_CONNECTION_SECONDS:
                    pause = _FIRST_PAUSE_SECONDS
                log.warning("%s; connecting again in %g s", error, pause)
            if self._closed.wait(pause):
                return
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            packets = reconnect()

    def _add(self, packet: Packet, *, starts_anew: bool) -> None:
        with self._lock:
            if self._start is None:
                self._start = packet.arrival
            needless = len(self._backlog) if starts_anew else self._count_needless(packet)
            del self._backlog[:needless]
            self._discarded += needless
            self._backlog.append(packet)
        self._news.set()

    def _count_needless(self, newest: Packet) -> int:
        """Of the backlog's packets, from the oldest."""
        waiting = len(self._backlog)
        if waiting == 0 or newest.data is None or not self._is_late():
            return 0
        if newest.decoder.codec.intra_only:  # Every frame is a key frame, and one in each stride is wanted.
            return max(0, waiting + 1 - self._stride)
        if newest.is_keyframe and waiting >= _LONG_BACKLOG:
            return waiting
        if waiting >= _LONGEST_BACKLOG and not any(packet.is_keyframe for packet in self._backlog[1:]):
            raise FileError(f"{waiting} frames have waited with no key frame among them", self._source.path)
        return 0

    def _decode(self, packet: Packet) -> Iterator[tuple[int, Any]]:
        """PyAV's sound frames with their numbers. Damaged ones count as dropped."""
        try:
            frames = packet.decoder.decode(packet.data)
        except import_av().FFmpegError as error:
            self._skip_damaged(refused_size(packet.decoder) or error.strerror)
            return
        for frame in frames:
            if frame.is_corrupt:
                self._skip_damaged("it is only partly decoded")
                continue
            self._is_damaged = False
            self._orientation = stated_orientation(frame) or self._orientation
            yield self._next_number, frame
            self._next_number += 1

    def _skip_damaged(self, reason: str) -> None:
        if not self._is_damaged:  # A run of them is reported once.
            log.warning("%s: skipped the damaged frame %d: %s", self._source.path, self._next_number, reason)
        self._is_damaged = True
        self._next_number += 1

    def _as_frame(self, number: int, frame: Any, packet: Packet) -> Frame:
        assert self._start is not None
        dropped = number // self._stride - self._taken
        self._taken += 1
        aspect = self._orientation.upright_aspect(packet.pixel_aspect)
        playback = Playback(packet.arrival - self._start, _NOMINAL_RATE, aspect)
        pixels = self._orientation.apply(frame.to_ndarray(format="rgb24"))
        return Frame(self._source, pixels, number, playback, dropped)


def _forget_frames(decoder: Any) -> int:
    """Makes a decoder ready to start at a key frame, and gives the number of frames that it held back."""
    if decoder.codec.intra_only or not decoder.is_open:
        return 0
    try:
        return len(decoder.decode(None))
    except import_av().FFmpegError:
        return 0
    finally:
        decoder.flush_buffers()

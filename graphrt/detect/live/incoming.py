"""The bytes of a pipe or a download, which arrive once and may stop coming."""

import os
import re
import select
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from graphrt.detect.ahead import POLL_SECONDS
from graphrt.detect.sources import STANDARD_INPUT_NAMES
from graphrt.detect.video.containers import ArrivingVideo
from graphrt.errors import FileError

CHUNK_BYTES = 1 << 16
_HEAD_BYTES = 1 << 20


class Incoming:
    """A file object for FFmpeg. A failure looks like the end, so that what came before it is still decoded."""

    def __init__(self, receive: Callable[[], bytes], place: str) -> None:
        """`receive` waits for some bytes, gives none at the end, and may raise a FileError."""
        self._receive = receive
        self.place = place
        self._unread = bytearray()
        self._failure: FileError | None = None
        self.head = bytearray()
        """The first bytes, where a container describes itself."""
        self._video = ArrivingVideo()
        self.size = 0
        """Of all that has arrived."""
        self.has_ended = False

    def read(self, count: int) -> bytes:
        """At most so many; it waits only if there are none."""
        self.peek(1)
        data = bytes(self._unread[:count])
        del self._unread[:count]
        return data

    def peek(self, count: int, start: int = 0) -> bytes:
        """So many from that place among the unread bytes, unless the end comes first. They will still be read."""
        while len(self._unread) < start + count and not self.has_ended:
            self._receive_more()
        return bytes(self._unread[start : start + count])

    def search(self, pattern: re.Pattern[bytes], start: int = 0) -> int | None:
        """Where it first matches, among the unread bytes that have arrived."""
        match = pattern.search(self._unread, start)
        return match.start() if match else None

    @property
    def unread_count(self) -> int:
        return len(self._unread)

    @property
    def position(self) -> int:
        """How many bytes have been read."""
        return self.size - self.unread_count

    def find_video_defect(self) -> str | None:
        """What `find_defect` says of a file with these bytes. It reads to the end."""
        while self.read(CHUNK_BYTES):  # FFmpeg stops at the last packet, which an index may follow.
            pass
        return self._video.find_defect()

    def arrives_at_once(self, seconds: float, enough_bytes: int) -> bool:
        """Whether all of it, or else enough, arrives in that time."""
        deadline = time.monotonic() + seconds
        while not self.has_ended and self.size < enough_bytes:
            if time.monotonic() > deadline:
                return False
            self._receive_more()
        return True

    def raise_if_failed(self) -> None:
        if self._failure is not None:
            raise self._failure.at(self.place) from None

    def _receive_more(self) -> None:
        try:
            data = self._receive()
        except FileError as error:
            self._failure = error
            data = b""
        self.has_ended = not data
        self._unread += data
        self.head += data[: _HEAD_BYTES - len(self.head)]
        self._video.add(data)
        self.size += len(data)


def stalled(timeout: float, place: str | None = None) -> FileError:
    return FileError(f"timed out, as nothing came for {timeout:g} s; --timeout or timeout= sets that time", place)


@contextmanager
def open_pipe(name: str, timeout: float, closed: threading.Event) -> Iterator[Incoming]:
    """`name` is a named pipe's, or the standard input's. Once `closed` is set, no read waits any longer."""
    try:
        # Without the flag, opening would wait for a writer with no time limit.
        flags = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0)
        descriptor = os.dup(0) if name in STANDARD_INPUT_NAMES else os.open(name, flags)
    except OSError as error:
        raise FileError(f"cannot read it: {error.strerror}", name) from None
    try:
        if os.isatty(descriptor):
            raise FileError("the standard input is a terminal; pipe a video or pictures into it", name)
        yield Incoming(lambda: _from_pipe(descriptor, timeout, closed), name)
    finally:
        os.close(descriptor)


def _from_pipe(descriptor: int, timeout: float, closed: threading.Event) -> bytes:
    deadline = time.monotonic() + timeout
    try:
        while not closed.is_set():
            if _is_readable(descriptor):
                return os.read(descriptor, CHUNK_BYTES)
            if time.monotonic() > deadline:
                raise stalled(timeout)
    except OSError as error:
        raise FileError(f"cannot read it: {error.strerror}") from None
    return b""


def _is_readable(descriptor: int) -> bool:
    if not hasattr(select, "poll"):  # Windows cannot tell, so there the read itself waits.
        return True
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return bool(poller.poll(1000 * POLL_SECONDS))

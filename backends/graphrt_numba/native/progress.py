"""Tells the user that kernels are being compiled: by a bar on a terminal, and elsewhere by one line in the log."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from graphrt_numba.native.cache import log

_MESSAGE = "Compiling kernels; this is done once"
_BAR_WIDTH = 24
_STREAM_ERRORS = (AttributeError, OSError, ValueError)
"""Of a stderr that is None, broken or closed."""


class _Progress:
    """One for the process, so that a later batch, as for a second model, goes on with the same bar."""

    def __init__(self) -> None:
        self._done = 0
        self._total = 0
        self._columns = 0
        self._drawn = ""
        self._lock = threading.Lock()

    @contextmanager
    def counting(self, count: int) -> Iterator[None]:
        self._columns = _terminal_columns()
        if not self._columns and not self._total:
            log.info(_MESSAGE)
        self._total = self._done + count
        self._draw(self._bar())
        try:
            yield
        finally:
            self._draw("")

    def advance(self) -> None:
        with self._lock:
            self._done += 1
            self._draw(self._bar())

    def _bar(self) -> str:
        filled = "#" * (_BAR_WIDTH * self._done // self._total)
        return f"{_MESSAGE} [{filled:-<{_BAR_WIDTH}}] {self._done}/{self._total}"

    def _draw(self, text: str) -> None:
        """The cursor goes back to the start of the line, so that a message takes the bar's place."""
        if self._columns:
            text = text[: self._columns - 1]
            with suppress(*_STREAM_ERRORS):
                sys.stderr.write(f"\r{text.ljust(len(self._drawn))}\r")
                sys.stderr.flush()
            self._drawn = text


def _terminal_columns() -> int:
    """0 if stderr is no terminal, or if Rich is drawing a bar of its own there and would print each of ours."""
    with suppress(*_STREAM_ERRORS):
        if sys.stderr.isatty() and not hasattr(sys.stderr, "rich_proxied_file"):
            return os.get_terminal_size(sys.stderr.fileno()).columns or 80
    return 0


progress = _Progress()

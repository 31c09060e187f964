"""Holds Python's garbage collector back while a model is loaded or planned.

That makes many objects and little garbage. The collector would look at each of them several times, for a tenth of a
warm start. Afterwards it looks at them once.
"""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_is_paused = False


@contextmanager
def collecting_later() -> Iterator[None]:
    """Whoever paused the collector resumes it, so threads that overlap cannot keep it off."""
    global _is_paused
    if not gc.isenabled():
        yield
        return
    try:
        _is_paused = True
        gc.disable()
        yield
    finally:
        _resume()


def _resume() -> None:
    global _is_paused
    _is_paused = False
    gc.enable()


def _resume_in_child() -> None:
    """The thread that paused it may not exist there."""
    if _is_paused:
        _resume()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume_in_child)

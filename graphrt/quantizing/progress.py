"""A bar on stderr for each long stage, if that is a terminal."""

import sys
from collections.abc import Iterable
from typing import TypeVar

_Item = TypeVar("_Item")


def tracked(items: Iterable[_Item], stage: str, total: int | None = None) -> Iterable[_Item]:
    """For a `for` statement. In a comprehension, an error's traceback would keep the bar on the screen."""
    if sys.stderr is None or not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, stage, total, console=Console(stderr=True), transient=True, refresh_per_second=4)

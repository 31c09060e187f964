"""What the commands that take pictures share."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

import graphrt
from graphrt.cli.common import report, with_options

if TYPE_CHECKING:
    from graphrt.detect.sources import Source
    from graphrt.jobs.job import Job
    from graphrt.jobs.work import Runner

_OPTIONS = (
    click.option("--classes", metavar="A,B", help="Report only these classes, by name or number."),
    click.option("--max-det", type=click.IntRange(min=1), help="The most detections in a picture."),
    click.option("--labels", metavar="FILE", help="The classes' names, one a line, in place of the model's own."),
    click.option("--cluster", metavar="tcp://HOST:PORT", help="Run on the workers of this Dask scheduler."),
)


def picture_options(command: Callable[..., None]) -> Callable[..., None]:
    return with_options(command, _OPTIONS)


class _Bar:
    """Shown on a terminal, unless the results go there too."""

    def __init__(self, is_shown: bool) -> None:
        self._is_shown = is_shown
        self.advance: Callable[[], None] = lambda: None
        self.stop: Callable[[], None] = lambda: None

    def start(self, total: int, done: int) -> None:
        if self._is_shown and total != 1:
            from rich import progress
            from rich.console import Console

            columns = (
                progress.BarColumn(),
                progress.MofNCompleteColumn(),
                progress.TimeRemainingColumn(elapsed_when_finished=True),
            )
            bar = progress.Progress(*columns, console=Console(stderr=True), redirect_stdout=False, refresh_per_second=4)
            task = bar.add_task("", total=total or None, completed=done)
            self.advance, self.stop = lambda: bar.advance(task), bar.stop
            bar.start()


@contextmanager
def picture_job(
    detector: graphrt.Detector,
    sources: Sequence[Source],
    cluster: str | None,
    *,
    prints: bool,
    draw: Path | None = None,
) -> Iterator[Job]:
    from graphrt.jobs.job import Job
    from graphrt.jobs.work import LocalRunner

    runner: Runner = LocalRunner(detector)
    if cluster:
        from graphrt.jobs.cluster import ClusterRunner

        runner = ClusterRunner(detector, cluster)
    # What is loaded stays; the plans that a long job drops must be collected as usual.
    gc.freeze()
    gc.set_threshold(2_000)
    bar = _Bar(sys.stderr.isatty() and not (prints and sys.stdout.isatty()))
    try:
        yield Job(runner, sources, bar, report, draw)
    finally:
        bar.stop()

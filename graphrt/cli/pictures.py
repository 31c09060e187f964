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
from graphrt.cli.options import COUNT, labels_option, with_options
from graphrt.cli.outputs import say_written
from graphrt.cli.reporting import report
from graphrt.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

    from graphrt.detect.reader import Reader
    from graphrt.detect.sources import Source
    from graphrt.jobs.job import Job
    from graphrt.jobs.work import Runner

_OPTIONS = (
    click.option("--classes", metavar="A,B", help="Report only these classes, by name or number."),
    click.option("--max-det", type=COUNT, metavar="N", help="The most detections in a picture."),
    labels_option,
    click.option("--tile", type=COUNT, metavar="PIXELS", help="Also search overlapping tiles this large."),
    click.option("--cluster", metavar="tcp://HOST:PORT", help="Run on the workers of this Dask scheduler."),
)


def picture_options(command: Callable[..., None]) -> Callable[..., None]:
    return with_options(command, _OPTIONS)


class _Bar:
    """Shown on a terminal, unless the results go there too."""

    def __init__(self, is_shown: bool) -> None:
        self._is_shown = is_shown
        self._progress: Progress | None = None

    def start(self, total: int, done: int) -> None:
        if not self._is_shown or total == 1:
            return
        from rich import progress
        from rich.console import Console

        self._progress = progress.Progress(
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(elapsed_when_finished=True),
            console=Console(stderr=True),
            redirect_stdout=False,
            refresh_per_second=4,
        )
        self._task = self._progress.add_task("", total=total or None, completed=done)
        self._progress.start()

    def advance(self) -> None:
        if self._progress is not None:
            self._progress.advance(self._task)

    def stop(self) -> None:
        if self._progress is not None:
            self._progress.stop()


@contextmanager
def picture_job(
    detector: graphrt.Detector,
    sources: Sequence[Source],
    cluster: str | None,
    *,
    prints_results: bool,
    records_masks: bool,
    draw: Path | None = None,
    font_bytes: bytes | None = None,
    reader: Reader | None = None,
    track: bool = False,
) -> Iterator[Job]:
    from graphrt.jobs.job import Job
    from graphrt.jobs.local import LocalRunner
    from graphrt.jobs.runners import PromptRunner, TrackingRunner
    from graphrt.jobs.work import Work

    work = Work(detector, draws=draw is not None, font_bytes=font_bytes, records_masks=records_masks, tracks=track)
    runner: Runner = LocalRunner(work)
    if cluster:
        from graphrt.jobs.cluster import ClusterRunner

        runner = ClusterRunner(work, cluster)
    elif any(source.is_live for source in sources):
        runner = PromptRunner(work)
    if track:
        runner = TrackingRunner(runner, work)
    # What is loaded stays; the plans that a long job drops must be collected as usual.
    gc.freeze()
    gc.set_threshold(2_000)
    results_go_to_terminal = prints_results and sys.stdout.isatty()
    bar = _Bar(is_shown=sys.stderr.isatty() and not results_go_to_terminal)
    job = Job(runner, sources, progress=bar, report=report, draw=draw, reader=reader, tracks=track)
    try:
        yield job
    finally:
        bar.stop()
        if len(job.drawn_files) == 1:
            say_written(job.drawn_files[0])
        elif job.drawn_files:
            click.echo(printable(f"Wrote {len(job.drawn_files)} drawings to the folder {draw}"), err=True)

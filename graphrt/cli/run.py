"""`graphrt run`."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from graphrt.cli.choice import ModelChoice, model_command
from graphrt.cli.help import CommandWithHeadings
from graphrt.cli.inputs import is_tensor_file
from graphrt.cli.mistakes import NO_SOURCE, refuse_settings
from graphrt.cli.options import COUNT
from graphrt.cli.outputs import say_written
from graphrt.cli.pictures import picture_job, picture_options
from graphrt.cli.reporting import INPUT_FAILED, stopping_gently
from graphrt.cli.run_tensors import run_tensors
from graphrt.text import printable

if TYPE_CHECKING:
    from graphrt.detect.sources import Source

_FORMATS = {".txt": "table", ".jsonl": "jsonl", ".json": "coco", ".csv": "csv"}
_FORMAT_NAMES = [*_FORMATS.values(), "yolo"]


@dataclass(frozen=True, kw_only=True)
class _JobOptions:
    output: Path | None
    form: str | None
    draw: Path | None
    font: Path | None
    resume: bool
    cluster: str | None
    track: bool
    vid_stride: int
    timeout: float

    def for_detections(self) -> list[str]:
        """The flags that were given, and make no sense for tensors."""
        flags = {
            "--format": self.form not in (None, "table"),
            "--draw": self.draw,
            "--resume": self.resume,
            "--cluster": self.cluster,
            "--track": self.track,
            "--vid-stride": self.vid_stride > 1,
        }
        return [flag for flag, is_given in flags.items() if is_given]

    def for_resuming(self) -> dict[str, object]:
        draw = os.path.realpath(self.draw) if self.draw else None
        return {"draw": draw, "track": self.track, "vid_stride": self.vid_stride}


def _read_output(context: click.Context, option: click.Parameter, name: str | None) -> Path | None:
    """None is the standard output, which `-` names too."""
    return None if name is None or name == "-" else Path(name)


def _check_timeout(context: click.Context, option: click.Parameter, seconds: float) -> float:
    if not seconds > 0:
        raise click.BadParameter("expected a number of seconds above 0, or inf")
    return seconds


@click.command(cls=CommandWithHeadings)
@model_command
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@click.option(
    "-o",
    "--output",
    type=click.Path(),
    callback=_read_output,
    help="A .jsonl, .json, .csv or .txt file for the detections, or an .npz file for tensors. By default, stdout.",
)
@click.option(
    "--format",
    "form",
    type=click.Choice(_FORMAT_NAMES),
    metavar="NAME",
    help="table, jsonl, coco, csv or yolo. By default it follows from --output's suffix.",
)
@click.option(
    "--draw",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="Write each picture or video there, with its detections drawn.",
)
@click.option("--font", type=click.Path(path_type=Path), metavar="FILE", help="A font for the labels in drawings.")
@click.option("--resume", is_flag=True, help="Go on with the job that was writing --output.")
@click.option("--track", is_flag=True, help="Give each object an id that it keeps from frame to frame.")
@click.option("--vid-stride", type=COUNT, default=1, metavar="N", help="Run only every Nth frame.")
@click.option(
    "--timeout",
    type=float,
    default=10.0,
    show_default=True,
    callback=_check_timeout,
    metavar="SECONDS",
    help="How long a pipe or an address may send nothing.",
)
@click.option("--tensors", metavar="A,B*", help="Give these tensors, by name or pattern, in place of the outputs.")
@picture_options
def run(choice: ModelChoice, sources: tuple[str, ...], tensors: str | None, **values: Any) -> None:
    """Find objects in pictures and video, or run a graph on tensors.

    MODEL is a file, or a name that `graphrt models` lists.

    A SOURCE is a picture, a video, a folder, a glob, an RTSP or HTTP address, a camera's number or device, a named
    pipe, or - for the standard input. Tensors come from an .npz file, or from NAME=file.npy.

    \b
      graphrt run best.onnx photo.jpg --draw drawn
      graphrt run best.onnx photos/ --output found.jsonl
      graphrt run graph.yaml inputs.npz --output outputs.npz
    """
    options = _JobOptions(**values)
    output = options.output
    if options.font and not options.draw:
        raise click.UsageError("--font is for the labels in drawings; give --draw")
    if not sources and options.for_detections():
        raise click.UsageError(NO_SOURCE)
    are_tensors = [is_tensor_file(source) for source in sources]
    if all(are_tensors) or tensors:
        if flags := options.for_detections():
            raise click.UsageError(f"{flags[0]} is for detections, but this call gives tensors")
        run_tensors(choice, sources, tensors, output)
        return
    if any(are_tensors) or (output and is_tensor_file(output.name)):
        raise click.UsageError("tensor files do not go with pictures; --tensors gives the tensors for one picture")
    if options.resume and not output:
        raise click.UsageError("--resume needs the --output of the job")
    _run_pictures(choice, sources, options)


def _implied_format(output: Path | None) -> str:
    if output is None:
        return "table"
    if output.suffix.lower() not in _FORMATS:
        raise click.UsageError(
            f"cannot tell the format from the name {output}; end it in one of {', '.join(_FORMATS)}, or give --format."
            " For pictures with the detections drawn, give --draw FOLDER"
        )
    return _FORMATS[output.suffix.lower()]


def _run_pictures(choice: ModelChoice, names: Sequence[str], options: _JobOptions) -> None:
    from graphrt.detect.reader import Reader
    from graphrt.detect.sources import find_sources
    from graphrt.jobs.contents import contents_of
    from graphrt.jobs.names import refuse_to_overwrite
    from graphrt.jobs.saving import save, write
    from graphrt.jobs.settings import job_settings
    from graphrt.jobs.writers import holds_masks, warn_of_what_is_left_out

    refuse_settings([choice.model, *names])
    form = options.form or _implied_format(options.output)
    font_bytes = None
    if options.font:
        from graphrt.detect.drawing import read_font

        font_bytes = read_font(options.font)
    detector = choice.detector(one_thread=bool(options.cluster))
    if options.output:
        refuse_to_overwrite(choice.files_read, [options.output])
    contents = contents_of(detector, is_tracked=options.track)
    warn_of_what_is_left_out(form, contents)
    sources = find_sources(names, avoid=[options.draw] if options.draw else [], live=True)
    _check_sources(sources, options)
    stop = threading.Event()
    with (
        stopping_gently(stop) if any(source.is_live for source in sources) else nullcontext(),
        picture_job(
            detector,
            sources,
            options.cluster,
            prints_results=not options.output,
            records_masks=holds_masks(form, contents),
            draw=options.draw,
            font_bytes=font_bytes,
            reader=Reader(stride=options.vid_stride, timeout=options.timeout, stop=stop),
            track=options.track,
        ) as job,
    ):
        if options.output:
            settings = job_settings(detector, choice.detection_options() | options.for_resuming(), font_bytes)
            save(job, options.output, form, contents=contents, settings=settings, resume=options.resume)
            say_written(options.output)
        else:
            write(job, sys.stdout, form, contents)
            sys.stdout.flush()
    if job.failed:
        click.echo(f"{len(job.failed)} of {len(sources)} source(s) failed", err=True)
        sys.exit(INPUT_FAILED)


def _check_sources(sources: Sequence[Source], options: _JobOptions) -> None:
    live = [printable(source.path) for source in sources if source.is_live]
    if live and (options.resume or options.cluster):
        flag = "--resume" if options.resume else "--cluster"
        raise click.UsageError(f"{flag} is for files, but {live[0]} is a live source")
    if options.track and sum(source.sequence is None and not source.problem for source in sources) > 1:
        click.echo(
            "Ids start afresh in each picture named on its own; to track through them, name their folder", err=True
        )

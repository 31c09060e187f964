"""`graphrt run`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

import click

from graphrt.cli.common import INPUT_FAILED, ModelChoice, model_command
from graphrt.cli.inputs import is_tensor_file, read_inputs
from graphrt.cli.pictures import picture_job, picture_options
from graphrt.text import printable

if TYPE_CHECKING:
    from graphrt.tensor import Array

_FORMATS = {".txt": "table", ".jsonl": "jsonl", ".json": "coco", ".csv": "csv"}


@click.command()
@model_command
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="A file for the tensors or the detections.")
@click.option("--format", "form", type=click.Choice([*_FORMATS.values(), "yolo"]), help="Of the detections.")
@click.option("--draw", type=click.Path(path_type=Path), metavar="DIR", help="Write the pictures with their boxes.")
@click.option("--resume", is_flag=True, help="Go on with the job that was writing --output.")
@click.option("--tensors", metavar="A,B*", help="Give these tensors, by name or pattern, in place of the outputs.")
@picture_options
def run(
    choice: ModelChoice,
    sources: tuple[str, ...],
    output: Path | None,
    form: str | None,
    draw: Path | None,
    resume: bool,
    tensors: str | None,
    cluster: str | None,
) -> None:
    """Run MODEL, a file or a zoo name, on tensors or on pictures.

    A SOURCE of tensors is an .npz file, or NAME=file.npy. Any other is a picture, a video, a folder or a glob.
    """
    are_tensors = list(map(is_tensor_file, sources))
    if all(are_tensors) or tensors:
        for flag, value in (
            ("format", form != "table" and form),
            ("draw", draw),
            ("resume", resume),
            ("cluster", cluster),
        ):
            if value:
                raise click.UsageError(f"--{flag} is for detections, but this call gives tensors")
        _run_tensors(choice, sources, tensors, output)
        return
    if any(are_tensors) or (output and is_tensor_file(output.name)):
        raise click.UsageError("tensor files do not go with pictures; --tensors gives the tensors for one picture")
    if resume and not output:
        raise click.UsageError("--resume needs the --output of the job")
    form = form or (_FORMATS.get(output.suffix.lower()) if output else "table")
    if form is None:
        raise click.UsageError(f"cannot tell the format from the name {output}; give --format")

    from graphrt.detect.sources import find_sources
    from graphrt.jobs.writers import WRITERS

    detector, found = choice.detector(one_thread=bool(cluster)), find_sources(sources, [draw] if draw else [])
    with picture_job(detector, found, cluster, prints=not output, draw=draw) as job:
        if output:
            job.save(output, form, detector.labels, choice.settled() | {"draw": draw and str(draw.absolute())}, resume)
        else:
            WRITERS[form](job.records(), sys.stdout, detector.labels)
    if job.failures:
        click.echo(f"{job.failures} of {len(found)} source(s) failed", err=True)
        sys.exit(INPUT_FAILED)


def _run_tensors(choice: ModelChoice, sources: Sequence[str], tensors: str | None, output: Path | None) -> None:
    from graphrt.formats.tensor_files import write_tensors

    model, names = choice.compiled(), list[str]()
    for wanted in tensors.split(",") if tensors else ():
        known = [name for name, tensor in model.graph.tensors.items() if tensor.value is None]
        names += [wanted] if wanted in known else [name for name in known if fnmatchcase(name, wanted)] or [wanted]
    outputs = model.run(read_inputs(choice, model, sources), names or None)
    if output:
        write_tensors(output, outputs)
    else:
        click.echo("\n\n".join(_summary(name, array) for name, array in outputs.items()))


def _summary(name: str, array: Array) -> str:
    import numpy as np

    extremes = f", from {array.min():.6g} to {array.max():.6g}" if array.size > 1 else ""
    values = np.array2string(array, max_line_width=120, precision=4, suppress_small=True, threshold=64, edgeitems=4)
    return f"{printable(name)}: {array.dtype}{list(array.shape)}{extremes}\n{values}"

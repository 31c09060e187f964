"""`graphrt run`."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import graphrt
from graphrt.cli.common import INPUT_FAILED, ModelChoice, model_command, print_table, printable, read_inputs, report

if TYPE_CHECKING:
    from graphrt.tensor import Array

_TENSOR_SUFFIXES = (".npz", ".npy", ".safetensors")


@click.command()
@model_command
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Save output tensors as .npz or .safetensors.")
@click.option("--format", "form", type=click.Choice(["table", "jsonl"]), help="How detections are printed.")
def run(choice: ModelChoice, sources: tuple[str, ...], output: Path | None, form: str | None) -> None:
    """Run MODEL, a file or a zoo name, on tensors or on pictures.

    A SOURCE of tensors is an .npz file, or NAME=file.npy. Any other is a picture or a folder of pictures.
    """
    are_tensors = [source.lower().endswith(_TENSOR_SUFFIXES) for source in sources]
    if all(are_tensors):
        if form == "jsonl":
            raise click.UsageError("--format jsonl is for pictures; save tensors with --output")
        _run_tensors(choice.compiled(), sources, output)
    elif any(are_tensors) or output:
        raise click.UsageError("tensor files and --output do not go with pictures; detections are written to stdout")
    elif not _run_pictures(choice.detector(), sources, form):
        sys.exit(INPUT_FAILED)


def _run_tensors(model: graphrt.Model, sources: Sequence[str], output: Path | None) -> None:
    from graphrt.formats.tensor_files import write_tensors

    outputs = model.run(read_inputs(model, sources))
    if output:
        write_tensors(output, outputs)
    else:
        click.echo("\n\n".join(_summary(name, array) for name, array in outputs.items()))


def _summary(name: str, array: Array) -> str:
    import numpy as np

    extremes = f", from {array.min():.6g} to {array.max():.6g}" if array.size > 1 else ""
    values = np.array2string(array, max_line_width=120, precision=4, suppress_small=True, threshold=64, edgeitems=4)
    return f"{printable(name)}: {array.dtype}{list(array.shape)}{extremes}\n{values}"


def _run_pictures(detector: graphrt.Detector, sources: Sequence[str], form: str | None) -> bool:
    """Whether all went well. A bad picture is named and skipped."""
    succeeded = True
    for source in _pictures(sources):
        try:
            if Path(source).is_dir():
                raise graphrt.FileError("the folder has no pictures", source)
            found = detector(source)
        except (graphrt.FileError, graphrt.InputError) as error:
            report(error if error.place == source else graphrt.InputError(str(error), source))
            succeeded = False
            continue
        (_print_json if form == "jsonl" else _print_table)(source, found)
    return succeeded


def _pictures(sources: Sequence[str]) -> Iterator[str]:
    """Folders give way to the pictures in them, if they have any."""
    from PIL import Image

    for source in sources:
        files = sorted(Path(source).rglob("*")) if Path(source).is_dir() else []
        pictures = [str(file) for file in files if Image.registered_extensions().get(file.suffix.lower()) in Image.OPEN]
        yield from pictures or [source]


def _records(found: graphrt.Detections) -> Iterator[dict[str, Any]]:
    for row, label in enumerate(found.labels):
        box, score = found.xyxy[row].astype(float).round(3).tolist(), round(float(found.confidence[row]), 6)
        record = {"box": box, "score": score, "class_id": int(found.class_id[row]), "label": label}
        if found.landmarks is not None:
            record["landmarks"] = found.landmarks[row].astype(float).round(3).tolist()
        yield record


def _print_json(source: str, found: graphrt.Detections) -> None:
    line = {"source": source, "width": found.width, "height": found.height, "detections": list(_records(found))}
    click.echo(json.dumps(line))


def _print_table(source: str, found: graphrt.Detections) -> None:
    click.echo(f"{printable(source)} ({found.width} x {found.height}): {len(found)} found")
    rows = [[r["label"], f"{r['score']:.4f}", *(f"{value:.1f}" for value in r["box"])] for r in _records(found)]
    if rows:
        print_table(["label", "score", "x1", "y1", "x2", "y2"], rows, left_columns=1)

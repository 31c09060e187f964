"""`graphrt compare`."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

import graphrt
from graphrt.cli.choice import ModelChoice, model_command
from graphrt.cli.help import CommandWithHeadings
from graphrt.cli.inputs import is_tensor_file, read_inputs, with_made_up_inputs
from graphrt.cli.options import json_option, shape_option
from graphrt.cli.reporting import INPUT_FAILED
from graphrt.text import printable, table

if TYPE_CHECKING:
    from graphrt.views.comparison import Difference


@click.command(cls=CommandWithHeadings)
@model_command
@click.argument("sources", nargs=-1, metavar="[INPUTS.npz | PICTURE]...")
@click.option("--against", default="numpy", show_default=True, metavar="BACKEND|FILE", help="The reference.")
@click.option(
    "--tolerance",
    type=click.FloatRange(min=0),
    default=2e-3,
    show_default=True,
    metavar="X",
    help="How far a value may be off, as a share of the values' size.",
)
@click.option("--all", "lists_all", is_flag=True, help="List every tensor's difference.")
@json_option
@shape_option
def compare(
    choice: ModelChoice,
    sources: tuple[str, ...],
    against: str,
    tolerance: float,
    lists_all: bool,
    as_json: bool,
    shapes: tuple[str, ...],
) -> None:
    """Find the first layer whose values differ from a reference.

    MODEL is a file or a zoo name. The reference is a run on another backend, for which inputs that are left out are
    made up. Or it is an .npz file of tensors by name, which may hold the inputs too. The exit status is 1 if a layer
    differs.
    """
    from graphrt.formats.tensor_files import read_tensors
    from graphrt.views import comparison

    model = choice.compiled()
    graph = model.graph
    inputs = read_inputs(choice, model, sources)
    if is_tensor_file(against):
        if shapes:
            click.echo("--shape is not used: it is for inputs that are made up, and against a file none are", err=True)
        reference, unknown_names = comparison.match_names(graph, read_tensors(Path(against)))
        inputs = {name: reference.pop(name) for name in graph.inputs if name in reference} | inputs
        if unknown_names:
            click.echo(printable(f"Not tensors of the model, so not compared: {', '.join(unknown_names)}"), err=True)
        if not reference:
            raise graphrt.FileError("it has none of the model's tensors; `graphrt inspect --nodes` lists them", against)
    else:
        inputs = with_made_up_inputs(model, inputs, shapes)
        other = replace(choice, backend=against, no_optimize=True, no_fallback=False).compiled(graph)
        reference = other.run(inputs, comparison.computed_tensors(graph))
    differences = comparison.compare(model, inputs, reference, tolerance)
    first = next((difference for difference in differences if difference.error > tolerance), None)
    if as_json:
        report = {"first": _as_json(first) if first else None, "tensors": list(map(_as_json, differences))}
        click.echo(json.dumps(report, indent=2))
    else:
        if lists_all:
            rows = [[each.tensor, each.layer, each.op, f"{each.error:.1e}"] for each in differences]
            click.echo(table(["tensor", "layer", "op", "difference"], rows, left_columns=3))
        click.echo(_verdict(differences, first))
    if first:
        sys.exit(INPUT_FAILED)


def _as_json(difference: Difference) -> dict[str, object]:
    error = difference.error if math.isfinite(difference.error) else None  # JSON has no infinity.
    return difference._asdict() | {"error": error}


def _verdict(differences: Sequence[Difference], first: Difference | None) -> str:
    if first:
        return (
            f"The first to differ is layer {first.layer!r} ({first.op}), in tensor {first.tensor!r}:\n"
            f"  {first.detail}\n{differences.index(first)} tensor(s) before it agree."
        )
    worst = max(differences, key=lambda difference: difference.error)
    return f"All {len(differences)} tensor(s) agree; the largest difference is {worst.error:.1e}, in {worst.tensor!r}."

"""`graphrt compare`."""

import json
import math
import sys
from dataclasses import replace
from pathlib import Path

import click

import graphrt
from graphrt.cli.common import INPUT_FAILED, ModelChoice, model_command, shape_option
from graphrt.cli.inputs import is_tensor_file, read_inputs, with_made_up_inputs
from graphrt.text import printable, table


@click.command()
@model_command
@click.argument("sources", nargs=-1, metavar="[INPUTS.npz | PICTURE]...")
@click.option(
    "--against", default="numpy", show_default=True, metavar="BACKEND|FILE", help="Backends, or a dump of tensors."
)
@click.option(
    "--tolerance", type=click.FloatRange(min=0), default=2e-3, show_default=True, help="Relative to a tensor's size."
)
@click.option("--all", "lists_all", is_flag=True, help="List every tensor's difference.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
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
    """Name the first layer of MODEL whose values differ from another backend's, or from those in an .npz file.

    Between backends, inputs that are left out are made up. A file may hold the inputs too. The exit status is 1 if
    a layer differs.
    """
    from graphrt.formats.tensor_files import read_tensors
    from graphrt.views import comparison

    model = choice.compiled()
    graph, inputs = model.graph, read_inputs(choice, model, sources)
    if is_tensor_file(against):
        reference, strangers = comparison.match_names(graph, read_tensors(Path(against)))
        inputs = {name: reference.pop(name) for name in graph.inputs if name in reference} | inputs
        if strangers:
            click.echo(printable(f"Not tensors of the model, so not compared: {', '.join(strangers)}"), err=True)
        if not reference:
            raise graphrt.FileError("it has none of the model's tensors; `graphrt inspect --nodes` lists them", against)
    else:
        inputs = with_made_up_inputs(model, inputs, shapes)
        other = replace(choice, backend=against, no_optimize=True, no_fallback=False).compiled(graph)
        reference = other.run(inputs, comparison.computed_tensors(graph))
    differences = comparison.compare(model, inputs, reference, tolerance)
    first = next((difference for difference in differences if difference.error > tolerance), None)
    if as_json:
        rows = {d: d._asdict() | {"error": d.error if math.isfinite(d.error) else None} for d in differences}
        click.echo(json.dumps({"first": first and rows[first], "tensors": list(rows.values())}, indent=2))
    else:
        if lists_all:
            click.echo(
                table(["tensor", "layer", "op", "difference"], [[*d[:3], f"{d.error:.1e}"] for d in differences], 3)
            )
        worst = max(differences, key=lambda difference: difference.error)
        verdict = (
            f"The first to differ is layer {first.layer!r} ({first.op}), in tensor {first.tensor!r}:\n"
            f"  {first.detail}\n{differences.index(first)} tensor(s) before it agree."
            if first
            else f"All {len(differences)} tensor(s) agree; the largest difference is "
            f"{worst.error:.1e}, in {worst.tensor!r}."
        )
        click.echo(verdict)
    if first:
        sys.exit(INPUT_FAILED)

"""`graphrt inspect`."""

import json
from collections.abc import Mapping

import click

from graphrt.cli.common import ModelChoice, model_command, read_shapes, shape_option
from graphrt.errors import InputError
from graphrt.text import printable, table


@click.command()
@model_command
@shape_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def inspect(choice: ModelChoice, shapes: tuple[str, ...], as_json: bool) -> None:
    """Show the plan for MODEL: what executes on each run, on which backend, and in how much memory."""
    sizes = read_shapes(shapes)
    model = choice.compiled()
    try:
        plan = model.plan(sizes)
    except InputError as error:
        raise click.UsageError(f"{error}; give shapes as --shape NAME=1x3x480x640") from None
    ends: dict[str, Mapping[str, object]] = {"inputs": plan.graph.inputs, "outputs": plan.graph.outputs}
    if as_json:
        report = {side: {name: str(tensor) for name, tensor in tensors.items()} for side, tensors in ends.items()}
        steps = [{"name": step.name, "op": step.op, "backend": step.backend} for step in plan.steps]
        click.echo(json.dumps({**report, "steps": steps, "memory": plan.memory._asdict()}, indent=2))
        return
    for side, tensors in ends.items():
        click.echo(printable(f"{side}: {'; '.join(f'{name} {tensor}' for name, tensor in tensors.items()) or 'none'}"))
    click.echo()
    rows = [[step.name, step.op, step.backend, ", ".join(map(str, step.node.outputs))] for step in plan.steps]
    click.echo(table(["step", "op", "backend", "outputs"], rows, left_columns=4))
    arena, peak, unshared = plan.memory
    click.echo(f"\n{len(rows)} steps. Arena {arena:,} bytes; at most {peak:,} alive; {unshared:,} without reuse.")

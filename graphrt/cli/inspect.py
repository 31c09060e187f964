"""`graphrt inspect`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from graphrt.cli.common import ModelChoice, model_command, read_shapes, shape_option
from graphrt.errors import InputError
from graphrt.text import printable, table


@click.command()
@model_command
@shape_option
@click.option("--nodes", "lists_nodes", is_flag=True, help="List the model's own nodes, not the plan's steps.")
@click.option(
    "--graph", type=click.Path(path_type=Path), help="Draw the steps as .dot, or by Graphviz as .svg, .png or .pdf."
)
@click.option("--memory", type=click.Path(path_type=Path), help="Draw the memory plan as .svg.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def inspect(
    choice: ModelChoice,
    shapes: tuple[str, ...],
    lists_nodes: bool,
    graph: Path | None,
    memory: Path | None,
    as_json: bool,
) -> None:
    """Show the plan for MODEL: what executes on each run, on which backend and why, and in how much memory."""
    from graphrt.views import diagrams

    sizes = read_shapes(shapes)
    model = choice.compiled()
    try:
        plan = model.plan(sizes)
    except InputError as error:
        raise click.UsageError(f"{error}; give shapes as --shape NAME=1x3x480x640") from None
    if graph:
        diagrams.write_graph(plan, graph)
    if memory:
        diagrams.write_memory(plan, memory)
    nodes = [entry._asdict() for entry in model.assignments(sizes)]
    ends: dict[str, Mapping[str, object]] = {"inputs": plan.graph.inputs, "outputs": plan.graph.outputs}
    if as_json:
        report = {side: {name: str(tensor) for name, tensor in tensors.items()} for side, tensors in ends.items()}
        steps = [{"name": step.name, "op": step.op, "backend": step.backend} for step in plan.steps]
        click.echo(json.dumps({**report, "steps": steps, "nodes": nodes, "memory": plan.memory._asdict()}, indent=2))
        return
    for side, tensors in ends.items():
        click.echo(printable(f"{side}: {'; '.join(f'{name} {tensor}' for name, tensor in tensors.items()) or 'none'}"))
    if lists_nodes:
        rows = [
            [n["name"], n["op"], n["backend"] or "(folded)", _joined(n["outputs"], " "), _joined(n["refusals"], ": ")]
            for n in nodes
        ]
    else:
        refusals = {node["name"]: _joined(node["refusals"], ": ") for node in nodes}
        rows = [
            [s.name, s.op, s.backend, ", ".join(map(str, s.node.outputs)), refusals.get(s.name, "")] for s in plan.steps
        ]
    headers = [
        "node" if lists_nodes else "step",
        "op",
        "backend",
        "outputs",
        "refused by" * any(row[4] for row in rows),
    ]
    click.echo(f"\n{table(headers, rows, left_columns=5)}")
    arena, peak, unshared = plan.memory
    click.echo(f"\n{len(plan.steps)} steps. Arena {arena:,} bytes; at most {peak:,} alive; {unshared:,} without reuse.")


def _joined(entries: Mapping[str, Any], between: str) -> str:
    return "; ".join(f"{name}{between}{value}" for name, value in entries.items())

"""`graphrt inspect`."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from graphrt.cli.choice import ModelChoice, model_command
from graphrt.cli.help import CommandWithHeadings
from graphrt.cli.mistakes import suggesting_the_shape_option
from graphrt.cli.options import json_option, read_shapes, shape_option
from graphrt.cli.outputs import say_written
from graphrt.text import printable, table

if TYPE_CHECKING:
    from graphrt.memory.planner import MemoryUse
    from graphrt.plan import Plan, Step


@click.command(cls=CommandWithHeadings)
@model_command
@shape_option
@click.option("--nodes", "lists_nodes", is_flag=True, help="List the model's own nodes, not the plan's steps.")
@click.option(
    "--graph",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Draw the steps as .dot, or by Graphviz as .svg, .png or .pdf.",
)
@click.option("--memory", type=click.Path(path_type=Path), metavar="FILE", help="Draw the memory plan as .svg.")
@json_option
def inspect(
    choice: ModelChoice,
    shapes: tuple[str, ...],
    lists_nodes: bool,
    graph: Path | None,
    memory: Path | None,
    as_json: bool,
) -> None:
    """Show a model's steps, their backends and its memory.

    MODEL is a file or a zoo name. A step is what executes on each run, and may stand for several of the model's nodes.
    """
    from graphrt.views.graph_diagram import write_graph
    from graphrt.views.memory_diagram import write_memory

    sizes = read_shapes(shapes)
    model = choice.compiled()
    with suggesting_the_shape_option():
        plan = model.plan(sizes)
    if graph:
        write_graph(plan, graph)
        say_written(graph)
    if memory:
        write_memory(plan, memory)
        say_written(memory)
    nodes = [entry._asdict() for entry in model.assignments(sizes)]
    if as_json:
        click.echo(json.dumps(_as_json(plan, nodes), indent=2))
    else:
        _print(plan, nodes, lists_nodes=lists_nodes)


def _as_json(plan: Plan, nodes: Sequence[Mapping[str, Any]]) -> dict[str, object]:
    return {
        "inputs": {name: str(tensor) for name, tensor in plan.graph.inputs.items()},
        "outputs": {name: str(tensor) for name, tensor in plan.graph.outputs.items()},
        "steps": [_step_record(step) for step in plan.steps],
        "nodes": nodes,
        "memory": plan.memory._asdict(),
        "spaces": {backend: use._asdict() for backend, use in plan.spaces.items()},
    }


def _print(plan: Plan, nodes: Sequence[Mapping[str, Any]], *, lists_nodes: bool) -> None:
    click.echo(printable(f"inputs: {_joined(plan.graph.inputs, between=' ') or 'none'}"))
    click.echo(printable(f"outputs: {_joined(plan.graph.outputs, between=' ')}"))
    rows = _node_rows(nodes) if lists_nodes else _step_rows(plan, nodes)
    has_refusals = any(row[-1] for row in rows)
    headers = ["node" if lists_nodes else "step", "op", "backend", "outputs", "refused by" if has_refusals else ""]
    if not lists_nodes:
        headers, rows = _with_remarks(headers, rows, plan)
    click.echo(f"\n{table(headers, rows, left_columns=len(headers))}")
    click.echo(f"\n{len(plan.steps)} steps. {_described(plan.memory)}")
    for backend, use in plan.spaces.items():
        click.echo(printable(f"On the device of {backend}: {_described(use)}"))


def _described(use: MemoryUse) -> str:
    arena, peak, unshared = use
    return f"Arena {arena:,} bytes; at most {peak:,} alive; {unshared:,} without reuse."


def _step_record(step: Step) -> dict[str, str]:
    record = {"name": step.name, "op": step.op, "backend": step.backend}
    return record | {"remark": step.remark} if step.remark else record


def _with_remarks(headers: list[str], rows: list[list[str]], plan: Plan) -> tuple[list[str], list[list[str]]]:
    """A table with a row for each step, and one more column if a backend has anything to say."""
    remarks = [step.remark for step in plan.steps]
    if not any(remarks):
        return headers, rows
    return [*headers, "remark"], [[*row, remark] for row, remark in zip(rows, remarks)]


def _node_rows(nodes: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    rows = []
    for node in nodes:
        outputs = _joined(node["outputs"], between=" ")
        refusals = _joined(node["refusals"], between=": ")
        rows.append([node["name"], node["op"], node["backend"] or "(folded)", outputs, refusals])
    return rows


def _step_rows(plan: Plan, nodes: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    refusals = {node["name"]: _joined(node["refusals"], between=": ") for node in nodes}
    rows = []
    for step in plan.steps:
        outputs = ", ".join(map(str, step.node.outputs))
        rows.append([step.name, step.op, step.backend, outputs, refusals.get(step.name, "")])
    return rows


def _joined(entries: Mapping[str, object], between: str) -> str:
    return "; ".join(f"{name}{between}{value}" for name, value in entries.items())

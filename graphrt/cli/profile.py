"""`graphrt profile`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from graphrt.cli.choice import ModelChoice, model_command
from graphrt.cli.help import CommandWithHeadings
from graphrt.cli.inputs import read_inputs, with_made_up_inputs
from graphrt.cli.options import COUNT, json_option, shape_option
from graphrt.cli.outputs import prepare_output, say_written
from graphrt.text import printable, table

if TYPE_CHECKING:
    from graphrt.measure import StepTime
    from graphrt.plan import Plan, Step


@click.command(cls=CommandWithHeadings)
@model_command
@click.argument("sources", nargs=-1, metavar="[INPUTS.npz | PICTURE]...")
@shape_option
@click.option(
    "--runs",
    type=COUNT,
    default=20,
    show_default=True,
    metavar="N",
    help="Take the median of so many runs.",
)
@click.option(
    "--trace", type=click.Path(path_type=Path), metavar="FILE", help="Write a trace for chrome://tracing or Perfetto."
)
@json_option
def profile(
    choice: ModelChoice, sources: tuple[str, ...], shapes: tuple[str, ...], runs: int, trace: Path | None, as_json: bool
) -> None:
    """Time each step of a model.

    MODEL, a file or a zoo name, runs on the given tensors or picture. Inputs that are left out are made up.
    """
    from graphrt.formats.files import write_bytes
    from graphrt.measure import chrome_trace, peak_gflops, profile_steps

    model = choice.compiled()
    if trace:
        prepare_output(trace, keep=choice.files_read)
    inputs = with_made_up_inputs(model, read_inputs(choice, model, sources), shapes)
    steps = profile_steps(model, inputs, runs)
    plan = model.plan({name: x.shape for name, x in inputs.items()})
    peak = peak_gflops(model.threads)
    if trace:
        write_bytes(trace, json.dumps(chrome_trace(steps)).encode())
        say_written(trace)
    if as_json:
        click.echo(json.dumps(_as_json(steps, plan, peak), indent=2))
        return
    total = sum(step.milliseconds for step in steps)
    click.echo(_as_table(steps, plan, peak, total))
    click.echo(f"\n{total:.3f} ms, a step at a time. The peak on {model.threads} thread(s) is {peak:.0f} GFLOP/s.")
    transfers = [step for step, planned in zip(steps, plan.steps) if planned.is_transfer]
    for backend, use in plan.spaces.items():
        copies = [step.milliseconds for step in transfers if step.backend == backend]
        summary = f"{len(copies)} transfer(s) in {sum(copies):.3f} ms, and an arena of {use.arena_bytes:,} bytes"
        click.echo(printable(f"On the device of {backend}: {summary}. Each step's time includes a wait for it."))


def _share_of_peak(step: StepTime, planned: Step, peak: float) -> float | None:
    """The peak is the CPU's, and says nothing of a device."""
    return step.gflops / peak if planned.owner.memory is None else None


def _as_json(steps: Sequence[StepTime], plan: Plan, peak: float) -> dict[str, object]:
    records = []
    for step, planned in zip(steps, plan.steps):
        record = step._asdict() | {"share_of_peak": _share_of_peak(step, planned, peak)}
        if planned.remark:
            record["remark"] = planned.remark
        records.append(record)
    spaces = {backend: use._asdict() for backend, use in plan.spaces.items()}
    return {"peak_gflops": peak, "steps": records, "spaces": spaces}


def _as_table(steps: Sequence[StepTime], plan: Plan, peak: float, total_milliseconds: float) -> str:
    rows = []
    for step, planned in zip(steps, plan.steps):
        time = [f"{step.milliseconds:.3f}", f"{step.milliseconds / total_milliseconds:.1%}"]
        speed = ["", ""]
        if step.gflops:
            share = _share_of_peak(step, planned, peak)
            speed = [f"{step.gflops:.1f}", "" if share is None else f"{share:.0%}"]
        rows.append([step.name, step.op, step.backend, step.kernel, planned.remark, *time, *speed])
    has_remarks = any(planned.remark for planned in plan.steps)
    words = ["step", "op", "backend", "kernel", "remark" if has_remarks else ""]
    return table([*words, "ms", "of time", "GFLOP/s", "of peak"], rows, left_columns=len(words))

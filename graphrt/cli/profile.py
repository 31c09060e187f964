"""`graphrt profile`."""

import json
from pathlib import Path

import click

from graphrt.cli.choice import ModelChoice, model_command
from graphrt.cli.help import CommandWithHeadings
from graphrt.cli.inputs import read_inputs, with_made_up_inputs
from graphrt.cli.options import COUNT, json_option, shape_option
from graphrt.cli.outputs import prepare_output, say_written
from graphrt.text import printable, table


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
    remarks = [step.remark for step in plan.steps]
    peak = peak_gflops(model.threads)
    # The peak is the CPU's, and says nothing of a device.
    shares = [step.gflops / peak if planned.owner.memory is None else None for step, planned in zip(steps, plan.steps)]
    if trace:
        write_bytes(trace, json.dumps(chrome_trace(steps)).encode())
        say_written(trace)
    if as_json:
        records = [{**step._asdict(), "share_of_peak": share} for step, share in zip(steps, shares)]
        records = [record | {"remark": remark} if remark else record for record, remark in zip(records, remarks)]
        spaces = {backend: use._asdict() for backend, use in plan.spaces.items()}
        click.echo(json.dumps({"peak_gflops": peak, "steps": records, "spaces": spaces}, indent=2))
        return
    total = sum(step.milliseconds for step in steps)
    rows = []
    for step, remark, share in zip(steps, remarks, shares):
        time = [f"{step.milliseconds:.3f}", f"{step.milliseconds / total:.1%}"]
        speed = [f"{step.gflops:.1f}", "" if share is None else f"{share:.0%}"] if step.gflops else ["", ""]
        rows.append([step.name, step.op, step.backend, step.kernel, remark, *time, *speed])
    headers = [
        "step",
        "op",
        "backend",
        "kernel",
        "remark" if any(remarks) else "",
        "ms",
        "of time",
        "GFLOP/s",
        "of peak",
    ]
    click.echo(table(headers, rows, left_columns=5))
    click.echo(f"\n{total:.3f} ms, a step at a time. The peak on {model.threads} thread(s) is {peak:.0f} GFLOP/s.")
    transfers = [step for step, planned in zip(steps, plan.steps) if planned.is_transfer]
    for backend, use in plan.spaces.items():
        copies = [step.milliseconds for step in transfers if step.backend == backend]
        summary = f"{len(copies)} transfer(s) in {sum(copies):.3f} ms, and an arena of {use.arena_bytes:,} bytes"
        click.echo(printable(f"On the device of {backend}: {summary}. Each step's time includes a wait for it."))

"""`graphrt bench`."""

import json

import click

from graphrt.cli.choice import ModelChoice, model_command
from graphrt.cli.help import CommandWithHeadings
from graphrt.cli.inputs import read_inputs, with_made_up_inputs
from graphrt.cli.options import json_option, shape_option


@click.command(cls=CommandWithHeadings)
@model_command
@click.argument("sources", nargs=-1, metavar="[INPUTS.npz | PICTURE]...")
@shape_option
@click.option(
    "--seconds", type=click.FloatRange(0, 1e6), default=2.0, show_default=True, metavar="S", help="How long to run."
)
@json_option
def bench(
    choice: ModelChoice, sources: tuple[str, ...], shapes: tuple[str, ...], seconds: float, as_json: bool
) -> None:
    """Measure a model's latency, throughput and memory.

    MODEL, a file or a zoo name, runs on the given tensors or picture. Inputs that are left out are made up.
    """
    from graphrt.measure import benchmark

    model = choice.compiled()
    inputs = with_made_up_inputs(model, read_inputs(choice, model, sources), shapes)
    result = benchmark(model, inputs, seconds)
    if as_json:
        click.echo(json.dumps(result._asdict(), indent=2))
        return
    latencies = ", ".join(f"{name} {value:.3f} ms" for name, value in result.latency_ms.items())
    click.echo(f"latency: {latencies}")
    click.echo(f"throughput: {result.runs_per_second:.1f} runs/s, over {result.runs} runs on {model.threads} thread(s)")
    resident = f", process peak {result.peak_resident_bytes / 1e6:.1f} MB" if result.peak_resident_bytes else ""
    click.echo(f"memory: arena {result.arena_bytes / 1e6:.1f} MB{resident}")

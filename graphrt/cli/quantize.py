"""`graphrt quantize`."""

import json
import sys
from pathlib import Path

import click

import graphrt
from graphrt.cli.choice import ModelChoice, graph_command
from graphrt.cli.help import CommandWithHeadings
from graphrt.cli.options import json_option, labels_option, threads_option
from graphrt.cli.outputs import say_written
from graphrt.cli.reporting import INPUT_FAILED, report


@click.command(cls=CommandWithHeadings)
@graph_command
@click.argument("pictures", nargs=-1, required=True, metavar="PICTURES...")
@click.option(
    "-o", "--output", required=True, type=click.Path(path_type=Path), metavar="FILE", help="The .yaml file to write."
)
@click.option(
    "--agreement",
    type=click.FloatRange(0, 1),
    default=0.9,
    show_default=True,
    metavar="SHARE",
    help="How well the results must agree with the float model's.",
)
@labels_option
@threads_option
@json_option
def quantize(choice: ModelChoice, pictures: tuple[str, ...], output: Path, agreement: float, as_json: bool) -> None:
    """Write a smaller and faster 8-bit copy of a model.

    MODEL is a file or a zoo name. PICTURES are 30 or more like those that it will see, with no labels: files, folders,
    globs or videos. A graph that takes tensors is given .npz files instead.

    A quarter of them are held back to check the result. If that fails, nothing is written and the exit status is 1.
    """
    if choice.cut_inputs or choice.cut_outputs:
        raise click.UsageError("write the cut graph with `graphrt convert` first, and quantise that file")
    try:
        result = graphrt.quantize(
            choice.model,
            pictures,
            output,
            weights=choice.weights,
            agreement=agreement,
            parameters=choice.parameters(),
            labels=choice.labels,
            imgsz=choice.imgsz,
            threads=choice.threads,
        )
    except graphrt.AgreementError as error:
        report(error)
        sys.exit(INPUT_FAILED)
    if as_json:
        click.echo(json.dumps({name: value for name, value in vars(result).items() if name[0] != "_"}, indent=2))
    else:
        click.echo(result)
    say_written(output)
    if result.failures:
        click.echo(f"{len(result.failures)} input(s) could not be read, and were left out", err=True)
        sys.exit(INPUT_FAILED)


for _option in quantize.params:
    if isinstance(_option, click.Option) and _option.name in ("cut_inputs", "cut_outputs"):
        _option.hidden = True  # They come with the model's other options, and are refused above.

"""`graphrt init`."""

from pathlib import Path

import click

from graphrt.cli.options import imgsz_option
from graphrt.cli.outputs import say_written
from graphrt.cli.reporting import command


@click.command()
@command
@click.argument("model")
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The .yaml file to write; by default, stdout.",
)
@click.option("--weights", type=click.Path(path_type=Path), metavar="PATH", help="The network's weights file.")
@imgsz_option
@click.option("--force", is_flag=True, help="Replace a file that is there.")
def init(model: str, output: Path | None, weights: Path | None, imgsz: tuple[int, int] | None, force: bool) -> None:
    """Write a detector file for a bare network, to edit.

    MODEL is a network's file, such as best.onnx. The detector file says how pictures are prepared for it and how its
    outputs become boxes, as `graphrt run MODEL` assumes. What cannot be told from the network is marked TODO.
    """
    from graphrt.formats import zoo
    from graphrt.formats.files import write_bytes
    from graphrt.formats.foreign import YAML_SUFFIXES
    from graphrt.formats.starter import starter_file

    if output and output.suffix.lower() not in YAML_SUFFIXES:
        raise click.UsageError(f"a detector file's name ends in .yaml, but --output is {output}")
    folder = output.parent if output else Path()
    text, questions = starter_file(zoo.locate(model), weights, imgsz, folder)
    if output is None:
        click.echo(text, nl=False)
    else:
        content = text.encode()
        # Unlike a job's results, such a file holds work that was done by hand.
        if output.is_file() and output.read_bytes() not in (b"", content) and not force:
            raise click.UsageError(f"{output} exists; --force replaces it")
        write_bytes(output, content)
        say_written(output)
    if questions:
        click.echo(f"Fill in what is marked TODO: {', '.join(questions)}", err=True)

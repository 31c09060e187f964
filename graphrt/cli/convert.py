"""`graphrt convert`."""

from pathlib import Path

import click

from graphrt.cli.choice import ModelChoice, graph_command
from graphrt.cli.help import CommandWithHeadings
from graphrt.cli.options import read_shapes, shape_option
from graphrt.cli.reporting import say_written
from graphrt.errors import Error


@click.command(cls=CommandWithHeadings)
@graph_command
@click.argument("target", required=False, type=click.Path(path_type=Path))
@click.option("-o", "--output", type=click.Path(path_type=Path), metavar="FILE", help="The same as TARGET.")
@shape_option
def convert(choice: ModelChoice, target: Path | None, output: Path | None, shapes: tuple[str, ...]) -> None:
    """Write a model's graph as YAML or ONNX.

    MODEL is a file or a zoo name. TARGET is a .yaml file, whose weights go to a .safetensors file, or an .onnx file.

    With --shape, all inputs get fixed sizes. A detector is written with its head and NMS, at the thresholds given
    here. The result takes tensors: how pictures are prepared is not part of the graph.
    """
    from graphrt.formats.files import noting_reads
    from graphrt.formats.saving import check_overwrites, save
    from graphrt.passes.cut import with_shapes
    from graphrt.runtime.feeds import resolve_shapes

    file = target or output
    if file is None or (target and output):
        raise click.UsageError("name one file to write, such as model.yaml or model.onnx")
    if file.exists() and Path(choice.model).exists() and file.samefile(choice.model):
        raise click.UsageError(f"{file} is the model itself")
    with noting_reads() as sources:
        graph = choice.graph()
    check_overwrites(file, sources)
    if shapes:
        graph = with_shapes(graph, resolve_shapes(graph.inputs, read_shapes(shapes)))
    is_whole = not (choice.cut_inputs or choice.cut_outputs)
    save(graph, file, _metadata(choice, file) if is_whole else {})
    say_written(file)


def _metadata(choice: ModelChoice, target: Path) -> dict[str, str]:
    from graphrt.detect.saving import notes_for_onnx
    from graphrt.detect.yaml_description import describe
    from graphrt.formats import zoo
    from graphrt.formats.conversion import carried_metadata
    from graphrt.formats.foreign import YAML_SUFFIXES
    from graphrt.formats.yaml_reader import GraphFile, is_detector_file

    source = zoo.locate(choice.model)
    weights = Path(choice.weights) if choice.weights else None
    if not is_detector_file(source) or target.suffix.lower() in YAML_SUFFIXES:
        return carried_metadata(source, weights)
    file = GraphFile(source, weights, choice.imgsz)
    try:
        return notes_for_onnx(file, describe(file, None, has_backbone=False))
    except Error as error:  # Its graph is sound, and that is what was asked for.
        click.echo(f"The file gets no metadata: {error}", err=True)
        return {}

"""`graphrt convert`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

import graphrt
from graphrt.cli.choice import ModelChoice, graph_command
from graphrt.cli.help import CommandWithHeadings
from graphrt.cli.options import read_shapes, shape_option
from graphrt.cli.outputs import say_written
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
    here. How its pictures are prepared is no part of the graph, but an .onnx file has it in its metadata.
    """
    from graphrt.formats.files import make_folder
    from graphrt.formats.foreign import YAML_SUFFIXES
    from graphrt.formats.saving import check_overwrites, save
    from graphrt.passes.cut import with_shapes
    from graphrt.runtime.feeds import resolve_shapes

    file = target or output
    if file is None or (target and output):
        raise click.UsageError("name one file to write, such as model.yaml or model.onnx")
    graph = choice.graph()
    check_overwrites(file, choice.files_read)
    size: Sequence[int] | None = choice.imgsz
    if shapes:
        graph = with_shapes(graph, resolve_shapes(graph.inputs, read_shapes(shapes)))
        size = _picture_size(graph) or size
    is_whole = not (choice.cut_inputs or choice.cut_outputs)
    metadata = _metadata(choice, file, size) if is_whole else {}
    make_folder(file.parent)
    save(graph, file, metadata)
    say_written(file)
    if file.suffix.lower() in YAML_SUFFIXES and not metadata:
        click.echo("It holds the graph alone, so it takes tensors and not pictures", err=True)


def _picture_size(graph: graphrt.Graph) -> Sequence[int] | None:
    from graphrt.formats.fitting import declared_size, layout_of, picture_input

    picture = picture_input(graph)
    return declared_size(picture, layout_of(picture)) if picture else None


def _metadata(choice: ModelChoice, target: Path, size: Sequence[int] | None) -> dict[str, str]:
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
    try:
        file = GraphFile(source, weights, size)
        description = describe(file, None, has_backbone=False)
        rows = description.rows_at(choice.parameters().get("conf"))
        return notes_for_onnx(file, replace(description, detections=rows))
    except Error as error:  # Its graph is sound, and that is what was asked for.
        click.echo(f"The file gets no metadata: {error}", err=True)
        return {}

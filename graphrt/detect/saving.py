"""Writes a detector as one graph file and its weights, which need no other file."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path

from graphrt.detect.description import ROLES, Columns, Description, PictureInput, Rows
from graphrt.errors import GraphError
from graphrt.formats import fitting
from graphrt.formats.compacting import compacted
from graphrt.formats.files import make_folder
from graphrt.formats.parameters import Parameter, Parameters
from graphrt.formats.saving import check_graph_file_target
from graphrt.formats.unsupported import is_missing, refuse_missing
from graphrt.formats.yaml_reader import GraphFile
from graphrt.formats.yaml_text import Block, Line
from graphrt.formats.yaml_writer import write_compactly
from graphrt.graph import Graph
from graphrt.passes.cut import cut


def write_detector(file: GraphFile, description: Description, path: Path) -> None:
    """`description` is that of `file`, perhaps with another graph that has the same names and no parameter set."""
    check_graph_file_target(path, file.sources)
    declared = Parameters(description.parameters, file.graph, description.place)
    set_by_parameters = [target for name in description.parameters for target in declared.bindings(name, file.graph)]
    graph = _graph_to_write(description, set_by_parameters)

    original = cut(file.graph, outputs=description.detections.tensors())
    parameters = {}
    for name, parameter in description.parameters.items():
        sets = declared.bindings(name, graph)
        if lost := [target for target in declared.bindings(name, original) if target not in sets]:
            raise GraphError(f"the parameter {name!r} sets {lost[0]}, which the graph no longer has", parameter.place)
        parameters[name] = _parameter(parameter, sets)

    sections = {
        "about": _about(file),
        "picture": _picture(description.picture),
        "parameters": parameters,
        "detections": _detections(description.detections),
        "labels": list(description.labels),
    }
    make_folder(path.parent)
    write_compactly(graph, path, {key: section for key, section in sections.items() if section})


def notes_for_onnx(file: GraphFile, description: Description) -> dict[str, str]:
    """Metadata from which another runtime's user can tell how pictures go in, and what the rows mean."""
    notes = {
        "picture": json.dumps(_picture(description.picture)),
        "detections": json.dumps(_detections(description.detections)),
    }
    if description.labels:
        notes["names"] = repr(list(description.labels))
    if licence := _about(file).get("licence"):
        notes["license"] = str(licence)
    return notes


def _graph_to_write(description: Description, set_by_parameters: Collection[str]) -> Graph:
    """With the results among its outputs, and without any output that needs a node which is not supported."""
    source = description.graph
    results = {name: source.tensor(name) for name in description.detections.tensors()}
    refuse_missing(results.values())
    outputs = {name: tensor for name, tensor in source.outputs.items() if not is_missing(tensor)}
    # With every tensor kept for now, names that were numbered to be unique keep their numbers.
    whole = Graph(outputs | results, inputs=source.inputs.values(), keep=source.tensor_names)
    return _planned_for(description.picture, compacted(whole, set_by_parameters))


def _planned_for(picture: PictureInput, graph: Graph) -> Graph:
    """An open size stays open. The picture's becomes its default, for the commands that take no picture."""
    layout = picture.prepare.layout
    x = graph.inputs.get(picture.input) if picture.input else fitting.picture_input(graph, picture.fill)
    if x is None or fitting.has_fixed_size(x, layout):
        return graph
    frame = picture.prepare.place(*picture.prepare.size).frame  # `size` itself need not suit `multiple`.
    return fitting.with_default_size(graph, x, frame, layout)


def _about(file: GraphFile) -> dict[str, object]:
    about = Block(file.document.section("about"))
    if file.network and "license" in file.network.metadata:
        about.setdefault("licence", file.network.metadata["license"])
    return about


def _picture(picture: PictureInput) -> dict[str, object]:
    section = dict(picture.prepare.attributes)
    if picture.input:
        section["input"] = picture.input
    if picture.fill:
        section["fill"] = Line(picture.fill)
    return section


def _parameter(parameter: Parameter, sets: list[str]) -> Line:
    line = Line() if parameter.default is None else Line(default=parameter.default)
    if parameter.required:
        line["required"] = True
    return Line(line, sets=sets)


def _detections(rows: Rows) -> dict[str, object]:
    section: dict[str, object] = {role: _columns(role, columns) for role, columns in rows.by_role().items()}
    if rows.threshold is not None:
        section["threshold"] = rows.threshold
    if rows.drop_repeats:
        section["drop_repeats"] = True
    return section


def _columns(role: str, columns: Columns) -> Mapping[str, object]:
    """What differs from the defaults."""
    usual = Columns(tensor="")
    return Line(
        {key: getattr(columns, key) for key in ROLES[role].keys if getattr(columns, key) != getattr(usual, key)}
    )

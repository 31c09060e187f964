"""Writes a detector as one graph file and its weights, which need no other file."""

from collections.abc import Mapping
from pathlib import Path

from graphrt.detect.description import ROLES, Columns, Description, PictureInput, Rows
from graphrt.errors import FileError, GraphError
from graphrt.formats.compacting import compacted
from graphrt.formats.files import make_folder, naming_write_errors
from graphrt.formats.foreign import YAML_SUFFIXES
from graphrt.formats.parameters import Parameter, Parameters
from graphrt.formats.unsupported import is_missing, refuse_missing
from graphrt.formats.yaml_reader import GraphFile
from graphrt.formats.yaml_text import Line
from graphrt.formats.yaml_writer import weights_path, write_compactly
from graphrt.graph import Graph
from graphrt.passes.cut import cut


def write_detector(file: GraphFile, description: Description, path: Path) -> None:
    """`description` is that of `file`, perhaps with another graph that has the same names and no parameter set."""
    check_target(file, path)
    results = description.detections.tensors()
    declared = Parameters(description.parameters, file.graph, description.place)
    set_by_parameters = [target for name in description.parameters for target in declared.bindings(name, file.graph)]
    graph = compacted(_computable(description.graph, results), results, set_by_parameters)

    original = cut(file.graph, outputs=results)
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


def check_target(file: GraphFile, path: Path) -> None:
    """Raises if what was read as `file` may not be written to `path`. Ask before any long work."""
    if path.suffix.lower() not in YAML_SUFFIXES:
        raise FileError("a graph file's name ends in .yaml; `graphrt convert` makes ONNX of one", str(path))
    for target in (path, weights_path(path)):
        with naming_write_errors(target):
            if target.is_dir():
                raise FileError("it is a folder", str(target))
            if target.exists() and any(source.exists() and target.samefile(source) for source in file.sources):
                raise FileError("the model itself is read from this file; choose another name", str(target))


def _computable(graph: Graph, results: list[str]) -> Graph:
    """Without those outputs that need a node which is not supported, since a detector runs without them."""
    ends = {name: graph.tensor(name) for name in results}
    refuse_missing(ends.values())
    outputs = {name: tensor for name, tensor in graph.outputs.items() if not is_missing(tensor)}
    return Graph(outputs or ends, inputs=graph.inputs.values(), keep=graph.tensor_names)


def _about(file: GraphFile) -> dict[str, object]:
    about = dict(file.document.section("about"))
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

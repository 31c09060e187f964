"""Readers of model files. Each turns a file into op calls; nothing in a file is ever executed."""

from collections.abc import Mapping, Sequence
from os import PathLike

from graphrt.errors import GraphError, unknown
from graphrt.formats import zoo
from graphrt.formats.files import as_path
from graphrt.formats.fitting import as_size, for_one_picture_of
from graphrt.formats.foreign import YAML_SUFFIXES, read_foreign
from graphrt.formats.parameters import as_values
from graphrt.formats.unsupported import without_missing
from graphrt.garbage import collecting_later
from graphrt.graph import Graph
from graphrt.op import building
from graphrt.passes.cut import cut


@collecting_later()
def load(
    path: str | PathLike[str],
    weights: str | PathLike[str] | None = None,
    *,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    parameters: Mapping[str, object] | None = None,
    imgsz: int | Sequence[int] | None = None,
) -> Graph:
    """Read a model file, or the zoo entry of that name.

    weights: a file, or the folder that holds the model's files. Not needed if one fitting file lies beside the graph.
    inputs, outputs: names of tensors at which to cut the graph.
    parameters: values for the `parameters` that a graph file declares.
    imgsz: the side or the (height, width) of the one picture that the graph is to take, where its layers allow.
    """
    size = as_size(imgsz)
    file = zoo.locate(path)
    values = as_values(parameters)
    weights_path = None if weights is None else as_path(weights, "weights")
    if file.suffix.lower() in YAML_SUFFIXES:
        from graphrt.formats.yaml_reader import GraphFile

        graph = GraphFile(file, weights_path, size).build(inputs, outputs, values)
    elif values:
        raise GraphError(unknown("parameter", next(iter(values)), ()), str(file))
    else:
        graph = without_missing(cut(read_foreign(file, weights_path).graph, inputs, outputs))
    with building(str(file)):
        return for_one_picture_of(graph, size) if size else graph


def parameter_names(path: str | PathLike[str]) -> list[str]:
    """Those that a detector is sure to have, without reading its network."""
    from graphrt.formats.yaml_document import read_document
    from graphrt.formats.yaml_reader import is_described_by_metadata

    file = zoo.locate(path)
    if file.suffix.lower() not in YAML_SUFFIXES:
        return ["conf"]
    document = read_document(file)
    if is_described_by_metadata(document):
        return ["conf"]
    return [*document.section("parameters"), *(["conf"] if "threshold" in document.section("detections") else [])]

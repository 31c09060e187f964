"""What a converted file must be told beside its graph, so that it detects as its source does."""

from pathlib import Path

from graphrt.formats.families import tflite_ssd, ultralytics
from graphrt.formats.foreign import YAML_SUFFIXES
from graphrt.formats.yaml_document import read_document
from graphrt.formats.yaml_reader import is_described_by_metadata, read_network


def carried_metadata(source: Path, weights: Path | None) -> dict[str, str]:
    """That of a TFLite file, of another export that describes a detector, or of a graph file made from either."""
    suffix = source.suffix.lower()
    is_bare_graph_file = suffix in YAML_SUFFIXES and is_described_by_metadata(read_document(source))
    if suffix not in (".tflite", ".onnx", ".xml") and not is_bare_graph_file:
        return {}
    network = ultralytics.with_metadata_beside(read_network(source, weights))
    if suffix in (".onnx", ".xml") and network.metadata.keys().isdisjoint(("names", "picture")):
        return {}
    # The last key keeps the metadata from being empty, which would leave a graph file for tensors only.
    return {**network.metadata, **tflite_ssd.notes_for_conversion(network), "converted_from": source.name}

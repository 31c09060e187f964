"""What a .tflite file says of itself, as a Network's text by key.

Ultralytics packs one dictionary into the archive, whose keys are taken as they are. TFLite Support's metadata is a
FlatBuffer of its own, and gives these:

    input_mean, input_std   how the first input is normalised
    names                   the lines of an output's label file
    missing_labels          that file's name, if the archive lacks it or it has no names
    score_threshold         the one that its author recommends
    score_calibration       present if the scores are meant to be calibrated afterwards
"""

import ast
import json
import logging
from collections.abc import Iterator, Sequence
from typing import Any

from graphrt.errors import FileError
from graphrt.formats.class_names import names_in, with_numbers_as_keys
from graphrt.formats.files import as_text
from graphrt.formats.tflite.archive import Archive
from graphrt.formats.tflite.document import Document
from graphrt.formats.tflite.flatbuffer import Table, damaged, root_table

_ENTRY = "TFLITE_METADATA"
_IDENTIFIER = b"M001"
# Newest first. The last two are Python's literals, of YOLOv8 and of YOLOv5.
_DICTIONARIES = ("metadata.json", "TFLITE_ULTRALYTICS_METADATA.json", "temp_meta.txt", "meta.txt")

# Slots and numbers of `metadata_schema.fbs`.
_MODEL_SUBGRAPHS = 3
_SUBGRAPH_INPUTS = 2
_SUBGRAPH_OUTPUTS = 3
_TENSOR_PROCESS_UNITS = 4
_TENSOR_FILES = 6
_FILE_NAME = 0
_FILE_TYPE = 2
_UNIT_KIND = 0
_UNIT_OPTIONS = 1
_NORMALIZATION = 1
_SCORE_CALIBRATION = 2
_SCORE_THRESHOLDING = 3
_AXIS_LABELS = 2
_VALUE_LABELS = 3

log = logging.getLogger("graphrt")


def read_metadata(document: Document) -> dict[str, str]:
    archive = Archive(document.data)
    # Ultralytics also lists its dictionary as a label file, so that comes first.
    if dictionary := _packed_dictionary(archive):
        return {str(key): value if isinstance(value, str) else repr(value) for key, value in dictionary.items()}
    subgraph = _main_subgraph(document.metadata.get(_ENTRY))
    if subgraph is None:
        return {}
    inputs = subgraph.tables(_SUBGRAPH_INPUTS, "the metadata of input")
    outputs = subgraph.tables(_SUBGRAPH_OUTPUTS, "the metadata of output")
    metadata = _labels(outputs, archive)
    for options in _process_units(inputs[:1], _NORMALIZATION):
        metadata |= {"input_mean": repr(options.numbers(0, "f4")), "input_std": repr(options.numbers(1, "f4"))}
    for options in _process_units(outputs, _SCORE_THRESHOLDING):
        metadata["score_threshold"] = repr(options.number(0, "f4", 0.0))
    if any(_process_units(outputs, _SCORE_CALIBRATION)):
        metadata["score_calibration"] = "True"
    return metadata


def _packed_dictionary(archive: Archive) -> dict[Any, Any]:
    name = next((name for name in _DICTIONARIES if name in archive.names), None)
    if name is None:
        return {}
    text = archive.read(name).decode("utf-8-sig", errors="replace")
    if not text.lstrip().startswith("{"):
        return {}  # Someone else's file of that name.
    try:
        dictionary = dict(json.loads(text) if name.endswith(".json") else ast.literal_eval(text.strip()))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise damaged(f"the packed file {name!r} is not a dictionary") from None
    if "names" not in dictionary:
        return {}
    return dictionary | {"names": with_numbers_as_keys(dictionary["names"])}


def _main_subgraph(entry: bytes | None) -> Table | None:
    if not entry:
        return None
    if entry[4:8] != _IDENTIFIER:
        raise damaged(f"its {_ENTRY} is marked {entry[4:8]!r}, not {_IDENTIFIER!r}")
    subgraphs = root_table(entry, "the metadata").tables(_MODEL_SUBGRAPHS, "the metadata of subgraph")
    return subgraphs[0] if subgraphs else None


def _process_units(tensors: Sequence[Table], kind: int) -> Iterator[Table]:
    """The options of those of one kind."""
    for tensor in tensors:
        for unit in tensor.tables(_TENSOR_PROCESS_UNITS, "the metadata's process unit"):
            if unit.number(_UNIT_KIND, "u1") == kind and (options := unit.table(_UNIT_OPTIONS, unit.what)):
                yield options


def _labels(outputs: Sequence[Table], archive: Archive) -> dict[str, str]:
    """From the first label file. Any others are its translations."""
    for tensor in outputs:
        for file in tensor.tables(_TENSOR_FILES, "the metadata's file"):
            if file.number(_FILE_TYPE, "i1") not in (_AXIS_LABELS, _VALUE_LABELS):
                continue
            name = file.text(_FILE_NAME)
            if name not in archive.names:  # Tools that rewrite a model keep its metadata, and drop the archive.
                return {"missing_labels": name}
            return _label_file(name, archive.read(name))
    return {}


def _label_file(name: str, data: bytes) -> dict[str, str]:
    """A bad one is no error: the network itself is sound, and --labels can name its classes."""
    try:
        if names := names_in(as_text(data, name)):
            return {"names": repr(names)}
        reason = f"{name}: the file is empty"
    except FileError as error:
        reason = str(error)
    log.warning("The model's packed label file is not used: %s", reason)
    return {"missing_labels": name}

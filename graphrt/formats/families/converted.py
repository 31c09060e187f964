"""A detector that `graphrt convert` wrote as ONNX. Its metadata has the two sections that the graph cannot hold."""

import json

from graphrt.errors import FileError
from graphrt.formats.families.sections import Sections
from graphrt.formats.network import Network

_SECTIONS = ("picture", "detections")


def recognise(network: Network) -> Sections | None:
    """It declares no parameters, since its thresholds became constants when it was written."""
    if not all(name in network.metadata for name in _SECTIONS):
        return None
    sections: Sections = {
        "about": {"job": "a detector that graphrt converted (conf can only raise the threshold inside)"}
    }
    for name in _SECTIONS:
        try:
            sections[name] = json.loads(network.metadata[name])
        except (ValueError, RecursionError) as error:
            raise FileError(f"its metadata {name!r} is not valid JSON: {error}", str(network.path)) from None
        if not isinstance(sections[name], dict):
            raise FileError(f"its metadata {name!r} is no JSON object", str(network.path))
    return sections

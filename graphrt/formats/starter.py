"""The detector file that `graphrt init` writes, with a hint for each value that the user must fill in."""

import os
from collections.abc import Sequence
from pathlib import Path

from graphrt.errors import GraphError
from graphrt.formats import families, recognition
from graphrt.formats.families.draft import draft
from graphrt.formats.yaml_reader import is_detector_file, read_network
from graphrt.text import printable

_HINTS = {
    "picture.size": "[height, width] of the network's input",
    "picture.resize": "stretch, letterbox, letterbox_top_left or shorter_side, as in training",
    "picture.interpolation": "such as linear (OpenCV's) or pillow_linear",
    "picture.channels": "RGB or BGR",
    "picture.mean": "taken off the pixels, which run from 0 to 255: [0], or one for each channel",
    "picture.scale": "multiplies what is left: [1], [0.00392156862745098] for 1 / 255, or one for each channel",
    "picture.dtype": "uint8, if the network takes plain pixels",
    "detections.boxes.units": "pixels of the network's input, or fractions of it",
    "picture.fill": "a list of numbers and words such as height, width and scale",
    "decode.attrs.contents": "what a row of each input holds, such as [box+objectness+classes] or [box, classes]",
    "decode.attrs.scores": "probabilities, or logits if the sigmoids are still to be applied",
    "decode.attrs.layout": "NHWC for rows [N, M, K]; NCHW for columns [N, K, M]",
}
_ABOUT_DECODERS = """\
# PlainDecode is for boxes that the network has decoded. For raw maps there are YoloDecode, YoloxDecode, DistanceDecode
# and SsdDecode, which `graphrt ops NAME` describes. `graphrt models NAME` prints finished detector files.
"""


def starter_file(path: Path, weights: Path | None, size: Sequence[int] | None, folder: Path) -> tuple[str, list[str]]:
    """The text of a file that will lie in `folder`, and the keys that are still TODO in it."""
    if is_detector_file(path):
        raise GraphError(
            "this is a detector file already; give init the network itself, or print a zoo entry with `graphrt models`",
            str(path),
        )
    network = recognition.at_size(read_network(path, weights), size)
    known = families.recognise(network)
    sections = known or draft(network)
    files = {"file": _as_seen_from(folder, path)}
    if weights:
        files["weights"] = _as_seen_from(folder, weights)

    questions = list(families.open_questions(sections))
    comments = ""
    if questions:
        comments += "# Replace each TODO:\n"
    for key in questions:
        hint = next((hint for start, hint in _HINTS.items() if key.startswith(start)), "see the manual")
        comments += f"#   {printable(key)}: {hint}\n"
    if not known:
        for kind, tensors in (("Input", network.graph.inputs), ("Output", network.graph.outputs)):
            comments += "".join(f"# {kind} {name!r}: {tensor}\n" for name, tensor in tensors.items())
        comments += _ABOUT_DECODERS if "nodes" in sections else ""
    return comments + recognition.detector_text(sections, files), questions


def _as_seen_from(folder: Path, file: Path) -> str:
    """Relative if they lie near each other, so that they can be moved together."""
    folder = folder.resolve()
    file = file.parent.resolve() / file.name
    is_near = file.is_relative_to(folder.parent)
    return Path(os.path.relpath(file, folder) if is_near else file).as_posix()

"""Writes docs/nodes from the ops' declarations: a page for each detection node, and one for each family of layers."""

import inspect
from pathlib import Path
from typing import TypeAlias

from graphrt import Graph, Op, ops
from graphrt.attributes import Attribute
from graphrt.views.reference import description, dialects, kind_and_default, signature, summary

Families: TypeAlias = dict[str, list[type[Op]]]

_NOTE = "<!-- Written by tools/regenerate.py from the declarations in graphrt/ops. -->\n\n"

_INTRODUCTION = """\
# Nodes

This is the reference of graphrt's ops. An op has attributes, and becomes a node of a graph when it is applied to
tensors. `graphrt ops NAME` prints the same text in a terminal. This is one node in [Python](../python.md), and in a
[graph file](../graph-files.md):

```py
clipped = ops.BoxClip(dialect="torchvision")(boxes, im_info)
```

```yaml
- {op: BoxClip, inputs: [boxes, im_info], outputs: [clipped], attrs: {dialect: torchvision}}
```

## How to read a page

- The signature lists the inputs in order, and after `->` the outputs if there are several. An input with `?` is
  optional, and one with `...` stands for any number of tensors.
- In a shape, N is the number of images, C that of channels or classes, and H and W are a map's height and width. One
  position of a map is a *cell*. R is a number of rows, which often depends on the data.
- A box is `(x1, y1, x2, y2)`. A *roi*, or region of interest, is a box with its image's number before it.
- `im_info` has a row of `(height, width, scale)` for each image: the size of the network's input, and the factor by
  which the picture was resized to it.
- A default such as "`300`; paddle: `1000`" is 300 except in that [dialect](../dialects.md). `null` means not set.
"""

# The families of detection nodes, which are files of graphrt/ops, in the order in which a detector uses them.
_DETECTION_HEADINGS = {
    "pictures": "Preparing pictures",
    "priors": "Priors and anchors",
    "proposals": "Proposals",
    "rois": "Pooling regions",
    "heads": "Decoding the outputs of one-stage detectors",
    "boxes": "Changing boxes",
    "suppression": "Suppression",
    "gaussian_nms": "Suppression",
    "post_process": "Suppression",
    "masks": "Masks",
}


def _row(op: type[Op], attribute: Attribute) -> str:
    meaning = attribute.doc
    if attribute.name == "dialect" and not meaning:
        meaning = "whose behaviour to follow; see [Dialects](../dialects.md)"
    kind, default = kind_and_default(attribute, dialects(op))
    return f"| `{attribute.name}` | {kind} | {default} | {meaning} |\n"


def _section(op: type[Op], heading: str) -> str:
    rows = "".join(_row(op, attribute) for attribute in op.declared().values())
    table = f"\n| attribute | type | default | meaning |\n| --- | --- | --- | --- |\n{rows}" if rows else ""
    return f"{heading} {op.__name__}\n\n`{signature(op)}`\n\n{description(op)}\n{table}"


def _is_layer(op: type[Op]) -> bool:
    return op.is_onnx or any(attribute.kind is Graph for attribute in op.declared().values())


def _families() -> tuple[Families, Families]:
    """The detection nodes and the layers, each by the name of their file."""
    families: Families = {}
    for op in (getattr(ops, name) for name in ops.__all__):
        families.setdefault(op.__module__.rpartition(".")[2], []).append(op)
    layers = {name: members for name, members in sorted(families.items()) if any(map(_is_layer, members))}
    detection = {name: members for name, members in families.items() if name not in layers}
    return detection, layers


def _index(detection: Families, layers: Families) -> str:
    # A family that has no heading above comes last, under its own name.
    headings = _DETECTION_HEADINGS | {name: name.title() for name in detection if name not in _DETECTION_HEADINGS}
    groups: Families = {}
    for family, heading in headings.items():
        groups.setdefault(heading, []).extend(detection[family])

    index = _INTRODUCTION
    for heading, members in groups.items():
        index += f"\n## {heading}\n\n| op | what it does |\n| --- | --- |\n"
        index += "".join(f"| [{op.__name__}]({op.__name__}.md) | {summary(op)} |\n" for op in members)
    index += "\n## Layers\n\nLayers have ONNX's names, and their meaning in its latest opset.\n\n"
    index += "| page | ops |\n| --- | --- |\n"
    for family, members in layers.items():
        index += f"| [{family}]({family}.md) | {', '.join(op.__name__ for op in members)} |\n"
    return index


def pages() -> dict[str, str]:
    detection, layers = _families()
    written = {f"{op.__name__}.md": _section(op, "#") for members in detection.values() for op in members}
    for family, members in layers.items():
        about = inspect.getdoc(inspect.getmodule(members[0]))
        sections = [_section(op, "##") for op in members]
        written[f"{family}.md"] = "\n".join([f"# {family.title()}\n\n{about}\n", *sections])
    written["README.md"] = _index(detection, layers)
    return {name: _NOTE + text for name, text in written.items()}


def write() -> None:
    folder = Path(__file__).parents[1] / "docs/nodes"
    folder.mkdir(exist_ok=True)
    for stale in folder.iterdir():
        stale.unlink()
    for name, text in pages().items():
        (folder / name).write_text(text)

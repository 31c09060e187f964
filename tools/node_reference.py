"""Writes docs/nodes from the ops' declarations: a page for each detection node, and one for each family of layers."""

import inspect
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from graphrt import Op, ops
from graphrt.attributes import REQUIRED, Attribute, ByDialect

_DETECTION = ("pictures", "heads", "boxes", "priors", "proposals", "rois", "suppression")
_NOTE = "<!-- Written by tools/node_reference.py from the declarations in graphrt/ops. -->\n\n"


def _value(value: object) -> str:
    return (
        "required" if value is REQUIRED else f"`{json.dumps(round(value, 10) if isinstance(value, float) else value)}`"
    )


def _kind(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return ", ".join(f"`{option or json.dumps(option)}`" for option in get_args(kind))
    return f"list of {_kind(get_args(kind)[0])}" if get_origin(kind) is Sequence else kind.__name__


def _row(attribute: Attribute) -> str:
    default = attribute.default
    if isinstance(default, ByDialect):
        shown = "; ".join([_value(default.usual), *(f"{name}: {_value(v)}" for name, v in default.exceptions.items())])
    else:
        shown = _value(default)
    kind = ", ".join([_kind(attribute.kind), *(rule.text for rule in attribute.rules)])
    meaning = attribute.doc or "whose behaviour to follow; see [Dialects](../dialects.md)" * (
        attribute.name == "dialect"
    )
    return f"| `{attribute.name}` | {kind} | {shown} | {meaning} |\n"


def _section(op: type[Op], heading: str) -> str:
    inputs = [
        f"{p.name}..." if p.kind is p.VAR_POSITIONAL else p.name if p.default is p.empty else f"{p.name}?"
        for p in op.input_parameters()
    ]
    outputs = getattr(get_type_hints(op.infer)["return"], "_fields", ())
    signature = f"{op.__name__}({', '.join(inputs)})" + (f" -> {', '.join(outputs)}" if outputs else "")
    rows = "".join(map(_row, op.declared().values()))
    table = f"\n| attribute | type | default | meaning |\n| --- | --- | --- | --- |\n{rows}" if rows else ""
    return f"{heading} {op.__name__}\n\n`{signature}`\n\n{inspect.getdoc(op)}\n{table}"


def pages() -> dict[str, str]:
    families: dict[str, list[type[Op]]] = {}
    for op in (getattr(ops, name) for name in ops.__all__):
        families.setdefault(op.__module__.rpartition(".")[2], []).append(op)
    written, index = {}, "# Nodes\n\nAn input marked `?` is optional. A box is `(x1, y1, x2, y2)`.\n\n"
    index += "| detection node | does |\n| --- | --- |\n"
    for op in (op for family in _DETECTION for op in families.pop(family)):
        written[f"{op.__name__}.md"] = _section(op, "#")
        summary = inspect.getdoc(op).split("\n\n")[0].replace("\n", " ")
        index += f"| [{op.__name__}]({op.__name__}.md) | {summary} |\n"
    index += "\nLayers take ONNX's names and current meaning.\n\n| layers | ops |\n| --- | --- |\n"
    for family, members in sorted(families.items()):
        about = inspect.getdoc(inspect.getmodule(members[0]))
        written[f"{family}.md"] = "\n".join(
            [f"# {family.title()}\n\n{about}\n", *(_section(op, "##") for op in members)]
        )
        index += f"| [{family}]({family}.md) | {', '.join(op.__name__ for op in members)} |\n"
    return {name: _NOTE + text for name, text in (written | {"README.md": index}).items()}


if __name__ == "__main__":
    folder = Path(__file__).parents[1] / "docs/nodes"
    folder.mkdir(exist_ok=True)
    for stale in folder.iterdir():
        stale.unlink()
    for name, text in pages().items():
        (folder / name).write_text(text)

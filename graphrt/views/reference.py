"""An op's declaration as text."""

import inspect
import json
import textwrap
from collections.abc import Sequence
from typing import Any, Literal, get_args, get_origin, get_type_hints

from graphrt.attributes import REQUIRED, Attribute, ByDialect
from graphrt.op import Op


def description(op: type[Op]) -> str:
    return inspect.cleandoc(op.__doc__ or "")


def summary(op: type[Op]) -> str:
    return description(op).split("\n\n")[0].replace("\n", " ")


def signature(op: type[Op]) -> str:
    inputs = [
        f"{p.name}..." if p.kind is p.VAR_POSITIONAL else p.name if p.default is p.empty else f"{p.name}?"
        for p in op.input_parameters()
    ]
    outputs = getattr(get_type_hints(op.infer).get("return"), "_fields", ())
    return f"{op.__name__}({', '.join(inputs)})" + (f" -> {', '.join(outputs)}" if outputs else "")


def _value(value: object) -> str:
    return (
        "required"
        if value is REQUIRED
        else f"`{json.dumps(round(value, 10) if isinstance(value, float) else value, default=str)}`"
    )


def _kind(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return ", ".join(f"`{option or json.dumps(option)}`" for option in get_args(kind))
    return f"list of {_kind(get_args(kind)[0])}" if get_origin(kind) is Sequence else str(kind.__name__)


def kind_and_default(attribute: Attribute) -> tuple[str, str]:
    default, kind = attribute.default, ", ".join([_kind(attribute.kind), *(rule.text for rule in attribute.rules)])
    if isinstance(default, ByDialect):
        return kind, "; ".join(
            [_value(default.usual), *(f"{name}: {_value(v)}" for name, v in default.exceptions.items())]
        )
    return kind, _value(default)


def page(op: type[Op]) -> str:
    """For a terminal."""
    entries = []
    for name, attribute in op.declared().items():
        kind, default = kind_and_default(attribute)
        entries.append(
            f"  {name}: {kind}; {default if default == 'required' else f'default {default}'}".replace("`", "")
        )
        entries += textwrap.wrap(attribute.doc, 120, initial_indent=" " * 6, subsequent_indent=" " * 6)
    return "\n\n".join(
        filter(None, [signature(op), description(op), "\n".join(["attributes:", *entries]) if entries else ""])
    )

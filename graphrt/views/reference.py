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
    """The description's first paragraph, on one line."""
    return description(op).split("\n\n")[0].replace("\n", " ")


def signature(op: type[Op]) -> str:
    """Such as `Conv(x, weights, bias?)`, and then the outputs if they have names."""
    inputs = ", ".join(_input(parameter) for parameter in op.input_parameters())
    result = get_type_hints(op.infer).get("return")
    outputs = ", ".join(getattr(result, "_fields", ()))  # A NamedTuple has these.
    if outputs:
        return f"{op.__name__}({inputs}) -> {outputs}"
    return f"{op.__name__}({inputs})"


def dialects(op: type[Op]) -> Sequence[str]:
    dialect = op.declared().get("dialect")
    return get_args(dialect.kind) if dialect else ()


def kind_and_default(attribute: Attribute, only_dialects: Sequence[str] | None = None) -> tuple[str, str]:
    """Both in Markdown. An attribute that several ops share may have defaults for dialects that one of them lacks."""
    kind = ", ".join([_kind(attribute.kind), *(rule.text for rule in attribute.rules)])
    default = attribute.default
    if isinstance(default, ByDialect):
        exceptions = [
            f"{dialect}: {_default(value)}"
            for dialect, value in default.exceptions.items()
            if only_dialects is None or dialect in only_dialects
        ]
        return kind, "; ".join([_default(default.usual), *exceptions])
    return kind, _default(default)


def page(op: type[Op]) -> str:
    """For a terminal."""
    paragraphs = [signature(op)]
    if text := description(op):
        paragraphs.append(text)
    if attributes := op.declared().values():
        entries = [_entry(attribute, dialects(op)) for attribute in attributes]
        paragraphs.append("\n".join(["attributes:", *entries]))
    return "\n\n".join(paragraphs)


def _entry(attribute: Attribute, only_dialects: Sequence[str]) -> str:
    kind, default = kind_and_default(attribute, only_dialects)
    if attribute.default is not REQUIRED:
        default = f"default {default}"
    heading = f"  {attribute.name}: {kind}; {default}".replace("`", "")
    indent = " " * 6
    return "\n".join([heading, *textwrap.wrap(attribute.doc, 120, initial_indent=indent, subsequent_indent=indent)])


def _input(parameter: inspect.Parameter) -> str:
    if parameter.kind is parameter.VAR_POSITIONAL:
        return f"{parameter.name}..."
    if parameter.default is parameter.empty:
        return parameter.name
    return f"{parameter.name}?"


def _default(value: object) -> str:
    if value is REQUIRED:
        return "required"
    if isinstance(value, float):
        value = round(value, 10)
    return f"`{json.dumps(value, default=str)}`"


def _kind(kind: Any) -> str:
    if get_origin(kind) is Literal:
        # An empty choice is shown as "".
        return ", ".join(f"`{choice or json.dumps(choice)}`" for choice in get_args(kind))
    if get_origin(kind) is Sequence:
        return f"list of {_kind(get_args(kind)[0])}"
    return str(kind.__name__)

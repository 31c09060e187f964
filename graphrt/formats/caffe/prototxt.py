"""Parses a prototxt. Protobuf gives the values; a scan of the text gives line numbers and the fields it skips."""

import re
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from graphrt import limits
from graphrt.errors import FileError, unknown
from graphrt.formats.caffe.schema import IGNORED_FIELDS, Prototxt
from graphrt.formats.files import read_text
from graphrt.formats.unsupported import Unsupported

_TOKEN = re.compile(r"""#.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|[\w.+-]+|[{}<>:\n]""")


def parse(path: Path, unsupported: Unsupported) -> tuple[Any, list[int]]:
    """The network, and the line on which each layer starts."""
    text, lines = _scan(read_text(path), path, unsupported)
    try:
        net = text_format.Merge(text, Prototxt(), allow_unknown_field=True)
    except text_format.ParseError as error:
        cause = re.sub(r"^\d+:\d+ : ('.*?': )?", "", str(error))
        raise FileError(f"not a valid prototxt: {cause}", f"{path}:{error.GetLine() or 1}") from None
    return net, lines


def _scan(text: str, path: Path, unsupported: Unsupported) -> tuple[str, list[int]]:
    """Also returns the text, with a known value in place of each unknown one of an enum, so that it parses."""
    layer_lines, pieces, copied = [], [], 0
    scopes: list[Any] = [Prototxt.DESCRIPTOR]  # None within a message that is skipped.
    line, name, previous, field = 1, "", "", None
    for match in _TOKEN.finditer(text):
        token = match[0]
        line += token == "\n"
        if token[0] in "#\n":
            continue
        if token in ":{<" and previous not in ":{}<>":
            name, scope = previous, scopes[-1]
            field = scope and scope.fields_by_name.get(name)
            if scope and not field and name not in IGNORED_FIELDS:
                unsupported.add(_unknown_field(name, scope), f"line {line}")
        elif previous == ":" and field and _is_unknown_value(token, field.enum_type):
            unsupported.add(f"{name}: {token}", f"line {line}")
            pieces += [text[copied : match.start()], field.enum_type.values[0].name]
            copied = match.end()
        if token in "{<":
            if len(scopes) == 1 and name in ("layer", "layers"):
                layer_lines.append(line)
                limits.check("nodes", len(layer_lines), "it has at least {} layers", f"{path}:{line}")
            scopes.append(field and field.message_type)
            limits.check("nesting", len(scopes), "it is nested {} deep", f"{path}:{line}", FileError)
        elif token in "}>" and len(scopes) > 1:
            scopes.pop()
        previous = token
    return "".join([*pieces, text[copied:]]), layer_lines


def _is_unknown_value(token: str, enum: Any) -> bool:
    return (
        enum is not None and token not in enum.values_by_name and not (token.isdigit() and "Old" not in enum.full_name)
    )


def _unknown_field(name: str, scope: Any) -> str:
    hint = re.search(r"did you mean '\w+'\?", unknown("field", name, scope.fields_by_name))
    return f"field {name!r} of {scope.name}" + (f" ({hint[0]})" if hint and scope.name != "Layer" else "")

"""Writes YAML that our reader, and any other, takes for the same values."""

import sys
from collections.abc import Mapping
from typing import Any

import yaml

from graphrt.formats.yaml_document import SCALARS, Section


class Line(dict[str, Any]):
    """A mapping written on one line."""


class Block(dict[str, Any]):
    """A mapping written with a line for each key."""


class _Dumper(yaml.SafeDumper):
    """Quotes whatever either YAML 1.1 or our reader would not take as a string."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def write_plain(self, text: str, split: bool = True) -> None:
        """A label of two words stays on one line."""
        super().write_plain(text, split=False)


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    """Only double quotes have escapes. Elsewhere, a reader takes some control characters for line breaks."""
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, None if text.isprintable() else '"')


for _tag, _pattern in SCALARS.items():
    _Dumper.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", _pattern, None)
_Dumper.add_representer(Line, lambda dumper, line: dumper.represent_mapping("tag:yaml.org,2002:map", line, True))
_Dumper.add_representer(Block, lambda dumper, block: dumper.represent_mapping("tag:yaml.org,2002:map", block, False))
_Dumper.add_representer(Section, _Dumper.represent_dict)
_Dumper.add_representer(str, _represent_text)


def as_yaml(document: Mapping[str, object], *, wraps: bool = True) -> str:
    width = 120 if wraps else sys.maxsize
    return yaml.dump(
        Block(document), Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=width
    )

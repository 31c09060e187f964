"""YAML as people expect it: 1.2's scalars, no repeated keys, and a line number for every key."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import yaml

from graphrt import limits
from graphrt.attributes import REQUIRED, declared_attributes, read_attributes
from graphrt.errors import Error, FileError, GraphError, unknown
from graphrt.formats.files import read_text

if TYPE_CHECKING or not hasattr(yaml, "CSafeLoader"):
    from yaml import SafeLoader
else:
    from yaml import CSafeLoader as SafeLoader

_KINDS = {dict: "a mapping", list: "a list", str: "a name", bool: "true or false", object: "a value"}

# PyYAML follows YAML 1.1, in which 1e-5 is a string, `no` is false and 010 is 8.
SCALARS = {
    "null": re.compile(r"(~|null|Null|NULL|)$"),
    "bool": re.compile(r"(true|True|TRUE|false|False|FALSE)$"),
    "int": re.compile(r"[-+]?[0-9]+$"),
    "float": re.compile(r"([-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$"),
    "merge": re.compile(r"<<$"),
}

_Settings = TypeVar("_Settings")


class Section(dict[str, Any]):
    """A mapping that knows where it was written."""

    def __init__(self, file: str, line: int) -> None:
        self.file = file
        self.line = line
        self.lines: dict[str, int] = {}

    def place(self, key: str | None = None) -> str:
        return f"{self.file}:{self.lines.get(key or '', self.line)}"

    def allow(self, *keys: str) -> None:
        for key in self:
            if key not in keys:
                raise GraphError(unknown("key", key, keys), self.place(key))

    def take(self, key: str, kind: type, default: Any = REQUIRED) -> Any:
        """The value of `key`, which must be a `kind`."""
        value = self.get(key)
        if value is None and default is not REQUIRED:
            return default
        if value is None or not isinstance(value, kind):
            got = f"is {value!r:.60}" if key in self else "is missing"
            raise GraphError(f"{key!r} {got}, expected {_KINDS[kind]}", self.place(key))
        return value

    def section(self, key: str, *, required: bool = False) -> "Section":
        section: Section = self.take(key, dict, REQUIRED if required else Section(self.file, self.line))
        return section

    def names(self, key: str, default: Any = REQUIRED, *, gaps: bool = False) -> Any:
        """A list of names, in which whole numbers count as names; with `gaps`, null may stand for none."""
        names = self.take(key, list, default)
        for name in names or ():
            if type(name) not in (str, int) and not (gaps and name is None):
                raise GraphError(f"{key!r} holds {name!r:.60}, expected a name", self.place(key))
        if not names:
            return names
        return [None if name is None else str(name) for name in names]

    def read_as(self, settings: type[_Settings]) -> _Settings:
        """An instance of a dataclass whose fields are declared like an op's attributes."""
        declared = declared_attributes(settings)
        self.allow(*declared)
        try:
            return settings(**read_attributes(declared, self))
        except Error as error:
            culprit = next((key for key in self if key in error.message), None)
            raise error.at(self.place(culprit)) from None


class _Loader(SafeLoader):
    file: str

    def construct_section(self, node: yaml.MappingNode) -> Iterator[Section]:
        section = Section(self.file, node.start_mark.line + 1)
        yield section
        for key, _ in node.value:
            place = f"{self.file}:{key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise FileError("a key must be a plain name", place)
            if key.value in section.lines:
                raise FileError(f"the key {key.value!r} is repeated from line {section.lines[key.value]}", place)
            section.lines[key.value] = key.start_mark.line + 1
        self.flatten_mapping(node)
        section.update((key.value, self.construct_object(value)) for key, value in node.value)


_Loader.yaml_implicit_resolvers = {None: [(f"tag:yaml.org,2002:{tag}", pattern) for tag, pattern in SCALARS.items()]}
_Loader.add_constructor("tag:yaml.org,2002:int", lambda loader, node: int(node.value))
_Loader.add_constructor("tag:yaml.org,2002:map", _Loader.construct_section)


def read_document(path: Path) -> Section:
    document = read_value(read_text(path), str(path))
    if not isinstance(document, Section):
        raise FileError("expected a mapping with keys such as version, inputs, nodes and outputs", f"{path}:1")
    return document


def read_value(text: str, path: str = "<value>") -> object:
    try:
        _check_size(text, path)
        loader = _Loader(text)
        loader.file = path
        return loader.get_single_data()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        tabs = re.match(r" *\t", [*text.split("\n"), ""][line])
        cause = "it is indented with a tab, but YAML needs spaces" if tabs else f"{error.problem} {error.context or ''}"
        raise FileError(f"not valid YAML: {cause.strip()}", f"{path}:{line + 1}") from None
    except (yaml.YAMLError, ValueError, TypeError, KeyError, AttributeError) as error:  # From a value's explicit tag.
        raise FileError(f"not valid YAML: {error}", path) from None


def _check_size(text: str, path: str) -> None:
    """Refuse what would overflow the parser's stack, or explode when aliases are followed."""
    sizes: dict[str | None, int] = {}  # How many values each anchor stands for.
    opened: list[tuple[str | None, int]] = []  # Each open collection's anchor, and the count of values at its start.
    values = 0
    aliased = 0
    for event in yaml.parse(text, _Loader):
        values += 1
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            sizes[event.anchor] = sys.maxsize  # Until it is closed, an alias of it never ends.
            limits.check("nesting", len(opened), "it is nested {} deep", _place(path, event), FileError)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = values - start
        elif isinstance(event, yaml.AliasEvent):
            values += sizes.get(event.anchor, 0)
            aliased += sizes.get(event.anchor, 0)
            limits.check("aliased_values", aliased, "its aliases expand to {} values", _place(path, event), FileError)


def _place(path: str, event: yaml.Event) -> str:
    return f"{path}:{event.start_mark.line + 1 if event.start_mark else 1}"

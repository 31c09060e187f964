"""Recognises a network's family, and so how pictures go in and what comes out.

A recogniser is a function of a Network. It returns None for a network that is not its own, and otherwise the sections
of a detector file, with `about.job` naming what it took the network for. Where it cannot tell a value it puts TODO.
"""

import logging
from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import entry_points
from typing import TypeAlias

from graphrt.errors import Error
from graphrt.formats.families import converted, darknet, rt_detr, tflite_ssd, torchvision, transformers, ultralytics
from graphrt.formats.families.sections import TODO, Sections
from graphrt.formats.network import Network

ENTRY_POINT_GROUP = "graphrt.recognisers"

Recogniser: TypeAlias = Callable[[Network], Sections | None]
_BUILT_IN = (
    converted.recognise,
    tflite_ssd.recognise,
    ultralytics.recognise,
    darknet.recognise,
    rt_detr.recognise,
    transformers.recognise,
    torchvision.recognise,
)

log = logging.getLogger("graphrt")


def recognise(network: Network) -> Sections | None:
    """Plug-ins are asked first, so that one can take over a variant of a built-in family."""
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        try:
            recogniser: Recogniser = entry.load()
        except (Exception, SystemExit) as error:
            log.warning("The recogniser %r (%s) failed to load: %s", entry.name, entry.value, error)
            continue
        if sections := _ask_plug_in(entry.name, recogniser, network):
            return sections
    for built_in in _BUILT_IN:
        if sections := built_in(network):
            return sections
    return None


def open_questions(sections: Mapping[str, object], path: str = "") -> Iterator[str]:
    """The keys, such as `picture.scale`, whose values are TODO."""
    for key, value in sections.items():
        if isinstance(value, Mapping):
            yield from open_questions(value, f"{path}{key}.")
        elif key == "nodes" and isinstance(value, list):
            for node in value:
                yield from open_questions(node, f"{node.get('name', 'nodes')}.")
        elif isinstance(value, str) and value == TODO:
            yield path + key


def _ask_plug_in(name: str, recogniser: Recogniser, network: Network) -> Sections | None:
    try:
        sections = recogniser(network)
    except Error:
        raise
    except Exception as error:
        raise Error(f"the recogniser {name!r} failed with {type(error).__name__}: {error}") from error
    if not isinstance(sections, dict | None):
        raise Error(f"the recogniser {name!r} gave a {type(sections).__name__}, expected a dict of sections or None")
    return sections

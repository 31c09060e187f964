"""Options that several subcommands have, and the reading of their values."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import click


class _Count(click.IntRange):
    name = "whole number"  # Click's own name for it, in messages, is "integer range".


COUNT = _Count(min=1)

shape_option = click.option("--shape", "shapes", multiple=True, metavar="NAME=1x3x480x640", help="An input's shape.")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

labels_option = click.option(
    "--labels", metavar="FILE", help="The classes' names, one a line, in place of the model's."
)

threads_option = click.option("--threads", type=COUNT, metavar="N", help="By default, one for each available core.")


def _read_imgsz(context: click.Context, option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not re.fullmatch(r"[1-9][0-9]{0,8}([xX,][1-9][0-9]{0,8})?", text):
        raise click.BadParameter(f"{text!r}; expected a side such as 640, or height and width such as 384x640")
    sides = [int(side) for side in re.findall("[0-9]+", text)]
    return sides[0], sides[-1]


imgsz_option = click.option(
    "--imgsz", metavar="640|384x640", callback=_read_imgsz, help="The input's size, if the network allows another."
)


def with_options(function: Callable[..., None], options: Sequence[Callable[[Any], Any]]) -> Callable[..., None]:
    for option in reversed(options):
        function = option(function)
    return function


def pairs(option: str, texts: tuple[str, ...], form: str) -> dict[str, str]:
    result: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not (name and equals) or name in result:
            raise click.UsageError(f"{option} {text!r}: expected {form}, with each name once")
        result[name] = value
    return result


def read_shapes(texts: tuple[str, ...]) -> dict[str, list[int]]:
    shapes = {}
    for name, text in pairs("--shape", texts, "NAME=1x3x480x640").items():
        if not re.fullmatch(r"([0-9]+(x[0-9]+)*)?", text):
            raise click.UsageError(f"--shape {name}={text}: expected sizes such as 1x3x480x640")
        shapes[name] = [int(size) for size in text.split("x") if size]
    return shapes

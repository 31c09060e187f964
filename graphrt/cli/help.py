"""Lays `--help` out under headings: commands by what they are for, and options by what they act on."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

_OWN_HEADING = "Options"
_SHARED_OPTIONS = {
    "What is detected": ("--conf", "--iou", "--classes", "--max-det", "--tile"),
    "Video and live sources": ("--track", "--vid-stride", "--timeout"),
    "The model": ("--weights", "--labels", "--imgsz", "--set", "--cut-inputs", "--cut-outputs"),
    "How it runs": ("--backend", "--no-fallback", "--no-optimize", "--threads", "--cluster", "--verbose", "--debug"),
}


class GroupWithHeadings(click.Group):
    def __init__(self, *, headings: Mapping[str, Sequence[click.Command]], **settings: Any) -> None:
        super().__init__(commands=[command for commands in headings.values() for command in commands], **settings)
        self._headings = headings

    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        longest = max(map(len, self.commands))
        for heading, commands in self._headings.items():
            with formatter.section(heading):
                formatter.write_dl([(f"{command.name:{longest}}", _summary(command)) for command in commands])


def _summary(command: click.Command) -> str:
    """The first line of its docstring."""
    return (command.help or "").partition("\n")[0]


class CommandWithHeadings(click.Command):
    """For a command that takes a model. Its own few options come before the many that it shares."""

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        rows: dict[str, list[tuple[str, str]]] = {heading: [] for heading in (_OWN_HEADING, *_SHARED_OPTIONS)}
        for option in self.get_params(context):
            if isinstance(option, click.Option) and (row := option.get_help_record(context)):
                rows[_heading_of(option)].append(row)
        for heading, rows_below in rows.items():
            if rows_below:
                with formatter.section(heading):
                    formatter.write_dl(rows_below)


def _heading_of(option: click.Option) -> str:
    for heading, flags in _SHARED_OPTIONS.items():
        if any(flag in flags for flag in option.opts):
            return heading
    return _OWN_HEADING

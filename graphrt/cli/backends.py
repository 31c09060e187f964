"""`graphrt backends`."""

import json
import sys
import textwrap
from collections import Counter
from typing import NamedTuple

import click

import graphrt
from graphrt.cli.options import json_option
from graphrt.cli.reporting import INPUT_FAILED, command
from graphrt.text import printable


class _Listed(NamedTuple):
    name: str
    ops: list[str]
    error: str | None


@click.command()
@command
@click.option("--check", metavar="NAME", help="Test this backend on samples of each of its ops.")
@json_option
def backends(check: str | None, as_json: bool) -> None:
    """List the backends with their ops, or check one.

    A backend is what computes a graph's nodes. For one that cannot be loaded, the list gives the reason.
    """
    if check:
        _check(check, as_json)
    else:
        _list(as_json)


def _list(as_json: bool) -> None:
    from graphrt.backend.registry import backend_names, find_backend
    from graphrt.op import OPS

    listed = []
    for name in backend_names():
        try:
            ops = sorted(op.__name__ for op in find_backend(name).functions if op in OPS.values())
            listed.append(_Listed(name, ops, error=None))
        except graphrt.BackendError as error:
            listed.append(_Listed(name, [], error=str(error)))
    if as_json:
        click.echo(json.dumps([backend._asdict() for backend in listed], indent=2))
        return
    for backend in listed:
        if backend.error:
            click.echo(f"{printable(backend.name)}: not available\n  {printable(backend.error)}")
        else:
            click.echo(f"{printable(backend.name)}: {len(backend.ops)} op(s)")
            click.echo(textwrap.fill(", ".join(backend.ops), width=116, initial_indent="  ", subsequent_indent="  "))


def _check(name: str, as_json: bool) -> None:
    from graphrt.testing import check_backend

    outcomes = list(check_backend(name))
    counts = Counter(outcome.status for outcome in outcomes)
    if as_json:
        click.echo(json.dumps([outcome._asdict() for outcome in outcomes], indent=2))
    else:
        failed = [outcome for outcome in outcomes if outcome.status == "failed"]
        skipped = [outcome for outcome in outcomes if outcome.status == "skipped" and outcome.check != "zero_rows"]
        lines = [f"failed {outcome.sample}, {outcome.check}: {outcome.reason}" for outcome in failed]
        # Once for each sample, though all its checks were skipped.
        lines += dict.fromkeys(f"skipped {outcome.sample}: {outcome.reason}" for outcome in skipped)
        lines.append(f"{name}: {counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
        click.echo("\n".join(map(printable, lines)))
    if counts["failed"] or not counts["passed"]:
        sys.exit(INPUT_FAILED)

"""`graphrt backends`."""

import json
import sys
import textwrap
from collections import Counter

import click

import graphrt
from graphrt.cli.common import INPUT_FAILED, command
from graphrt.text import printable


@click.command()
@command
@click.option("--check", metavar="NAME", help="Run the conformance checks on this backend.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def backends(check: str | None, as_json: bool) -> None:
    """List the installed backends with their ops, and why any fails to load."""
    if check:
        _check(check, as_json)
    else:
        _list(as_json)


def _list(as_json: bool) -> None:
    from graphrt.backend.registry import backend_names, find_backend
    from graphrt.op import OPS

    listed: dict[str, tuple[list[str], str | None]] = {}
    for name in backend_names():
        try:
            listed[name] = sorted(op.__name__ for op in find_backend(name).functions if op in OPS.values()), None
        except graphrt.BackendError as error:
            listed[name] = [], str(error)
    if as_json:
        click.echo(
            json.dumps([{"name": name, "ops": ops, "error": why} for name, (ops, why) in listed.items()], indent=2)
        )
        return
    for name, (ops, why) in listed.items():
        body = (
            f"  {printable(why)}"
            if why
            else textwrap.fill(", ".join(ops), 116, initial_indent="  ", subsequent_indent="  ")
        )
        click.echo(f"{printable(name)}: {'not available' if why else f'{len(ops)} op(s)'}\n{body}")


def _check(name: str, as_json: bool) -> None:
    from graphrt.testing import check_backend

    outcomes = list(check_backend(name))
    counts = Counter(outcome.status for outcome in outcomes)
    if as_json:
        click.echo(json.dumps([outcome._asdict() for outcome in outcomes], indent=2))
    else:
        lines = [f"{o.status} {o.sample}, {o.check}: {o.reason}" for o in outcomes if o.status == "failed"]
        lines += dict.fromkeys(
            f"skipped {o.sample}: {o.reason}" for o in outcomes if o.status == "skipped" and o.check != "zero_rows"
        )
        lines.append(f"{name}: {counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
        click.echo("\n".join(map(printable, lines)))
    if counts["failed"] or not counts["passed"]:
        sys.exit(INPUT_FAILED)

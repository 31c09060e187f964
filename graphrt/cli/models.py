"""`graphrt models`."""

import json

import click

from graphrt.cli.options import json_option
from graphrt.cli.reporting import command
from graphrt.text import table


@click.command()
@command
@click.argument("name", required=False)
@json_option
def models(name: str | None, as_json: bool) -> None:
    """List the zoo of ready models, or print one's file.

    With NAME, this prints that entry's YAML file, which you can save, edit and run.
    """
    from graphrt.formats import zoo
    from graphrt.formats.files import read_text
    from graphrt.formats.yaml_document import read_document

    if name:
        click.echo(read_text(zoo.locate(name)), nl=False)
        return
    entries = [
        {"name": entry, "kind": path.parent.name.removesuffix("s"), **read_document(path).section("about")}
        for entry, path in zoo.entries().items()
    ]
    if as_json:
        click.echo(json.dumps(entries, indent=2))
        return
    columns = ["name", "kind", "job", "licence"]
    rows = [[entry.get(column, "") for column in columns] for entry in entries]
    click.echo(table(columns, rows, left_columns=len(columns)))

"""`graphrt ops`."""

import json

import click

from graphrt.cli.reporting import command
from graphrt.text import table


@click.command()
@command
@click.argument("name", required=False)
@click.option("--schema", is_flag=True, help="Print a JSON Schema of graph files, for editors.")
def ops(name: str | None, schema: bool) -> None:
    """List the ops that graphs are made of, or describe one.

    With NAME, this gives that op's inputs, outputs and attributes. The ops of installed plug-ins count too.
    """
    from graphrt.backend.registry import find_op, plugged_in_backends
    from graphrt.op import OPS
    from graphrt.views.reference import page, summary
    from graphrt.views.schema import graph_file_schema

    if name and schema:
        raise click.UsageError("the schema covers all ops; give NAME or --schema")
    if name:
        click.echo(page(find_op(name)))
        return
    plugged_in_backends()  # Loading them declares their ops.
    if schema:
        click.echo(json.dumps(graph_file_schema(), default=str))
    else:
        rows = [[op_name, summary(op)] for op_name, op in sorted(OPS.items())]
        click.echo(table(["op", "does"], rows, left_columns=2))

"""`graphrt warmup`."""

import logging

import click

import graphrt
from graphrt.cli.common import WRONG_CALL, debug_option, report


@click.command()
@click.option("--backend", default="numba", show_default=True, metavar="A,B")
@debug_option
def warmup(backend: str) -> None:
    """Compile every kernel now, so that no model or size has to later."""
    from graphrt.backend.registry import Preference

    logging.basicConfig(format="%(message)s")
    logging.getLogger("graphrt.kernels").setLevel(logging.INFO)
    try:
        for chosen in Preference(backend, fallback=False).backends:
            if chosen.warm_up:
                chosen.warm_up()
    except graphrt.Error as error:
        report(error)
        raise SystemExit(WRONG_CALL) from None
    click.echo("All kernels are ready.", err=True)

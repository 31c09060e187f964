"""`graphrt warmup`."""

import click

from graphrt.cli.reporting import command
from graphrt.text import printable


@click.command()
@command
@click.option("--backend", default="numba", show_default=True, metavar="A,B", help="Whose kernels to compile.")
def warmup(backend: str) -> None:
    """Compile every kernel now, so that no first run has to.

    The kernels go to the cache, and suit only this kind of CPU.
    """
    from graphrt.backend.registry import Preference

    backends = Preference(backend, fallback=False).backends
    for chosen in backends:
        if chosen.warm_up:
            chosen.warm_up()
    if cold := [chosen.name for chosen in backends if chosen.warm_up is None]:
        message = f"Nothing is prepared ahead of time for {', '.join(cold)}; a model's first run builds what it needs."
        click.echo(printable(message), err=True)
    else:
        click.echo("All kernels are ready.", err=True)

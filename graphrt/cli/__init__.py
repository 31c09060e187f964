"""The `graphrt` command. Each subcommand is a thin shell over the Python API, which it imports only when run."""

import atexit
import gc
import warnings
from typing import Any

import click

from graphrt.cli.backends import backends
from graphrt.cli.bench import bench
from graphrt.cli.compare import compare
from graphrt.cli.convert import convert
from graphrt.cli.eval import evaluate
from graphrt.cli.help import GroupWithHeadings
from graphrt.cli.init import init
from graphrt.cli.inspect import inspect
from graphrt.cli.models import models
from graphrt.cli.ops import ops
from graphrt.cli.profile import profile
from graphrt.cli.quantize import quantize
from graphrt.cli.reporting import DiscreetGroup, debug_option
from graphrt.cli.run import run
from graphrt.cli.streams import guard_standard_streams
from graphrt.cli.warmup import warmup


class _Group(GroupWithHeadings, DiscreetGroup):
    def main(self, *arguments: Any, **options: Any) -> Any:
        guard_standard_streams()  # Before the arguments are read, since a wrong one is reported on stderr.
        return super().main(*arguments, **options)


@click.group(
    cls=_Group,
    headings={
        "Detect": [run, evaluate],
        "Prepare a model": [init, quantize, convert, warmup],
        "See inside a model": [inspect, compare, profile, bench],
        "See what is installed": [models, ops, backends],
    },
    epilog="`graphrt COMMAND --help` explains a command. The exit status is 0 if all was done, 1 if some input failed, "
    "and 2 if the call or the model is wrong.",
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="graphrt")
@debug_option
def main() -> None:
    """Run object detectors, and graphs of your own. To try it:

    \b
      graphrt run codes sample:qr_scene.png --draw drawn
    """
    # Loading makes many objects and little garbage, so frequent collections would only slow the start.
    gc.set_threshold(200_000)
    # Python's last collections would take a tenth of a short run, and all our files are closed by then.
    atexit.register(gc.freeze)
    warnings.filterwarnings("ignore", module="PIL")  # Of large pictures and odd metadata, which are read all the same.

"""What every command does before and after it writes a file."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

import click

from graphrt.errors import FileError
from graphrt.text import printable


def prepare_output(path: Path, *, keep: Iterable[Path]) -> None:
    """Called before the work, so that a wrong name wastes none. The files to `keep` are not to be replaced."""
    from graphrt.formats.files import make_folder
    from graphrt.jobs.names import refuse_to_overwrite

    if os.path.isdir(path):
        raise FileError("cannot write it: it is a folder", str(path))
    refuse_to_overwrite(keep, [path])
    make_folder(path.parent)


def say_written(path: Path) -> None:
    """On stderr, since programs may parse stdout. A pipe or a device is no place where one could look afterwards."""
    from graphrt.formats.files import is_stream

    if not is_stream(path):
        click.echo(printable(f"Wrote {path}"), sys.stderr)

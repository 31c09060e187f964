"""Running the command line."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from click.testing import CliRunner

from graphrt.cli import main


def graphrt(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell's background jobs ignore it.


def started(*arguments, until):
    """A job in a process of its own, once its journal has so many lines."""
    job = subprocess.Popen([sys.executable, "-m", "graphrt", "run", "d.yaml", *arguments], preexec_fn=heed_ctrl_c)
    while job.poll() is None and sum(file.read_bytes().count(b"\n") for file in Path().glob("*.partial")) < until:
        time.sleep(0.005)
    assert job.poll() is None
    return job


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def running(*arguments, **options):
    """`graphrt run` in a process of its own, with pipes for all three streams."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [sys.executable, "-m", "graphrt", "run", *arguments]
    return subprocess.Popen(command, preexec_fn=heed_ctrl_c, **(pipes | options))


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def pipe_with(data, name="pipe"):
    """A named pipe, into which a thread writes the data."""

    def write():
        with suppress(BrokenPipeError):
            Path(name).write_bytes(data)

    os.mkfifo(name)
    threading.Thread(target=write, daemon=True).start()
    return name

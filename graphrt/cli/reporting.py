"""Shows messages and errors on stderr, and chooses the exit status."""

import functools
import logging
import math
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import click

import graphrt
from graphrt.detect.addresses import without_secrets_of
from graphrt.text import printable

INPUT_FAILED = 1
WRONG_CALL = 2
_SIGNALLED = 128  # Shells add a signal's number to this.
INTERRUPTED = _SIGNALLED + signal.SIGINT
_ECHO_SECONDS = 1.0  # A program such as `timeout` or `sudo` may deliver one signal twice.


def _note_debug(context: click.Context, option: click.Parameter, is_given: bool) -> None:
    """The flag may stand before or after the subcommand's name, and both share `meta`."""
    if is_given:
        context.meta["debug"] = True


debug_option = click.option("--debug", is_flag=True, expose_value=False, callback=_note_debug, help="Show tracebacks.")


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(printable(record.getMessage()), sys.stderr)


class DiscreetGroup(click.Group):
    """Click quotes a wrong command, value or extra argument, and any of those may be an address with a password."""

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        context.meta["arguments"] = list(arguments)  # Parsing uses the list up.
        with _hiding_secrets_of(context.meta["arguments"]):
            return super().parse_args(context, arguments)

    def invoke(self, context: click.Context) -> Any:
        """A subcommand's arguments are read only here."""
        with _hiding_secrets_of(context.meta["arguments"]):
            return super().invoke(context)


@contextmanager
def _hiding_secrets_of(arguments: list[str]) -> Iterator[None]:
    try:
        yield
    except click.UsageError as error:
        message = without_secrets_of(arguments, error.format_message())
        if message == error.format_message():
            raise
        raise click.UsageError(message, error.ctx) from None


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Shows graphrt's messages, and turns its errors into exit statuses."""

    @functools.wraps(function)
    def guarded(verbose: bool = False, **values: Any) -> None:
        log = logging.getLogger("graphrt")
        handler = _Messages()
        log.setLevel(logging.INFO)
        logging.getLogger("graphrt.backend").setLevel(logging.INFO if verbose else logging.WARNING)
        log.addHandler(handler)
        try:
            function(**values)
        except (click.ClickException, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            sys.exit(INTERRUPTED)
        except Exception as error:
            report(error)
            # Only an error in the data names a node; one in the inputs' names or shapes is a wrong call.
            sys.exit(INPUT_FAILED if isinstance(error, graphrt.InputError) and error.place else WRONG_CALL)
        finally:
            log.removeHandler(handler)

    return debug_option(guarded)


@contextmanager
def stopping_gently(stop: threading.Event) -> Iterator[None]:
    """Ctrl-C and SIGTERM only set `stop`, so that no output is left half written. The exit follows the block.

    If that takes too long, another signal interrupts at once.
    """
    received: list[int] = []
    patient_until = math.inf

    def note(number: int, frame: object) -> None:
        nonlocal patient_until
        if time.monotonic() > patient_until:
            raise KeyboardInterrupt
        patient_until = min(patient_until, time.monotonic() + _ECHO_SECONDS)
        received.append(number)
        stop.set()

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            if threading.current_thread() is threading.main_thread() and signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, note))
        yield
    if received:
        click.echo("Interrupted.", err=True)
        sys.exit(_SIGNALLED + received[0])


def report(error: Exception) -> None:
    if click.get_current_context().meta.get("debug"):
        click.echo(_without_secrets("".join(traceback.format_exception(error))), sys.stderr, nl=False)
    if isinstance(error, graphrt.Error):
        text = str(error)
    else:
        text = f"unexpected {type(error).__name__}: {error} (--debug shows where)"
    click.echo("error: " + "\n".join(map(printable, _without_secrets(text).split("\n"))), sys.stderr)


def _without_secrets(text: str) -> str:
    values = click.get_current_context().params.values()
    arguments = [argument for value in values for argument in (value if isinstance(value, tuple) else [value])]
    return without_secrets_of(map(str, arguments), text)

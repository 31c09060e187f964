"""Recognises the usual slips in a call, whose plain errors would point at the wrong thing."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from graphrt.errors import FileError, InputError

NO_SOURCE = "no SOURCE is given: name pictures, a folder or a video after the model"

_SETTING = re.compile(r"[a-z_]+=[^*?\[]*")  # With one of those three signs, it is a glob.


def refuse_settings(arguments: Iterable[str]) -> None:
    """Other tools take `model=best.onnx conf=0.5`. Here those would be missing files, and the job would run on."""
    flags = {flag for option in click.get_current_context().command.params for flag in option.opts}
    for argument in arguments:
        if not _SETTING.fullmatch(argument) or os.path.lexists(argument):
            continue
        name, _, value = argument.partition("=")
        flag = "--" + name.replace("_", "-")
        if flag in flags:
            raise click.UsageError(f"{argument} is no file; write the option as {flag} {value}")
        if name in ("model", "source"):
            raise click.UsageError(f"{argument} is no file; leave out the {name}=")


@contextmanager
def noticing_a_late_model(model: str) -> Iterator[None]:
    """If MODEL cannot be opened and a later argument is a model, the error says that too."""
    try:
        yield
    except FileError as error:
        if error.place != str(Path(model)):
            raise
        later_models = [argument for argument in _arguments()[1:] if _is_a_model(argument)]
        if not later_models or _is_a_model(model):
            raise
        raise FileError(f"{error.message}\n  The model comes first; is it {later_models[0]}?", error.place) from error


def _arguments() -> list[str]:
    """Those that are no options, in order."""
    context = click.get_current_context()
    arguments = []
    for parameter in context.command.params:
        if isinstance(parameter, click.Argument) and (value := context.params[str(parameter.name)]):
            arguments += list(value) if parameter.nargs == -1 else [str(value)]
    return arguments


def _is_a_model(name: str) -> bool:
    from graphrt.formats import zoo
    from graphrt.formats.foreign import NETWORK_SUFFIXES, YAML_SUFFIXES

    return name in zoo.entries() or (name.lower().endswith(NETWORK_SUFFIXES + YAML_SUFFIXES) and os.path.isfile(name))


@contextmanager
def suggesting_the_shape_option() -> Iterator[None]:
    """Around the step that settles the inputs' shapes."""
    try:
        yield
    except InputError as error:
        raise click.UsageError(f"{error}; give shapes as --shape NAME=1x3x480x640") from None

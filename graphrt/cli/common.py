"""What the subcommands share: options for the model, and the handling of errors."""

from __future__ import annotations

import functools
import logging
import re
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import graphrt

if TYPE_CHECKING:
    from graphrt.tensor import Array

INPUT_FAILED, WRONG_CALL = 1, 2

debug_option = click.option(
    "--debug",
    is_flag=True,
    expose_value=False,
    callback=lambda context, _, value: context.meta.update(debug=value or context.meta.get("debug")),
    help="Show tracebacks.",
)

shape_option = click.option("--shape", "shapes", multiple=True, metavar="NAME=1x3x480x640", help="An input's shape.")

_RUN_OPTIONS = (
    click.option("--backend", default="numba", show_default=True, metavar="A,B", help="In order of preference."),
    click.option("--no-fallback", is_flag=True, help="Fail rather than give a node to the numpy backend."),
    click.option("--no-optimize", is_flag=True, help="Run every node as its own step."),
    click.option("--threads", type=click.IntRange(min=1), help="By default, one for each available core."),
    click.option("-v", "--verbose", is_flag=True, help="Log each function that is instantiated."),
)
_GRAPH_OPTIONS = (
    click.argument("model"),
    click.option("--weights", metavar="PATH", help="A weights file, or the folder with the model's files."),
    click.option("--conf", type=float, help="The score threshold, if the model declares that parameter."),
    click.option("--iou", type=float, help="The NMS threshold, if the model declares that parameter."),
    click.option("--set", "settings", multiple=True, metavar="NAME=VALUE", help="Any parameter of the model."),
    click.option("--cut-inputs", metavar="A,B", help="Start the graph at these tensors."),
    click.option("--cut-outputs", metavar="A,B", help="End the graph at these tensors."),
    debug_option,
)


@dataclass(frozen=True)
class ModelChoice:
    model: str
    weights: str | None
    conf: float | None
    iou: float | None
    settings: tuple[str, ...]
    cut_inputs: str | None
    cut_outputs: str | None
    backend: str = "numba"
    no_fallback: bool = False
    no_optimize: bool = False
    threads: int | None = None

    def graph(self) -> graphrt.Graph:
        inputs, outputs = (names.split(",") if names else None for names in (self.cut_inputs, self.cut_outputs))
        return graphrt.load(self.model, self.weights, inputs=inputs, outputs=outputs, parameters=self._parameters())

    def compiled(self) -> graphrt.Model:
        return graphrt.compile(self.graph(), **self._compile_options())

    def detector(self) -> graphrt.Detector:
        if self.cut_inputs or self.cut_outputs:
            raise click.UsageError("a graph that is cut takes tensors, not pictures")
        return graphrt.Detector(self.model, self.weights, parameters=self._parameters(), **self._compile_options())

    def _parameters(self) -> dict[str, object]:
        values = {}
        for name, text in pairs("--set", self.settings, "NAME=VALUE").items():
            from graphrt.formats.yaml_document import read_value

            values[name] = read_value(text)
        return values | {name: value for name, value in (("conf", self.conf), ("iou", self.iou)) if value is not None}

    def _compile_options(self) -> dict[str, Any]:
        return {
            "backend": self.backend,
            "threads": self.threads,
            "fallback": not self.no_fallback,
            "optimize": not self.no_optimize,
        }


def model_command(function: Callable[..., None]) -> Callable[..., None]:
    """A `graph_command` that also takes the options of `compile`."""
    command = graph_command(function)
    for option in reversed(_RUN_OPTIONS):
        command = option(command)
    return command


def graph_command(function: Callable[..., None]) -> Callable[..., None]:
    """Adds MODEL and its options, which reach the command as one ModelChoice, and turns errors into exit statuses."""

    @functools.wraps(function)
    def command(verbose: bool = False, **values: Any) -> None:
        logging.basicConfig(format="%(message)s")
        logging.getLogger("graphrt" if verbose else "graphrt.kernels").setLevel(logging.INFO)
        try:
            chosen = {field.name: values.pop(field.name) for field in fields(ModelChoice) if field.name in values}
            function(ModelChoice(**chosen), **values)
        except (click.ClickException, BrokenPipeError):
            raise
        except Exception as error:
            report(error)
            # Only an error in the data names a node; one in the inputs' names or shapes is a wrong call.
            sys.exit(INPUT_FAILED if isinstance(error, graphrt.InputError) and error.place else WRONG_CALL)

    for option in reversed(_GRAPH_OPTIONS):
        command = option(command)
    return command


def report(error: Exception) -> None:
    if click.get_current_context().meta.get("debug"):
        traceback.print_exception(error)
    is_ours = isinstance(error, graphrt.Error)
    text = str(error) if is_ours else f"unexpected {type(error).__name__}: {error} (--debug shows where)"
    click.echo("error: " + "\n".join(map(printable, text.split("\n"))), err=True)


def pairs(option: str, texts: tuple[str, ...], form: str) -> dict[str, str]:
    result: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not (name and equals) or name in result:
            raise click.UsageError(f"{option} {text!r}: expected {form}, with each name once")
        result[name] = value
    return result


def read_shapes(texts: tuple[str, ...]) -> dict[str, list[int]]:
    shapes = {}
    for name, text in pairs("--shape", texts, "NAME=1x3x480x640").items():
        if not re.fullmatch(r"([0-9]+(x[0-9]+)*)?", text):
            raise click.UsageError(f"--shape {name}={text}: expected sizes such as 1x3x480x640")
        shapes[name] = [int(size) for size in text.split("x") if size]
    return shapes


def read_inputs(model: graphrt.Model, sources: Sequence[str]) -> dict[str, Array]:
    from graphrt.formats.tensor_files import read_tensors

    inputs: dict[str, Array] = {}
    for source in sources:
        name, _, file = ("", "", source) if Path(source).exists() or "=" not in source else source.partition("=")
        arrays = read_tensors(Path(file))
        if not name and file.lower().endswith(".npy") and len(model.graph.inputs) == 1:
            (name,) = model.graph.inputs
        if name and len(arrays) != 1:
            raise click.UsageError(f"{source}: NAME= needs a file of one array, but this has {len(arrays)}")
        for key, array in arrays.items():
            if inputs.setdefault(name or key, array) is not array:
                raise click.UsageError(f"the input {name or key!r} is given twice")
    return inputs


def timing_inputs(model: graphrt.Model, sources: Sequence[str], shapes: tuple[str, ...]) -> dict[str, Array]:
    """The given tensors, and for the others ones, or random values in [0.5, 1.5) if they are reals."""
    import numpy as np

    from graphrt.runtime.feeds import as_array, resolve_shapes

    declared, given, rng = model.graph.inputs, read_inputs(model, sources), np.random.default_rng(0)
    sizes = resolve_shapes(declared, read_shapes(shapes) | {name: list(x.shape) for name, x in given.items()})
    made = {
        name: rng.random(sizes[name]) + 0.5 if x.dtype.kind == "f" else np.ones(sizes[name], x.dtype)
        for name, x in declared.items()
    }
    return {name: as_array(declared[name], array) for name, array in (made | given).items()}


def printable(text: str) -> str:
    """Names come from files, and must not steer the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def print_table(headers: list[str], rows: list[list[str]], left_columns: int) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = [Column(header, justify="left" if at < left_columns else "right") for at, header in enumerate(headers)]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    # Wide enough never to shorten a cell; a narrow terminal wraps lines instead.
    Console(width=10_000).print(table)

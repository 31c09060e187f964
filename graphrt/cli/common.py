"""What the subcommands share: options for the model, and the handling of errors."""

from __future__ import annotations

import functools
import logging
import re
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import click

import graphrt
from graphrt.text import printable

INPUT_FAILED, WRONG_CALL, INTERRUPTED = 1, 2, 130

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
    classes: str | None = None
    max_det: int | None = None
    labels: str | None = None

    def graph(self) -> graphrt.Graph:
        if self.classes is not None or self.labels:
            raise click.UsageError("--classes and --labels are for pictures")
        inputs, outputs = (names.split(",") if names else None for names in (self.cut_inputs, self.cut_outputs))
        return graphrt.load(self.model, self.weights, inputs=inputs, outputs=outputs, parameters=self._parameters())

    def compiled(self, graph: graphrt.Graph | None = None) -> graphrt.Model:
        return graphrt.compile(graph or self.graph(), **self._compile_options())

    def detector(self, *, one_thread: bool = False) -> graphrt.Detector:
        """`one_thread` is the default for a cluster's workers, which run a picture on each core."""
        if self.cut_inputs or self.cut_outputs:
            raise click.UsageError("a graph that is cut takes tensors, not pictures")
        return graphrt.Detector(
            self.model,
            self.weights,
            classes=None if self.classes is None else [name.strip() for name in self.classes.split(",")],
            max_det=self.max_det,
            labels=self.labels,
            parameters=replace(self, max_det=None)._parameters(),
            **replace(self, threads=self.threads or (1 if one_thread else None))._compile_options(),
        )

    def with_default(self, name: str, value: float) -> ModelChoice:
        """With a parameter set, if the model has it and the user has not set it."""
        from graphrt.formats import parameter_names

        is_open = name not in self._parameters() and name in parameter_names(self.model)
        return replace(self, settings=(*self.settings, f"{name}={value}")) if is_open else self

    def settled(self) -> dict[str, object]:
        """What decides the detections."""
        chosen = {name: getattr(self, name) for name in ("model", "weights", "classes", "labels")}
        return chosen | {"parameters": self._parameters()}

    def _parameters(self) -> dict[str, object]:
        values = {}
        for name, text in pairs("--set", self.settings, "NAME=VALUE").items():
            from graphrt.formats.yaml_document import read_value

            values[name] = read_value(text)
        return values | {name: vars(self)[name] for name in ("conf", "iou", "max_det") if vars(self)[name] is not None}

    def _compile_options(self) -> dict[str, Any]:
        return {
            "backend": self.backend,
            "threads": self.threads,
            "fallback": not self.no_fallback,
            "optimize": not self.no_optimize,
        }


def model_command(function: Callable[..., None]) -> Callable[..., None]:
    """A `graph_command` that also takes the options of `compile`."""
    return with_options(graph_command(function), _RUN_OPTIONS)


def graph_command(function: Callable[..., None]) -> Callable[..., None]:
    """A `command` with MODEL and its options, which reach it as one ModelChoice."""

    @functools.wraps(function)
    def choosing(**values: Any) -> None:
        chosen = {field.name: values.pop(field.name) for field in fields(ModelChoice) if field.name in values}
        function(ModelChoice(**chosen), **values)

    return with_options(command(choosing), _GRAPH_OPTIONS)


def with_options(function: Callable[..., None], options: Sequence[Callable[[Any], Any]]) -> Callable[..., None]:
    for option in reversed(options):
        function = option(function)
    return function


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(printable(record.getMessage()), sys.stderr)


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Shows graphrt's messages, and turns its errors into exit statuses."""

    @functools.wraps(function)
    def guarded(verbose: bool = False, **values: Any) -> None:
        log, handler = logging.getLogger("graphrt"), _Messages()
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

    return with_options(guarded, [debug_option])


def report(error: Exception) -> None:
    if click.get_current_context().meta.get("debug"):
        traceback.print_exception(error)
    is_ours = isinstance(error, graphrt.Error)
    text = str(error) if is_ours else f"unexpected {type(error).__name__}: {error} (--debug shows where)"
    click.echo("error: " + "\n".join(map(printable, text.split("\n"))), sys.stderr)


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

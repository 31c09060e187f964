"""The options that choose a model and how it runs, which reach a subcommand as one value."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import click

import graphrt
from graphrt.cli.mistakes import noticing_a_late_model
from graphrt.cli.options import imgsz_option, pairs, threads_option, with_options
from graphrt.cli.reporting import command

_RUN_OPTIONS = (
    click.option(
        "--backend", default="numba", show_default=True, metavar="A,B", help="Backends, in order of preference."
    ),
    click.option("--no-fallback", is_flag=True, help="Fail rather than give a node to the numpy backend."),
    click.option("--no-optimize", is_flag=True, help="Run every node as its own step."),
    threads_option,
    click.option("-v", "--verbose", is_flag=True, help="Log which function is made for each node."),
)
_GRAPH_OPTIONS = (
    click.argument("model"),
    click.option("--weights", metavar="PATH", help="A weights file, or the folder with the model's files."),
    click.option(
        "--conf", type=float, metavar="SCORE", help="The score that a detection must exceed; by default the model's."
    ),
    click.option(
        "--iou", type=float, metavar="OVERLAP", help="The overlap above which NMS drops a box; by default the model's."
    ),
    click.option(
        "--set", "settings", multiple=True, metavar="NAME=VALUE", help="Set a parameter that the model declares."
    ),
    imgsz_option,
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
    imgsz: tuple[int, int] | None
    cut_inputs: str | None
    cut_outputs: str | None
    backend: str = "numba"
    no_fallback: bool = False
    no_optimize: bool = False
    threads: int | None = None
    classes: str | None = None
    max_det: int | None = None
    labels: str | None = None
    tile: int | None = None
    files_read: list[Path] = field(default_factory=list)
    """Those of the model and its labels, once it is loaded. No output may replace one."""

    def graph(self) -> graphrt.Graph:
        if self.classes is not None or self.labels or self.tile:
            raise click.UsageError("--classes, --labels and --tile are for pictures")
        with self._noting_files():
            return graphrt.load(
                self.model,
                self.weights,
                inputs=self.cut_inputs.split(",") if self.cut_inputs else None,
                outputs=self.cut_outputs.split(",") if self.cut_outputs else None,
                parameters=self.parameters(),
                imgsz=self.imgsz,
            )

    def compiled(self, graph: graphrt.Graph | None = None) -> graphrt.Model:
        return graphrt.compile(graph or self.graph(), **self._compile_options())

    def detector(self, *, one_thread: bool = False) -> graphrt.Detector:
        """`one_thread` is the default for a cluster's workers, which run a picture on each core."""
        if self.cut_inputs or self.cut_outputs:
            raise click.UsageError("a graph that is cut takes tensors, not pictures")
        parameters = self.parameters()
        if self.max_det is not None:
            del parameters["max_det"]  # A detector has this limit even if its file declares no such parameter.
        options = self._compile_options()
        if one_thread and self.threads is None:
            options["threads"] = 1
        with self._noting_files():
            return graphrt.Detector(
                self.model,
                self.weights,
                classes=None if self.classes is None else [name.strip() for name in self.classes.split(",")],
                max_det=self.max_det,
                labels=self.labels,
                parameters=parameters,
                imgsz=self.imgsz,
                tile=self.tile,
                **options,
            )

    def with_default(self, name: str, value: float) -> ModelChoice:
        """With a parameter set, if the model has it and the user has not set it."""
        from graphrt.formats import parameter_names

        if name in self.parameters() or name not in parameter_names(self.model):
            return self
        return replace(self, settings=(*self.settings, f"{name}={value}"))

    def detection_options(self) -> dict[str, object]:
        """What decides the detections, beside the model and its labels."""
        return {"classes": self.classes, "parameters": self.parameters(), "tile": self.tile}

    def parameters(self) -> dict[str, object]:
        values = {}
        for name, text in pairs("--set", self.settings, "NAME=VALUE").items():
            from graphrt.formats.yaml_document import read_value

            values[name] = read_value(text)
        shortcuts = {"conf": self.conf, "iou": self.iou, "max_det": self.max_det}
        return values | {name: value for name, value in shortcuts.items() if value is not None}

    @contextmanager
    def _noting_files(self) -> Iterator[None]:
        from graphrt.formats.files import noting_reads

        with noting_reads() as paths:
            yield
        self.files_read.extend(paths)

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
        names = [each.name for each in fields(ModelChoice) if each.name in values]
        choice = ModelChoice(**{name: values.pop(name) for name in names})
        with noticing_a_late_model(choice.model):
            function(choice, **values)

    return with_options(command(choosing), _GRAPH_OPTIONS)

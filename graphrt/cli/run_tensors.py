"""The half of `graphrt run` that gives tensors."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

import click

from graphrt.cli.choice import ModelChoice
from graphrt.cli.inputs import read_inputs
from graphrt.cli.mistakes import NO_SOURCE
from graphrt.cli.outputs import prepare_output, say_written
from graphrt.text import printable

if TYPE_CHECKING:
    from graphrt.graph import Graph
    from graphrt.tensor import Array


def run_tensors(choice: ModelChoice, sources: Sequence[str], tensors: str | None, output: Path | None) -> None:
    from graphrt.formats.tensor_files import write_tensors

    model = choice.compiled()
    if not sources and model.graph.inputs:
        wanted = ", ".join(f"{name!r} ({tensor})" for name, tensor in model.graph.inputs.items())
        raise click.UsageError(f"{NO_SOURCE}, or an .npz file with the missing input {wanted}")
    if output:
        prepare_output(output, keep=choice.files_read)
    names = _matching_tensors(model.graph, tensors.split(",")) if tensors else None
    outputs = model.run(read_inputs(choice, model, sources), names)
    if output:
        write_tensors(output, outputs)
        say_written(output)
    else:
        click.echo("\n\n".join(_summary(name, array) for name, array in outputs.items()))


def _matching_tensors(graph: Graph, patterns: Sequence[str]) -> list[str]:
    """A pattern that matches nothing stays as it is, for the model to refuse with a suggestion."""
    known = [name for name, tensor in graph.tensors.items() if tensor.value is None]
    names = []
    for pattern in patterns:
        matches = [name for name in known if fnmatchcase(name, pattern)]
        if matches and pattern not in known:
            names += matches
        else:
            names.append(pattern)
    return names


def _summary(name: str, array: Array) -> str:
    import numpy as np

    extremes = f", from {array.min():.6g} to {array.max():.6g}" if array.size > 1 else ""
    values = np.array2string(array, max_line_width=120, precision=4, suppress_small=True, threshold=64, edgeitems=4)
    return f"{printable(name)}: {array.dtype}{list(array.shape)}{extremes}\n{values}"

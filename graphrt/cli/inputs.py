"""The tensors that a command runs a model on."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

import graphrt
from graphrt.cli.common import ModelChoice, read_shapes

if TYPE_CHECKING:
    from graphrt.tensor import Array


def is_tensor_file(name: str) -> bool:
    return name.lower().endswith((".npz", ".npy", ".safetensors"))


def read_inputs(choice: ModelChoice, model: graphrt.Model, sources: Sequence[str]) -> dict[str, Array]:
    """From files of tensors, or from a picture as the detector prepares it."""
    from graphrt.formats.tensor_files import read_tensors

    inputs: dict[str, Array] = {}
    for source in sources:
        name, _, file = ("", "", source) if Path(source).exists() or "=" not in source else source.partition("=")
        arrays = read_tensors(Path(file)) if is_tensor_file(file) else choice.detector().prepare(file)
        if not name and file.lower().endswith(".npy") and len(model.graph.inputs) == 1:
            (name,) = model.graph.inputs
        if name and len(arrays) != 1:
            raise click.UsageError(f"{source}: NAME= needs a file of one array, but this has {len(arrays)}")
        for key, array in arrays.items():
            if inputs.setdefault(name or key, array) is not array:
                raise click.UsageError(f"the input {name or key!r} is given twice")
    return inputs


def with_made_up_inputs(model: graphrt.Model, given: dict[str, Array], shapes: tuple[str, ...]) -> dict[str, Array]:
    """Those that are lacking are ones, or random values in [0.5, 1.5) if they are reals."""
    import numpy as np

    from graphrt.runtime.feeds import as_array, resolve_shapes

    declared, rng = model.graph.inputs, np.random.default_rng(0)
    sizes = resolve_shapes(declared, read_shapes(shapes) | {name: list(x.shape) for name, x in given.items()})
    made = {
        name: rng.random(sizes[name]) + 0.5 if x.dtype.kind == "f" else np.ones(sizes[name], x.dtype)
        for name, x in declared.items()
    }
    return {name: as_array(declared[name], array) for name, array in (made | given).items()}

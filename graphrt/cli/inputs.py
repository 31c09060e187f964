"""The tensors that a command runs a model on."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import click

import graphrt
from graphrt.cli.choice import ModelChoice
from graphrt.cli.mistakes import suggesting_the_shape_option
from graphrt.cli.options import read_shapes
from graphrt.detect.addresses import is_address, without_secrets

if TYPE_CHECKING:
    from graphrt.tensor import Array


def is_tensor_file(name: str) -> bool:
    return name.lower().endswith((".npz", ".npy", ".safetensors")) and not is_address(name)


def read_inputs(choice: ModelChoice, model: graphrt.Model, sources: Sequence[str]) -> dict[str, Array]:
    """From files of tensors, or from a picture as the detector prepares it."""
    from graphrt.formats.tensor_files import read_tensors

    inputs: dict[str, Array] = {}
    for source in sources:
        if is_address(source):
            raise click.UsageError(f"{without_secrets(source)}: an address is a source of detections, not of tensors")
        name, file = _split_name(source)
        arrays = read_tensors(Path(file)) if is_tensor_file(file) else choice.detector().prepare(file)
        if not name and file.lower().endswith(".npy") and len(model.graph.inputs) == 1:
            (name,) = model.graph.inputs
        if name and len(arrays) != 1:
            raise click.UsageError(f"{source}: NAME= needs a file of one array, but this has {len(arrays)}")
        for name_in_file, array in arrays.items():
            input_name = name or name_in_file
            if input_name in inputs:
                raise click.UsageError(f"the input {input_name!r} is given twice")
            inputs[input_name] = array
    return inputs


def _split_name(source: str) -> tuple[str, str]:
    """NAME=FILE as the name and the file. Without a name, or if a file is really called so, the name is empty."""
    if "=" not in source or Path(source).exists():
        return "", source
    name, _, file = source.partition("=")
    return name, file


def with_made_up_inputs(model: graphrt.Model, given: dict[str, Array], shapes: tuple[str, ...]) -> dict[str, Array]:
    """Those that are lacking are ones, or random values in [0.5, 1.5) if they are reals."""
    import numpy as np

    from graphrt.runtime.feeds import as_array, resolve_shapes

    declared = model.graph.inputs
    rng = np.random.default_rng(0)
    known = read_shapes(shapes)
    for name, array in given.items():
        if name in known and list(known[name]) != list(array.shape):
            click.echo(f"--shape is not used for {name!r}, which is given as {list(array.shape)}", err=True)
        known[name] = list(array.shape)
    with nullcontext() if given else suggesting_the_shape_option():
        sizes = resolve_shapes(declared, known)
    made = {
        name: rng.random(sizes[name]) + 0.5 if x.dtype.kind == "f" else np.ones(sizes[name], x.dtype)
        for name, x in declared.items()
    }
    return {name: as_array(declared[name], array) for name, array in (made | given).items()}

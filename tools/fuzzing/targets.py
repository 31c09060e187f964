"""Damages a good file or node, and uses the result as a user would. Only a `graphrt.Error` may come out."""

import contextlib
import functools
import os
import re
import tempfile
import zipfile
from collections.abc import Iterator, Sized
from pathlib import Path
from random import Random
from typing import Any, Literal, get_args, get_origin
from unittest import mock

import numpy as np

import graphrt
from fuzzing.damage import NUMBERS, damaged
from fuzzing.guard_pages import GUARDED
from fuzzing.seeds import Files, seeds
from graphrt.detect.pictures import read_picture
from graphrt.formats.conversion import carried_metadata
from graphrt.formats.onnx import schema
from graphrt.formats.saving import save
from graphrt.formats.starter import starter_file
from graphrt.tensor import Tensor
from graphrt.testing.stock import stock_samples

_SMALL_LIMITS = {f"GRAPHRT_MAX_{name}_BYTES": "2e6" for name in ("TENSOR", "CONSTANT")} | {
    "GRAPHRT_MAX_ARENA_BYTES": "3e7",
    "GRAPHRT_MAX_PICTURE_PIXELS": "1e6",
    "GRAPHRT_MAX_LOOP_ITERATIONS": "100",
}
_OPEN_SIZE = 3
_samples = functools.cache(stock_samples)


@contextlib.contextmanager
def _only_errors() -> Iterator[None]:
    with mock.patch.dict(os.environ, _SMALL_LIMITS):
        try:
            yield
        except graphrt.BackendError as error:
            if error.__cause__:  # A check is missing, or the message would name the cause.
                raise
        except graphrt.Error:
            pass


def damaged_files(kind: str, random: Random) -> Files:
    files = dict(random.choice(seeds(kind)))
    # Other kinds try an export's network, so here the files that describe it get their share.
    share_of_first = 0.3 if kind == "export" else 0.85
    for _ in range(random.choice((1, 1, 2, 3))):
        name = next(iter(files)) if random.random() < share_of_first else random.choice(list(files))
        files[name] = damaged(name, files[name], random)
    return files


def use_files(kind: str, files: Files) -> Sized:
    with tempfile.TemporaryDirectory() as folder:
        path = _write(files, Path(folder))
        if kind == "picture":
            return read_picture(path)
        if kind == "convert":
            return _converted(path)
        if kind == "export":
            starter_file(path, None, None, path.parent)
        if kind in ("detector", "export"):
            return [graphrt.Detector(path, threads=1)(np.zeros((30, 40, 3), np.uint8))]
        model = graphrt.compile(graphrt.load(path), GUARDED, threads=1)
        return model.run({name: _made_up(x) for name, x in model.graph.inputs.items()})


def _made_up(x: graphrt.Input) -> np.ndarray:
    shape = [size if isinstance(size, int) else _OPEN_SIZE for size in x.default or x.shape]
    Tensor(shape).check_size("the input")
    return np.asarray(np.random.default_rng(0).uniform(0.5, 2, shape)).astype(x.dtype)


def _write(files: Files, folder: Path) -> Path:
    """Gives the first file's path."""
    for name, data in files.items():
        outer, _, inner = name.partition("/")
        path = folder / outer
        if not inner:
            path.write_bytes(data)
        elif path.suffix == ".tflite":
            with zipfile.ZipFile(path, "a") as archive:
                archive.writestr(inner, data)
        else:  # Two messages in a row are read as one with the fields of both.
            entry = {"key": inner, "value": data.decode(errors="replace")}
            path.write_bytes(path.read_bytes() + schema.Model(metadata_props=[entry]).SerializeToString())
    return folder / next(iter(files))


def _converted(path: Path) -> Sized:
    """Whatever is written must open again, so an error there is no refusal."""
    graph = graphrt.load(path)
    metadata = carried_metadata(path, None)
    for copy in (path.with_name("copy.yaml"), path.with_name("copy.onnx")):
        save(graph, copy, metadata)
        try:
            outputs = graphrt.load(copy).outputs
        except graphrt.Error as error:
            assert "over the limit" in str(error), f"{copy.name} was written, and does not open: {error}"
            raise
        assert list(outputs) == list(graph.outputs)
    return graph.outputs


def fuzz_files(kind: str, files: Files) -> None:
    with _only_errors():
        use_files(kind, files)


def _value_for(kind: Any, old: Any, random: Random) -> Any:
    if random.random() < 0.05:
        return random.choice([None, "x", [], [[1]], {}, float("nan"), 2**70, np.ones(2)])
    if get_origin(kind) is Literal:
        return random.choice(get_args(kind))
    if get_args(kind):
        length = len(old) if old and random.random() < 0.7 else random.choice((0, 1, 2, 2, 2, 4, 4))
        return [_value_for(get_args(kind)[0], None, random) if random.random() < 0.6 else 1 for _ in range(length)]
    return random.random() < 0.5 if kind is bool else random.choice(NUMBERS)


def _operand_for(array: np.ndarray, random: Random) -> np.ndarray:
    way, shape = random.randrange(6), list(array.shape)
    if way < 2 and shape:
        shape[random.randrange(len(shape))] = random.choice((0, 1, 1, 2, 3, 8, 9, 17, 33))
    elif way == 2:
        shape = shape[1:] if random.random() < 0.5 else [1, *shape]
    elif way == 3:
        return array.astype(random.choice(("float32", "float64", "int32", "int64", "uint8", "bool")))
    elif array.size:
        array = array.copy()
        array.flat[random.randrange(array.size)] = np.array(random.choice([*NUMBERS, np.nan, np.inf])).astype(
            array.dtype
        )
    return np.resize(array, shape)


def fuzz_node(random: Random) -> None:
    """A sample's first node with other attributes, shapes or values. If it runs, both backends must give its shapes."""
    sample = random.choice(_samples())
    node = sample.graph().nodes[0]
    arrays = [None if x is None else sample.inputs[x.name] if x.value is None else x.value for x in node.inputs]
    attributes = node.op.attributes
    with _only_errors():
        with np.errstate(all="ignore"):
            for _ in range(random.choice((1, 1, 2, 3))):
                at, declared = random.randrange(len(arrays)), node.op.declared()
                if declared and random.random() < 0.5:
                    name = random.choice(list(declared))
                    attributes[name] = _value_for(declared[name].kind, getattr(node.op, name), random)
                elif arrays[at] is not None:
                    arrays[at] = _operand_for(arrays[at], random)
        is_fed = [x is not None and (x.value is None or random.random() < 0.2) for x in node.inputs]
        feeds = {f"x{at}": array for at, array in enumerate(arrays) if is_fed[at]}
        inputs = {name: graphrt.Input(name, array.shape, array.dtype) for name, array in feeds.items()}
        result = type(node.op)(**attributes)(*(inputs.get(f"x{at}", array) for at, array in enumerate(arrays)))
        graph = graphrt.Graph(
            {f"y{at}": y for at, y in enumerate([result] if isinstance(result, graphrt.Tensor) else result)}
        )
        ours = graphrt.compile(graph, GUARDED, threads=2, debug_memory=True).run(feeds)
        reference = graphrt.compile(graph, "numpy").run(feeds)
        is_tame = all(array is None or (np.abs(array) < 100).all() for array in arrays)
        is_tame &= not any(
            abs(float(word)) > 100 or 0 < abs(float(word)) < 1e-9
            for word in re.findall(r"-?\d[\d.]*(?:e[-+]\d+)?", repr(graph.nodes[0].op))
        )
        for name, array in ours.items():
            message = f"{graph.nodes[0].op} on {graph.nodes[0].operands}"
            assert array.shape == reference[name].shape, message
            if is_tame:
                np.testing.assert_allclose(array, reference[name], 2e-3, 2e-3, err_msg=message)

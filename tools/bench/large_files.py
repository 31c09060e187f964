"""How the CPU time and memory of opening a file grow when it is ten times the usual size. It needs Linux and LiteRT.

Each figure is of a new process, which has first opened a tiny file of the same kind, so imports and compiling kernels
do not count. Opening is all that comes before the first run: reading, recognising and planning.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graphrt import Graph, Input, ops
from graphrt.formats.saving import save

_CHANNELS = 8
_WIDE = 512
"""A 1x1 layer of this many channels has 1 MB of float weights."""
_PLAN = "graphrt.compile(graphrt.load(path), threads=1).plan()"
_DETECT = "graphrt.Detector(path, threads=1).prepare(numpy.zeros((32, 32, 3), 'uint8'))"
_CONVERT = "graph = graphrt.load(path); graph.save(path + '.yaml'); graph.save(path + '.onnx')"
_MEASURE = """import pathlib, re, sys, time, graphrt, numpy
def megabytes(key):
    return int(re.search(key + r":\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]) / 1e3
for path in sys.argv[1:]:
    memory = megabytes("VmRSS")
    start = time.process_time()
    {}
print(time.process_time() - start, megabytes("VmHWM") - memory)"""


def _random(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).uniform(-0.3, 0.3, shape).astype(np.float32)


def _layers(path: Path, count: int, channels: int = _CHANNELS, *, is_quantized: bool = False) -> None:
    y = Input("x", [1, channels, 4, 4])
    scale = np.float32(0.05)
    for _ in range(count):
        weights = _random(channels, channels, 1, 1)
        if is_quantized:
            y = ops.DequantizeLinear()(ops.QuantizeLinear()(y, scale), scale)
            weights = ops.DequantizeLinear()((weights * 100).astype(np.int8), scale)
        y = ops.Relu()(ops.Conv()(y, weights))
    Graph({"y": y}).save(path)


def _branches(path: Path, count: int) -> None:
    inner = Input("inner", [4])
    choose = ops.If(then_branch=Graph({"y": ops.Relu()(inner)}), else_branch=Graph({"y": ops.Neg()(inner)}))
    condition = Input("condition", [], "bool")
    y = Input("x", [4])
    for _ in range(count):
        (y,) = choose(condition, y)
    Graph({"y": y}).save(path)


def _tflite(path: Path, count: int, channels: int = _CHANNELS) -> None:
    from support.tflite_files import File

    file = File()
    grid = (0.05, 0)
    y = file.input(np.zeros((1, 4, 4, channels), np.int8), grid=grid)
    for _ in range(count):
        weights = file.constant((_random(channels, 1, 1, channels) * 100).astype(np.int8), grid=grid)
        y = file.operator(
            "CONV_2D", [y, weights], file.tensor("int8", grid=grid), "Conv2DOptions", strideH=1, strideW=1
        )
    file.save(path, y)


def _ir(path: Path, count: int) -> None:
    """Pairs of a constant and a product with it."""
    source = '<layer id="{0}" name="{0}" type="{1}" version="opset1"><data element_type="f32" shape="8,8" {2}/>'
    source += '<output><port id="2"/></output></layer>'
    edge = '<edge from-layer="{}" from-port="2" to-layer="{}" to-port="{}"/>'
    layers = [source.format("y0", "Parameter", "")]
    edges = [edge.format(f"y{count}", "result", 0)]
    for at in range(1, count + 1):
        layers.append(source.format(f"w{at}", "Const", f'offset="{256 * at}" size="256"'))
        layers.append(f'<layer id="y{at}" name="y{at}" type="MatMul" version="opset1">')
        layers.append('<input><port id="0"/><port id="1"/></input><output><port id="2"/></output></layer>')
        edges += [edge.format(f"y{at - 1}", f"y{at}", 0), edge.format(f"w{at}", f"y{at}", 1)]
    layers.append('<layer id="result" type="Result"><input><port id="0"/></input></layer>')
    path.write_text(f'<net version="11"><layers>{"".join(layers)}</layers><edges>{"".join(edges)}</edges></net>')
    path.with_suffix(".bin").write_bytes(_random(count + 1, 64).tobytes())


def _export(path: Path, classes: int) -> None:
    maps = ops.Conv(strides=[8, 8])(Input("images", [1, 3, 32, 32]), _random(4 + classes, 3, 1, 1))
    graph = Graph({"output0": ops.Reshape()(maps, np.int64([1, -1, 16]))})
    save(graph, path, {"task": "detect", "names": repr({at: f"class {at}" for at in range(classes)})})


class _Kind(NamedTuple):
    title: str
    """With `{}` for the usual size."""
    usual: int
    suffix: str
    write: Callable[[Path, int], None]
    code: str = _PLAN


_KINDS = (
    _Kind("ONNX, {} float layers", 300, ".onnx", _layers),
    _Kind("ONNX, {} int8 layers", 100, ".onnx", partial(_layers, is_quantized=True)),
    _Kind("ONNX, {} Ifs", 100, ".onnx", _branches),
    _Kind("ONNX, {} MB of weights", 20, ".onnx", partial(_layers, channels=_WIDE)),
    _Kind("TFLite, {} int8 layers", 100, ".tflite", _tflite),
    _Kind("TFLite, {} MB of int8 weights", 5, ".tflite", partial(_tflite, channels=2 * _WIDE)),
    _Kind("OpenVINO IR, {} layers", 300, ".xml", _ir),
    _Kind("graph file, {} layers", 300, ".yaml", _layers),
    _Kind("export with {} class names", 1200, ".onnx", _export, _DETECT),
    _Kind("{} layers saved as YAML and ONNX", 300, ".onnx", _layers, _CONVERT),
)


def _measure(kind: _Kind, size: int, rounds: int) -> list[float]:
    """The least CPU seconds and megabytes of some processes."""
    with tempfile.TemporaryDirectory() as folder:
        tiny = Path(folder) / f"tiny{kind.suffix}"
        path = Path(folder) / f"model{kind.suffix}"
        kind.write(tiny, 3)
        kind.write(path, size)
        command = [sys.executable, "-c", _MEASURE.format(kind.code), tiny, path]
        runs = [list(map(float, subprocess.check_output(command).split())) for _ in range(max(1, rounds // 15))]
    return list(map(min, zip(*runs)))


def run(models: Path, rounds: int) -> None:
    sys.path.append(str(Path(__file__).parents[2] / "tests"))  # For its writer of TFLite files.
    print("\n| file | CPU seconds | at ten times the size | added memory, MB | at ten times the size |")
    print("| --- | --- | --- | --- | --- |")
    for kind in _KINDS:
        seconds, megabytes = _measure(kind, kind.usual, rounds)
        more_seconds, more_megabytes = _measure(kind, 10 * kind.usual, rounds)
        title = kind.title.format(f"{kind.usual:,}")
        print(f"| {title} | {seconds:.2f} | {more_seconds:.2f} | {megabytes:.0f} | {more_megabytes:.0f} |", flush=True)

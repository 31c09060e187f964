"""Past each limit there is a quick, clear refusal, in a process with little memory and time."""

import os
import resource
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import pytest

import graphrt
from graphrt import limits, ops
from support import BACKENDS, ROOT

X = "version: 1\ninputs: {x: {shape: [1, 1, 4, 4]}}\n"


def nodes(*lines, constants="{}"):
    return f"{X}constants: {constants}\noutputs: [y]\nnodes:\n" + "".join(f"  - {{{line}}}\n" for line in lines)


def sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)


def zip_bomb(path):
    with zipfile.ZipFile(path.with_name("w.npz"), "w") as archive:
        archive.writestr("y.npy", b"\x93NUMPY")
        archive.filelist[0].file_size = 1 << 40
    path.write_text("version: 1\nweights: w.npz\noutputs: [y]")


def png(width, height):
    chunks = [b"IHDR" + struct.pack(">2I5B", width, height, 8, 0, 0, 0, 0), b"IDAT"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks
    )


LAUGHS = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
GROWN = [f"op: Expand, inputs: [x, s], outputs: [t{n}]" for n in range(9)]
HOSTILE = {
    "file": ("m.onnx", lambda path: sparse(path, 5 << 30), "FILE_BYTES"),
    "text": ("m.prototxt", lambda path: sparse(path, 1 << 30), "TEXT_BYTES"),
    "zip bomb": ("m.yaml", zip_bomb, "FILE_BYTES"),
    "pipe": ("m.onnx", os.mkfifo, "no regular file"),
    "deep YAML": ("m.yaml", "a: " + "[" * 100 + "]" * 100, "NESTING"),
    "deeper YAML": ("m.yaml", "a: " + "[" * 100_000, "nest"),
    "deep prototxt": ("m.prototxt", "a {" * 100_000, "NESTING"),
    "aliases": ("m.yaml", LAUGHS, "ALIASED_VALUES"),
    "entities": (
        "m.xml",
        '<!DOCTYPE n [<!ENTITY e0 "aaaaaaaa">'
        + "".join(f'<!ENTITY e{n + 1} "&e{n};&e{n};">' for n in range(40))
        + "]><net>&e40;</net>",
        "not valid XML",
    ),
    "nodes": ("m.yaml", f"{X}nodes: [&n {{}}{', *n' * 100_000}]", "NODES"),
    "input": ("m.yaml", "version: 1\ninputs: {y: {shape: [99999, 99999, 99999]}}\noutputs: [y]", "TENSOR_BYTES"),
    "empty but long": (
        "m.yaml",
        nodes("op: Expand, inputs: [x, s], outputs: [y]", constants="{s: [0, 99999999999, 4, 4]}"),
        "TENSOR_BYTES",
    ),
    "constant": (
        "m.yaml",
        nodes("op: ConstantOfShape, inputs: [s], outputs: [y]", constants="{s: [999999, 999999]}"),
        "TENSOR_BYTES",
    ),
    "padding": (
        "m.yaml",
        nodes(
            "op: MaxPool, inputs: [x], outputs: [y], attrs: {kernel_shape: [1, 1], "
            "strides: [99999, 99999], pads: [99999, 99999, 0, 0]}"
        ),
        "TENSOR_BYTES",
    ),
    "arena": (
        "m.yaml",
        nodes(
            *GROWN,
            f"op: Sum, inputs: {[f't{n}' for n in range(9)]}, outputs: [y]",
            constants="{s: [30000000, 1, 4, 4]}",
        ),
        "ARENA_BYTES",
    ),
    "samples": (
        "m.yaml",
        nodes("op: RoIAlign, inputs: [x, x], outputs: [y], attrs: {output_size: [1, 1], sampling_ratio: 2000000000}"),
        "<= 1024",
    ),
    "pixels": ("m.png", png(60_000, 60_000), "PICTURE_PIXELS"),
    "side": ("m.png", png(1, 50_000_000), "PICTURE_SIDE"),
}


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


@pytest.mark.parametrize("case", HOSTILE)
def test_a_hostile_file_is_refused(tmp_path, case):
    name, content, message = HOSTILE[case]
    path, is_picture = tmp_path / name, name.endswith(".png")
    content(path) if callable(content) else path.write_bytes(content if is_picture else content.encode())
    arguments = ["run", "codes", path] if is_picture else ["inspect", path]
    done = subprocess.run(
        [sys.executable, "-m", "graphrt", *arguments, "--backend", "numpy"],
        capture_output=True,
        text=True,
        preexec_fn=capped,
        timeout=120,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )
    assert (done.returncode, message in done.stderr) == (1 if is_picture else 2, True), done.stderr


def test_a_limit_is_changed_by_its_variable(monkeypatch):
    monkeypatch.setenv("GRAPHRT_MAX_TENSOR_BYTES", "1e13")
    assert graphrt.Input("x", [10**6, 10**6]).nbytes == 4e12
    monkeypatch.setenv("GRAPHRT_MAX_TENSOR_BYTES", "lots")
    with pytest.raises(graphrt.Error, match="GRAPHRT_MAX_TENSOR_BYTES is 'lots'"):
        graphrt.Input("x", [999])


def test_folded_constants_count_together(monkeypatch):
    monkeypatch.setenv("GRAPHRT_MAX_CONSTANT_BYTES", "10000")
    graph = graphrt.Graph({f"y{n}": ops.ConstantOfShape()([1000]) for n in range(3)})
    with pytest.raises(graphrt.GraphError, match="its constants take at least 12,000 bytes"):
        graphrt.compile(graph, "numpy")


def test_a_size_that_comes_from_data_is_limited():
    model = graphrt.compile(graphrt.Graph({"y": ops.ConstantOfShape()(graphrt.Input("shape", [2], "int64"))}))
    with pytest.raises(graphrt.InputError, match="GRAPHRT_MAX_TENSOR_BYTES"):
        model.run({"shape": [10**6, 10**6]})


def test_pickled_weights_are_not_opened(tmp_path):
    np.savez(tmp_path / "w.npz", y=np.array([{}], object))
    (tmp_path / "g.yaml").write_text("version: 1\nweights: w.npz\noutputs: [y]")
    with pytest.raises(graphrt.FileError, match="allow_pickle=False"):
        graphrt.load(tmp_path / "g.yaml")


def test_a_huge_lrn_window_is_the_whole_axis():
    model = graphrt.compile(
        graphrt.Graph({"y": ops.LRN(size=2**31, alpha=2**31, beta=1, bias=0)(graphrt.Input("x", [1, 2, 1]))}), "numpy"
    )
    np.testing.assert_allclose(model.run({"x": [[[3], [4]]]})["y"].ravel(), [3 / 25, 4 / 25], 1e-6)


@pytest.mark.parametrize(
    "attributes",
    [{"dilations": [2**63 - 1, 1], "auto_pad": "SAME_LOWER"}, {"strides": [2**62, 1], "output_shape": [4, 4]}],
)
def test_a_conv_transpose_counts_what_it_crops(attributes):
    with pytest.raises(graphrt.GraphError, match=r"before it is cropped.*GRAPHRT_MAX_TENSOR_BYTES"):
        ops.ConvTranspose(**attributes)(graphrt.Input("x", [1, 1, 2, 2]), np.ones((1, 1, 3, 3), np.float32))


def test_every_limit_is_in_the_manual():
    page = (ROOT / "docs/limits.md").read_text()
    assert [
        name for name, value in limits.DEFAULTS.items() if f"`GRAPHRT_MAX_{name.upper()}` | {value:,} |" not in page
    ] == []


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "stretch",
    [
        lambda x: ops.Resize(mode="cubic")(x, sizes=[1, 1, 1, 10_000]),
        lambda x: ops.Resize()(x, sizes=[1, 1, 1, 40_000]),
        lambda x: ops.Pad(mode="edge")(x, [0, 0, 0, 0, 0, 0, 0, 40_000]),
    ],
    ids=["cubic", "nearest", "pad"],
)
def test_the_table_for_a_long_axis_counts_though_the_output_is_small(stretch, backend, monkeypatch):
    monkeypatch.setenv("GRAPHRT_MAX_TENSOR_BYTES", "1e6")
    graph = graphrt.Graph({"y": stretch(graphrt.Input("x", [1, 1, 1, 2]))})
    with pytest.raises(graphrt.Error, match=r"table of sources for axis . takes .* GRAPHRT_MAX_TENSOR_BYTES"):
        graphrt.compile(graph, backend).run({"x": np.ones((1, 1, 1, 2), np.float32)})

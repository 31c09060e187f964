"""The slips of a first day: each gets a message that names it, and none destroys a file."""

import json
from pathlib import Path

import numpy as np
import pytest

from graphrt import Graph, Input
from support.commands import graphrt
from support.detectors import RED, picture

NUMPY = ["--backend", "numpy"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("d.yaml").write_text(RED)
    Path("names.txt").write_text("cat\ndog\n")
    picture("in/a.png")
    Graph({"y": Input("x", ["R", 32]) + np.arange(32, dtype=np.float32)}).save("g.yaml")
    Graph({"y": Input("x", [1, "W"]) + 1}).save("open.yaml")
    np.save("x.npy", np.zeros((1, 32), np.float32))
    truth = {
        "images": [{"id": 1, "file_name": "in/a.png"}],
        "categories": [{"id": 1, "name": "=1+1"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9]}],
    }
    Path("truth.json").write_text(json.dumps(truth))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("run in/a.png d.yaml", "The model comes first; is it d.yaml?"),
        ("run in/ codes", "The model comes first; is it codes?"),
        ("run x.npy g.yaml", "The model comes first; is it g.yaml?"),
        ("eval truth.json d.yaml", "The model comes first; is it d.yaml?"),
        ("convert new.onnx d.yaml", "The model comes first; is it d.yaml?"),
        ("quantize in d.yaml -o small.yaml", "The model comes first; is it d.yaml?"),
        ("run d.yaml", "no SOURCE is given"),
        ("run d.yaml --draw in/a.png", "no SOURCE is given"),
        ("run d.yaml in conf=0.5", "write the option as --conf 0.5"),
        ("run d.yaml in max_det=3", "write the option as --max-det 3"),
        ("run model=d.yaml source=in", "leave out the model="),
        ("run d.yaml in -o drawn.png", "give --draw FOLDER"),
        ("run d.yaml in --tile 64x64", "not a valid whole number"),
        ("eval d.yaml in", "name the COCO .json file"),
        ("eval d.yaml truth.json -o in", "in: cannot write it: it is a folder"),
        ("bench open.yaml", "give shapes as --shape"),
    ],
)
def test_a_slip_is_named(call, message):
    result = graphrt(*call.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_needless_shape_is_no_error_since_the_first_release_took_it():
    assert graphrt("run", "g.yaml", "x.npy", "-o", "y.npz", *NUMPY).exit_code == 0
    for command, *options in (["bench", "--seconds", 0], ["compare", "--against", "y.npz"]):
        result = graphrt(command, "g.yaml", "x.npy", "--shape", "x=2x32", *options, *NUMPY)
        assert result.exit_code == 0
        assert "--shape is not used" in result.stderr


def test_a_name_like_a_setting_is_a_source_if_it_is_there():
    picture("conf=0.5/a.png")
    for source in ("conf=0.5", "conf=*"):
        assert graphrt("run", "d.yaml", source, *NUMPY).stdout.startswith("conf=0.5/a.png (80 x 40): 1 found")


@pytest.mark.parametrize(
    "call",
    [
        "run g.yaml x.npy -o g.safetensors",
        "run d.yaml in --labels names.txt -o names.txt",
        "run d.yaml in --format csv -o d.yaml",
        "eval d.yaml truth.json -o d.yaml",
        "eval d.yaml truth.json -o truth.json",
        "profile g.yaml --trace g.yaml",
    ],
)
def test_no_output_replaces_a_file_of_the_model(call):
    file = Path(call.split()[-1])
    before = file.read_bytes()
    result = graphrt(*call.split(), *NUMPY)
    assert (result.exit_code, file.read_bytes()) == (2, before)
    assert f"{file}: this input would be overwritten" in result.stderr


@pytest.mark.parametrize(
    "call", ["run g.yaml x.npy --backend numpy -o new/y.npz", "convert g.yaml new/g.onnx", "convert g.yaml new/g.yaml"]
)
def test_an_outputs_folder_is_made(call):
    assert graphrt(*call.split()).exit_code == 0
    assert Path(call.split()[-1]).is_file()


def test_a_dash_is_the_standard_output():
    result = graphrt("run", "d.yaml", "in", "--format", "jsonl", "-o", "-", *NUMPY)
    assert json.loads(result.stdout)["source"] == "in/a.png"
    assert not Path("-").exists()


def test_convert_says_when_its_result_takes_no_pictures():
    assert "takes tensors and not pictures" in graphrt("convert", "d.yaml", "copy.yaml").stderr
    assert graphrt("convert", "d.yaml", "copy.onnx").stderr == "Wrote copy.onnx\n"

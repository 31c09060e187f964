"""The command line, as a user meets it."""

import json
import re
import subprocess
import sys

import click
import numpy as np
import pytest
from PIL import Image

from graphrt.cli import main
from support import ROOT, SHARED, needs_shared
from support.commands import graphrt
from support.detectors import FIXED, PICTURE

CASE = ROOT / "tests/cases/BoxClip/paddle-one-image"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "d.yaml").write_text(FIXED.replace("[yes, no]", '[a, "[red]\\e"]'))
    (tmp_path / "photos").mkdir()
    Image.fromarray(PICTURE).save("photos/a.png")
    for name, array in np.load(CASE / "inputs.npz").items():
        np.save(name, array)
    return tmp_path


@pytest.mark.parametrize("sources", [[CASE / "inputs.npz"], ["boxes=boxes.npy", "im_info=im_info.npy"]])
def test_tensors_in_tensors_out(folder, sources):
    result = graphrt("run", CASE / "graph.yaml", *sources, "--output", "out.npz")
    assert (result.exit_code, result.stdout) == (0, "")
    np.testing.assert_array_equal(np.load("out.npz")["clipped"], np.load(CASE / "expected.npz")["clipped"])
    assert graphrt("run", CASE / "graph.yaml", *sources).stdout.startswith("clipped: float32[")


def test_a_bad_picture_is_named_and_skipped(folder):
    (folder / "photos/0.jpg").write_text("not a picture")
    result = graphrt("run", "d.yaml", "photos", "gone.png", "--format", "jsonl")
    assert result.exit_code == 1
    assert "photos/0.jpg: not a picture" in result.stderr
    assert "gone.png: cannot read it" in result.stderr
    line = json.loads(result.stdout)
    assert (line["source"], line["width"], line["height"]) == ("photos/a.png", 200, 100)
    assert line["detections"][0] == {
        "box": [0, 0, 200, 100],
        "score": 0.5,
        "class_id": 7,
        "label": "7",
        "landmarks": [[0, 0]],
    }


def test_a_label_stays_text_in_the_table(folder):
    row = graphrt("run", "d.yaml", "photos/a.png").stdout.splitlines()[-1]
    assert row.split() == [r"[red]\x1b", "0.2500", "50.0", "25.0", "150.0", "75.0"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["run", "wechat_qr_sd", "photos"], 2, "did you mean 'wechat_qr_ssd'"),
        (["run", "wechat_qr_ssd", "photos", "--weights", "."], 2, "cannot find 'detect.prototxt'"),
        (["run", "rpn_proposal", "photos"], 2, "takes tensors, not pictures"),
        (["run", "codes", "photos", "--weights", "d.yaml"], 2, "would not be used"),
        (["run", "rpn_proposal"], 2, "missing input 'scores'"),
        (["run", "d.yaml", "photos", "--conf", "0.5"], 2, "unknown parameter 'conf'"),
        (["run", "d.yaml", "photos", "boxes.npy"], 2, "do not go with pictures"),
        (["run", "d.yaml", "photos", "--backend", "cuda"], 2, "unknown backend 'cuda'"),
        (["run", CASE / "graph.yaml", CASE / "inputs.npz", "-o", "d.yaml/out.npz"], 2, "cannot make the folder"),
        (["run", CASE / "graph.yaml", "boxes.npy", "im_info=zeros.npy"], 1, "im_info of image 0"),
        (["inspect", "rpn_proposal", "--shape", "scores=1x2"], 2, "expected [N, 18, H, W]"),
        (["inspect", "rpn_proposal", "--set", "proposals=0"], 2, "'post_nms_topn' is 0"),
    ],
)
def test_errors_have_a_status_and_no_traceback(folder, arguments, status, message):
    np.save("zeros.npy", np.load("im_info.npy") * 0)
    result = graphrt(*arguments)
    assert (result.exit_code, result.stdout) == (status, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    if "Usage" not in result.stderr and "photos" not in result.stderr:
        assert "Traceback" in graphrt(*arguments, "--debug").stderr


def test_inspect_reports_steps_and_memory_for_a_shape():
    report = json.loads(graphrt("inspect", "rpn_proposal", "--json", "--shape", "scores=2x18x5x5").stdout)
    assert report["inputs"]["deltas"] == "float32[2, 36, 5, 5]"
    assert report["steps"] == [
        {"name": "rpn", "op": "Proposal", "backend": "numba"},
        {"name": "clip", "op": "BoxClip", "backend": "numba"},
    ]
    assert list(report["memory"]) == ["arena_bytes", "peak_live_bytes", "unshared_bytes"]
    assert "2 steps" in graphrt("inspect", "rpn_proposal").stdout


def test_help_lists_each_command_under_a_heading_with_its_whole_summary_on_one_line():
    lines = graphrt("--help").stdout.splitlines()
    assert lines[lines.index("Detect:") + 1].split()[0] == "run"
    for name, command in main.commands.items():
        assert f"  {name:8}  {command.help.splitlines()[0]}" in lines
        assert command.help.splitlines()[0].endswith(".")


@pytest.mark.parametrize("name", main.commands)
def test_a_commands_help_fits_80_columns_and_explains_each_option(name):
    text = graphrt(name, "--help").stdout
    assert max(map(len, text.splitlines())) <= 80
    for option in main.commands[name].params:
        if isinstance(option, click.Option) and not option.hidden:
            assert option.help
            assert len(re.findall(rf"^  (-\w, )?{option.opts[-1]} ", text, re.M)) == 1


def test_help_imports_nothing_heavy():
    code = "import sys, graphrt.cli; print({'numpy', 'numba', 'rich', 'yaml'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@needs_shared
def test_the_qr_detector_prints_its_three_boxes():
    model = ["wechat_qr_ssd", "--weights", SHARED / "models/wechat_qr_ssd"]
    rows = [line.split() for line in graphrt("run", *model, SHARED / "pictures/qr_scene.png").stdout.splitlines()[2:]]
    expected = [[38.4, 37.9, 141.2, 137.7], [469.8, 271.0, 570.0, 370.2], [75.5, 302.7, 135.3, 364.9]]
    np.testing.assert_allclose(np.float64([row[2:] for row in rows]), expected, atol=0.11)
    assert {step["backend"] for step in json.loads(graphrt("inspect", *model, "--json").stdout)["steps"]} == {"numba"}

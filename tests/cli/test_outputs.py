"""Outputs that are links, pipes or devices; full disks; and standard streams that cannot be written to."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import platformdirs
import pytest

from graphrt.formats.files import cache_folder
from support.commands import graphrt, records
from support.detectors import RED, picture
from support.videos import film, noise

MODEL = ["d.yaml", "--backend", "numpy"]
WRITERS = {
    "o.jsonl": ["run", *MODEL, "a.png", "-o", "o.jsonl"],
    "o.json": ["run", *MODEL, "a.png", "-o", "o.json"],
    "o.npz": ["run", *MODEL, "x.npy", "-o", "o.npz"],
    "o.safetensors": ["run", *MODEL, "x.npy", "-o", "o.safetensors"],
    "out/a.png": ["run", *MODEL, "a.png", "--draw", "out"],
    "out/a.mp4": ["run", *MODEL, "a.mp4", "--draw", "out"],
    "out/a.txt": ["run", *MODEL, "a.png", "--format", "yolo", "-o", "out"],
    "o.yaml": ["convert", "d.yaml", "o.yaml"],
    "o.onnx": ["convert", "d.yaml", "o.onnx"],
    "o.dot": ["inspect", *MODEL, "--graph", "o.dot"],
    "results.json": ["eval", *MODEL, "truth.json", "-o", "results.json"],
}
needs_full_device = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("out").mkdir()
    Path("d.yaml").write_text(RED)
    picture("a.png")
    film("a.mp4", noise(2))
    np.save("x.npy", np.zeros((1, 3, 40, 40), np.float32))
    truth = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": [{"id": 1, "name": "=1+1"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9]}],
    }
    Path("truth.json").write_text(json.dumps(truth))


def shell(arguments, redirection="", **options):
    command = [sys.executable, "-m", "graphrt", *arguments]
    return subprocess.run(["sh", "-c", f'exec "$@" {redirection}', "sh", *command], capture_output=True, **options)


@pytest.mark.parametrize("name", WRITERS)
def test_links_and_pipes_are_written_through_and_permissions_kept(name):
    output = Path(name)
    assert graphrt(*WRITERS[name]).exit_code == 0
    size = output.stat().st_size
    target = Path("target").absolute()
    for make_link in (output.symlink_to, output.hardlink_to):
        output.unlink()
        target.write_text("old")
        target.chmod(0o660)
        make_link(target)
        assert graphrt(*WRITERS[name]).exit_code == 0
        assert output.samefile(target)
        assert (target.stat().st_size, target.stat().st_mode & 0o777) == (size, 0o660)

    output.unlink()
    os.mkfifo(output)
    with open(os.open(output, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        assert graphrt(*WRITERS[name]).exit_code == 0
        assert (output.is_fifo(), len(reader.read())) == (True, size)


@pytest.mark.parametrize("name", WRITERS)
def test_stderr_says_what_was_written(name):
    result = graphrt(*WRITERS[name])
    assert f"Wrote {'out' if name == 'out/a.txt' else name}" in result.stderr.splitlines()
    assert "Wrote" not in result.stdout


def test_drawings_are_counted_and_stdout_stays_data():
    result = graphrt("run", *MODEL, "a.png", "missing.png", "a.mp4", "--draw", "out", "--format", "jsonl")
    assert "Wrote 2 drawings to the folder out" in result.stderr.splitlines()
    assert [record["source"] for record in records(result.stdout)] == ["a.png", "a.mp4", "a.mp4"]
    assert "Wrote" not in graphrt("run", *MODEL, "missing.png", "--draw", "out").stderr
    assert graphrt("run", *MODEL, "a.png", "--format", "csv", "-o", os.devnull).stderr == ""


def test_a_link_to_an_input_is_refused():
    Path("out/a.png").hardlink_to("a.png")
    assert "would be overwritten" in graphrt(*WRITERS["out/a.png"]).stderr


def test_a_descriptor_is_appended_to_and_cannot_be_resumed():
    Path("log").write_text("first\n")
    with open("log", "a") as log:
        call = ["run", *MODEL, "a.png", "--format", "jsonl", "-o", f"/dev/fd/{log.fileno()}"]
        assert graphrt(*call).exit_code == 0
        assert "--resume needs a file" in graphrt(*call, "--resume").stderr
    assert Path("log").read_text().startswith('first\n{"source": "a.png"')


@pytest.mark.parametrize("name", ["o.jsonl", "o.npz", "out/a.mp4"])
def test_a_full_disk_names_the_file_and_keeps_the_old_one(name, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # Python would leave cut .pyc files for the later tests.
    Path(name).write_text("old")
    result = shell(WRITERS[name], preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)))
    (message,) = result.stderr.decode().splitlines()
    assert (result.returncode, name in message, "cannot write it: File too large" in message) == (2, True, True)
    assert (Path(name).read_text(), list(Path().rglob(".graphrt-*"))) == ("old", [])


@needs_full_device
@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full", "2>&- >&-"])
def test_lost_messages_stop_nothing(redirection):
    result = shell(["run", *MODEL, "missing.png", "a.png", "-o", "o.jsonl"], redirection)
    assert (result.returncode, result.stdout, json.loads(Path("o.jsonl").read_text())["source"]) == (1, b"", "a.png")
    assert shell(["run", "--wrong"], redirection).returncode == 2


def test_a_broken_stderr_stops_nothing():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as broken:
        assert subprocess.run([sys.executable, "-m", "graphrt", *WRITERS["o.yaml"]], stderr=broken).returncode == 0


@needs_full_device
@pytest.mark.parametrize("redirection", [">&-", ">/dev/full"])
def test_lost_results_are_an_error(redirection):
    result = shell(["run", *MODEL, "x.npy"], redirection, env=os.environ | {"PYTHONUNBUFFERED": "1"})
    assert (result.returncode, b"the standard output: cannot write it" in result.stderr) == (2, True)


def test_the_cache_is_the_chosen_one_or_the_existing_one_or_the_systems(tmp_path, monkeypatch):
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name, **_: tmp_path / "Library/Caches" / name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.delenv("GRAPHRT_CACHE", raising=False)
    assert cache_folder("downloads") == tmp_path / "Library/Caches/graphrt/downloads"
    (tmp_path / ".cache/graphrt").mkdir(parents=True)
    assert cache_folder("downloads") == tmp_path / ".cache/graphrt/downloads"
    monkeypatch.setenv("GRAPHRT_CACHE", "chosen")
    assert cache_folder("downloads") == Path("chosen/downloads")

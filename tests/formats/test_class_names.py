"""Label files and metadata as people save them give the right names, or a message that says why not."""

import numpy as np
import pytest

import graphrt
from fuzzing.seeds import seeds
from support.commands import graphrt as command
from support.exports import fixed_export
from support.tflite_detectors import pack, ssd, support_metadata, yolo

HEAD = {"output0": np.zeros((1, 6, 20), np.float32)}


def labels(path):
    return graphrt.Detector(path, backend="numpy").labels


def with_packed(tmp_path, data):
    return pack(ssd(tmp_path / "m.tflite", metadata=support_metadata(label_files=["l.txt"])), "l.txt", data)


@pytest.fixture
def cfg(tmp_path):
    """Of one class."""
    for name, data in seeds("darknet")[0].items():
        (tmp_path / name).write_bytes(data)
    return tmp_path / "m.cfg"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_only_a_lines_end_separates_names(encoding, tmp_path):
    data = "caf\u00e9\u2028table\r\nnut\r\n".encode(encoding)
    assert labels(with_packed(tmp_path, data)) == ("caf\u00e9\u2028table", "nut")
    (tmp_path / "given.txt").write_bytes(data)
    given = graphrt.Detector(tmp_path / "m.tflite", backend="numpy", labels=tmp_path / "given.txt")
    assert given.labels == ("caf\u00e9\u2028table", "nut")


def test_a_packed_label_file_that_is_no_text_is_named(tmp_path, caplog):
    assert labels(with_packed(tmp_path, "nut\ncaf\u00e9".encode("latin-1"))) == ()
    assert "l.txt:2: this is not UTF-8 text" in caplog.text
    assert labels(with_packed(tmp_path, "")) == ()
    assert "l.txt: the file is empty" in caplog.text


@pytest.mark.parametrize(
    ("data", "reason"),
    [(b"caf\xe9\n", "is not UTF-8 text"), (b"", "the file is empty"), (b"a\nb\nc\nd\n", "it has 4 lines")],
)
def test_a_file_beside_that_is_passed_over_is_named(data, reason, cfg, caplog):
    for network, name in ((cfg, "m.names"), (ssd(cfg.with_suffix(".tflite")), "labels.txt")):
        caplog.clear()
        cfg.with_name(name).write_bytes(data)
        assert labels(network) == ()
        assert name in caplog.text and reason in caplog.text


def test_of_several_names_files_the_one_that_fits_is_taken(cfg, caplog):
    cfg.with_name("empty.names").write_text("")
    cfg.with_name("a.names").write_text("cat\n")
    assert (labels(cfg), caplog.text) == (("cat",), "")
    cfg.with_name("b.names").write_text("dog\n")
    assert labels(cfg) == ()
    assert "several label files fit it (a.names, b.names)" in caplog.text


def test_names_that_are_not_numbered_from_0_are_refused(tmp_path):
    path = yolo(tmp_path / "m.tflite", HEAD)
    (tmp_path / "metadata.yaml").write_text("task: detect\nnames: {1: dog, 0: cat}")
    assert labels(path) == ("cat", "dog")
    (tmp_path / "metadata.yaml").write_text("task: detect\nnames: {1: cat, 2: dog}")
    with pytest.raises(graphrt.FileError, match="not class names"):
        labels(path)


@pytest.mark.parametrize("suffix", [".yaml", ".onnx"])
def test_a_converted_onnx_export_keeps_its_names(suffix, tmp_path):
    path = fixed_export(tmp_path / "m.onnx", HEAD, names="{0: 'cat', 1: 'dog'}", task="detect")
    assert command("convert", path, tmp_path / f"copy{suffix}").exit_code == 0
    assert labels(tmp_path / f"copy{suffix}") == ("cat", "dog")


def test_only_a_cfg_is_believed_about_darknets_heads(tmp_path):
    with pytest.raises(graphrt.GraphError, match="cannot tell what kind"):
        labels(fixed_export(tmp_path / "m.onnx", HEAD, darknet_heads="[{"))


def test_metadata_is_held_to_the_limit_on_text(tmp_path, monkeypatch):
    path = fixed_export(tmp_path / "m.onnx", HEAD, names=repr(["a" * 2000, "b"]), task="detect")
    monkeypatch.setenv("GRAPHRT_MAX_TEXT_BYTES", "1000")
    with pytest.raises(graphrt.FileError, match=r"'names' has 2,009 characters.*GRAPHRT_MAX_TEXT_BYTES"):
        labels(path)

"""What a release has published keeps working: its names, and its files."""

from collections import Counter

import numpy as np
import pytest
import yaml
from safetensors.numpy import load_file

import graphrt
import public_api
from support import BACKENDS, ROOT

VERSION_1 = ROOT / "tests/data/version1"


def test_the_public_names_and_signatures():
    recorded, now = set(public_api.SNAPSHOT.read_text().splitlines()), set(public_api.lines())
    assert sorted(recorded - now) == [], "programs rely on these"
    assert sorted(now - recorded) == [], "if these are meant to be public, run tools/regenerate.py"


@pytest.mark.parametrize("release", ["0_1", "0_2"])
def test_the_names_that_a_release_added_are_still_there(release):
    """Unlike the snapshot, these lists are never regenerated."""
    added = (ROOT / f"tests/data/names_{release}.txt").read_text().splitlines()
    assert sorted(set(added) - set(public_api.lines())) == []


def test_a_saved_graph_of_every_op_opens_whole():
    graph, written = (
        graphrt.load(VERSION_1 / "every_op.yaml"),
        yaml.safe_load((VERSION_1 / "every_op.yaml").read_text()),
    )
    assert Counter(node.op.op_name for node in graph.nodes) == Counter(node["op"] for node in written["nodes"])
    assert (list(graph.inputs), list(graph.outputs)) == (list(written["inputs"]), list(written["outputs"]))
    for node in written["nodes"]:
        op = graph.tensor(node["outputs"][0]).node.op
        for name, value in node.get("attrs", {}).items():
            assert node["op"] == "If" or getattr(op, name) == (tuple(value) if isinstance(value, list) else value)
    for name, array in load_file(VERSION_1 / "every_op.safetensors").items():
        np.testing.assert_array_equal(graph.tensor(name).value, array, strict=True)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_detector_with_every_section(backend):
    """Its network gives the largest blue value times (1, 3, 4, 9, 0, 0.25, 2, -6), which its weights then halve."""
    detector = graphrt.Detector(VERSION_1 / "detector.yaml", parameters={"gain": -1}, backend=backend)
    found = detector(np.full((40, 80, 3), (9, 9, 4), np.uint8))
    assert (found.xyxy.tolist(), found.landmarks.tolist()) == ([[10, 10, 50, 40]], [[[60, 0]]])
    assert (found.confidence.tolist(), found.labels) == ([0.25], ("yes",))

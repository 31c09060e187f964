import json
import subprocess
import sys
from pathlib import Path

import pytest

import graphrt
from graphrt.testing import BackendSuite
from graphrt_example.mirror import MirrorBoxes

GRAPH = Path(__file__).parents[1] / "mirrored.yaml"


class TestTiny(BackendSuite):
    backend = "tiny"


class TestFusing(BackendSuite):
    backend = "fusing"


class TestMirror(BackendSuite):
    backend = "mirror"


class TestPretend(BackendSuite):
    backend = "pretend"


@pytest.mark.parametrize(
    ("backends", "steps"),
    [
        ("tiny,mirror", "Add numpy, Relu tiny, MirrorBoxes mirror, Round numpy"),
        ("fusing,mirror,numba", "AddRelu fusing, MirrorBoxes mirror, Round numba"),
        (
            "pretend,mirror",
            "Upload pretend, Add pretend, Download pretend, Relu numpy, MirrorBoxes mirror, Round numpy",
        ),
    ],
)
def test_a_new_process_finds_the_backends_and_the_op(backends, steps):
    printed = subprocess.check_output(
        [sys.executable, "-m", "graphrt", "inspect", GRAPH, "--backend", backends, "--json"]
    )
    assert ", ".join(f"{step['op']} {step['backend']}" for step in json.loads(printed)["steps"]) == steps
    assert graphrt.compile(graphrt.load(GRAPH), backends).run({"boxes": [[1, 10, 20.2, 30]]})["whole"].tolist() == [
        [78, 8, 100, 32]
    ]


@pytest.mark.parametrize(("width", "steps"), [(100, 0), (50, 2)])
def test_equal_mirrors_cancel(width, steps):
    twice = MirrorBoxes(width=width)(MirrorBoxes(width=100)(graphrt.Input("boxes", [3, 4])))
    assert len(graphrt.compile(graphrt.Graph({"y": twice}), "mirror").plan().steps) == steps

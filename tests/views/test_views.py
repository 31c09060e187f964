"""Seeing inside: any tensor, comparisons, refusals, drawings, the ops and the schema."""

import json
import shutil
from xml.etree import ElementTree

import jsonschema
import numpy as np
import pytest
import yaml

import graphrt
from graphrt import Graph, Input, ops
from graphrt.backend import Backend, from_numpy, rewrite
from graphrt.formats import zoo
from graphrt.views import comparison
from support import ROOT, needs_shared, published
from support.commands import graphrt as command

X = np.float32([[[[-1, 2, 0], [3, -4, 5]]]])
VALUES = {"doubled": 2 * X, "shifted": 2 * X + 1, "rectified": np.maximum(2 * X + 1, 0)}


@pytest.fixture(autouse=True)
def graph(tmp_path, monkeypatch):
    """Its first three nodes become one step."""
    doubled = ops.Conv().named('co"nv<')(Input("x", X.shape), np.full((1, 1, 1, 1), 2.0)).named("doubled")
    rectified = ops.Relu().named("relu")(ops.Add().named("add")(doubled, 1.0).named("shifted")).named("rectified")
    graph = Graph({"y": ops.ReduceL1().named("norm")(ops.Abs()(ops.Sub()(rectified, 5.0)))})
    monkeypatch.chdir(tmp_path)
    graph.save("g.yaml")
    np.savez("x.npz", x=X)
    return graph


def test_tensors_that_fusion_removes_can_be_had(graph):
    model = graphrt.compile(graph)
    assert [step.op for step in model.plan().steps] == ["Conv", "Abs", "ReduceL1"]
    np.testing.assert_equal(model.run({"x": X}, list(VALUES)), VALUES)
    assert command("run", "g.yaml", "x.npz", "--tensors", "*ed", "-o", "out.npz").exit_code == 0
    np.testing.assert_equal(dict(np.load("out.npz")), VALUES)
    assert "did you mean 'shifted'" in command("run", "g.yaml", "x.npz", "--tensors", "shiftd").stderr


def test_a_picture_gives_tensors_too():
    assert command("run", "codes", "sample:qr_scene.png", "--tensors", "down4").stdout.startswith(
        "down4: float32[1, 24, 96, 96]"
    )


@pytest.mark.parametrize(
    ("changes", "status", "message"),
    [
        ({}, 0, "All 3 tensor(s) agree"),
        ({"shifted": np.moveaxis(VALUES["shifted"], 1, 3), "stranger": X}, 0, "so not compared: stranger"),
        (
            {"rectified": X, "shifted": np.where(X == 3, 8, VALUES["shifted"])},
            1,
            "'add' (Add), in tensor 'shifted':\n  at [0, 0, 1, 0] it is 7, expected 8",
        ),
        ({"doubled": X * np.nan}, 1, "expected nan"),
        ({"doubled": X[..., :2]}, 1, "its shape is [1, 1, 2, 3], expected [1, 1, 2, 2]"),
        ({"doubled": (X * 20).astype(np.int8)}, 1, "must be dequantised"),
    ],
)
def test_compare_with_a_dump(changes, status, message):
    np.savez("dump.npz", x=X, **dict(reversed((VALUES | changes).items())))
    result = command("compare", "g.yaml", "--against", "dump.npz")
    assert (result.exit_code, message in result.output) == (status, True)


@pytest.mark.parametrize(("levels", "is_rounding"), [([0, 2, 2], True), ([0, 3, 2], False), ([1, 2, 3], False)])
def test_compare_tells_a_level_that_rounding_decides(levels, is_rounding):
    graphrt.Graph({"q": ops.QuantizeLinear()(graphrt.Input("x", [3]), 1.0)}).save("q.yaml")
    np.savez("dump.npz", x=np.float32([0, 1.4999999, 2]), q=np.uint8(levels))
    result = command("compare", "q.yaml", "--against", "dump.npz", "--backend", "numpy")
    assert (result.exit_code, "only 1 of 3 values differ" in result.output) == (1, is_rounding)


def test_compare_between_backends(graph):
    assert json.loads(command("compare", "g.yaml", "--json").stdout)["first"] is None

    def drop_after_add(graph, is_mine):
        def rule(node, read_once):
            return node.operands[0] if isinstance(node.op, ops.Relu) and read_once(node.operands[0]) else None

        return rewrite(graph, rule)

    reference = graphrt.compile(graph, "numpy").run({"x": X}, comparison.computed_tensors(graph)[:-1])
    wrong_kernel = Backend("wrong", {ops.Relu: from_numpy(lambda op, x: abs(x))})
    for backend in (wrong_kernel, Backend("wrong", {}, passes=[drop_after_add])):
        differences = comparison.compare(graphrt.compile(graph, backend), {"x": X}, reference, 1e-3)
        assert next(d.layer for d in differences if d.error > 1e-3) == "relu"


@needs_shared
def test_compare_finds_no_fault_in_a_trained_network():
    path, _, feeds, reference = published("wechat_qr_ssd")
    np.savez("dump.npz", **feeds, **{key: array for key, array in reference.items() if key.startswith("inner/")})
    assert command("compare", path, "--against", "dump.npz").stdout.startswith("All 3 tensor(s) agree")
    assert command("compare", "codes", "sample:qr_scene.png").exit_code == 0


def test_inspect_gives_each_nodes_backend_and_refusals():
    nodes = json.loads(command("inspect", "g.yaml", "--json").stdout)["nodes"]
    assert [(node["name"], node["backend"]) for node in nodes[1:3]] == [("add", "numba"), ("relu", "numba")]
    assert (nodes[-1]["backend"], nodes[-1]["refusals"]) == ("numpy", {"numba": "has no function for ReduceL1"})
    for flags in ([], ["--nodes"]):
        assert "numba: has no function for ReduceL1" in command("inspect", "g.yaml", *flags).stdout


def test_inspect_marks_what_is_folded():
    assert {node["backend"] for node in json.loads(command("inspect", "ssd_priors", "--json").stdout)["nodes"]} == {
        None
    }


def test_the_memory_plan_is_drawn():
    assert command("inspect", "g.yaml", "--no-optimize", "--backend", "numpy", "--memory", "m.svg").exit_code == 0
    blocks = {rect[0].text.split(":")[0]: rect.attrib for rect in ElementTree.parse("m.svg").getroot() if len(rect)}
    assert list(blocks)[:3] == list(VALUES)
    assert blocks["doubled"]["y"] == blocks["rectified"]["y"] != blocks["shifted"]["y"]


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_the_graph_is_drawn():
    assert command("inspect", "g.yaml", "--graph", "g.svg").exit_code == 0
    assert {'co"nv<', "Conv on numba", "ReduceL1 on numpy"} <= {
        element.text for element in ElementTree.parse("g.svg").iter()
    }


def test_without_graphviz_a_dot_file_is_offered(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "write a .dot file" in command("inspect", "g.yaml", "--graph", "g.svg").stderr
    assert command("inspect", "g.yaml", "--graph", "g.dot").exit_code == 0


def test_ops_are_described():
    assert "post_nms_topn: int, >= 1; default 300\n" in command("ops", "Proposal").stdout  # It has no `paddle`.
    assert "default 300; paddle: 1000\n" in command("ops", "GenerateProposals").stdout
    assert set(ops.__all__) <= {line.split()[0] for line in command("ops").stdout.splitlines()}
    assert "did you mean 'BoxClip'" in command("ops", "boxclip").stderr


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(command("ops", "--schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_the_schema_takes_every_bundled_file(validator):
    for path in (*zoo.entries().values(), *ROOT.glob("tests/cases/*/*/graph.yaml")):
        validator.validate(yaml.safe_load(path.read_text()))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("op: BoxClip", "op: BoxClp"),
        ("min_size: 4", "min_size: -4"),
        ("aligned", "alined"),
        ("paddle", "padle"),
        ("output_size: [6, 6], ", ""),
    ],
)
def test_the_schema_marks_a_slip(validator, old, new):
    assert not validator.is_valid(yaml.safe_load(zoo.locate("codes").read_text().replace(old, new)))

"""Ordering, folding, the choice of backends, and plug-ins."""

import json
import logging
import os
import subprocess
import sys

import numpy as np
import pytest

import graphrt
from graphrt import Constant, Graph, Input, ops
from graphrt.backend import Backend, from_numpy
from support import BACKENDS, f32
from support.graphs import rpn

SHAPES = {"scores": (1, 18, 4, 4), "deltas": (1, 36, 4, 4), "im_info": (1, 3)}


def steps(graph, *arguments, shapes=None, **options):
    return [(step.op, step.backend) for step in graphrt.compile(graph, *arguments, **options).plan(shapes).steps]


def relu_backend(function=lambda op, x: np.maximum(x, 0), validate=None):
    return Backend("mine", functions={ops.Relu: from_numpy(function, validate)})


def two_layers():
    return Graph({"y": ops.Sigmoid()(ops.Relu().named("first")(Input("x", [3])))})


def test_dead_nodes_are_dropped_and_constants_folded():
    x = Input("x", [1, 1, 2, 2])
    priors = ops.PriorBox(min_sizes=[4])(ops.Relu()(x), x)
    graph = Graph({"y": ops.Add()(ops.Sigmoid()(priors), Input("shift", [1]))}, keep=[ops.Softmax()(x)])
    assert steps(graph) == [("Add", "numba")]
    assert [op for op, _ in steps(graph, optimize=False)] == ["Relu", "PriorBox", "Sigmoid", "Add"]


def test_a_folded_node_is_computed_once_by_its_own_backend():
    calls = []
    backend = relu_backend(lambda op, x: calls.append(1) or x + 7)
    model = graphrt.compile(Graph({"y": ops.Add()(Input("x", ["N"]), ops.Relu()(Constant([1.0])))}), backend)
    assert [model.run({"x": x})["y"].tolist() for x in ([1], [2, 3])] == [[9], [10, 11]]
    assert calls == [1]


def test_each_node_goes_to_the_first_backend_that_accepts_it():
    assert steps(two_layers(), [relu_backend(), "numba"]) == [("Relu", "mine"), ("Sigmoid", "numba")]
    assert steps(two_layers(), ["numba", relu_backend()]) == [("Relu", "numba"), ("Sigmoid", "numba")]
    assert steps(two_layers(), relu_backend()) == [("Relu", "mine"), ("Sigmoid", "numpy")]


def test_fusion_does_not_take_another_backends_node():
    y = ops.Relu()(ops.Conv()(Input("x", [1, 8, 4, 4]), np.ones((8, 8, 1, 1))))
    assert ("Relu", "mine") in steps(Graph({"y": y}), [relu_backend(), "numba"])
    assert ("Relu", "numba") not in steps(Graph({"y": y}))


def test_without_fallback_each_refusal_is_given():
    graph = Graph({"y": ops.Relu().named("first")(Input("x", [3], "float64"))})
    picky = relu_backend(validate=lambda node: "dislikes threes")
    with pytest.raises(graphrt.BackendError, match=r"(?s)'first'.*mine: dislikes threes.*numba: .* not float64"):
        graphrt.compile(graph, [picky, "numba"], fallback=False)
    with pytest.raises(graphrt.BackendError, match="mine: has no function for Proposal"):
        graphrt.compile(rpn(), picky, fallback=False)


def test_an_unknown_backend_gets_a_suggestion():
    with pytest.raises(graphrt.BackendError, match="did you mean 'numba'"):
        graphrt.compile(two_layers(), "numbo")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda op, x: 1 / 0, "failed with ZeroDivisionError"),
        (lambda op, x: x[:1], r"returned float32\[1\], expected float32\[3\]"),
        (lambda op, x: (x, x), r"returned 2 array\(s\)"),
        (lambda op, x: x.fill(0), "failed with ValueError.*read-only"),
    ],
)
def test_a_misbehaving_function_is_an_error_and_no_cause_to_fall_back(function, message):
    with pytest.raises(graphrt.BackendError, match=rf"node 'first' \(Relu\): backend 'mine' {message}"):
        graphrt.compile(two_layers(), relu_backend(function)).run({"x": f32([1, 2, 3])})


def test_factories_log_what_they_instantiate(caplog):
    with caplog.at_level(logging.INFO, "graphrt.backend"):
        graphrt.compile(rpn()).plan(SHAPES)
    assert "Proposal on numba, [float32[1, 18, 4, 4], float32[1, 36, 4, 4], float32[1, 3]] -> " in caplog.text


def test_an_installed_backend_is_found_by_its_entry_point(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from graphrt import ops\nfrom graphrt.backend import Backend, from_numpy\n"
        "backend = Backend('mine', functions={ops.BoxClip: from_numpy(lambda op, boxes, im_info, counts=None: boxes)})"
    )
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[graphrt.backends]\nmine = mine:backend\nbroken = absent:backend\n")

    def inspect(backend):
        command = [sys.executable, "-m", "graphrt", "inspect", "rpn_proposal", "--json", "--backend", backend]
        return subprocess.run(command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True)

    assert [step["backend"] for step in json.loads(inspect("mine").stdout)["steps"]] == ["numpy", "mine"]
    assert "failed to load: ModuleNotFoundError" in inspect("broken").stderr


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("options", [{}, {"optimize": False}, {"debug_memory": True}], ids=str)
def test_data_dependent_rows_flow_through_later_nodes(backend, options):
    anchors = [[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]]
    propose = ops.GenerateProposals(dialect="openvino", image_size=[99, 99], min_size=1)
    rois, scores, _ = propose(Input("scores", [1, 3, 1, 1]), np.zeros((1, 12, 1, 1)), anchors)
    weighted = ops.Mul()(rois, ops.Reshape()(scores, [0, 1]))
    model = graphrt.compile(Graph({"y": ops.Concat(axis=0)(weighted, rois)}), backend, fallback=False, **options)
    for given, x1 in [([1, 2, 3], [120, 40, 0, 40, 20, 0]), ([np.nan] * 3, []), ([np.nan, 2, np.nan], [40, 20])] * 2:
        assert model.run({"scores": f32(given).reshape(1, 3, 1, 1)})["y"][:, 1].tolist() == x1


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_shape_given_as_an_input_is_read_in_every_run(backend):
    y = ops.Softmax()(ops.Reshape()(Input("x", [6]), Input("shape", [2], "int64")))
    model = graphrt.compile(Graph({"y": y}), backend, fallback=False)
    for shape in ([2, 3], [3, 2]):
        np.testing.assert_allclose(model.run({"x": np.zeros(6), "shape": shape})["y"], np.full(shape, 1 / shape[1]))
    with pytest.raises(graphrt.InputError, match=r"Reshape.*cannot reshape \[6\] to \[4, 4\]"):
        model.run({"x": np.zeros(6), "shape": [4, 4]})


@pytest.mark.parametrize(
    ("api_version", "attributes", "expected"),
    [(1, {}, "mine"), (1, {"multiple": 4}, "numpy"), (1, {"enlarge": False}, "numpy"), (2, {"multiple": 4}, "mine")],
)
def test_a_backend_is_not_offered_attributes_that_came_after_it(api_version, attributes, expected):
    prepare = ops.PreparePicture(size=(8, 8), resize="letterbox", **attributes)
    graph = Graph({"prepared": prepare(Input("picture", (1, 5, 6, 3), np.uint8))})
    mine = Backend("mine", {ops.PreparePicture: from_numpy(lambda op, picture: None)}, api_version=api_version)
    model = graphrt.compile(graph, [mine])
    assert [assignment.backend for assignment in model.assignments()] == [expected]


def test_a_shuffle_of_channels_is_found_through_a_flatten():
    x = Input("x", [1, 6, 2, 5])
    grouped = ops.Reshape()(ops.Flatten(axis=2)(x), [2, 3, 10])
    y = ops.Reshape()(ops.Transpose(perm=[1, 0, 2])(grouped), [1, 6, 2, 5])
    model = graphrt.compile(Graph({"y": y}), "numpy")
    values = np.arange(60, dtype=np.float32).reshape(1, 6, 2, 5)
    assert [step.op for step in model.plan().steps] == ["Gather"]
    np.testing.assert_array_equal(model.run({"x": values})["y"], values[:, [0, 3, 1, 4, 2, 5]])

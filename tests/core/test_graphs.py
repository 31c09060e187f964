"""Building graphs in Python."""

import subprocess
import sys

import numpy as np
import pytest

import graphrt
from graphrt import Constant, Graph, Input, ops
from support import BACKENDS, ROOT
from support.graphs import rpn


def test_equality_looks_at_structure_attributes_and_values():
    def graph(alpha=0.5, value=1.0, name="y"):
        return Graph({name: ops.LeakyRelu(alpha=alpha)(ops.Add()(Input("x", [2]), Constant([value])))})

    assert graph() == graph()
    assert graph() not in (graph(alpha=0.4), graph(value=2.0), graph(name="z"))


def test_dialects_choose_defaults_that_attributes_override():
    assert (ops.GenerateProposals().spatial_scale, ops.GenerateProposals(dialect="acl").spatial_scale) == (0.0625, 1)
    assert ops.GenerateProposals(dialect="paddle", min_size=16).attributes == {"dialect": "paddle", "min_size": 16}


def test_an_op_is_frozen():
    with pytest.raises(AttributeError, match="replace"):
        ops.Proposal().min_size = 3


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ops.Proposal(post_nms_top=3), "unknown attribute 'post_nms_top'; did you mean 'post_nms_topn'"),
        (lambda: ops.Proposal(dialect="Caffe"), "unknown dialect 'Caffe'; did you mean 'caffe'"),
        (lambda: ops.Proposal(iou_threshold=1.5), r"'iou_threshold' is 1.5, expected a value > 0 and <= 1"),
        (lambda: ops.Proposal(min_size=float("nan")), "'min_size' is nan, expected a finite number"),
        (lambda: ops.Proposal(min_size=True), "'min_size' is True"),
        (lambda: ops.Proposal(base_size=1.5), "expected a whole number"),
        (lambda: ops.Proposal(scales=8), "'scales' is 8, expected a list"),
        (lambda: ops.Proposal(scales=[8, 0]), "each value > 0"),
        (lambda: ops.DetectionOutput(), "'num_classes' is required"),
        (lambda: ops.PriorBox(), "exactly one of"),
        (lambda: ops.PriorBox(min_sizes=[30], max_sizes=[20]), "'max_sizes' is"),
        (lambda: ops.PriorBox(min_sizes=[30], variances=[1, 1]), "length 1 or 4"),
        (lambda: ops.PriorBox(min_sizes=[30])(Input("x", [1, 1, 2, 2])), "needs the input 'image'"),
        (lambda: ops.Relu(Input("x", [1])), "inputs in a second call"),
        (lambda: ops.BoxClip()(Input("b", [3, 4])), r"got 1 input\(s\), expected \(boxes, im_info, counts\?\)"),
        (lambda: ops.BoxClip()(Input("b", [3, 6]), Input("i", [3])), r"\[3, 6\], expected \[R, 4k\]"),
        (lambda: ops.BoxClip()(Input("b", [3, 4]), Input("i", [2, 3])), "'counts' is needed"),
        (lambda: ops.BoxClip()(Input("b", [3, 4], "int32"), Input("i", [3])), "dtype int32, expected float32"),
        (lambda: ops.BoxClip()(Input("b", [3, 4]), iminfo=Input("i", [3])), "did you mean 'im_info'"),
        (lambda: ops.Add()(Input("a", [3]), Input("b", [4])), "do not broadcast"),
        (lambda: ops.Reshape()(Input("a", [3, 4]), [5, -1]), r"cannot reshape \[3, 4\] to \[5, -1\]"),
        (lambda: ops.LRN(size=3)(Input("x", [4])), r"shape \[4\], expected \[N, C, ...\]"),
        (lambda: ops.InstanceNormalization()(Input("x", [1, 1]), [1.0], [0.0]), "rank of at least 3"),
        (lambda: ops.Trilu()(Input("x", [4])), r"shape \[4\], expected a matrix"),
        (lambda: ops.Einsum(equation="ii->i")(Input("x", [10, 1])), "'ii->i' does not fit the inputs"),
        (lambda: ops.Einsum(equation="*i->i")(Input("x", [3])), "does not fit the inputs"),
    ],
)
def test_a_wrong_node_is_refused_with_its_python_line(build, message):
    with pytest.raises(
        graphrt.GraphError, match=rf"test_graphs.py:{build.__code__.co_firstlineno}: \w+ node: .*{message}"
    ):
        build()


def test_inputs_need_distinct_names():
    with pytest.raises(graphrt.GraphError, match="two different inputs are named 'x'"):
        Graph({"y": ops.Add()(Input("x", [1]), Input("x", [1]))})


@pytest.mark.parametrize("argument", ["inputs", "keep"])
def test_a_graph_takes_only_lists_of_tensors_beside_its_outputs(argument):
    x = Input("x", [2])
    for wrong, message in ((["x"], "holds 'x'"), ({"x": x}, "holds 'x'"), ([None], "holds None"), (x, "is float32")):
        with pytest.raises(graphrt.GraphError, match=f"'{argument}' {message}.*expected a list of tensors"):
            Graph({"y": x + 1}, **{argument: wrong})


def test_a_constant_does_not_follow_later_changes_of_its_array():
    weights = np.ones(2, np.float32)
    graph = Graph({"y": ops.Mul()(Input("x", [2]), weights)})
    weights[:] = 5
    assert graphrt.compile(graph, "numpy").run({"x": [1, 2]})["y"].tolist() == [1, 2]


def test_whole_literals_take_the_dtype_that_the_op_needs():
    assert ops.Mul()(2, Input("x", [3])).dtype == np.float32
    assert ops.ComputeAllAnchors(feat_width=1, feat_height=1)([[0, 0, 15, 15]]).shape == (1, 4)


@pytest.mark.parametrize("backend", BACKENDS)
def test_named_sizes_are_chosen_at_each_run(backend):
    model = graphrt.compile(rpn(), backend, fallback=False)
    for images, side in [(1, 3), (2, 5), (1, 3)]:
        feeds = {"scores": np.ones((images, 18, side, side)), "deltas": np.zeros((images, 36, side, side))}
        outputs = model.run(feeds | {"im_info": [[300, 300, 1]] * images})
        assert outputs["boxes"][:, 0].tolist() == np.repeat(range(images), outputs["counts"]).tolist() != []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"deltas": np.zeros((1, 36, 3, 4))}, "W is 4, but W is 3 in input 'scores'"),
        ({"scores": np.zeros((1, 3, 3, 18))}, "looks like NHWC"),
        ({"scores": np.zeros((18, 3, 3))}, "batch axis is missing"),
        ({"scores": np.zeros((1, 18, 3, 3), np.uint8)}, "raw pixels"),
        ({"im_info": [["a", "b", "c"]]}, "expected float32"),
        ({"iminfo": 0}, "did you mean 'im_info'"),
        ({"im_info": None}, "missing input 'im_info'"),
    ],
)
def test_wrong_inputs_are_named(change, message):
    feeds = {"scores": np.ones((1, 18, 3, 3)), "deltas": np.zeros((1, 36, 3, 3)), "im_info": [[9, 9, 1]]} | change
    with pytest.raises(graphrt.InputError, match=message):
        graphrt.compile(rpn(), "numpy").run({name: value for name, value in feeds.items() if value is not None})


def test_mypy_checks_attributes_and_inputs_against_the_declaration(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "use.py").write_text(
        "import graphrt\nfrom graphrt import ops\nx = graphrt.Input('x', [1])\n"
        "ops.BoxClip()(ops.Proposal(post_nms_topn=1)(x, x, x).rois, x)\n"
        "ops.Proposal(dialect='cafe')\nops.Proposal()(x, x)\n"
    )
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", f"--cache-dir={tmp_path}", tmp_path / "use.py"]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert [line.split(":")[1] for line in report.splitlines() if ": error:" in line] == ["5", "6"]

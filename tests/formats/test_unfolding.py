"""A small file that stands for a large graph stops at a limit, and before it is all built."""

import onnx
import pytest

import graphrt
from fuzzing.seeds import seeds
from support.onnx_files import write_onnx


def test_the_parts_of_sequences_count_as_nodes(tmp_path, monkeypatch):
    body = "a = SplitToSequence (x) b = SplitToSequence (x) y = ConcatFromSequence <axis = 0> (a)"
    path = write_onnx(tmp_path / "m.onnx", "(float[30] x) => (float y)", body)
    monkeypatch.setenv("GRAPHRT_MAX_NODES", "50")
    with pytest.raises(graphrt.FileError, match=r"at least 60 tensors.*GRAPHRT_MAX_NODES"):
        graphrt.load(path)


def test_a_sequence_counts_each_time_that_it_is_read(tmp_path, monkeypatch):
    inserts = " ".join(f"s{at + 1} = SequenceInsert (s{at}, x)" for at in range(20))
    body = f"s0 = SequenceConstruct (x) {inserts} y = ConcatFromSequence <axis = 0> (s20)"
    path = write_onnx(tmp_path / "m.onnx", "(float[1] x) => (float y)", body)
    monkeypatch.setenv("GRAPHRT_MAX_ALIASED_VALUES", "100")
    with pytest.raises(graphrt.FileError, match=r"read 105 tensors.*GRAPHRT_MAX_ALIASED_VALUES"):
        graphrt.load(path)


@pytest.mark.parametrize("value", ["value = float[100] {%s}", "value_floats = [%s]"])
def test_a_functions_constants_count_for_each_call(value, tmp_path, monkeypatch):
    calls = " ".join(f"x{at + 1} = local.F (x{at})" for at in range(20))
    text = f"""<ir_version: 8, opset_import: ["": 17, "local": 1]> g (float[100] x0) => (float x20) {{ {calls} }}
        <domain: "local", opset_import: ["": 17]>
        F (x) => (y) {{ k = Constant <{value % ", ".join(["0.5"] * 100)}> () y = Add (x, k) }}"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    monkeypatch.setenv("GRAPHRT_MAX_CONSTANT_BYTES", "5000")
    with pytest.raises(graphrt.Error, match="GRAPHRT_MAX_CONSTANT_BYTES"):
        graphrt.load(tmp_path / "m.onnx")


@pytest.mark.parametrize(("kind", "message"), [("darknet", "at least 4 sections"), ("openvino", "it has 5 layers")])
def test_layers_are_counted_before_the_weights_are_looked_for(kind, message, tmp_path, monkeypatch):
    name, text = next(iter(seeds(kind)[0].items()))
    (tmp_path / name).write_bytes(text)
    monkeypatch.setenv("GRAPHRT_MAX_NODES", "3")
    with pytest.raises(graphrt.Error, match=f"{message}.*GRAPHRT_MAX_NODES"):
        graphrt.load(tmp_path / name)


def test_planning_many_branches_does_not_compare_each_with_all_others(tmp_path, monkeypatch):
    branch = "{0} () => (float {0}{1}) {{ {0}{1} = Neg (x{1}) }}"
    choice = "x{0} = If (c) <then_branch = {1}, else_branch = {2}>"
    body = " ".join(choice.format(at + 1, branch.format("t", at), branch.format("e", at)) for at in range(20))
    graph = graphrt.load(write_onnx(tmp_path / "m.onnx", "(bool c, float[1] x0) => (float x20)", body))
    comparisons = []
    monkeypatch.setattr(graphrt.Graph, "__eq__", lambda a, b: comparisons.append(a) or a is b)
    assert graphrt.compile(graph, "numpy").run({"c": True, "x0": [2.0]})["x20"].tolist() == [2]
    assert len(comparisons) <= 40

"""Reading ONNX files as exporters write them, and writing ones that onnxruntime runs."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

import graphrt
from graphrt.formats.foreign import read_foreign
from support import BACKENDS, ROOT, SHARED, needs_shared, published
from support.commands import graphrt as command
from support.onnx_files import run_peer, write_onnx

X = np.random.default_rng(0).standard_normal((1, 4, 6, 6), np.float32)


def model_of(body, opset, functions="", signature="(float[N, 4, 6, 6] x) => (float y)"):
    model = parser.parse_model(
        f'<ir_version: 8, opset_import: ["": {opset}, "own": 1]> g {signature} {{ {body} }} {functions}'
    )
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    return model


BRANCHES = """s = ReduceSum <keepdims = 0> (x) zero = Constant <value = float {0}> () c = Greater (s, zero) r = Relu (x)
    y = If (c) <then_branch = a () => (float[N, 4, 6, 6] t) { t = Add (r, x) },
                else_branch = b () => (float[N, 4, 6, 6] e) { e = If (c) <
                    then_branch = aa () => (float[N, 4, 6, 6] u) { u = Identity (x) },
                    else_branch = bb () => (float[N, 4, 6, 6] v) { v = Neg (r) }> }>"""
FUNCTIONS = """<domain: "own", opset_import: ["": 13]> Leak <slope> (a) => (b) {
        b = LeakyRelu <alpha: float = @slope> (a) }
    <domain: "own", opset_import: ["": 13, "own": 1]> Twice <s> (a) => (b) {
        t = own.Leak <slope: float = @s> (a) b = own.Leak <slope: float = @s> (t) }"""
GRAPHS = [
    ("y = Softmax <axis = 2> (x)", 9),
    ("a = Slice <starts = [1], ends = [9], axes = [1]> (x) y = Unsqueeze <axes = [0]> (a)", 9),
    ("a = Pad <pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 2.5> (x) y = Clip <max = 1.0> (a)", 9),
    ("a, b = Split <axis = 1, split = [1, 3]> (x) y = ReduceMean <axes = [1]> (b)", 9),
    ("y, i = TopK <k = 2> (x)", 9),
    ('s = Constant <value = float[4] {1, 1, 2, 1.5}> () y = Upsample <mode = "linear"> (x, s)', 9),
    ("s = Constant <value = float[4] {1, 1, 0.7, 0.5}> () y = Resize (x, s)", 10),
    (BRANCHES, 13),
    ("y = own.Twice <s = 0.5> (x)", 13, FUNCTIONS),
]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("spec", GRAPHS, ids=lambda spec: spec[0][:40])
def test_old_forms_branches_and_functions_equal_onnxruntime(spec, backend, tmp_path):
    onnx.save(model_of(*spec), tmp_path / "m.onnx")
    graph = graphrt.load(tmp_path / "m.onnx")
    graph.save(tmp_path / "m.yaml")
    graph.save(tmp_path / "again.onnx")
    assert graphrt.load(tmp_path / "m.yaml") == graph
    model = graphrt.compile(graph, backend)
    for inputs in ({"x": X}, {"x": -X}):
        expected = run_peer(tmp_path / "m.onnx", inputs)["y"]
        np.testing.assert_allclose(model.run(inputs)["y"], expected, 1e-5, 1e-6, strict=True)
        np.testing.assert_allclose(run_peer(tmp_path / "again.onnx", inputs)["y"], expected, 1e-5, 1e-6, strict=True)


def test_a_dilated_pool_is_written_with_the_padding_that_it_has(tmp_path):
    pool = graphrt.ops.MaxPool(kernel_shape=[3], dilations=[2], auto_pad="SAME_UPPER")
    graphrt.Graph({"y": pool(graphrt.Input("x", [1, 1, 5]))}).save(tmp_path / "m.onnx")
    assert run_peer(tmp_path / "m.onnx", {"x": np.float32([[[1, 5, 2, 3, 4]]])})["y"].tolist() == [[[2, 5, 4, 5, 4]]]


@pytest.mark.parametrize("metadata", [{}, {"task": "detect", "names": "{0: 'Bär'}"}])
def test_the_reader_returns_the_files_metadata(metadata, tmp_path):
    model = model_of("y = Relu (x)", 13)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, tmp_path / "m.onnx")
    assert read_foreign(tmp_path / "m.onnx", None).metadata == metadata


@pytest.fixture
def external(tmp_path):
    model = model_of("y = Mul (x, w)", 13, signature="(float16[2] x, float16[2] w) => (float16 y)")
    model.graph.initializer.append(numpy_helper.from_array(np.float16([0.5, 3]), "w"))
    (tmp_path / "model").mkdir()
    onnx.save(model, tmp_path / "model/m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    return tmp_path / "model/m.onnx"


def test_external_float16_weights_that_are_listed_as_inputs(external):
    y = graphrt.compile(graphrt.load(external)).run({"x": np.float16([2, 2])})["y"]
    assert (y.dtype, y.tolist()) == (np.float32, [1, 6])
    external.with_name("w.bin").write_bytes(b"\0")
    with pytest.raises(graphrt.FileError, match=r"m.onnx: .*w.bin does not hold the 4 bytes"):
        graphrt.load(external)


@pytest.mark.parametrize("location", ["../other.bin", "absolute", "link"])
def test_external_data_stays_inside_the_models_folder(external, tmp_path, location):
    (tmp_path / "other.bin").write_bytes(bytes(4))
    external.with_name("link").symlink_to(tmp_path / "other.bin")
    model = onnx.load(external, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = (
        str(tmp_path / "other.bin") if location == "absolute" else location
    )
    external.write_bytes(model.SerializeToString())
    with pytest.raises(graphrt.FileError, match="outside the model's folder"):
        graphrt.load(external)


def test_one_error_lists_all_that_is_unsupported(tmp_path):
    body = 'a = Det (x) b = own.Odd (a) c = Relu <fast = 1> (b) y = Resize <mode = "area"> (c)'
    onnx.save(model_of(body, 13), tmp_path / "m.onnx")
    with pytest.raises(graphrt.GraphError) as error:
        graphrt.load(tmp_path / "m.onnx")
    assert [line.split(":")[0] for line in str(error.value).splitlines()[1:]] == [
        f"  operator {name}" for name in ("Det", "own.Odd", "Relu", "Resize")
    ]


def test_a_truncated_file_and_endless_functions_are_refused(tmp_path):
    (tmp_path / "m.onnx").write_bytes(model_of("y = Relu (x)", 13).SerializeToString()[:30])
    with pytest.raises(graphrt.FileError, match=r"m.onnx: not an ONNX model, or a truncated"):
        graphrt.load(tmp_path / "m.onnx")
    (tmp_path / "m.onnx").write_bytes(model_of("y = Relu (x)", 13).SerializeToString().replace(b"Relu", b"R\xffl\xff"))
    with pytest.raises(graphrt.FileError, match="damaged"):
        graphrt.load(tmp_path / "m.onnx")
    endless = '<domain: "own", opset_import: ["own": 1]> F (a) => (b) { b = own.F (a) }'
    onnx.save(model_of("y = own.F (x)", 13, endless), tmp_path / "m.onnx")
    with pytest.raises(graphrt.FileError, match="nested 65 deep, over the limit"):
        graphrt.load(tmp_path / "m.onnx")


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_index_from_data_is_checked(backend):
    y = graphrt.ops.Gather()(graphrt.Input("x", [3]), graphrt.Input("i", [2], "int64"))
    with pytest.raises(graphrt.InputError, match="index -4 is out of range for an axis of size 3"):
        graphrt.compile(graphrt.Graph({"y": y}), backend, fallback=False).run({"x": [1, 2, 3], "i": [0, -4]})


@needs_shared
def test_loading_imports_no_framework():
    paths = [
        str(published(name)[0]) for name in ("yolox_nano", "wechat_qr_ssd", "yolo_fastest_1_1", "person_rfcn_int8")
    ]
    code = f"import sys, graphrt; [graphrt.load(p) for p in {paths}]; "
    code += "print({'onnx', 'cv2', 'openvino'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


EXPORTED = "BoxClip BoxDecode DetectionOutput NonMaxSuppression PriorBox PriorBoxClustered RoIAlign RoIPool".split()


@pytest.mark.parametrize("op", EXPORTED)
def test_a_detection_node_is_written_exactly_or_refused(op, tmp_path):
    written = 0
    for case in sorted((ROOT / "tests/cases" / op).iterdir()):
        try:
            graphrt.load(case / "graph.yaml").save(tmp_path / "m.onnx")
        except graphrt.GraphError as error:
            assert "cannot be written as ONNX" in str(error)
            continue
        onnx.checker.check_model(tmp_path / "m.onnx")
        written, expected = written + 1, np.load(case / "expected.npz")
        for name, array in run_peer(tmp_path / "m.onnx", np.load(case / "inputs.npz")).items():
            np.testing.assert_allclose(array, expected[name], 1e-4, 1e-3, err_msg=case.name, strict=True)
    assert written >= 2


@needs_shared
@pytest.mark.parametrize(
    "name", ["wechat_qr_ssd", "yuface_ssd_v1", "yolo_fastest_1_1", "blazeface_front_nms", "yunet_n_dynamic"]
)
def test_a_converted_model_gives_the_same_results_in_onnxruntime(name, tmp_path):
    path, card, feeds, _ = published(name)
    assert command("convert", path, tmp_path / "m.onnx").exit_code == 0
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    model, image = graphrt.compile(graphrt.load(path)), card["input"]["name"]
    for inputs in (feeds, feeds | {image: 0 * feeds[image]}):
        theirs = run_peer(tmp_path / "m.onnx", inputs)
        for tensor, array in model.run(inputs).items():
            np.testing.assert_allclose(array, theirs[tensor], 2e-3, 2e-3, strict=True)


@needs_shared
def test_a_node_in_the_way_is_named_with_a_cut_that_works(tmp_path):
    arguments = "convert", SHARED / "models/person_rfcn_int8/person-detection-retail-0002.xml", tmp_path / "m.onnx"
    refusal = command(*arguments)
    assert (refusal.exit_code, "node 'proposal' (Proposal)" in refusal.stderr) == (2, True)
    assert command(*arguments, *refusal.stderr.split()[-2:]).exit_code == 0
    assert list(graphrt.load(tmp_path / "m.onnx").outputs) == [
        "rpn_cls_prob_reshape",
        "rpn_bbox_pred",
        "im_info/Reshape",
    ]


def test_a_batch_norms_inputs_must_agree_where_the_channels_are_open(tmp_path):
    weights = {"two": np.ones(2, np.float32), "three": np.ones(3, np.float32)}
    body = "y = BatchNormalization (x, two, two, two, three)"
    with pytest.raises(graphrt.GraphError, match=r"'variance' has shape \[3\], expected \[2\]"):
        graphrt.load(write_onnx(tmp_path / "m.onnx", "(float[1, C, 4] x) => (float y)", body, **weights))

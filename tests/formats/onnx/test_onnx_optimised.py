"""Files that onnxruntime's optimiser has written, and its own operators one by one."""

import itertools

import numpy as np
import onnx
import pytest

import graphrt
from support import BACKENDS, SHARED, needs_shared
from support.onnx_files import assert_equals_peer, assert_same, open_session, run_peer, write_onnx


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def check(tmp_path, node, *arrays, outputs="y", opset=17):
    """`node` is an operator with its attributes. The first array is an input, and the rest are weights."""
    names = ["" if array is None else f"x{at}" for at, array in enumerate(arrays)]
    weights = {name: array for name, array in zip(names[1:], arrays[1:]) if name}
    results = ", ".join(f"float {name}" for name in outputs.split(", ") if name != '""')
    signature = f"(float{list(arrays[0].shape)} x0) => ({results})"
    body = f"""{outputs} = {node} ({", ".join(name or '""' for name in names)})"""
    path = write_onnx(tmp_path / "m.onnx", signature, body, opset, **weights)
    for backend in BACKENDS:
        assert_equals_peer(path, backend, {"x0": arrays[0]})


@pytest.mark.parametrize("has_residual", [False, True])
@pytest.mark.parametrize(
    "activation",
    [
        "",
        ', activation = "Relu"',
        ', activation = "Tanh"',
        ', activation = "Sigmoid"',
        ', activation = "LeakyRelu", activation_params = [0.3]',
        ', activation = "Clip", activation_params = [-0.5, 2.0]',
        ', activation = "HardSigmoid", activation_params = [0.1, 0.7]',
    ],
)
def test_fused_conv(activation, has_residual, tmp_path):
    node = f"com.microsoft.FusedConv <group = 2, pads = [1, 0, 1, 0], strides = [1, 2]{activation}>"
    residual = [normal(1, 6, 5, 2)] if has_residual else []
    check(tmp_path, node, normal(1, 4, 5, 5), normal(6, 2, 3, 3), normal(6), *residual)


@pytest.mark.parametrize(("name", "expected"), [("Silu", [-0.268941, 1.761594]), ("HardSwish", [-1 / 3, 5 / 3])])
def test_fused_conv_with_an_activation_that_only_some_builds_of_onnxruntime_have(name, expected, tmp_path):
    body = f'y = com.microsoft.FusedConv <activation = "{name}"> (x, w)'
    path = write_onnx(tmp_path / "m.onnx", "(float[1, 1, 2] x) => (float y)", body, w=np.ones((1, 1, 1), np.float32))
    y = graphrt.compile(graphrt.load(path)).run({"x": [[[-1, 2]]]})["y"]
    np.testing.assert_allclose(y, [[expected]], atol=1e-5)


@pytest.mark.parametrize(
    "activation",
    [
        *(f'"{name}"' for name in ("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh")),
        *(f'"{name}", activation_alpha = 0.3' for name in ("Elu", "LeakyRelu", "ThresholdedRelu")),
        '"HardSigmoid", activation_alpha = 0.1, activation_beta = 0.7',
        '"Selu", activation_alpha = 0.4, activation_gamma = 1.5',
    ],
)
def test_fused_gemm(activation, tmp_path):
    node = f"com.microsoft.FusedGemm <alpha = 0.5, beta = 2.0, transB = 1, activation = {activation}>"
    check(tmp_path, node, normal(3, 4), normal(5, 4), normal(5))


@pytest.mark.parametrize("flags", list(itertools.product((0, 1), repeat=4)))
def test_fused_matmul(flags, tmp_path):
    def stored(rows, columns, transposed, batch_inside):
        first, last = (columns, rows) if transposed else (rows, columns)
        return normal(first, 2, 3, last) if batch_inside else normal(2, 3, first, last)

    node = "com.microsoft.FusedMatMul <alpha = 0.3, transA = {}, transBatchA = {}, transB = {}, transBatchB = {}>"
    check(tmp_path, node.format(*flags), stored(4, 5, *flags[:2]), stored(5, 6, *flags[2:]))


TOKENS = normal(2, 3, 8)
SKIP = normal(3, 8)
SCALE, SHIFT, BIAS = normal(3, 8, 1)[..., 0]


@pytest.mark.parametrize(
    ("node", "others"),
    [
        ("com.microsoft.QuickGelu", []),
        ("com.microsoft.QuickGelu <alpha = 1.0>", []),
        ("com.microsoft.Gelu", []),
        ("com.microsoft.BiasGelu", [BIAS]),
        ("com.microsoft.FastGelu", []),
        ("com.microsoft.FastGelu", [BIAS]),
        ("com.microsoft.TransposeMatMul <transB = 1>", [SKIP]),
        ("com.microsoft.FusedMatMul <transB = 1>", [BIAS]),
        ("com.microsoft.SkipLayerNormalization", [SKIP, SCALE]),
        ("com.microsoft.SkipLayerNormalization <epsilon = 0.5>", [SKIP, SCALE, None, BIAS]),
        ("com.microsoft.SkipSimplifiedLayerNormalization <epsilon = 0.5>", [SKIP, SCALE, BIAS]),
        ("LayerNormalization <epsilon = 0.5, stash_type = 1>", [SCALE, SHIFT]),
        ("SimplifiedLayerNormalization <axis = 1, epsilon = 0.5, stash_type = 1>", [SKIP]),
    ],
)
def test_the_operators_of_transformers(node, others, tmp_path):
    check(tmp_path, node, TOKENS, *others, opset=12)


def test_skip_layer_normalization_gives_its_sum_too(tmp_path):
    check(tmp_path, "com.microsoft.SkipLayerNormalization", TOKENS, SKIP, SCALE, SHIFT, BIAS, outputs='y, "", "", sum')


@pytest.mark.parametrize(
    ("attributes", "message"),
    [('activation = "Elu"', "unknown activation 'Elu'"), ('activation = "Clip"', "expected min and max for Clip")],
)
def test_an_activation_that_cannot_be_read_is_refused(attributes, message, tmp_path):
    with pytest.raises(graphrt.GraphError, match=f"com.microsoft.FusedConv: .*{message}"):
        check(tmp_path, f"com.microsoft.FusedConv <{attributes}>", normal(1, 4, 5, 5), normal(6, 4, 3, 3))


def test_blocked_layers_are_refused_with_the_remedy(tmp_path):
    model = onnx.load(write_onnx(tmp_path / "m.onnx", "(float[1, 8, 2, 2] x) => (float y)", "y = ReorderInput (x)"))
    model.graph.node[0].domain = "com.microsoft.nchwc"
    onnx.save(model, tmp_path / "m.onnx")
    with pytest.raises(graphrt.GraphError, match=r"NCHWc layers.*level 'all'.*save it at the level 'extended'"):
        graphrt.load(tmp_path / "m.onnx")


@needs_shared
def test_an_optimised_export_equals_its_original(tmp_path):
    original = SHARED / "exports/detect/model.onnx"
    inputs = open_session(original, "ORT_ENABLE_EXTENDED", save_as=tmp_path / "m.onnx").get_inputs()
    assert "com.microsoft" in {node.domain for node in onnx.load(tmp_path / "m.onnx").graph.node}
    # Like a picture. On strong noise this random network magnifies rounding, and no two runtimes agree.
    feeds = {value.name: 0.5 + 0.1 * normal(*value.shape) for value in inputs}
    assert_same(graphrt.compile(graphrt.load(tmp_path / "m.onnx")).run(feeds), run_peer(original, feeds), 2e-3)

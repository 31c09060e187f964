"""Bare graphs, against their own float results and the rules of the fastest kernels."""

import numpy as np
import onnxruntime
import pytest

import graphrt
from graphrt import Constant, Graph, Input, ops
from support.commands import graphrt as command

SHAPE = (1, 24, 12, 12)


def _weights(seed, *shape):
    return Constant(np.random.default_rng(seed).normal(0, np.prod(shape[1:]) ** -0.5, shape))


def _samples(count=12, shape=SHAPE, seed=0, scales=1):
    rng = np.random.default_rng(seed)
    return [{"x": (rng.normal(size=shape) * scales).astype(np.float32)} for _ in range(count)]


def _network(shape=SHAPE):
    x = Input("x", shape)
    y = ops.Conv().named("first")(x, _weights(1, 32, 24, 1, 1))
    norm = [np.linspace(0.5, 2, 32), np.linspace(-1, 1, 32), np.zeros(32), np.ones(32)]
    y = ops.Relu()(ops.BatchNormalization()(y, *map(Constant, norm)))
    y = ops.Conv(group=32, pads=[1] * 4).named("depthwise")(y, _weights(2, 32, 1, 3, 3))
    y = ops.Conv(strides=[2, 2], pads=[1] * 4).named("strided")(y, _weights(3, 20, 32, 3, 3), np.ones(20))
    y = ops.Conv(pads=[1] * 4).named("overlapping")(y, _weights(4, 20, 20, 3, 3))
    y = ops.ConvTranspose(strides=[2, 2]).named("up")(y, _weights(5, 20, 24, 2, 2))
    y = ops.MatMul().named("product")(ops.Transpose(perm=[0, 2, 3, 1])(y), _weights(6, 24, 16))
    return Graph({"y": y})


def _error(graph, path, inputs):
    """On the reference backend, as a share of the float outputs' spread."""
    expected, given = (graphrt.compile(each, "numpy").run(inputs)["y"] for each in (graph, graphrt.load(path)))
    return np.sqrt(np.mean((given - expected) ** 2)) / expected.std()


@pytest.fixture(scope="module")
def quantized(tmp_path_factory):
    path = tmp_path_factory.mktemp("quantized") / "small.yaml"
    return graphrt.quantize(_network(["N", 24, "H", "W"]), _samples(), path, threads=2), path


def test_each_kind_of_layer_gets_its_form(quantized):
    result, path = quantized
    assert result.integer_layers == ("first", "strided", "product")
    assert list(result.float_layers) == ["depthwise", "overlapping", "up"]
    assert (result.calibrated_on, result.checked_on) == (9, 3)
    assert result.size[1] == path.stat().st_size + path.with_suffix(".safetensors").stat().st_size
    graph = graphrt.load(path)
    assert not any(isinstance(node.op, ops.BatchNormalization) for node in graph.nodes)
    assert all(constant.dtype == np.int8 for constant in graph.constants if constant.rank > 1)


def test_it_agrees_on_unseen_inputs_of_another_size(quantized):
    result, path = quantized
    error = _error(_network(["N", 24, "H", "W"]), path, _samples(1, (2, 24, 9, 14), seed=1)[0])
    assert 0 < error < 0.06
    assert result.agreement == pytest.approx(1 - error, abs=0.015)


def test_no_sum_of_the_fastest_kernel_can_saturate(quantized):
    nodes = {name: node for node, name in graphrt.load(quantized[1]).node_names.items()}
    for name in ("first", "strided"):
        multiples = nodes[name].operands[1].node.operands[0].value.astype(int)
        assert -64 <= multiples.min() < -55 and 55 < multiples.max() <= 63
        eights = multiples.reshape(len(multiples), -1, 8, *multiples.shape[2:])
        for channels in ([0, 1, 4, 5], [2, 3, 6, 7]):
            assert eights[:, :, channels].clip(0).sum(axis=2).max() <= 128
            assert eights[:, :, channels].clip(None, 0).sum(axis=2).min() >= -128


def test_onnxruntime_gives_the_same(quantized):
    graph = graphrt.load(quantized[1])
    (inputs,) = _samples(1, seed=2)
    (theirs,) = onnxruntime.InferenceSession(graph.to_onnx()).run(None, inputs)
    ours = graphrt.compile(graph).run(inputs)["y"]
    assert np.sqrt(np.mean((ours - theirs) ** 2)) < 0.01 * theirs.std()


def test_the_same_inputs_give_the_same_file_however_they_come(quantized, tmp_path):
    _network(["N", 24, "H", "W"]).save(tmp_path / "float.yaml")
    np.savez(tmp_path / "all.npz", x=np.vstack([inputs["x"] for inputs in _samples()]))
    result = command(
        "quantize", tmp_path / "float.yaml", tmp_path / "all.npz", "-o", tmp_path / "small.yaml", "--threads", 1
    )
    assert result.exit_code == 0 and "3 of 6 layers compute in 8 bits" in result.stdout
    for suffix in (".yaml", ".safetensors"):
        assert (tmp_path / "small").with_suffix(suffix).read_bytes() == quantized[1].with_suffix(suffix).read_bytes()


def test_channels_of_very_different_ranges_and_dead_ones_survive(tmp_path):
    scales = np.geomspace(1e-3, 1e3, 24)[:, None, None]
    weights = _weights(1, 16, 24, 1, 1).value / scales
    weights[3] = weights[:, 5] = 0
    scales[7] = 0
    graph = Graph({"y": ops.Conv()(Input("x", SHAPE), weights)})
    result = graphrt.quantize(graph, _samples(scales=scales), tmp_path / "small.yaml")
    assert not result.float_layers
    assert _error(graph, tmp_path / "small.yaml", _samples(1, seed=1, scales=scales)[0]) < 0.05


def test_rounding_errors_are_made_up_for_where_inputs_move_together(tmp_path):
    rng = np.random.default_rng(0)
    samples = [{"x": 50 + rng.normal(size=(1, 1, 12, 12)) + 0.05 * rng.normal(size=SHAPE)} for _ in range(9)]
    weights = _weights(1, 16, 24, 3, 3).value
    graph = Graph({"y": ops.Conv()(Input("x", SHAPE), weights)})
    graphrt.quantize(graph, samples[1:], tmp_path / "small.yaml")
    steps = np.abs(weights).max(axis=(1, 2, 3), keepdims=True) / 127
    Graph({"y": ops.Conv()(Input("x", SHAPE), np.rint(weights / steps) * steps)}).save(tmp_path / "nearest.yaml")
    unseen = samples[0]
    assert _error(graph, tmp_path / "small.yaml", unseen) < 0.02 * _error(graph, tmp_path / "nearest.yaml", unseen)


def test_layers_that_share_weights_still_do(tmp_path):
    x = Input("x", SHAPE)
    weights = _weights(1, 32, 24, 1, 1)
    graph = Graph({"y": ops.Conv()(x, weights), "z": ops.Conv()(ops.Relu()(x), weights)})
    assert len(graphrt.quantize(graph, _samples(), tmp_path / "small.yaml").integer_layers) == 2
    assert sum(constant.rank == 4 for constant in graphrt.load(tmp_path / "small.yaml").constants) == 1


def test_a_layer_whose_input_is_not_finite_stays_in_float(tmp_path):
    samples = _samples()
    samples[0]["x"][0, 0, 0, 0] = samples[1]["x"][0, 0, 0, 0] = np.nan
    graph = Graph({"y": ops.Conv().named("layer")(Input("x", SHAPE), _weights(1, 16, 24, 1, 1))})
    result = graphrt.quantize(graph, samples, tmp_path / "small.yaml")
    assert result.float_layers == {"layer": "its input was not always finite"}


def _with_a_touchy_layer():
    """The last layer sees small differences on top of a large offset, which 8 bits cannot hold."""
    y = Input("x", SHAPE)
    for seed in range(3):
        y = ops.Relu()(ops.Conv().named(f"sound{seed}")(y, _weights(seed, 24, 24, 1, 1)))
    weights = _weights(9, 16, 24, 1, 1).value
    shifted = ops.Abs()(ops.Add()(y, Constant(300.0)))
    return Graph({"y": ops.Conv().named("touchy")(shifted, weights, -300 * weights.sum(axis=(1, 2, 3)))})


def test_only_the_costly_layer_is_put_back(tmp_path):
    result = graphrt.quantize(_with_a_touchy_layer(), _samples(), tmp_path / "small.yaml")
    assert result.float_layers == {"touchy": "8-bit arithmetic cost too much agreement"}
    assert _error(_with_a_touchy_layer(), tmp_path / "small.yaml", _samples(1, seed=1)[0]) < 0.1


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _with_a_touchy_layer().save("float.yaml")
    (tmp_path / "inputs").mkdir()
    for at, inputs in enumerate(_samples(8)):
        np.savez(f"inputs/{at}.npz", **inputs)
    return tmp_path


def test_an_agreement_out_of_reach_writes_nothing(files):
    (files / "small.yaml").write_text("earlier")
    result = command("quantize", "float.yaml", "inputs", "-o", "small.yaml", "--agreement", 1)
    assert result.exit_code == 1 and "cannot reach an agreement of 1; the best was 0.9" in result.stderr
    assert (files / "small.yaml").read_text() == "earlier" and not (files / "small.safetensors").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("float.yaml inputs/[01].npz -o small.yaml", "too few sets of inputs: got 2"),
        ("float.yaml inputs -o float.yml", "the model itself is read from this file"),
        ("float.yaml inputs -o small.onnx", "ends in .yaml"),
        ("float.yaml inputs -o float.yaml/small.yaml", "is no folder"),
        ("float.yaml inputs sample:qr_scene.png -o small.yaml", "tensor files do not go with pictures"),
        ("float.yaml sample:qr_scene.png -o small.yaml", "takes tensors, not pictures"),
        ("float.yaml inputs narrow.npz -o small.yaml", "narrow.npz: input 'x'"),
        ("float.yaml inputs misnamed.npz -o small.yaml", "misnamed.npz: unknown input 'image'"),
        ("codes inputs -o small.yaml", "is a detector"),
        ("tail.yaml inputs -o small.yaml", "has no Conv"),
        ("{quantized} inputs -o small.yaml", "is quantised already"),
    ],
)
def test_wrong_calls(files, quantized, arguments, message):
    np.savez("narrow.npz", x=np.ones((1, 3, 12, 12)))
    np.savez("misnamed.npz", image=np.ones(SHAPE))
    Graph({"y": ops.Relu()(Input("x", SHAPE))}).save("tail.yaml")
    result = command("quantize", *(word.format(quantized=quantized[1]) for word in arguments.split()))
    assert result.exit_code == 2 and message in result.stderr
    assert not list(files.glob("small*"))

"""The Caffe reader, against OpenCV's."""

import re

import numpy as np
import pytest

import graphrt
from graphrt.formats.caffe.schema import Caffemodel
from support import BACKENDS, IS_FULL, SHARED, needs_shared, published
from support.caffe_files import random_caffemodel, run_opencv, write_caffemodel

INPUT = 'input: "data"\ninput_dim: 2 input_dim: 4 input_dim: 9 input_dim: 10\n'
CONV = 'type: "Convolution" convolution_param { num_output: 6 kernel_size: 3 }'
PROPOSAL = "proposal_param { ratio: 0.5 ratio: 1 ratio: 2 scale: 8 scale: 16 scale: 32 }"
RNG = np.random.default_rng(0)


@pytest.fixture
def network(tmp_path):
    def write(body, *shapes, bottoms=1):
        bottom = 'bottom: "data" ' * bottoms
        (tmp_path / "net.prototxt").write_text(f'{INPUT}layer {{ name: "it" {bottom} top: "out" {body} }}\n')
        blobs = [RNG.uniform(0.5, 2, shape) for shape in shapes]
        write_caffemodel(tmp_path / "net.caffemodel", {"it": blobs, "left over from training": [np.ones(3)]})
        return tmp_path / "net.prototxt"

    return write


LAYERS = [
    (CONV, [(6, 4, 3, 3), (6,)], 1),
    ('type: "Convolution" convolution_param { num_output: 6 kernel_h: 1 kernel_w: 3 '
     'pad_h: 0 pad_w: 2 stride_h: 2 stride_w: 1 group: 2 bias_term: false }', [(6, 2, 1, 3)], 1),
    ('type: "Convolution" convolution_param { num_output: 4 kernel_size: 3 dilation: 2 pad: 2 group: 4 }',
     [(4, 1, 3, 3), (4,)], 1),
    ('type: "Pooling" pooling_param { kernel_size: 3 stride: 2 }', [], 1),
    ('type: "Pooling" pooling_param { kernel_size: 2 stride: 2 pad: 1 }', [], 1),
    ('type: "Pooling" pooling_param { pool: AVE kernel_size: 3 stride: 2 pad: 1 }', [], 1),
    ('type: "Pooling" pooling_param { pool: AVE kernel_size: 2 stride: 2 }', [], 1),
    ('type: "Pooling" pooling_param { kernel_size: 2 stride: 2 ceil_mode: false }', [], 1),
    ('type: "Pooling" pooling_param { pool: AVE global_pooling: true }', [], 1),
    ('type: "BatchNorm" batch_norm_param { eps: 0.1 }', [(4,), (4,), (1,)], 1),
    ('type: "Scale" scale_param { bias_term: true }', [(4,), (4,)], 1),
    ('type: "Scale" scale_param { axis: 0 }', [], 2),
    ('type: "Normalize" norm_param { across_spatial: false channel_shared: false }', [(4,)], 1),
    ('type: "Normalize" norm_param { across_spatial: true }', [(1,)], 1),
    ('type: "ReLU" relu_param { negative_slope: 0.1 }', [], 1),
    ('type: "Sigmoid"', [], 1),
    ('type: "Softmax"', [], 1),
    ('type: "Eltwise" eltwise_param { coeff: 2 coeff: 1 coeff: -0.5 }', [], 3),
    ('type: "Eltwise" eltwise_param { operation: PROD }', [], 2),
    ('type: "Concat" concat_param { axis: 3 }', [], 2),
    ('type: "Permute" permute_param { order: 0 order: 3 order: 1 order: 2 }', [], 1),
    ('type: "Flatten" flatten_param { axis: 2 }', [], 1),
    ('type: "Reshape" reshape_param { shape { dim: 0 dim: 2 dim: -1 dim: 0 } }', [], 1),
    ('type: "Deconvolution" convolution_param { num_output: 6 kernel_size: 4 stride: 2 pad: 1 group: 2 }',
     [(4, 3, 4, 4), (6,)], 1),
    ('type: "PReLU"', [(4,)], 1),
    ('type: "LRN" lrn_param { local_size: 3 alpha: 0.5 }', [], 1),
    ('type: "LRN" lrn_param { local_size: 3 alpha: 0.5 norm_region: WITHIN_CHANNEL }', [], 1),
    ('type: "Power" power_param { power: 2 scale: 0.5 shift: 1 }', [], 1),
    ('type: "Exp" exp_param { base: 2 scale: 0.5 shift: 1 }', [], 1),
    ('type: "Slice" top: "rest" slice_param { axis: 2 slice_point: 4 }', [], 1),
    ('type: "ShuffleChannel" shuffle_channel_param { group: 2 }', [], 1),
    ('type: "Interp" interp_param { height: 17 width: 12 }', [], 1),
    *((f'type: "{kind}"', [], 1) for kind in ("AbsVal", "BNLL", "ELU", "ReLU6", "TanH", "Dropout")),
    ('type: "PriorBox" prior_box_param { min_size: 3 max_size: 5 aspect_ratio: 2 clip: false variance: 0.1 }', [], 2),
]  # fmt: skip


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("body", "shapes", "bottoms"), LAYERS, ids=lambda value: str(value)[6:50])
def test_layer_equals_opencv(network, backend, body, shapes, bottoms):
    path = network(body, *shapes, bottoms=bottoms)
    model = graphrt.compile(graphrt.load(path), backend, fallback=False)
    for shape in [(2, 4, 9, 10), (1, 4, 14, 7)]:
        inputs = {"data": RNG.standard_normal(shape, np.float32)}
        np.testing.assert_allclose(
            model.run(inputs)["out"], run_opencv(path, inputs, "it" * ("Slice" in body)), 1e-4, 1e-5, strict=True
        )


def test_in_place_layers_keep_every_value_reachable(tmp_path):
    (tmp_path / "net.prototxt").write_text(
        'layer { name: "in" type: "Input" top: "x" input_param { shape { dim: 2 } } }\n'
        'layer { name: "training" type: "Data" top: "x" include { phase: TRAIN } }\n'
        'layer { name: "y" type: "Eltwise" bottom: "x" bottom: "x" top: "y" }\n'
        'layer { name: "relu" type: "ReLU" bottom: "y" top: "y" }\n'
    )
    outputs = graphrt.compile(graphrt.load(tmp_path / "net.prototxt", outputs=["y:0", "y"])).run({"x": [-1, 2]})
    assert [array.tolist() for array in outputs.values()] == [[-2, 4], [0, 4]]


def test_one_error_lists_all_that_is_unsupported(network):
    path = network(
        'type: "Pooling" pooling_param { pool: STOCHASTIC\nkernel_sze: 2 } }\nlayer { name: "b" type: "LSTM"'
    )
    with pytest.raises(graphrt.GraphError) as error:
        graphrt.load(path)
    assert str(error.value).splitlines()[1:] == [
        "  pool: STOCHASTIC: line 3",
        "  field 'kernel_sze' of Pooling (did you mean 'kernel_size'?): line 4",
        "  layer type 'LSTM': 'b' (line 5)",
    ]


@pytest.mark.parametrize(
    ("body", "shapes", "message"),
    [
        (CONV, [], r"net.prototxt:3: node 'it': .*net.caffemodel has no weights"),
        (CONV, [(6, 3, 3, 3), (6,)], r"shape \[6, 3, 3, 3\], expected \[6, 4, 3, 3\]"),
        ('type: "ReLU" bottom: "dat"', [], "net.prototxt:3: node 'it': unknown bottom 'dat'; did you mean 'data'"),
        ('type: "ReLU" relu_param { negative_slope: "x" }', [], "net.prototxt:3: not a valid prototxt"),
    ],
)
def test_a_wrong_network_is_refused(network, body, shapes, message):
    with pytest.raises(graphrt.Error, match=message):
        graphrt.load(network(body, *shapes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[: len(data) // 2], "truncated or damaged"),
        (lambda data: b"", "empty"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (lambda data: b"\n<!DOCTYPE html><html>", "HTML page"),
    ],
)
def test_damaged_weights_are_named(network, damage, message):
    path = network(CONV, (6, 4, 3, 3), (6,))
    weights = path.with_suffix(".caffemodel")
    weights.write_bytes(damage(weights.read_bytes()))
    with pytest.raises(graphrt.FileError, match=f"net.caffemodel: .*{message}"):
        graphrt.load(path)


@needs_shared
@pytest.mark.parametrize("name", ["wechat_qr_ssd", "yuface_ssd_v1"])
def test_a_trained_network_takes_any_size_and_survives_yaml(name, tmp_path):
    path, card, feeds, _ = published(name)
    graph = graphrt.load(path, outputs=list(card["inner"]))
    graph.save(tmp_path / "net.yaml")
    assert graphrt.load(tmp_path / "net.yaml") == graph
    inputs = {"data": np.concatenate([feeds["data"][..., :201, :173], feeds["data"][..., -201:, -173:]])}
    for tensor, array in graphrt.compile(graph, fallback=False).run(inputs).items():
        np.testing.assert_allclose(array, run_opencv(path, inputs, tensor), atol=1e-3)


OLD = """
layers { name: "conv" type: CONVOLUTION bottom: "data" top: "conv" blobs_lr: 1 weight_decay: 0
         convolution_param { num_output: 3 kernel_size: 3 } }
layers { name: "relu" type: RELU bottom: "conv" top: "conv" }
layers { name: "fc" type: INNER_PRODUCT bottom: "conv" top: "fc" inner_product_param { num_output: 5 } }
"""


def test_v1_layers_with_four_axis_blobs(tmp_path):
    (path := tmp_path / "old.prototxt").write_text(INPUT + OLD)
    net = Caffemodel()
    for name, shapes in {"conv": [(3, 4, 3, 3), (1, 1, 1, 3)], "fc": [(1, 1, 5, 168), (1, 1, 1, 5)]}.items():
        layer = net.layers.add(name=name)
        for n, c, h, w in shapes:
            data = RNG.standard_normal(n * c * h * w, np.float32).tobytes()
            layer.blobs.add(num=n, channels=c, height=h, width=w, data=[data])
    path.with_suffix(".caffemodel").write_bytes(net.SerializeToString())
    inputs = {"data": RNG.standard_normal((2, 4, 9, 10), np.float32)}
    np.testing.assert_allclose(
        graphrt.compile(graphrt.load(path)).run(inputs)["fc"], run_opencv(path, inputs), 1e-4, 1e-3
    )


def test_crop_follows_the_second_bottoms_size(tmp_path):
    (path := tmp_path / "net.prototxt").write_text(
        INPUT + 'layer { name: "p" type: "Pooling" bottom: "data" top: "p" pooling_param { kernel_size: 2 stride: 2 } }'
        'layer { name: "c" type: "Crop" bottom: "data" bottom: "p" top: "c" crop_param { offset: 1 offset: 2 } }'
    )
    x = RNG.standard_normal((1, 4, 12, 8), np.float32)
    np.testing.assert_array_equal(
        graphrt.compile(graphrt.load(path), fallback=False).run({"data": x})["c"], x[..., 1:7, 2:6]
    )


TOPOLOGIES = {
    "mobilenet_ssd": ["mbox_loc", "mbox_conf_flatten", "mbox_priorbox", "detection_out"],
    "res10_face_ssd": ["mbox_loc", "mbox_conf_flatten", "mbox_priorbox", "detection_out"],
    "ssd300_vgg16": ["mbox_loc", "mbox_conf_flatten", "mbox_priorbox", "detection_out"],
    "faster_rcnn_zf": ["rois", "bbox_pred", "cls_prob"],
    "faster_rcnn_vgg16": ["rois", "bbox_pred", "cls_prob"],
    "person_rfcn": ["rpn_cls_prob_reshape", "rpn_bbox_pred", "detector/bbox/bbox", "detection_out"],
}


@needs_shared
@pytest.mark.parametrize("name", TOPOLOGIES)
def test_a_published_topology_equals_opencv(name, tmp_path, monkeypatch):
    text = (SHARED / f"models/topologies/{name}.prototxt").read_text()
    text = text.replace("confidence_threshold: 0.25", "confidence_threshold: 0.01")  # Random scores are low.
    if not IS_FULL:  # Faster R-CNN's fc6 and fc7 hold up to 480 MB.
        text = text.replace("num_output: 4096", "num_output: 256")
    (path := tmp_path / "net.prototxt").write_text(text)
    random_caffemodel(path, monkeypatch)
    graph = graphrt.load(path, outputs=TOPOLOGIES[name])
    inputs = {"data": RNG.standard_normal((1, 3, 300, 300) if "ssd" in name else (1, 3, 192, 256), np.float32)}
    if "im_info" in graph.inputs:
        inputs["im_info"] = np.float32([[192, 256, 1, 1, 1, 1]])[:, : graph.inputs["im_info"].shape[1]]
    outputs = graphrt.compile(graph, fallback=False).run(inputs)
    assert all(len(array) and np.isfinite(array).all() for array in outputs.values())

    # OpenCV has a Proposal layer in place of the Python one, and neither PSROIPooling nor what follows it.
    text = re.sub(r"python_param \{[^}]*\}", PROPOSAL, text.replace("'Python'", "'Proposal'"))
    if name == "person_rfcn":
        text = text[: text.rindex("layer {", 0, text.index('"PSROIPooling"'))]
        del outputs["detection_out"]
    path.write_text(text)
    theirs = run_opencv(path, inputs, [{"rois": "proposal"}.get(tensor, tensor) for tensor in outputs])
    for (tensor, array), expected in zip(outputs.items(), theirs, strict=True):
        expected = expected.reshape(-1, array.shape[-1])
        if tensor == "detection_out":  # Random scores crowd, and which of those at the cut-off stay is chance.
            expected = expected[expected[:, 2] > 0]
            np.testing.assert_allclose(np.sort(array[:, 2]), np.sort(expected[:, 2]), atol=1e-4)
            certain = array[array[:, 2] > array[:, 2].min() + 1e-5]
            assert len(certain) > len(array) / 2
            np.testing.assert_array_less(np.abs(certain[:, None] - expected).max(axis=2).min(axis=1), 1e-3)
        else:
            rows = array.reshape(-1, array.shape[-1])
            np.testing.assert_allclose(rows, expected[: len(rows)], 2e-3, 2e-3, err_msg=tensor)


def run_text(folder, text, weights=None, **feeds):
    (path := folder / "net.prototxt").write_text(text)
    if weights:
        write_caffemodel(path.with_suffix(".caffemodel"), weights)
    return {name: y.tolist() for name, y in graphrt.compile(graphrt.load(path), "numpy").run(feeds).items()}


ONE_VALUE = 'input: "x" input_shape { dim: 1 dim: 1 }\n'


def scale_layer(name, *shared):
    params = "".join(f'param {{ name: "{blob}" }} ' for blob in shared)
    return (
        f'layer {{ name: "{name}" type: "Scale" bottom: "x" top: "{name}" {params}scale_param {{ bias_term: true }} }}'
    )


@pytest.mark.parametrize(
    ("shared", "weights", "expected"),
    [
        (["w", "b"], {"first": [[2], [10]]}, [12, 12]),
        (["w", "b"], {"second": [[3], [20]]}, [23, 23]),
        (["w"], {"first": [[2], [10]], "second": [[3], [20]]}, [13, 23]),
        (["w"], {"second": [[3], [20]], "first": [[2], [10]]}, [12, 22]),
        (["", "b"], {"first": [[2], [10]], "second": [[3], [20]]}, [22, 23]),
    ],
)
def test_each_blob_is_shared_by_its_name_and_the_files_last_copy_stays(shared, weights, expected, tmp_path):
    text = ONE_VALUE + scale_layer("first", *shared) + scale_layer("second", *shared)
    assert np.ravel(list(run_text(tmp_path, text, weights, x=[[1]]).values())).tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (scale_layer("first", "w") + scale_layer("second", "w"), r"node 'second'.* has 1 blob\(s\) for this layer"),
        (scale_layer("first") + scale_layer("first").replace('top: "first"', 'top: "y"'), "has the same name"),
        ('input_dim: 1 layer { type: "ReLU" bottom: "x" top: "y" }', "'input_shape' or 'input_dim', not both"),
        ('layer { type: "Input" top: "x" input_param { shape { dim: 1 } } }', "'x' is already another layer's"),
        ('layer { type: "ReLU" bottom: "x" top: "" }', "a top's name is empty"),
    ],
)
def test_an_ambiguous_network_is_refused(text, message, tmp_path):
    with pytest.raises(graphrt.Error, match=message):
        run_text(tmp_path, ONE_VALUE + text, {"first": [[2], [10]]}, x=[[1]])


def test_layers_in_a_list_are_all_read_and_silence_hides_a_blob(tmp_path):
    text = """layer [
        { name: "a" type: "AbsVal" bottom: "x" top: "a" },
        { name: "b" type: "ReLU" bottom: "x" top: "b" },
        < name: "c" type: "Silence" bottom: "b" >,
        { name: "d" type: "Power" bottom: "x" top: "d" power_param: { scale: 2 } }
    ]"""
    assert run_text(tmp_path, ONE_VALUE + text, x=[[-3]]) == {"a": [[3]], "d": [[-6]]}


def test_an_input_layers_one_shape_serves_all_its_tops(tmp_path):
    text = """layer { type: "Input" top: "a" top: "b" input_param { shape { dim: 2 } } }
        layer { type: "Eltwise" bottom: "a" bottom: "b" top: "sum" }"""
    assert run_text(tmp_path, text, a=[1, 2], b=[10, 20]) == {"sum": [11, 22]}

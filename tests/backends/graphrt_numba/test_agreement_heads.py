"""Picture preparation and head decoders on Numba give the NumPy backend's bits."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphrt
from graphrt import ops
from support import graph_of, run_op
from support.heads import heads
from support.strategies import assert_backends_agree, generators, sizes


@given(
    st.builds(
        ops.PreparePicture,
        size=st.tuples(sizes, sizes),
        resize=st.sampled_from(["stretch", "letterbox", "letterbox_top_left", "shorter_side"]),
        interpolation=st.sampled_from(["nearest", "linear", "cubic", "area", "lanczos", "pillow_cubic"]),
        pad_value=st.sampled_from([0, 114]),
        channels=st.sampled_from(["RGB", "BGR", "grey"]),
        layout=st.sampled_from(["NCHW", "NHWC"]),
        dtype=st.sampled_from(["float32", "uint8"]),
    ),
    *(generators, st.integers(0, 2), sizes, sizes),
)
def test_prepare_picture(op, rng, images, height, width):
    if op.dtype == "float32":
        op = op.replace(mean=rng.uniform(0, 200, 1 if op.channels == "grey" else 3), scale=[0.017])
    assert_backends_agree(op, rng.integers(0, 256, (images, height, width, 3), np.uint8))


@settings(max_examples=2 * settings.default.max_examples)
@given(heads())
def test_decoders(head):
    assert_backends_agree(head[0], *head[1])


@given(heads(), st.sampled_from(["hard", "weighted", "soft_linear"]), st.sampled_from([1, 30]))
def test_a_decoder_and_its_nms_are_one_step(head, method, most):
    decoder, feeds = graph_of(head[0], *head[1])
    found = ops.MulticlassNMS(method=method, keep_top_k=most, nms_top_k=40)(*decoder.outputs.values())
    graph = graphrt.Graph(found._asdict())
    model = graphrt.compile(graph, fallback=False, debug_memory=True)
    assert len(model.plan().steps) == 1
    np.testing.assert_equal(model.run(feeds), graphrt.compile(graph, "numpy").run(feeds))


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_a_few_objects_in_a_map_of_several_scans(layout, dtype):
    rng, classes = np.random.default_rng(0), np.full((1, 19, 131, 129), -100, dtype)
    cells = [0, 31, 32, 8191, 8192, 8193, 16383, 16384, 131 * 129 - 1]
    classes.reshape(19, -1)[rng.permutation(19)[: len(cells)], cells] = 20
    maps = [rng.integers(1, 9, (1, 4, 131, 129)).astype(dtype), classes]
    quantisation = {"scales": [1, 1], "zero_points": [0, 0]} if dtype == "int8" else {}
    op = ops.DistanceDecode(
        scores="logits", strides=[8], bins=1, contents=["box", "classes"], layout=layout, **quantisation
    )
    maps = [np.moveaxis(x, 1, 3) for x in maps] if layout == "NHWC" else maps
    assert run_op("numba", op, *maps)[2].tolist() == [len(cells)]
    assert_backends_agree(op, *maps)

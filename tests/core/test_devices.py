"""Memory spaces, on a device that is a byte array."""

import dataclasses
import gc
import weakref
import zlib
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphrt
from graphrt import Constant, Graph, Input, Op, ops
from graphrt.backend import Backend, DeviceFunction, Factory, from_numpy
from graphrt.measure import profile_steps
from graphrt.views.graph_diagram import dot_source
from graphrt.views.memory_diagram import memory_svg
from graphrt_example import pretend
from support import needs_shared, published
from support.byte_device import LoggingMemory, byte_device

X = np.float32([[1, -2, 3], [-4, 5, -6]])


def only(*kinds, name="bytes", memory=None):
    return byte_device(name, takes=lambda node: isinstance(node.op, kinds), memory=memory)


def steps_of(model):
    return ", ".join(f"{step.op} {step.backend}" for step in model.plan().steps)


def test_a_tensor_crosses_once_however_many_read_it():
    x = Input("x", [2, 3])
    on_device = ops.Add()(ops.Neg()(x), ops.Neg()(x))
    device = only(ops.Neg, ops.Add)
    model = graphrt.compile(Graph({"a": ops.Relu()(on_device), "b": ops.Abs()(on_device), "c": on_device}), device)
    assert steps_of(model) == "Upload bytes, Neg bytes, Neg bytes, Add bytes, Download bytes, Relu numpy, Abs numpy"
    np.testing.assert_equal(model.run({"x": X}), {"a": (-2 * X).clip(0), "b": abs(2 * X), "c": -2 * X})
    assert device.memory.log == [("up", (2, 3)), ("down", (2, 3))]


def test_a_view_costs_no_transfer_on_either_side():
    x = Input("x", [2, 3])
    negated = ops.Neg()(ops.Reshape()(x, [3, 2]))
    outputs = {"flat": ops.Reshape()(negated, [6]), "negated": negated, "abs": ops.Abs()(x), "x": ops.Flatten()(x)}
    for device in (byte_device(), only(ops.Neg, ops.Abs)):
        model = graphrt.compile(Graph(outputs), device)
        assert steps_of(model) == "Upload bytes, Neg bytes, Abs bytes, Download bytes, Download bytes"
        expected = {"flat": -X.ravel(), "negated": -X.reshape(3, 2), "abs": abs(X), "x": X}
        np.testing.assert_equal(model.run({"x": X}), expected)


def test_a_long_chain_of_views():
    y = x = Input("x", [2, 3])
    for _ in range(1500):
        y = ops.Flatten()(y)
    model = graphrt.compile(Graph({"y": ops.Neg()(y)}, inputs=[x]), byte_device())
    np.testing.assert_equal(model.run({"x": X})["y"], -X)


def test_two_devices_meet_on_the_host_unless_they_share_their_memory():
    graph = Graph({"y": ops.Abs()(ops.Neg()(Input("x", [2, 3])))})
    apart = graphrt.compile(graph, [only(ops.Neg, name="a"), only(ops.Abs, name="b")])
    assert steps_of(apart) == "Upload a, Neg a, Download a, Upload b, Abs b, Download b"
    assert list(apart.plan().spaces) == ["a", "b"]
    memory = LoggingMemory()
    together = graphrt.compile(graph, [only(ops.Neg, name="a", memory=memory), only(ops.Abs, name="b", memory=memory)])
    assert steps_of(together) == "Upload a, Neg a, Abs b, Download b"
    for model in (apart, together):
        np.testing.assert_equal(model.run({"x": X})["y"], abs(X))


def test_the_device_has_an_arena_of_its_own_with_its_alignment():
    y = Input("x", [100])
    for _ in range(5):
        y = ops.Mul()(y, 2)
    graph = Graph({"y": y})
    # 400 bytes take 512. The upload's are multiplied in place, and the download goes straight to the caller.
    plan = graphrt.compile(graph, pretend.backend).plan()
    assert plan.spaces == {"pretend": (512, 512, 6 * 512)}
    assert plan.memory == (0, 0, 0)
    assert graphrt.compile(graph, pretend.backend, reuse_memory=False).plan().spaces["pretend"].arena_bytes == 6 * 512
    assert graphrt.compile(graph, "numpy").plan().spaces == {}


def test_constants_are_folded_on_the_host_and_uploaded_once_for_all_plans_and_threads():
    device = byte_device()
    y = ops.Add()(Input("x", ["N", 3]), ops.Neg()(Constant([1.0, 2.0, 3.0])))
    model = graphrt.compile(Graph({"y": y}), device, fallback=False)
    assert [entry.backend for entry in model.assignments({"x": [2, 3]})] == [None, "bytes"]
    model.run({"x": X})
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda rows: model.run({"x": np.zeros((rows, 3))})["y"], [1, 2, 4, 5] * 10))
    assert all((result == [-1, -2, -3]).all() for result in results)
    assert device.memory.log.count(("up", (3,))) == 1


def test_a_dropped_model_frees_its_memory_on_the_device():
    class Handle(bytearray):
        pass

    class Watched(LoggingMemory):
        def allocate(self, size):
            handle = Handle(size)
            self.log.append(("allocated", weakref.ref(handle)))
            return handle

    memory = Watched()
    graphrt.compile(Graph({"y": ops.Add()(Input("x", [2, 3]), X)}), byte_device(memory=memory)).run({"x": X})
    gc.collect()
    assert [handle() for what, handle in memory.log if what == "allocated"] == [None, None]


def test_an_input_of_which_only_the_shape_is_read_is_not_uploaded():
    device = byte_device()
    model = graphrt.compile(Graph({"y": ops.Shape()(Input("x", [2, 3]))}), device, optimize=False)
    assert model.run({"x": X})["y"].tolist() == [2, 3]
    assert device.memory.log == [("down", (2,))]


def test_a_value_that_decides_a_shape_is_read_on_the_host():
    shape = ops.Abs()(Input("shape", [2], "int64"))
    y = ops.Relu()(ops.Reshape()(ops.Neg()(Input("x", [2, 3])), shape))
    for optimize in (True, False):
        model = graphrt.compile(Graph({"y": y}), byte_device(), optimize=optimize)
        for sizes in ([3, 2], [6, 1], [3, 2]):
            np.testing.assert_equal(model.run({"x": X, "shape": np.negative(sizes)})["y"], (-X).clip(0).reshape(sizes))


@pytest.mark.parametrize("debug_memory", [False, True])
def test_only_the_rows_that_were_found_are_downloaded(debug_memory):
    device = byte_device()
    positions = ops.Transpose()(ops.NonZero()(Input("x", [1000])))
    model = graphrt.compile(Graph({"y": ops.Flatten()(positions)}), device, debug_memory=debug_memory)
    for found in ([3, 10], [], [7]):
        x = np.zeros(1000, np.float32)
        x[found] = 1
        assert model.run({"x": x})["y"].ravel().tolist() == found
    if not debug_memory:
        assert [shape for way, shape in device.memory.log if way == "down"] == [(2, 1), (1, 1)]


def test_a_devices_own_op_runs_there_even_on_constants():
    class Twice(Op, private=True):
        def infer(self, a, b):
            return ops.Add().infer(a, b)

    backend = dataclasses.replace(pretend.backend, functions={Twice: pretend.factory})
    model = graphrt.compile(Graph({"y": Twice()(Constant(X), Constant(2.0))}), backend)
    assert steps_of(model) == "Twice pretend, Download pretend"
    np.testing.assert_equal(model.run({})["y"], 2 * X)


_STEPS = {
    "negate": lambda a, b: ops.Neg()(a),
    "add": lambda a, b: ops.Add()(a, ops.ReduceSum(keepdims=False)(b)),
    "view": lambda a, b: ops.Squeeze()(ops.Unsqueeze()(a, [0]), [0]),
    "join": lambda a, b: ops.Concat(axis=0)(a, b),
    "select": lambda a, b: ops.Gather()(a, ops.Reshape()(ops.NonZero()(ops.Relu()(a)), [-1])),
    "as the other": lambda a, b: ops.Expand()(ops.ReduceSum()(a), ops.Shape()(b)),
}
_choices = st.tuples(st.sampled_from(list(_STEPS)), st.integers(0, 99), st.integers(0, 99))


@given(st.lists(_choices, min_size=1, max_size=8), st.integers(0, 999), st.booleans(), st.booleans())
def test_any_division_among_two_devices_and_the_host_gives_the_same(choices, seed, optimize, debug_memory):
    tensors = [Input("x", [6]), Constant([1.0, -1.0])]
    for step, first, second in choices:
        tensors.append(_STEPS[step](tensors[first % len(tensors)], tensors[second % len(tensors)]))
    graph = Graph({f"y{at}": tensor for at, tensor in enumerate(tensors[-3:])}, inputs=tensors[:1])
    model = graphrt.compile(graph, scattered(seed), optimize=optimize, debug_memory=debug_memory)
    reference = graphrt.compile(graph, "numpy", optimize=False)
    for x in (X.ravel(), -abs(X).ravel(), abs(X).ravel()):
        np.testing.assert_equal(model.run({"x": x}), reference.run({"x": x}))


def scattered(seed):
    """Two devices that each take a third of the nodes."""

    def taking(third):
        return lambda node: zlib.crc32(f"{seed} {node.name}".encode()) % 3 == third

    return [byte_device("a", takes=taking(0)), byte_device("b", takes=taking(1))]


@needs_shared
def test_a_detector_scattered_over_two_devices_and_numba():
    path, _, feeds, reference = published("yuface_ssd_v1")
    (found,) = graphrt.compile(graphrt.load(path), [*scattered(0), "numba"]).run(feeds).values()
    padded = reference["output/detection_out"].reshape(-1, 7)
    np.testing.assert_allclose(found, padded[padded[:, 2] > 0], atol=1e-3)


def faulty_model(fault, op=None, **options):
    op = op or ops.Relu()

    class Faulty(DeviceFunction):
        def bind(self, inputs, outputs, scratch, queue):
            return lambda: fault(outputs[0])

    backend = Backend("faulty", {type(op): Factory(lambda node, context: Faulty())}, memory=pretend.ByteArrays())
    return graphrt.compile(Graph({"y": op.named("culprit")(Input("x", [16]))}), backend, **options)


def test_the_debug_mode_watches_the_devices_arena():
    def overrun(y):
        pretend.on_device(y.first_rows(17)).fill(0)

    with pytest.raises(graphrt.BackendError, match=r"'culprit'.*wrote outside"):
        faulty_model(overrun, debug_memory=True).run({"x": np.ones(16)})
    model = faulty_model(lambda y: pretend.on_device(y.first_rows(15)).fill(1), debug_memory=True)
    assert np.isnan(model.run({"x": np.ones(16)})["y"]).tolist() == [False] * 15 + [True]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda y: None, "must return its 1 output"),
        (lambda y: [dataclasses.replace(y, shape=(1, 17))], r"returned int64\[1, 17\]"),
        (lambda y: [dataclasses.replace(y, shape=(1, -1))], r"returned int64\[1, -1\]"),
        (lambda y: [dataclasses.replace(y, shape=(2, 3))], r"returned int64\[2, 3\]"),
        (lambda y: 1 / 0, "failed with ZeroDivisionError"),
    ],
)
def test_a_wrong_count_is_an_error_that_names_the_node(fault, message):
    with pytest.raises(graphrt.BackendError, match=f"'culprit'.*{message}"):
        faulty_model(fault, ops.NonZero()).run({"x": np.ones(16)})


def test_a_device_that_cannot_allocate_gives_an_error():
    class Full(pretend.ByteArrays):
        def allocate(self, size):
            raise MemoryError("no room")

    model = graphrt.compile(Graph({"y": ops.Neg()(Input("x", [2, 3]))}), byte_device(memory=Full()))
    with pytest.raises(graphrt.BackendError, match="'bytes' failed with MemoryError: no room"):
        model.run({"x": X})


def test_memory_and_the_kind_of_function_must_go_together():
    graph = Graph({"y": ops.Add()(Input("x", [2]), 1)})
    on_host = {ops.Add: from_numpy(lambda op, a, b: a + b)}
    for functions, memory in ((on_host, pretend.ByteArrays()), (pretend.backend.functions, None)):
        with pytest.raises(graphrt.BackendError, match="with `memory` makes a DeviceFunction"):
            graphrt.compile(graph, Backend("mixed", functions, memory=memory))
    with pytest.raises(graphrt.BackendError, match="expected a MemorySpace"):
        Backend("mixed", {}, memory=pretend.ByteArrays)


def test_the_drawings_and_the_profile_have_the_transfers_and_the_arena():
    model = graphrt.compile(Graph({"y": ops.Relu()(ops.Neg()(Input("x", [2, 3])))}), only(ops.Neg, name="<dev>"))
    assert "Upload on <dev>" in dot_source(model.plan())
    text = "".join(ElementTree.fromstring(memory_svg(model.plan())).itertext())
    assert "on the host: 64 bytes" in text
    assert "on <dev>: 512 bytes" in text
    assert [step.op for step in profile_steps(model, {"x": X}, runs=1)] == ["Upload", "Neg", "Download", "Relu"]

"""Indexing a tensor gives what NumPy gives for an array, or a clear error."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import graphrt
from graphrt import Constant, Graph, GraphError, Input, ops
from support import BACKENDS
from support.expressions import assert_as_numpy, runners

BOUNDS = st.none() | st.integers(-6, 6) | st.sampled_from([-(10**30), 2**31 - 1, 10**30])
STEPS = st.sampled_from([None, 1, 2, 3, -1, -2, -3, 10**30, -(10**30)])


def counting(*shape):
    return np.arange(math.prod(shape), dtype=np.float32).reshape(shape)


@st.composite
def keys(draw, shape):
    """Any mix of items that NumPy takes. All positions broadcast against `count`, which is what each mask selects."""
    count = draw(st.integers(0, 3))
    items = []
    axis = 0
    while axis < len(shape):
        size = shape[axis]
        kind = draw(st.sampled_from(["slice", "int", "positions", "mask"]))
        covered = shape[axis : axis + draw(st.integers(1, 2))]
        if kind == "int" and size:
            items.append(draw(st.integers(-size, size - 1)))
        elif kind == "positions" and size:
            its_shape = draw(st.sampled_from([(), (1,), (count,), (2, 1), (2, count)]))
            dtype = draw(st.sampled_from(["int8", "int32", "int64"]))
            items.append(draw(arrays.arrays(dtype, its_shape, elements=st.integers(-size, size - 1))))
        elif kind == "mask" and math.prod(covered) >= count:
            order = draw(st.permutations(range(math.prod(covered))))
            items.append(np.reshape(order, covered) < count)
            axis += len(covered) - 1
        else:
            items.append(slice(draw(BOUNDS), draw(BOUNDS), draw(STEPS)))
        axis += 1
    first = draw(st.integers(0, len(items)))
    if draw(st.booleans()):
        items[first : first + draw(st.integers(0, 2))] = [...]
    elif draw(st.booleans()):
        del items[first:]
    for _ in range(draw(st.integers(0, 2))):
        items.insert(draw(st.integers(0, len(items))), None)
    return items


@pytest.mark.parametrize("open_sizes", [False, True])
@pytest.mark.parametrize("as_tensors", [False, True])
@given(data=st.data())
def test_any_index(open_sizes, as_tensors, data):
    shape = data.draw(arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4))
    key = data.draw(keys(shape))
    fed = [at for at, item in enumerate(key) if as_tensors and isinstance(item, np.ndarray)]

    def expressions(x, *indices):
        return [x[tuple((dict(enumerate(key)) | dict(zip(fed, indices))).values())]]

    assert_as_numpy(expressions, counting(*shape), *(key[at] for at in fed), open_sizes=open_sizes)


@pytest.mark.parametrize("step", [1, 2, -1, -2])
def test_slices_between_tensors(step):
    x, start, stop = Input("x", ["N"]), Input("start", [], "int32"), Input("stop", [], "int64")
    model = graphrt.compile(Graph({"y": x[start:stop:step]}), "numpy")
    for size, first, last in np.ndindex(4, 9, 9):
        output = model.run({"x": counting(size), "start": first - 4, "stop": last - 4})["y"]
        assert output.tolist() == list(range(size))[first - 4 : last - 4 : step]


@pytest.mark.parametrize("open_sizes", [False, True])
@pytest.mark.parametrize("way", [*BACKENDS, "saved", "onnx"])
def test_everyday_indices_in_every_way_to_run_them(way, open_sizes, tmp_path):
    def expressions(x, scores, order):
        kept = x[scores > 0.5]  # Its length depends on the data.
        return [
            *(x[0], x[-1, 1], x[:], x[()], x[..., :2], x[None, ::-1, -2::-2], x[-9::-1], x[:, [2, 0]], x[[]]),
            *(x[order], x[order, :, order], x[0, :, [1, 2]], x[x > 7], x[: order[0]], x[[True, False, True, True]]),
            *(kept, kept[-1], kept[-3::-1], kept[1:, 0] * 2, kept[kept[:, 0, 0] > 0], x[scores > 1][::-1]),
        ]

    given = counting(4, 3, 4), np.float32([0.9, 0.1, 0.5, 0.7]), np.uint8([3, 0])
    assert_as_numpy(expressions, *given, run=runners(tmp_path)[way], open_sizes=open_sizes)


X = Input("x", ["N", 4])


def test_known_sizes_and_names_are_kept():
    assert str(X[:, None, 1:3]) == "float32[N, 1, 2]"
    assert str(X[..., Constant([True, False, True, True])]) == "float32[N, 3]"
    assert str(X[[[0], [1]], range(3)]) == "float32[2, 3]"
    assert (X[:].named("y").name, X.name) == ("y", "x")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: X[:, 4], "index 4 is out of range for axis 1, of size 4"),
        (lambda: X[None, ..., [0, -5]], "index -5 is out of range for axis 1"),
        (lambda: X[2**63], "do not fit int64"),
        (lambda: X[2**64], "a 64-bit integer"),
        (lambda: X[0, 0, 0], "too many indices"),
        (lambda: X[0, X > 0], "too many indices"),
        (lambda: X[..., 0, ...], "only one"),
        (lambda: X[1.0], "got 1.0"),
        (lambda: X["boxes"], "got 'boxes'"),
        (lambda: X[X], r"got float32\[N, 4\]"),
        (lambda: X[[X, X]], "expected an index"),
        (lambda: X[[0, 1], [0, 1, 2]], r"\[2\] and \[3\] do not broadcast"),
        (lambda: X[:, [True, False]], r"the mask is \[2\]"),
        (lambda: X[X[:, 0] == 1], r"ops\.Equal"),
        (lambda: X[X[0, 0] > 0], "at least one axis"),
        (lambda: X[::0], "other than 0"),
        (lambda: X[:: ops.Shape()(X)[0]], "step is a constant"),
        (lambda: X[:1.5], "got 1.5"),
        (lambda: X[: ops.Shape()(X)], r"no axes; got int64\[2\]"),
        (lambda: X[: X.shape[0] // 2], r"ops\.Shape"),
    ],
)
def test_a_mistake_is_named_with_its_line(mistake, message):
    with pytest.raises(GraphError, match=message) as caught:
        mistake()
    assert caught.value.place == f"{__file__}:{mistake.__code__.co_firstlineno}"


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: X[3], "index 3 is out of range"),
        (lambda: X[X[:, 0] < 0][0], "index 0 is out of range"),
        (lambda: X[[0, -4], [0, 1]], "index -4 is out of range"),
        (lambda: X[[True, False]], "mask_must_be_as_long"),
        (lambda: X[X[1:] > 0], "mask_must_be_as_long"),
        (lambda: X[X[X[:, 0] > 0][:, 0] > 0], "mask_must_be_as_long"),
    ],
)
def test_what_depends_on_an_open_size_is_checked_in_the_run(backend, mistake, message):
    model = graphrt.compile(Graph({"y": mistake()}), backend)
    with pytest.raises(graphrt.Error, match=message) as caught:
        model.run({"x": counting(3, 4)})
    assert f"{__file__}:{mistake.__code__.co_firstlineno}:" in str(caught.value)

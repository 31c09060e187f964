"""Runs one Python expression on arrays and on tensors, and compares the results."""

import numpy as np

import graphrt


def on_numpy(graph, feeds):
    return list(graphrt.compile(graph, "numpy").run(feeds).values())


def runners(folder):
    """The ways to get a graph's outputs, by name."""

    def on_numba(graph, feeds):
        return list(graphrt.compile(graph, "numba").run(feeds).values())

    def saved(graph, feeds):
        graph.save(folder / "graph.yaml")
        loaded = graphrt.load(folder / "graph.yaml")
        assert loaded == graph
        return on_numpy(loaded, feeds)

    def as_onnx(graph, feeds):
        import onnxruntime

        return onnxruntime.InferenceSession(graph.to_onnx()).run(None, feeds)

    return {"numpy": on_numpy, "numba": on_numba, "saved": saved, "onnx": as_onnx}


def assert_as_numpy(expressions, *arrays, run=on_numpy, open_sizes=False):
    """`expressions` takes the arrays, or an input for each, and returns a list."""
    feeds = {f"x{at}": array for at, array in enumerate(arrays)}
    inputs = []
    for name, array in feeds.items():
        shape = [f"{name}_{axis}" for axis in range(array.ndim)] if open_sizes else array.shape
        inputs.append(graphrt.Input(name, shape, array.dtype))
    tensors = expressions(*inputs)
    outputs = run(graphrt.Graph({f"y{at}": y for at, y in enumerate(tensors)}, inputs=inputs), feeds)
    with np.errstate(all="ignore"):
        wanted = expressions(*arrays)
    for at, (tensor, output, expected) in enumerate(zip(tensors, outputs, wanted, strict=True)):
        np.testing.assert_array_equal(output, np.asarray(expected), f"expression {at}", strict=True)
        assert graphrt.tensor.fits(output.shape, tensor.shape)

"""Finds the first tensor at which a run departs from another backend's, or from another framework's dump."""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from graphrt.graph import Graph
from graphrt.model import Model
from graphrt.tensor import Array

Reference: TypeAlias = Mapping[str, Array]


class Difference(NamedTuple):
    tensor: str
    layer: str
    op: str
    error: float
    """The largest difference, over the expected value's size plus the mean size; infinite where that is undefined."""
    detail: str


def computed_tensors(graph: Graph) -> list[str]:
    """In the order in which they are made."""
    order = {tensor: at for at, tensor in enumerate(t for node in graph.nodes for t in node.outputs)}
    names = {tensor: name for name, tensor in graph.tensors.items() if tensor in order}
    return [names[tensor] for tensor in order]


def match_names(graph: Graph, dump: Reference) -> tuple[dict[str, Array], list[str]]:
    """The dump under the graph's names, and the keys that name nothing. A key may have a prefix that ends in `/`."""
    matched, strangers = {}, []
    for key, array in dump.items():
        parts = key.split("/")
        name = next((name for at in range(len(parts)) if (name := "/".join(parts[at:])) in graph.tensors), None)
        if name is None or (name != key and (name in dump or name in matched)):
            strangers.append(key)
        else:
            matched[name] = array
    return matched, strangers


def _alike(array: Array, expected: Array) -> list[tuple[Array, str]]:
    """The ways to read `expected` in the array's shape."""
    ways = []
    if expected.squeeze().shape == array.squeeze().shape or (expected.ndim == 1 and expected.size == array.size):
        ways.append((expected.reshape(array.shape), ""))
    for order, layout in (((0, 3, 1, 2), "NHWC"), ((0, 2, 3, 1), "NCHW")):
        if expected.ndim == 4 and expected.transpose(order).shape == array.shape:
            ways.append((expected.transpose(order), f" (read as {layout})"))
    return ways


def _measure(array: Array, expected: Array) -> tuple[float, str]:
    if not array.size:
        return 0.0, ""
    got, wanted = array.astype(np.float64), expected.astype(np.float64)
    sizes = np.where(np.isfinite(wanted), np.abs(wanted), 0)
    # A table's columns, such as scores and pixels, each have a size of their own.
    scale = sizes + sizes.mean(axis=0 if got.ndim == 2 and got.shape[1] < 32 else None) + 1e-6
    with np.errstate(all="ignore"):
        errors = np.nan_to_num(
            np.abs(got - wanted) / (scale if array.dtype.kind == "f" else 0), nan=math.inf, posinf=math.inf
        )
    errors = np.where((got == wanted) | (np.isnan(got) & np.isnan(wanted)), 0, errors)
    at = np.unravel_index(errors.argmax(), errors.shape)
    return float(errors[at]), f"at {list(map(int, at))} it is {got[at]:.7g}, expected {wanted[at]:.7g}"


def _difference(graph: Graph, name: str, array: Array, expected: Array) -> Difference:
    results = [(*_measure(array, way), note) for way, note in _alike(array, expected)]
    error, detail, note = min(
        results, default=(math.inf, f"its shape is {list(array.shape)}, expected {list(expected.shape)}", "")
    )
    if expected.dtype.itemsize == 1 and array.dtype.kind == "f":
        note += f"; the reference is {expected.dtype}, and must be dequantised first"
    node = graph.tensor(name).node
    return Difference(
        name, graph.node_names[node] if node else name, node.op.op_name if node else "input", error, detail + note
    )


def compare(model: Model, inputs: Reference, reference: Reference, tolerance: float) -> list[Difference]:
    """For each of the reference's tensors, in the graph's order."""
    graph = model.graph
    rank = {graph.tensor(name): at for at, name in enumerate(computed_tensors(graph))}
    names = sorted(reference, key=lambda name: rank.get(graph.tensor(name), -1))

    def measured(wanted: Sequence[str]) -> list[Difference]:
        return [_difference(graph, name, array, reference[name]) for name, array in model.run(inputs, wanted).items()]

    differences = measured(names)
    if all(difference.error <= tolerance for difference in differences):
        return _with_fusion(
            differences, [name for name in names if name in graph.outputs] or names[-1:], measured, tolerance
        )
    return differences


def _with_fusion(
    differences: list[Difference],
    ends: Sequence[str],
    measured: Callable[[Sequence[str]], list[Difference]],
    tolerance: float,
) -> list[Difference]:
    """Asking for every tensor keeps layers from being fused, which would hide a fault in a pass."""
    names = [difference.tensor for difference in differences]
    fused = [difference for difference in measured(ends) if difference.error > tolerance]
    if not fused:
        return differences
    stop = names.index(fused[0].tensor)
    first = bisect_left(names, True, hi=stop, key=lambda name: measured([name])[0].error > tolerance)
    found = fused[0] if first == stop else measured([names[first]])[0]
    return [*differences[:first], found._replace(detail=f"{found.detail}; only when the layers before it are fused")]

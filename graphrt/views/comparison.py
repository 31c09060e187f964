"""Finds the first tensor at which a run departs from another backend's, or from another framework's dump."""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from graphrt import ops
from graphrt.graph import Graph
from graphrt.model import Model
from graphrt.tensor import Array

Reference: TypeAlias = Mapping[str, Array]

_WIDEST_TABLE = 31
"""A matrix of up to so many columns is taken for a table, such as of boxes and scores."""
_SHARE_NEAR_HALFWAY = 1e-3
"""Of a tensor's values, the most whose level the last bits of a float can change."""


class Difference(NamedTuple):
    tensor: str
    layer: str
    op: str
    error: float
    """The largest difference, over the expected value's size plus the mean size; infinite where that is undefined."""
    detail: str


def computed_tensors(graph: Graph) -> list[str]:
    """In the order in which they are made."""
    names = {tensor: name for name, tensor in graph.tensors.items()}
    return [names[tensor] for node in graph.nodes for tensor in node.outputs]


def match_names(graph: Graph, dump: Reference) -> tuple[dict[str, Array], list[str]]:
    """The dump under the graph's names, and the keys that name nothing. A key may have a prefix that ends in `/`."""
    matched = {}
    unmatched = []
    for key, array in dump.items():
        name = _name_in(graph, key)
        is_taken = name != key and (name in dump or name in matched)  # By the key without a prefix, or an earlier one.
        if name is None or is_taken:
            unmatched.append(key)
        else:
            matched[name] = array
    return matched, unmatched


def _name_in(graph: Graph, key: str) -> str | None:
    """For `a/b/c`, the first of `a/b/c`, `b/c` and `c` that names a tensor."""
    parts = key.split("/")
    for first in range(len(parts)):
        name = "/".join(parts[first:])
        if name in graph.tensors:
            return name
    return None


def compare(model: Model, inputs: Reference, reference: Reference, tolerance: float) -> list[Difference]:
    """For each of the reference's tensors, in the graph's order."""
    graph = model.graph
    positions = {graph.tensor(name): position for position, name in enumerate(computed_tensors(graph))}
    names = sorted(reference, key=lambda name: positions.get(graph.tensor(name), -1))  # Inputs come first.

    def run_and_measure(wanted: Sequence[str]) -> list[Difference]:
        return [_difference(graph, name, array, reference[name]) for name, array in model.run(inputs, wanted).items()]

    differences = run_and_measure(names)
    if any(difference.error > tolerance for difference in differences):
        return differences
    # Asking for every tensor keeps layers from being fused, which would hide a fault in a pass.
    last_names = [name for name in names if name in graph.outputs] or names[-1:]
    for difference in run_and_measure(last_names):
        if difference.error > tolerance:
            return _up_to_fusion_fault(differences, difference, run_and_measure, tolerance)
    return differences


def _up_to_fusion_fault(
    unfused: list[Difference],
    wrong_output: Difference,
    run_and_measure: Callable[[Sequence[str]], list[Difference]],
    tolerance: float,
) -> list[Difference]:
    """Bisects for the first tensor that is wrong when it alone is asked for."""

    def alone(name: str) -> Difference:
        return run_and_measure([name])[0]

    names = [difference.tensor for difference in unfused]
    last = names.index(wrong_output.tensor)
    first = bisect_left(names, True, hi=last, key=lambda name: alone(name).error > tolerance)
    found = wrong_output if first == last else alone(names[first])
    return [*unfused[:first], found._replace(detail=f"{found.detail}; only when the layers before it are fused")]


def _difference(graph: Graph, name: str, array: Array, expected: Array) -> Difference:
    measurements = []
    for reading, note in _readings(expected, array):
        error, detail = _largest_error(array, reading)
        measurements.append((error, detail + note))
    if measurements:
        error, detail = min(measurements)
    else:
        error = math.inf
        detail = f"its shape is {list(array.shape)}, expected {list(expected.shape)}"
    if expected.dtype.itemsize == 1 and array.dtype.kind == "f":
        detail += f"; the reference is {expected.dtype}, and must be dequantised first"
    node = graph.tensor(name).node
    if node is None:
        return Difference(tensor=name, layer=name, op="input", error=error, detail=detail)
    if error and isinstance(node.op, ops.QuantizeLinear) and array.shape == expected.shape:
        detail += _note_on_rounding(array, expected)
    return Difference(tensor=name, layer=graph.node_names[node], op=node.op.op_name, error=error, detail=detail)


def _note_on_rounding(levels: Array, expected: Array) -> str:
    steps = np.abs(levels.astype(np.float64) - expected)
    count = np.count_nonzero(steps)
    if steps.max() != 1 or count > max(1, _SHARE_NEAR_HALFWAY * steps.size):
        return ""
    return (
        f"; only {count:,} of {steps.size:,} values differ, each by one level. That is rounding and no fault: "
        "a value near halfway goes either way, and later layers then drift apart"
    )


def _readings(expected: Array, array: Array) -> list[tuple[Array, str]]:
    """The ways to read `expected` in the array's shape, each with a note for the user."""
    readings = []
    is_flattened = expected.ndim == 1 and expected.size == array.size
    if is_flattened or expected.squeeze().shape == array.squeeze().shape:
        readings.append((expected.reshape(array.shape), ""))
    if expected.ndim == 4:
        for layout, order in (("NHWC", (0, 3, 1, 2)), ("NCHW", (0, 2, 3, 1))):
            if expected.transpose(order).shape == array.shape:
                readings.append((expected.transpose(order), f" (read as {layout})"))
    return readings


def _largest_error(array: Array, expected: Array) -> tuple[float, str]:
    """`Difference.error`, and where it is."""
    if not array.size:
        return 0.0, ""
    got = array.astype(np.float64)
    wanted = expected.astype(np.float64)
    if array.dtype.kind == "f":
        with np.errstate(all="ignore"):
            errors = np.nan_to_num(np.abs(got - wanted) / _scale_of(wanted), nan=math.inf, posinf=math.inf)
    else:  # An index or a count is right or wrong, never close.
        errors = np.full(got.shape, math.inf)
    are_equal = (got == wanted) | (np.isnan(got) & np.isnan(wanted))
    errors = np.where(are_equal, 0, errors)
    at = np.unravel_index(errors.argmax(), errors.shape)
    return float(errors[at]), f"at {list(map(int, at))} it is {got[at]:.7g}, expected {wanted[at]:.7g}"


def _scale_of(wanted: Array) -> Array:
    """Each value's size plus the mean size. A table's columns, such as scores and pixels, have a mean each."""
    sizes = np.where(np.isfinite(wanted), np.abs(wanted), 0)
    is_table = wanted.ndim == 2 and wanted.shape[1] <= _WIDEST_TABLE
    mean = sizes.mean(axis=0) if is_table else sizes.mean()
    scale: Array = sizes + mean + 1e-6
    return scale

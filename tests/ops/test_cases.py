"""One-node graphs with the outputs that the original frameworks gave."""

import re

import numpy as np
import pytest

import graphrt
from graphrt import ops
from support import BACKENDS, ROOT, SHARED
from support.byte_device import byte_device
from support.opencl import OPENCL

OWN = sorted((ROOT / "tests/cases").glob("*/*/graph.yaml"))
# These reproduce other projects' test tables, so they are not copied here.
TABLES = sorted(SHARED.glob("cases/*/*published-table*/graph.yaml"))
cases = pytest.mark.parametrize("path", OWN + TABLES, ids=lambda path: f"{path.parts[-3]}-{path.parts[-2]}")


def is_beyond_opencl(op):
    return isinstance(op, ops.NMSRotated) or (isinstance(op, ops.MulticlassNMS) and op.method != "hard")


@cases
@pytest.mark.parametrize("backend", [*BACKENDS, pytest.param(byte_device(), id="bytes"), OPENCL])
@pytest.mark.parametrize("options", [{}, {"optimize": False, "debug_memory": True}], ids=["optimised", "plain"])
def test_case(path, backend, options):
    rtol, atol = map(float, re.search(r"rtol=(\S+) atol=(\S+)", path.read_text()).groups())
    graph = graphrt.load(path)
    fallback = backend == "opencl" and any(is_beyond_opencl(node.op) for node in graph.nodes)
    model = graphrt.compile(graph, backend, fallback=fallback, **options)
    outputs = model.run(np.load(path.with_name("inputs.npz")))
    expected = np.load(path.with_name("expected.npz"))
    assert list(outputs) == list(expected)
    for name, array in outputs.items():
        np.testing.assert_allclose(array, expected[name], rtol, atol, err_msg=name, strict=True)


@cases
def test_case_is_saved_and_loaded_back_equal(path, tmp_path):
    graph = graphrt.load(path)
    graph.save(tmp_path / "saved.yaml")
    assert graphrt.load(tmp_path / "saved.yaml") == graph

"""The conformance kit passes the built-in backends and catches faulty ones; a broken plug-in breaks nothing else."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import graphrt
from graphrt import ops
from graphrt.backend import Backend, Factory, Function, from_numpy
from graphrt.testing import check_backend
from support.opencl import OPENCL


@pytest.mark.parametrize("name", ["numpy", "numba", "onnxruntime", OPENCL])
def test_a_built_in_backend_passes(name):
    outcomes = list(check_backend(name))
    assert [outcome for outcome in outcomes if outcome.status == "failed" or "no sample" in outcome.reason] == []
    assert sum(outcome.status == "passed" for outcome in outcomes) > 500


def faulty(fault):
    class Faulty(Function):
        def bind(self, inputs, outputs, scratch):
            state = {}

            def run():
                x, y = inputs[0].array, outputs[0].array
                np.abs(x, out=y)
                fault(x, y, state)

            return run

    return Backend("faulty", {ops.Abs: Factory(lambda node, context: Faulty())})


def past_the_end(x, y, state):
    if y.base is not None:  # Only in the arena, where it harms nothing.
        np.lib.stride_tricks.as_strided(y.reshape(-1), [y.size + 1])[-1] = 0


@pytest.mark.parametrize(
    ("fault", "checks"),
    [
        (lambda x, y, state: None, set()),
        (lambda x, y, state: np.multiply(y, 1.01, out=y), {"agreement", "guard_bytes"}),
        (lambda x, y, state: x.max(), {"zero_rows"}),
        (past_the_end, {"guard_bytes", "zero_rows"}),
        (lambda x, y, state: x.fill(0), {"inputs_untouched", "guard_bytes"}),
        (lambda x, y, state: np.copyto(y, state.setdefault("first", y.copy())), {"repeatability"}),
    ],
)
def test_each_check_catches_its_fault(fault, checks):
    assert {outcome.check for outcome in check_backend(faulty(fault)) if outcome.status == "failed"} == checks


def test_an_ignored_attribute_is_caught_and_the_sample_shown():
    fixed_slope = from_numpy(lambda op, x: np.where(x < 0, x * np.float32(0.01), x))
    outcomes = check_backend(Backend("deaf", {ops.LeakyRelu: fixed_slope}))
    reasons = {outcome.sample: outcome.reason for outcome in outcomes if outcome.status == "failed"}
    assert reasons.keys() == {"LeakyRelu-2", "fused_attributes"}
    assert reasons["LeakyRelu-2"].endswith("the sample is LeakyRelu(alpha=0.31) on float32[2, 17, 5, 7]")


def test_a_wrong_pass_is_caught():
    def drop_all(graph, is_mine):
        return graphrt.backend.rewrite(graph, lambda node, _: node.operands[0] if is_mine(node) else None)

    backend = Backend("lazy", {ops.Abs: from_numpy(lambda op, x: abs(x))}, passes=[drop_all])
    assert next(check_backend(backend)).reason.startswith("with passes, y0[")
    with pytest.raises(graphrt.BackendError, match="a pass of backend 'lazy' failed with ZeroDivisionError"):
        graphrt.compile(graphrt.Graph({"y": graphrt.Input("x", [1])}), Backend("lazy", {}, passes=[lambda *_: 1 / 0]))


BROKEN = {
    "crashes": ("import no_such_driver", "ModuleNotFoundError: No module named 'no_such_driver'"),
    "exits": ("raise SystemExit(3)", "SystemExit: 3"),
    "future": (
        "from graphrt.backend import *\nbackend = Backend('future', {}, api_version=99, new=1)",
        "version 99 of the backend API",
    ),
    "mistyped": ("backend = 7", "is a int, expected a Backend"),
}


def test_broken_plug_ins_are_listed_and_break_nothing_else(tmp_path):
    (info := tmp_path / "broken-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: broken\nVersion: 1\n")
    entries = "".join(f"{name} = broken_{name}:backend\n" for name in BROKEN)
    (info / "entry_points.txt").write_text(f"[graphrt.backends]\n{entries}numpy = broken_exits:backend\n")
    for name, (code, _) in BROKEN.items():
        (tmp_path / f"broken_{name}.py").write_text(code)

    def command(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        return subprocess.run(
            [sys.executable, "-m", "graphrt", *arguments], env=environment, capture_output=True, text=True
        )

    listed = {entry["name"]: entry for entry in json.loads(command("backends", "--json").stdout)}
    assert all(reason in listed[name]["error"] for name, (_, reason) in BROKEN.items())
    assert "BoxClip" in listed["numpy"]["ops"]
    assert [
        command(*arguments).returncode
        for arguments in (["inspect", "rpn_proposal"], ["ops"], ["backends", "--check", "future"])
    ] == [0, 0, 2]

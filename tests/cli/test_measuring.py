"""`graphrt profile`, `bench` and `warmup`, and the default number of threads."""

import json
import os

import numpy as np
import pytest

from graphrt import Graph, Input, ops
from graphrt.runtime.cores import available_cores
from graphrt_numba.warm_up import variants
from support.commands import graphrt


@pytest.fixture
def model(tmp_path):
    y = ops.Conv().named("stem")(Input("x", ["N", 3, "H", "W"]), np.ones((8, 3, 3, 3)))
    Graph({"y": ops.Relu()(y)}).save(tmp_path / "m.yaml")
    return tmp_path / "m.yaml", "--shape", "x=1x3x12x22"


def test_profile_names_each_layer_and_writes_a_trace(model, tmp_path):
    report = json.loads(graphrt("profile", *model, "--json", "--trace", tmp_path / "t.json").stdout)
    step = report["steps"][0]
    assert (step["name"], step["op"], step["kernel"]) == ("stem", "Conv", "convolve")
    assert step["gflops"] * step["milliseconds"] * 1e6 == pytest.approx(2 * 10 * 20 * 8 * 27)
    event = json.loads((tmp_path / "t.json").read_text())["traceEvents"][0]
    assert (event["name"], event["ph"], event["dur"]) == ("stem", "X", pytest.approx(1e3 * step["milliseconds"]))
    assert "GFLOP/s" in graphrt("profile", "two_stage").stdout


def test_bench_reports_percentiles_and_memory(model):
    report = json.loads(graphrt("bench", *model, "--seconds", 0, "--json").stdout)
    assert list(report["latency_ms"].values()) == sorted(report["latency_ms"].values())
    assert report["arena_bytes"] == 4 * 10 * 20 * 8
    assert "p99" in graphrt("bench", *model, "--seconds", 0).stdout


def test_warmup_covers_every_variant_that_has_been_used(model):
    graphrt("inspect", *model)
    assert graphrt("warmup").exit_code == 0
    known = {(kernel, tuple(variant.items())) for kernel, variant in variants()}
    used = {(kernel, key) for kernel, _ in known for key in kernel.used}
    assert used
    assert used <= known


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"sys/fs/cgroup/cpu.max": "max 100000"}, 8),
        ({"sys/fs/cgroup/cpu.max": "250000 100000"}, 2),
        ({"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/cpu.max": "50000 100000"}, 1),
        ({"sys/fs/cgroup/cpu/cpu.cfs_quota_us": "300000", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_the_default_thread_count_respects_affinity_and_quota(files, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(8), raising=False)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert available_cores(tmp_path) == cores

"""With an empty cache, a plan's kernels are compiled together, on several processes and behind one bar."""

import logging
import os
import pty
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import graphrt
from graphrt import Graph, Input, ops
from graphrt.runtime.cores import available_bytes
from graphrt_numba.native import assistants, cache, progress, walk
from graphrt_numba.native.assistants import Assistants, assistant_count
from graphrt_numba.native.cache import Variant

# It has no `__main__` guard, and says if an assistant outlives the compiling.
SCRIPT = """
import os, graphrt
from graphrt import ops
from graphrt_numba.native import assistants
assistants.available_cores = lambda: 2
assistants.available_bytes = lambda: None
print("started", flush=True)
x = graphrt.Input("x", [2])
try:
    model = graphrt.compile(graphrt.Graph({op.__name__: op()(x, x) for op in (ops.Add, ops.Sub, ops.Mul)}), threads=2)
    print(*(y.tolist() for y in model.run({"x": [1, 3]}).values()))
except KeyboardInterrupt:
    print("interrupted")
try:
    os.wait()
except ChildProcessError:
    print("alone")
"""


@pytest.fixture
def on_a_terminal(tmp_path):
    """The running script, and the terminal that is its stderr."""
    (tmp_path / "script.py").write_text(SCRIPT)
    terminal, stderr = pty.openpty()
    environment = os.environ | {"GRAPHRT_CACHE": str(tmp_path)}
    command = [sys.executable, tmp_path / "script.py"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=stderr, text=True) as process:
        yield process, terminal
    os.close(stderr)
    os.close(terminal)


def test_a_script_runs_once_behind_one_bar(on_a_terminal, tmp_path):
    process, terminal = on_a_terminal
    assert process.communicate()[0] == "started\n[2.0, 6.0] [0.0, 0.0] [1.0, 9.0]\nalone\n"
    shown = os.read(terminal, 4096).decode()
    assert re.findall(r"\d+/\d+", shown) == [f"{done}/5" for done in range(6)]
    assert "\n" not in shown
    assert len(list((tmp_path / "kernels").iterdir())) == 5


def test_ctrl_c_leaves_no_assistant(on_a_terminal):
    process, terminal = on_a_terminal
    os.read(terminal, 1)
    time.sleep(0.2)
    process.send_signal(signal.SIGINT)
    assert process.communicate()[0] == "started\ninterrupted\nalone\n"


def test_away_from_a_terminal_there_is_one_line(caplog):
    caplog.set_level(logging.INFO, "graphrt.kernels")
    bar = type(progress.progress)()
    for _ in range(2):
        with bar.counting(1):
            bar.advance()
    assert caplog.messages == ["Compiling kernels; this is done once"]


@pytest.fixture
def one_assistant(monkeypatch, tmp_path):
    """And what this process compiles itself is b"own"."""
    monkeypatch.setenv("GRAPHRT_CACHE", str(tmp_path))
    monkeypatch.setattr(assistants, "assistant_count", lambda kernels: 1)
    monkeypatch.setattr(Variant, "compile", lambda variant: b"own")


def test_an_assistant_delivers_only_what_it_would_name_alike(one_assistant):
    first, real, edited, foreign = (Variant(walk.serve.function, {}) for _ in range(4))
    edited.symbol = "serve_of_other_sources"
    foreign.function = lambda window: None
    with Assistants([first, edited, real, foreign], on_done=lambda: None) as team:
        assert team._settled[edited].wait(120)
        assert real.symbol.encode() in team.code_of(real)
        assert [team.code_of(edited), team.code_of(foreign)] == [b"own", b"own"]
    assert real.symbol.encode() in cache.read(real.symbol)


@pytest.mark.parametrize("executable", ["/absent/python", "/bin/true", "/bin/echo"])
def test_without_a_working_assistant_all_is_compiled_here(one_assistant, monkeypatch, executable):
    monkeypatch.setattr(sys, "executable", executable)
    variants = [Variant(kernel.function, {}) for kernel in (walk.lead, walk.serve)]
    with Assistants(variants, on_done=lambda: None) as team:
        assert [team.code_of(variant) for variant in variants] == [b"own", b"own"]


@pytest.mark.parametrize(
    ("cores", "gigabytes", "kernels", "executable", "count"),
    [
        (1, 64, 20, "python3", 0),
        (4, 64, 20, "python3", 3),
        (128, 64, 20, "python3", 9),
        (128, 1, 20, "python3", 2),
        (4, 0.3, 20, "python3", 0),
        (4, 64, 2, "python3", 0),
        (4, 64, 20, "uwsgi", 0),
    ],
)
def test_how_many_assistants_there_are(monkeypatch, cores, gigabytes, kernels, executable, count):
    monkeypatch.setattr(assistants, "available_cores", lambda: cores)
    monkeypatch.setattr(assistants, "available_bytes", lambda: int(gigabytes * 2**30))
    monkeypatch.setattr(sys, "executable", f"/usr/bin/{executable}")
    assert assistant_count(kernels) == count


MACHINE = {"proc/meminfo": "MemTotal: 9 kB\nMemAvailable: 2 kB"}
GROUP = "sys/fs/cgroup/"


@pytest.mark.parametrize(
    ("files", "free"),
    [
        ({}, None),
        (MACHINE | {GROUP + "memory.max": "max"}, 2048),
        (MACHINE | {GROUP + "memory.max": "900", GROUP + "memory.stat": "anon 200\nfile 600"}, 700),
        (MACHINE | {GROUP + "memory/memory.limit_in_bytes": "900", GROUP + "memory/memory.stat": "total_rss 1"}, 899),
    ],
)
def test_free_memory_respects_a_containers_limit(files, free, tmp_path):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert available_bytes(tmp_path) == free


def test_weights_that_a_failed_plan_left_unpacked_are_packed_by_the_next(monkeypatch):
    graph = Graph({"y": ops.MatMul()(Input("x", [64, 3]), np.float32([[1, 2], [3, 4], [5, 6]]))})
    with monkeypatch.context() as patch:
        patch.setenv("GRAPHRT_MAX_ARENA_BYTES", "100")
        with pytest.raises(graphrt.GraphError, match="a run needs"):
            graphrt.compile(graph)
    assert graphrt.compile(graph).run({"x": np.ones((64, 3))})["y"].tolist() == [[9, 12]] * 64

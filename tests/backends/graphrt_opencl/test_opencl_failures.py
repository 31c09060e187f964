"""Each way in which a device can be missing or fail gives an error with its remedy."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import graphrt
from graphrt import Graph, Input, ops
from graphrt.backend.registry import find_backend
from support.opencl import needs_opencl

RELU = """import graphrt
graph = graphrt.Graph({"y": graphrt.ops.Relu()(graphrt.Input("x", ["N"]))})
def run(model=None, size=2):
    try:
        print((model or graphrt.compile(graph, "opencl")).run({"x": [7] * size})["y"][0], flush=True)
    except graphrt.BackendError as error:
        print(error, flush=True)
"""


def printed_by(code, **variables):
    done = subprocess.run(
        [sys.executable, "-c", RELU + code], env=os.environ | variables, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def relu_model():
    return graphrt.compile(Graph({"y": ops.Relu().named("layer")(Input("x", [1000]))}), "opencl")


def test_without_pyopencl():
    assert "pip install 'graphrt[opencl]'" in printed_by("import sys; sys.modules['pyopencl'] = None; run()")


@needs_opencl
def test_without_a_driver(tmp_path):
    printed = printed_by("run()", OCL_ICD_VENDORS=str(tmp_path))
    assert "there is no OpenCL driver" in printed
    assert "apt install pocl-opencl-icd" in printed


@needs_opencl
def test_a_word_chooses_the_device():
    device = find_backend("opencl").memory
    word = device.name.rstrip(")").split()[-1].upper()
    assert find_backend(f"opencl:{word}").memory is device
    with pytest.raises(graphrt.BackendError, match="no OpenCL device has 'abacus'") as caught:
        find_backend("opencl:abacus")
    assert device.name in str(caught.value)


@needs_opencl
def test_a_gpu_comes_before_other_devices(monkeypatch):
    import pyopencl as cl

    from graphrt_opencl import choice

    kinds = {"Some CPU": cl.device_type.CPU, "First GPU": cl.device_type.GPU, "Second GPU": cl.device_type.GPU}
    devices = [
        SimpleNamespace(name=name, type=kind, platform=SimpleNamespace(name="P")) for name, kind in kinds.items()
    ]
    monkeypatch.setattr(choice, "_all_devices", lambda: devices)
    chosen = [choice.choose_device(word).name for word in (None, "second", "cpu", "p")]
    assert chosen == ["First GPU", "Second GPU", "Some CPU", "First GPU"]


@needs_opencl
def test_a_kernel_that_does_not_build(monkeypatch):
    monkeypatch.setattr(find_backend("opencl").memory, "_programs", {})
    monkeypatch.setattr("graphrt_opencl.device.source", lambda file: "kernel void f() { misspelt; }")
    with pytest.raises(graphrt.BackendError, match=r"(?s)'layer'.*\.cl does not build.*--backend numba.*misspelt"):
        relu_model().run({"x": np.ones(1000)})


@needs_opencl
def test_an_arena_larger_than_the_device_allows(monkeypatch):
    model = relu_model()
    with monkeypatch.context() as patch:
        patch.setattr(find_backend("opencl").memory, "_device", SimpleNamespace(max_mem_alloc_size=1024))
        with pytest.raises(graphrt.BackendError, match=r"bytes in one piece.*at most 1,024; use a smaller input"):
            model.run({"x": np.ones(1000)})
    assert model.run({"x": np.ones(1000)})["y"].sum() == 1000


@needs_opencl
def test_a_driver_that_runs_out_of_memory_only_when_it_is_used(monkeypatch):
    import pyopencl as cl

    def refuse(*arguments, **keywords):
        raise cl.MemoryError(cl._cl._ErrorRecord("clEnqueue", cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, ""))

    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", refuse)
    with pytest.raises(graphrt.BackendError, match=r"'layer'.*is out of memory.*use a smaller input"):
        relu_model().run({"x": np.ones(1000)})


@needs_opencl
def test_a_forked_child_gets_an_error_unless_it_loads_the_backend_itself():
    printed = printed_by("""
import os, signal, sys
def in_child(action):
    if os.fork() == 0:
        signal.alarm(60)
        action()
        sys.exit()
    assert os.wait()[1] == 0
in_child(run)
model = graphrt.compile(graph, "opencl")
run(model)
in_child(lambda: (run(model), run(model, size=3), run()))
run(model)
""").splitlines()
    assert [printed[0], printed[1], printed[5]] == ["7.0"] * 3
    assert all("forked" in line and "'spawn'" in line for line in printed[2:5])


@needs_opencl
def test_a_cpu_device_in_a_process_with_too_little_memory():
    if not find_backend("opencl").memory.is_cpu:
        pytest.skip("the device's memory is not the process's")
    printed = printed_by("""
import resource
huge = graphrt.ops.Expand()(graph.outputs["y"], [100_000_000, 2])
model = graphrt.compile(graphrt.Graph({"y": graphrt.ops.ReduceMax(keepdims=False)(huge, [0])}), "opencl")
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 400_000_000,) * 2)
run(model)
""")
    assert "use a smaller input" in printed


@needs_opencl
def test_a_tensor_too_large_for_a_kernels_indices():
    graph = Graph({"y": ops.Transpose()(Input("x", [2, 2**29 + 1], "uint8"))})
    with pytest.raises(graphrt.BackendError, match="at most 1,073,741,824 elements"):
        graphrt.compile(graph, "opencl")

"""Timing a model as a whole, and step by step."""

import re
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graphrt import ops
from graphrt.graph import Graph
from graphrt.model import Model, compile
from graphrt.plan import Step
from graphrt.runtime.workspace import Workspace
from graphrt.tensor import Array, Constant, Input

_FEWEST_RUNS = 3


class StepTime(NamedTuple):
    name: str
    op: str
    backend: str
    kernel: str
    milliseconds: float
    gflops: float
    """Of the multiplications and additions that the plain method would need, so Winograd can exceed the peak."""


class Benchmark(NamedTuple):
    runs: int
    latency_ms: dict[str, float]
    runs_per_second: float
    arena_bytes: int
    peak_resident_bytes: int | None


def profile_steps(model: Model, inputs: Mapping[str, Array], runs: int) -> list[StepTime]:
    times: dict[Step, list[float]] = defaultdict(list)

    def watch(step: Step, run: Callable[[], object]) -> None:
        start = time.perf_counter()
        run()
        times[step].append(time.perf_counter() - start)

    plan = model.plan({name: array.shape for name, array in inputs.items()})
    workspace = Workspace(plan, watch)
    for _ in range(runs + 1):
        workspace.run(inputs)
    rows = []
    for step in plan.steps:
        seconds = statistics.median(times[step][1:])  # The first run warms up.
        function = step.function or step.at_capacity
        flops = step.function.flops if step.function else 0
        rows.append(
            StepTime(
                name=step.name,
                op=step.op,
                backend=step.backend,
                kernel=function.kernel if function else "",
                milliseconds=1e3 * seconds,
                gflops=flops / seconds / 1e9,
            )
        )
    return rows


def peak_gflops(threads: int) -> float:
    """The best speed of a matrix product that stays in cache."""
    rows = 1200 * threads
    depth = columns = 192
    y = ops.MatMul()(Input("x", [rows, depth]), Constant(np.ones((depth, columns))))
    model = compile(Graph({"y": y}), threads=threads)
    milliseconds = benchmark(model, {"x": np.ones((rows, depth), np.float32)}, seconds=0.2).latency_ms["min"]
    flops = 2 * rows * depth * columns
    return flops / milliseconds / 1e6


def chrome_trace(steps: Sequence[StepTime]) -> dict[str, object]:
    """The steps end to end, in the format of Chrome's and Perfetto's trace viewers, which count microseconds."""
    events = []
    start = 0.0
    for step in steps:
        duration = 1e3 * step.milliseconds
        span = {"ph": "X", "pid": 0, "tid": 0, "ts": start, "dur": duration}  # "X" is an event with a duration.
        events.append({"name": step.name, "cat": step.op, **span, "args": step._asdict()})
        start += duration
    return {"traceEvents": events}


def benchmark(model: Model, inputs: Mapping[str, Array], seconds: float) -> Benchmark:
    model.run(inputs)
    stamps = [time.perf_counter()]
    while len(stamps) <= _FEWEST_RUNS or stamps[-1] - stamps[0] < seconds:
        model.run(inputs)
        stamps.append(time.perf_counter())
    times = np.diff(stamps)
    percentiles = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}
    latency = {name: float(np.percentile(1e3 * times, percent)) for name, percent in percentiles.items()}
    arena = model.plan({name: array.shape for name, array in inputs.items()}).arena_bytes
    return Benchmark(len(times), latency, float(1 / times.mean()), arena, _peak_resident_bytes())


def _peak_resident_bytes() -> int | None:
    status = Path("/proc/self/status")
    found = re.search(r"VmHWM:\s*(\d+) kB", status.read_text()) if status.exists() else None
    return 1024 * int(found[1]) if found else None

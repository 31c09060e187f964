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
    result = benchmark(compile(Graph({"y": y}), threads=threads), {"x": np.ones((rows, depth), np.float32)}, 0.2)
    return 2e-6 * rows * depth * columns / result.latency_ms["min"]


def chrome_trace(steps: Sequence[StepTime]) -> dict[str, object]:
    starts = np.cumsum([0, *(1e3 * step.milliseconds for step in steps)]).tolist()
    events = [
        {
            "name": s.name,
            "cat": s.op,
            "ph": "X",
            "pid": 0,
            "tid": 0,
            "ts": start,
            "dur": 1e3 * s.milliseconds,
            "args": s._asdict(),
        }
        for s, start in zip(steps, starts)
    ]
    return {"traceEvents": events}


def benchmark(model: Model, inputs: Mapping[str, Array], seconds: float) -> Benchmark:
    model.run(inputs)
    stamps = [time.perf_counter()]
    while len(stamps) < 4 or stamps[-1] - stamps[0] < seconds:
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

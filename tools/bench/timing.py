"""Times runtimes in turns, so that a change in the machine's load falls on all alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

THREADS = (1, 2)
_TURN_SECONDS = 0.06
# Every runtime's workers spin for a while after a run; they must not do so during another's turn.
_REST_SECONDS = 0.06


class Group(NamedTuple):
    """The detectors of one table, as the chart shows them."""

    title: str
    peers: tuple[str, ...]
    speeds: Mapping[int, list[float]]
    """For each number of threads, each detector's."""


def interleaved(runners: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Each runner's median time in seconds."""
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(rounds):
        for name, run in runners.items():
            time.sleep(_REST_SECONDS)
            run()
            turn, end = [], time.perf_counter() + _TURN_SECONDS
            while not turn or time.perf_counter() < end:
                start = time.perf_counter()
                run()
                turn.append(time.perf_counter() - start)
            times[name].append(statistics.median(turn))
    return {name: statistics.median(turns) for name, turns in times.items()}


def print_header(*columns: str) -> None:
    columns = (*columns, "graphrt, ms", "peers, ms", "speed")
    print(f"\n| {' | '.join(columns)} |\n|{' --- |' * len(columns)}")


def print_row(cells: list[object], seconds: Mapping[str, float]) -> float:
    """Prints graphrt's speed as a ratio to the fastest peer's, and returns it."""
    peers = {name: value for name, value in seconds.items() if name != "graphrt"}
    speed = min(peers.values()) / seconds["graphrt"]
    shown = ", ".join(f"{name} {1e3 * value:.3g}" for name, value in sorted(peers.items(), key=lambda peer: peer[1]))
    print(f"| {' | '.join(map(str, cells))} | {1e3 * seconds['graphrt']:.3g} | {shown} | {speed:.2f} x |", flush=True)
    return speed


def print_means(speeds: Mapping[int, list[float]]) -> None:
    means = [f"{statistics.geometric_mean(each):.2f} x on {threads} thread(s)" for threads, each in speeds.items()]
    print(f"\nGeometric mean: {', '.join(means)}")

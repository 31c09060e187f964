"""How the detection nodes' time and arena grow with ten times the input, and with scores that defeat sorting."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from bench import workloads
from bench.timing import interleaved
from bench.workloads import Workload

_SCORES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "usual": lambda scores: scores,
    "all equal": lambda scores: np.full_like(scores, 0.5),
    "saturated": lambda scores: np.minimum(scores * 50, 1),
    "8-bit": lambda scores: np.round(scores * 255) / 255,
    "logits": lambda scores: np.log(scores + 1e-30) - np.log1p(1e-6 - scores) + 4,
}
_NODES: dict[str, Callable[[int], Workload]] = {
    "Proposal": workloads.proposal,
    "GenerateProposals": lambda times: workloads.as_generate_proposals(workloads.proposal(times)),
    "DetectionOutput": workloads.detection_output,
    "NonMaxSuppression": workloads.non_max_suppression,
    **{f"MulticlassNMS, {m}": partial(workloads.multiclass_nms, m) for m in ("hard", "soft_gaussian", "matrix_linear")},
    "RoIAlign": workloads.roi_align,
}


def run(models: Path, rounds: int) -> None:
    columns = ["node", "size", *(f"{kind}, ms" for kind in _SCORES), "arena, MB"]
    print(f"\n| {' | '.join(columns)} |\n|{' --- |' * len(columns)}")
    for name, make in _NODES.items():
        for times in (1, 10):
            workload = make(times)
            model, inputs = workload.model(), workload.inputs
            scores = inputs.keys() & {"scores", "conf"}
            runners = {
                kind: partial(model.run, inputs | {key: change(inputs[key]) for key in scores})
                for kind, change in list(_SCORES.items())[: None if scores else 1]
            }
            seconds = interleaved(runners, max(1, rounds // 5))
            cells = [f"{1e3 * seconds[kind]:.3g}" if kind in seconds else "" for kind in _SCORES]
            print(
                f"| {name} | {times} x | {' | '.join(cells)} | {model.plan().memory.arena_bytes / 1e6:.2f} |",
                flush=True,
            )

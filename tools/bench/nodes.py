"""Single detection nodes through `Model.run`, on one thread, against every peer that has the op."""

import statistics
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from bench import workloads
from bench.node_peers import peers_of
from bench.timing import interleaved, print_header, print_row


def run(models: Path, rounds: int) -> None:
    trained, usual = workloads.trained_proposal(models), workloads.proposal()
    rows = [
        ("trained R-FCN maps, 34x62x6, 6000 -> 200", trained),
        ("38x50x9, 6000 -> 300", usual),
        ("trained R-FCN maps", workloads.as_generate_proposals(trained)),
        ("38x50x9, 6000 -> 300", workloads.as_generate_proposals(usual)),
        ("8,732 priors x 21 classes", workloads.detection_output()),
        ("80 classes x 8,400 boxes, 10% pass", workloads.non_max_suppression()),
        ("80 classes x 8,400 boxes, 0.8% pass", workloads.non_max_suppression(score_threshold=0.7)),
        ("80 classes x 8,400 boxes, 0.1% pass", workloads.non_max_suppression(score_threshold=0.95)),
        ("300 rois, 256 channels, 7x7", workloads.roi_align()),
    ]
    print_header("node", "input")
    speeds = defaultdict(list)
    for description, workload in rows:
        runners = {"graphrt": partial(workload.model().run, workload.inputs)}
        for name, peer, convert in peers_of(workload):
            same_job = workload
            if (name, workload.op.op_name) == ("OpenCV", "Proposal"):  # It ignores min_size.
                same_job = workload._replace(op=workload.op.replace(min_size=0))
            ours = same_job.model().run(workload.inputs)["y"]
            np.testing.assert_allclose(ours, convert(peer()), 1e-4, 1e-3, err_msg=name)
            runners[name] = peer
        speeds[workload.op.op_name].append(print_row([workload.op.op_name, description], interleaved(runners, rounds)))
    mean = statistics.geometric_mean(map(min, speeds.values()))
    print(f"\nGeometric mean of the {len(speeds)} nodes, each at its lower speed: {mean:.1f} x")

"""Times graphrt beside its peers, after checking that their outputs agree. Run it on a quiet machine."""

import argparse
import os
from importlib import import_module
from pathlib import Path

SUITES = (
    "networks",
    "quantized",
    "quantizing",
    "tflite",
    "pipelines",
    "nodes",
    "scaling",
    "large_files",
    "large_jobs",
    "startup",
)
ON_REQUEST = ("opencl", "ultralytics_predict")
"""These need an OpenCL device, and PyTorch."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"by default {', '.join(SUITES)}; also {', '.join(ON_REQUEST)}"
    )
    parser.add_argument("--models", type=Path, default=Path(__file__).parents[2] / "shared/models")
    parser.add_argument("--rounds", type=int, default=15, help="turns that each runtime gets")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="also draw the ratios; needs matplotlib")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - {*SUITES, *ON_REQUEST}:
        parser.error(f"unknown suite {', '.join(unknown)}")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    if arguments.chart:
        from bench import chart  # First, so that a missing matplotlib wastes no run.

    groups = []
    for suite in arguments.suites or SUITES:
        # The suites of whole detectors return their ratios, and the others only print.
        groups += import_module(f"bench.{suite}").run(arguments.models.resolve(), arguments.rounds) or []
    if arguments.chart:
        if not groups:
            parser.error("none of these suites times whole detectors, so there is nothing to chart")
        chart.draw(groups, arguments.chart)


if __name__ == "__main__":
    main()

"""Runs every kernel of the OpenCL backend under Oclgrind, which sees faults that PoCL forgives and a GPU may not.

It fails if Oclgrind reports a data race, a bad address or a misuse of the API, if a result is not the NumPy backend's,
or if some kernel was never launched. Needs Debian's oclgrind.

Oclgrind's own check for uninitialised values is off: version 21.10 crashes in it on correct kernels. Instead new global
memory holds rubbish, which spoils the results of a kernel that reads it. Unwritten local memory goes unnoticed.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from simulated.settings import DEVICES, FAULTS, LAUNCHED, PLANTED, SAMPLE

_TOOLS = Path(__file__).resolve().parent
_KERNELS = _TOOLS.parent / "backends/graphrt_opencl/kernels"
_SHOWN_LINES = 12
_PYOPENCL_PROBE = re.compile(
    r"Oclgrind - OpenCL runtime error detected\s+Function: clGetDeviceInfo\s+Error: +CL_INVALID_VALUE\s+.*'param_name'"
)
"""pyopencl asks every device for a property that only some have, and expects the error."""


class Outcome(NamedTuple):
    samples: int
    launched: set[str]
    faults: list[str]


def declared_kernels() -> set[str]:
    texts = (file.read_text(encoding="utf-8") for file in _KERNELS.glob("*.cl"))
    return {name for text in texts for name in re.findall(r"^(?!\s*//).*\bkernel void (\w+)", text, re.MULTILINE)}


def simulate(device: str, names: list[str]) -> Outcome:
    settings = DEVICES[device]
    command = [
        *("oclgrind", "--data-races", "--check-api"),
        *("--max-wgsize", str(settings.largest_group)),
        *("--local-mem-size", str(settings.local_bytes)),
        *(sys.executable, "-m", "simulated.run", device, *names),
    ]
    environment = os.environ | {"PYOPENCL_NO_CACHE": "1"}
    run = subprocess.run(
        command, cwd=_TOOLS, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    )
    outcome = read_output(run.stdout)
    if run.returncode or not outcome.launched:
        last_line = run.stdout.strip().rpartition("\n")[2]
        outcome.faults.append(f"the run ended with status {run.returncode} and no list of kernels, after: {last_line}")
    return outcome


def read_output(output: str) -> Outcome:
    """Whatever follows a sample's line, up to the next mark, is a fault of that sample."""
    preamble, *sections = re.split(f"^(?={PLANTED}|{SAMPLE}|{LAUNCHED})", _PYOPENCL_PROBE.sub("", output), flags=re.M)
    faults = [preamble.strip()] if preamble.strip() else []
    launched: set[str] = set()
    for section in sections:
        heading, *lines = [line for line in section.splitlines() if line.strip()]
        if heading.startswith(LAUNCHED):
            launched.update(heading.removeprefix(LAUNCHED).split())
        if heading.startswith(PLANTED):
            fault = heading.removeprefix(PLANTED)
            if FAULTS[fault].report not in section:
                faults.append("\n    ".join([f"a planted {fault} went unnoticed", *lines[:_SHOWN_LINES]]))
        elif lines:
            faults.append("\n    ".join([heading.removeprefix(SAMPLE), *lines[:_SHOWN_LINES]]))
    return Outcome(sum(section.startswith(SAMPLE) for section in sections), launched, faults)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="SAMPLE", help="only the samples with these names, such as Conv")
    parser.add_argument("--device", choices=DEVICES, help="only this one of the simulated devices")
    arguments = parser.parse_args()
    if shutil.which("oclgrind") is None:
        sys.exit("oclgrind is not installed; on Debian: apt install oclgrind")

    devices = [arguments.device] if arguments.device else list(DEVICES)
    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(lambda device: simulate(device, arguments.names), devices))
    for device, outcome in zip(devices, outcomes):
        for fault in outcome.faults:
            print(f"{device}: {fault}")
        print(f"{device}: {outcome.samples} samples, {len(outcome.launched)} kernels, {len(outcome.faults)} faults")

    if any(outcome.faults for outcome in outcomes):
        sys.exit("there are faults")
    missed = declared_kernels().difference(*(outcome.launched for outcome in outcomes))
    if missed and not arguments.names and not arguments.device:
        sys.exit(f"never launched: {', '.join(sorted(missed))}; add a sample to tools/simulated/samples.py")


if __name__ == "__main__":
    main()

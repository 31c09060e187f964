"""Estimates how near each hot loop comes to the peak of three Arm cores, on any machine.

The real kernels are compiled for each core, and `llvm-mca` runs their innermost loops through LLVM's model of it. That
knows no caches and nothing outside the loop, so these are estimates of the loops, and no measurements of layers.
"""

import argparse
import functools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from machine_code import loops_in

FOLDER = Path(tempfile.gettempdir()) / "graphrt-aarch64"

_TRIPLE = "aarch64-unknown-linux-gnu"
_ITERATIONS = 200
_STEPS = {
    "add_outer_product",
    "add_row_products",
    "add_correlation",
    "add_dot_products",
    "add_four_outer_products",
    "add_four_dot_products",
    "add_two_steps",
}
"""A kernel that reaches one of these primitives has a hot loop."""
_MULTIPLY_ADD = re.compile(r"\t(fmla|sdot|smlal)2?\tv\d+\.4s")
_STORE_OF_RESULTS = re.compile(r"\tst(?:r|ur|p|1)\t.*\b[qv]\d+.*\[x")  # A spill would go to `[sp`.


class Core(NamedTuple):
    name: str
    """LLVM's."""
    peaks: dict[str, int]
    """How many of each 128-bit multiply-add it can start in a cycle: one for each 128 bits of pipes that run it."""
    float_stand_in: str = "fmla"


_CORES = [
    # In order, with two pipes of 64 bits. LLVM's model lets them start two 128-bit `fmla` in a cycle, which they
    # cannot. It has `mla` right, with the same operands and latency, so that stands in.
    Core("cortex-a55", {"fmla": 1, "smlal": 1, "sdot": 1}, float_stand_in="mla"),
    # Two pipes of 64 bits, and no `sdot`. LLVM has no model of its own for it, and uses the Cortex-A57's.
    Core("cortex-a72", {"fmla": 1, "smlal": 1}),
    # Two pipes of 128 bits, of which only one has `smlal`. It stands for its twin too, the Raspberry Pi 5's
    # Cortex-A76, to which LLVM gives the Cortex-A57's model.
    Core("neoverse-n1", {"fmla": 2, "smlal": 1, "sdot": 2}),
]


def _pretend_to_be(core: Core) -> None:
    """For the rest of this process, which must not have imported the backend yet, and can then run no kernel."""
    from llvmlite import binding
    from numpy._core._multiarray_umath import __cpu_features__

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    binding.get_process_triple = lambda: _TRIPLE
    binding.get_host_cpu_name = lambda: core.name
    binding.get_host_cpu_features = lambda: binding.FeatureMap(neon=True)
    __cpu_features__["ASIMDDP"] = "sdot" in core.peaks
    for name in ("GRAPHRT_LANES", "GRAPHRT_WITHOUT"):
        os.environ.pop(name, None)


@functools.cache
def reaches_a_step(function) -> bool:
    used = [function.__globals__.get(name) for name in function.__code__.co_names]
    return function.__name__ in _STEPS or any(reaches_a_step(each) for each in used if hasattr(each, "native"))


def _assembly(kernel, variant, llvm: Path) -> str:
    """By `llc`, since llvmlite can read inline assembly only for the machine that it runs on."""
    from graphrt_numba.native import cpu
    from graphrt_numba.native.compiler import optimised_module

    command = [llvm / "bin/llc", "-O3", f"-mcpu={cpu.NAME}", f"-mattr={cpu.FEATURES}"]
    return subprocess.check_output(command, input=str(optimised_module(kernel.function, variant, "kernel")), text=True)


def hot_loops(loops: list[str]) -> dict[int, list[str]]:
    """Those that only add up products, by how many they have. A shorter one does first layers, or the rest of a run."""
    by_length = {}
    for loop in loops:
        if _MULTIPLY_ADD.search(loop) and not _STORE_OF_RESULTS.search(loop):
            by_length.setdefault(len(_MULTIPLY_ADD.findall(loop)), []).append(loop)
    return dict(sorted(by_length.items(), reverse=True))


def _share_of_peak(loop: str, core: Core, llvm: Path) -> float:
    command = [
        llvm / "bin/llvm-mca",
        f"-mtriple={_TRIPLE}",
        f"-mcpu={core.name}",
        f"-iterations={_ITERATIONS}",
        "-json",
    ]
    text = loop.replace("\tfmla\t", f"\t{core.float_stand_in}\t")
    report = json.loads(subprocess.check_output(command, input=text, text=True))
    cycles = report["CodeRegions"][0]["SummaryView"]["TotalCycles"] / _ITERATIONS
    return sum(1 / core.peaks[instruction] for instruction in _MULTIPLY_ADD.findall(loop)) / cycles


def _label(kernel, variant) -> str:
    def shown(value) -> str:
        return "x".join(map(str, value)) if isinstance(value, tuple) else getattr(value, "name", str(value))

    return " ".join([kernel.function.__name__, *(f"{name}={shown(value)}" for name, value in variant.items())])


def _column(core: Core, llvm: Path, names: Sequence[str], shows_loops: bool) -> dict[str, str]:
    """The core's entry for each row of the table."""
    _pretend_to_be(core)
    from graphrt_numba.warm_up import variants

    entries = {}
    for kernel, variant in variants():
        label = _label(kernel, variant)
        if not reaches_a_step(kernel.function) or (names and not any(re.search(name, label) for name in names)):
            continue
        by_length = hot_loops(loops_in(_assembly(kernel, variant, llvm)))
        if not by_length:
            entries[label] = "no loop"
        for length, loops in by_length.items():
            percents = [round(100 * _share_of_peak(loop, core, llvm)) for loop in loops]
            worst, best = min(percents), max(percents)
            entries[f"{label}, loop of {length}"] = f"{worst}-{best}%" if worst < best else f"{best}%"
            if shows_loops:
                print(f"// {core.name}, {label}", *loops, sep="\n", flush=True)
    return entries


def _llvm_in(folder: Path) -> Path:
    """From conda-forge, in the version of llvmlite's own. Debian's cannot read its IR, and has no model of the N1."""
    from llvmlite.binding import llvm_version_info

    version = llvm_version_info[0]
    llvm = folder / f"llvm-{version}"
    if not (llvm / "bin/llvm-mca").exists():
        if not shutil.which("micromamba"):
            sys.exit(f"cannot find micromamba, which installs llvm-tools {version}")
        package = [f"llvm-tools={version}", "-c", "conda-forge", "--override-channels"]
        subprocess.run(["micromamba", "create", "-q", "-y", "-p", llvm, *package], check=True)
    return llvm


def print_estimates(folder: Path, names: Sequence[str] = (), shows_loops: bool = False) -> None:
    llvm = _llvm_in(folder)
    # The backend reads which machine it is on when it is imported, so each core needs a process of its own.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        columns = [pool.submit(_column, core, llvm, names, shows_loops).result() for core in _CORES]
    print("llvm-mca's estimates of multiply-adds in a cycle, as a share of the peak. A range is of similar loops.")
    rows = [["kernel, and multiply-adds in its loop", *(core.name for core in _CORES)]]
    for instruction in _CORES[-1].peaks:
        rows.append([f"peak of {instruction} in a cycle", *(str(core.peaks.get(instruction, "")) for core in _CORES)])
    for label in dict.fromkeys(label for column in columns for label in column):
        rows.append([label, *(column.get(label, "") for column in columns)])
    width = max(len(row[0]) for row in rows)
    for label, *entries in rows:
        print(label.ljust(width), *(entry.rjust(12) for entry in entries))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="regular expressions, which choose among the table's rows")
    parser.add_argument("--folder", type=Path, default=FOLDER, help="kept for the next run")
    parser.add_argument("--loops", action="store_true", help="print their assembly too")
    arguments = parser.parse_args()
    print_estimates(arguments.folder.resolve(), arguments.names, arguments.loops)


if __name__ == "__main__":
    main()

"""Estimates the hot loops' speed on three Arm cores, then runs the kernel tests on emulated aarch64.

The estimates come from `arm_estimates.py`, which also runs alone. The emulator has the conformance cases and a trained
SSD too, and shows that results are right, but nothing about speed. It needs micromamba, and Debian's qemu-user-static,
libc6-arm64-cross and libstdc++6-arm64-cross. On an Arm machine, run pytest itself.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from arm_estimates import FOLDER, print_estimates

_ROOT = Path(__file__).resolve().parents[1]
_LIBRARIES = Path("/usr/aarch64-linux-gnu")
_PACKAGES = "click hypothesis networkx numba numpy pillow protobuf pytest pyyaml rich safetensors".split()
_INTEGER_TESTS = [
    "tests/backends/graphrt_numba/test_arm.py",
    "tests/backends/graphrt_numba/test_integer_machine_code.py",
    "tests/backends/graphrt_numba/test_agreement_quantized.py",
    "tests/backends/graphrt_numba/test_rounded.py",
]
_FLOAT_TESTS = [
    "tests/backends/graphrt_numba/test_machine_code.py",
    "tests/backends/graphrt_numba/test_agreement_layers.py",
    "tests/backends/graphrt_numba/test_agreement_detection.py",
    "tests/backends/graphrt_numba/test_agreement_heads.py",
    "tests/backends/graphrt_numba/test_optimisation.py",
    "tests/backends/graphrt_numba/test_chains.py",
    "tests/backends/graphrt_numba/test_channels.py",
    "tests/backends/graphrt_numba/test_transformers.py",
    "tests/ops/test_cases.py::test_case",
    "tests/models/test_published_models.py::test_ssd_matches_its_reference",
]
_CORES = {"cortex-a72": _INTEGER_TESTS + _FLOAT_TESTS, "cortex-a76": _INTEGER_TESTS}
"""A Raspberry Pi 4's, which has no `sdot`, and a Raspberry Pi 5's, which has. Their float kernels are the same."""
_SELECTION = "not numpy and not plain and not yuface and not debug_memory"


def _install(folder: Path) -> None:
    python = ["python=3.11", "--platform", "linux-aarch64", "-c", "conda-forge", "--override-channels"]
    subprocess.run(["micromamba", "create", "-q", "-y", "-p", folder / "python", *python], check=True)
    wheels = ["--only-binary=:all:", "--python-version", "3.11", "--upgrade"]
    wheels += [f"--platform=manylinux{version}_aarch64" for version in ("_2_28", "_2_27", "_2_26", "2014")]
    pip = [sys.executable, "-m", "pip", "install", "-q", "--target", folder / "packages"]
    subprocess.run([*pip, *wheels, *_PACKAGES], check=True)
    # For its entry points alone: the checkout comes first on the path.
    subprocess.run([*pip, "--no-deps", "--upgrade", _ROOT], check=True)
    (folder / "installed").touch()


def _digest(python: list[str], environment: dict[str, str]) -> str:
    line = subprocess.check_output([*python, _ROOT / "tools/integer_digest.py"], env=environment, text=True)
    print(line, end="", flush=True)
    return line.split()[-1]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Further arguments go to pytest, in place of the estimates and the usual tests."
    )
    parser.add_argument("--folder", type=Path, default=FOLDER, help="kept for the next run")
    parser.add_argument("--core", choices=_CORES, help="only this one")
    arguments, tests = parser.parse_known_args()
    folder = arguments.folder.resolve()
    if lacking := [name for name in ("micromamba", "qemu-aarch64-static") if not shutil.which(name)]:
        parser.error(f"cannot find {' or '.join(lacking)}")
    if not (_LIBRARIES / "lib/libstdc++.so.6").exists():
        parser.error("install libc6-arm64-cross and libstdc++6-arm64-cross")
    if not tests:
        print_estimates(folder)
    if not (folder / "installed").exists():
        _install(folder)
    paths = _ROOT, _ROOT / "backends", _ROOT / "models", folder / "packages"
    environment = {
        name: value for name, value in os.environ.items() if name not in ("GRAPHRT_LANES", "PYTHONDONTWRITEBYTECODE")
    }
    environment |= {
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "GRAPHRT_FULL_TESTS": "1",
        "GRAPHRT_CACHE": str(folder),
        "PYTHONPYCACHEPREFIX": str(folder / "bytecode"),
    }
    digests = {_digest([sys.executable], dict(os.environ))}
    for core in [arguments.core] if arguments.core else _CORES:
        print(f"{core}:", flush=True)
        python = ["qemu-aarch64-static", "-cpu", core, "-L", str(_LIBRARIES), str(folder / "python/bin/python3.11")]
        options = ["-q", "-p", "no:cacheprovider", "--hypothesis-profile", "short"]
        chosen = tests or [*_CORES[core], "-k", _SELECTION]
        if status := subprocess.run(
            [*python, "-m", "pytest", *options, *chosen], cwd=_ROOT, env=environment
        ).returncode:
            sys.exit(status)
        digests.add(_digest(python, environment))
    if len(digests) > 1:
        sys.exit("the integer kernels give other bits than on this machine")


if __name__ == "__main__":
    main()

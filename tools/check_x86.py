"""Runs the integer kernels' tests on this CPU and as each older kind of x86-64, and compares their bits.

It can only leave instructions out, so it names those that this CPU lacks.
"""

import os
import subprocess
import sys
from pathlib import Path

from graphrt_numba.native.cpu import has_feature

_ROOT = Path(__file__).resolve().parents[1]
_NAMES = ("agreement_quantized", "rounded", "integer_machine_code")
_TESTS = [f"tests/backends/graphrt_numba/test_{name}.py" for name in _NAMES]
_KINDS = {
    "AVX-512 VNNI and VBMI": ("avx512vnni", ""),
    "AVX-512": ("avx512bw", "avx512vnni,avx512vbmi,avxvnni"),
    "AVX-VNNI": ("avxvnni", "avx512"),
    "AVX2": ("avx2", "avx512,avxvnni"),
    "SSSE3": ("ssse3", "avx,fma"),
    "SSE2": ("sse2", "avx,fma,sse4,ssse3"),
}
"""The feature that each needs, and those that it is without."""


def main() -> None:
    digests = set()
    for kind, (needed, without) in _KINDS.items():
        if not has_feature(needed):
            print(f"{kind}: this CPU cannot run it", flush=True)
            continue
        environment = os.environ | {"GRAPHRT_WITHOUT": without, "GRAPHRT_FULL_TESTS": "1"}
        tests = [sys.executable, "-m", "pytest", "-q", "--hypothesis-profile", "half", *_TESTS]
        subprocess.run(tests, cwd=_ROOT, env=environment, check=True)
        line = subprocess.check_output([sys.executable, _ROOT / "tools/integer_digest.py"], env=environment, text=True)
        print(f"{kind}: {line}", end="", flush=True)
        digests.add(line.split()[-1])
    if len(digests) != 1 or "/" in digests.pop():
        sys.exit("the results differ")


if __name__ == "__main__":
    main()

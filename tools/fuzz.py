"""Fuzzes a reader or the graph builder under atheris. Options are libFuzzer's, such as -max_total_time=600."""

import logging
import sys
from pathlib import Path
from random import Random

import atheris

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # Most seeds are the tests' sweeps.

with atheris.instrument_imports(include=["graphrt"], exclude=["graphrt_numba"]):
    import graphrt.formats.caffe
    import graphrt.formats.darknet
    import graphrt.formats.onnx
    import graphrt.formats.openvino
    import graphrt.formats.tflite  # noqa: F401
    from fuzzing import seeds, targets


class _Choices(Random):
    """Decided by the fuzzer's bytes, so that coverage steers them."""

    def feed(self, data: bytes) -> "_Choices":
        self._bytes = atheris.FuzzedDataProvider(data)
        return self

    def random(self) -> float:
        return self._bytes.ConsumeUInt(2) / 2**16

    def getrandbits(self, count: int) -> int:
        """For `choice`. From the 16 bits of `random`, it would take the first of any 2, 4 or 8 things."""
        return self._bytes.ConsumeIntInRange(0, 2**count - 1)


def _try_one(kind: str, data: bytes) -> None:
    random = _Choices().feed(data)
    if kind == "builder":
        targets.fuzz_node(random)
    else:
        targets.fuzz_files(kind, targets.damaged_files(kind, random))


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in (*seeds.KINDS, "builder"):
        sys.exit(f"usage: fuzz.py {'|'.join(seeds.KINDS)}|builder [OPTION]...\n\n{__doc__}")
    logging.disable(logging.WARNING)  # Damaged files are full of things to warn of.
    atheris.Setup(
        [sys.argv[0], "-max_len=64", "-len_control=0", "-timeout=60", *sys.argv[2:]],
        lambda data, kind=sys.argv[1]: _try_one(kind, data),
    )
    atheris.Fuzz()

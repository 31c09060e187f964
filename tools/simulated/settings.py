"""What a run and its reader agree on: the marks in its output, the simulated devices and the planted faults."""

from typing import NamedTuple

PLANTED = "@planted "
SAMPLE = "@sample "
LAUNCHED = "@launched "


class Settings(NamedTuple):
    largest_group: int
    local_bytes: int
    rubbish: int
    """The byte in new memory. 0xFF makes NaN and -1; 0x7F makes huge numbers, which a comparison does not drop."""
    samples_per_op: int | None = None
    """How many of its stock samples are run, if not all."""
    is_cpu: bool = False
    float_lanes: int = 4


DEVICES = {
    "gpu": Settings(largest_group=1024, local_bytes=32768, rubbish=0xFF),
    "small-gpu": Settings(largest_group=64, local_bytes=2048, rubbish=0x7F, samples_per_op=2),
    "cpu": Settings(largest_group=1024, local_bytes=32768, rubbish=0xFF, samples_per_op=2, is_cpu=True, float_lanes=16),
}
"""The backend gives a CPU other tiles and work groups than a GPU."""


class Fault(NamedTuple):
    statements: str
    report: str
    """What Oclgrind must say of them."""


FAULTS = {
    "race between work items": Fault("y[0] = item;", "data race at global memory"),
    "missing barrier": Fault("shared[item] = x[item]; y[item] = shared[0];", "data race at local memory"),
    "read into the next tensor": Fault("y[item] = x[item + 1];", "Invalid read"),
    "write into the tensor before": Fault("y[item - 1] = x[item];", "Invalid write"),
}

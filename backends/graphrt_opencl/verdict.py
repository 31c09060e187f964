"""For a node whose data is checked by a kernel of its own, before any other kernel trusts it."""

from collections.abc import Callable

from graphrt import BackendError
from graphrt.backend import DeviceBuffer
from graphrt_opencl.queue import CommandQueue, Launch


def unexplained_verdict() -> BackendError:
    return BackendError("the device finds its data bad, but the host does not")


def after_check(
    queue: CommandQueue, check: Launch, verdict: DeviceBuffer, explain: Callable[[], None], work: Launch
) -> Launch:
    """`check` fills `verdict` with zeros if the data is good. If it is not, `explain` reads it and raises the error."""

    def run() -> None:
        check()
        if queue.read(verdict).any():
            explain()
            raise unexplained_verdict()
        work()

    return run

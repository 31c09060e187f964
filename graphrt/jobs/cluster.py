"""Runs frames on a Dask cluster. Workers need graphrt, but neither the model's files nor the pictures."""

import logging
import pickle
import threading
import uuid
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from graphrt.detect.detector import Detector
from graphrt.detect.sources import Failure, Frame
from graphrt.errors import Error, InputError
from graphrt.extras import require
from graphrt.jobs.work import Result, process

log = logging.getLogger("graphrt.jobs")
distributed = require("distributed", "cluster", "--cluster")

_TASKS_PER_THREAD = 3
_CONNECT_SECONDS = 10


class _Loader(distributed.WorkerPlugin):  # type: ignore[name-defined, misc]
    """Reaches every worker, also one that joins or restarts later. It loads the detector for its first frame."""

    def __init__(self, detector: Detector) -> None:
        self._pickled = pickle.dumps(detector)
        self._detector: Detector | None = None
        self.loads = 0

    def setup(self, worker: object) -> None:
        self._loading = threading.Lock()

    def detector(self) -> Detector:
        with self._loading:
            if self._detector is None:
                self._detector, self._pickled = pickle.loads(self._pickled), b""
                self.loads += 1
            return self._detector


def _on_worker(job: str, packed: bytes, draws: bool) -> Result | Failure:
    return process(distributed.get_worker().plugins[job].detector(), pickle.loads(packed), draws)


class ClusterRunner:
    decodes_here = False

    def __init__(self, detector: Detector, address: str) -> None:
        self._detector, self._address, self._job = detector, address, f"graphrt-{uuid.uuid4().hex}"

    def map(self, frames: Iterable[Frame | Failure], draws: bool) -> Iterator[Result | Failure]:
        try:
            client = distributed.Client(self._address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise Error(f"cannot reach the scheduler: {error}", self._address) from error
        try:
            try:
                client.register_plugin(_Loader(self._detector), name=self._job)
            except ImportError as error:
                raise Error(f"graphrt must be installed on the cluster: {error}", self._address) from error
            yield from self._in_order(client, frames, draws)
        except (CancelledError, OSError) as error:
            raise Error(f"lost the scheduler: {error}", self._address) from error
        finally:
            with suppress(Exception):  # The scheduler may be gone.
                if client.status == "running":
                    client.unregister_worker_plugin(self._job)
            client.close()

    def _in_order(self, client: Any, frames: Iterable[Frame | Failure], draws: bool) -> Iterator[Result | Failure]:
        if not client.nthreads():
            log.info("Waiting for a worker to join %s", self._address)
            client.wait_for_workers(1)
        pending: deque[tuple[Frame | Failure, Any]] = deque()
        for count, frame in enumerate(frames):
            if count % 64 == 0:
                room = _TASKS_PER_THREAD * max(1, sum(client.nthreads().values()))
            # The task holds its frame, so the scheduler can give it to another worker if the first one dies.
            pending.append((frame, client.submit(_on_worker, self._job, pickle.dumps(frame), draws, pure=False)))
            while len(pending) >= room:
                yield _result(*pending.popleft())
        while pending:
            yield _result(*pending.popleft())


def _result(frame: Frame | Failure, future: Any) -> Result | Failure:
    try:
        result: Result | Failure = future.result()
    except distributed.KilledWorker:
        return Failure(frame.source, InputError("several workers died while they had it", frame.source.path))
    return result

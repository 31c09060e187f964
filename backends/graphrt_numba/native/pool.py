"""Worker threads, and the jobs that borrow them. `walk.py` shows how they share a call.

A run with `threads=3` borrows two workers and wakes them, leads the walk itself, and gives them back. If another run
has one of them, it goes ahead with the one that is left. A worker spins briefly after a job, so that the next finds it
awake, and then sleeps on a lock.
"""

import contextlib
import ctypes
import os
import sys
import threading
from collections.abc import Iterable, Sequence

import numpy as np

from graphrt.backend.api import data_address
from graphrt.runtime.sharing import own_share
from graphrt.tensor import Array
from graphrt_numba.native import walk
from graphrt_numba.native.cache import Variant
from graphrt_numba.native.kernel import Call, Place, Work

_CYCLES_PER_CHUNK = 3_000
"""The least work that is worth handing to another thread."""
_CHUNKS_PER_THREAD = 4
"""Several, so that a fast thread can take some from a slow one."""
_BRIEF_CYCLES = 200_000

if sys.platform == "win32":
    _yield = ctypes.windll.kernel32.SwitchToThread
else:
    _yield = ctypes.CDLL(None).sched_yield
_YIELD_ADDRESS = ctypes.cast(_yield, ctypes.c_void_p).value or 0


class _Worker:
    def __init__(self) -> None:
        # The mailbox is in the middle, so that it shares no cache line with anything else.
        self._memory = np.zeros(2 * walk.LINE, np.int64)
        mailbox = self._memory[walk.LINE :]
        self.mailbox = mailbox.ctypes.data
        self._serve = walk.serve(Work(), Place(mailbox)).from_python()
        self._asleep = threading.Lock()
        threading.Thread(target=self._work, name="graphrt worker", daemon=True).start()

    def _work(self) -> None:
        while self._asleep.acquire():
            self._serve()

    def wake(self) -> None:
        """If it is awake already, it spins once more; so a wake-up cannot be missed."""
        if self._asleep.locked():
            self._asleep.release()


class _Pool:
    """Shared by all models. It has as many workers as the largest job wants; concurrent jobs take the free ones."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """Start with no workers, as a forked child must: it has none of its parent's threads."""
        self._growing = threading.Lock()
        self._size = 0
        self.free: list[_Worker] = []

    def borrow(self, count: int) -> list[_Worker]:
        """Up to `count` workers. The caller puts them back in `free`."""
        if self._size < count:
            # RuntimeError: the system allows no more threads, and the job makes do.
            with self._growing, contextlib.suppress(RuntimeError):
                while self._size < count:
                    self._size += 1
                    self.free.append(_Worker())
        workers: list[_Worker] = []
        # Popping until that fails needs no lock, where looking first would.
        with contextlib.suppress(IndexError):
            while len(workers) < count:
                workers.append(self.free.pop())
        return workers


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.forget)


def walk_variants(threads: int) -> list[Variant]:
    """The kernels that a job needs besides those of its calls."""
    lead = walk.lead.variant({})
    return [lead, walk.serve.variant({})] if threads > 1 else [lead]


class Job:
    """Calls with their argument blocks, laid out as `walk.py` describes."""

    def __init__(self, calls: Sequence[tuple[Call, Array]], threads: int) -> None:
        self._calls = calls  # The job has only their addresses, so they must be kept alive here.
        chunks = [_chunks(call.work, threads) for call, _ in calls]
        threads = min(threads, max(chunks, default=1))
        self._workers_wanted = threads - 1
        self._mailboxes = np.zeros(self._workers_wanted + 1, np.int64)
        counters = len(calls) * (threads + 1) if self._workers_wanted else 0
        self._counters = np.zeros(counters * walk.LINE, np.int64)

        words = [0] * walk.JOB_WORDS
        words[walk.JOB_CALLS] = len(calls)
        words[walk.JOB_THREADS] = threads
        words[walk.JOB_COUNTERS] = self._counters.ctypes.data
        words[walk.JOB_MAILBOXES] = self._mailboxes.ctypes.data
        words[walk.JOB_YIELD] = _YIELD_ADDRESS
        for (call, block), its_chunks in zip(calls, chunks):
            row = [0] * walk.CALL_WORDS
            row[walk.CALL_KERNEL] = call.address
            row[walk.CALL_ARGUMENTS] = data_address(block)
            row[walk.CALL_ITEMS] = call.work.items
            row[walk.CALL_CHUNKS] = its_chunks
            words += row
        self._words = np.array(words, np.int64)
        self._words[walk.JOB_ADDRESS] = self._words.ctypes.data
        is_brief = _is_brief(call.work for call, _ in calls)
        self._lead = walk.lead(Work(), Place(self._words)).from_python(keeps_lock=is_brief)

    def run(self) -> int:
        """The index of the call that failed, or -1."""
        # Where other pictures run beside this one, they have the other cores.
        workers = _pool.borrow(own_share(self._workers_wanted + 1) - 1) if self._workers_wanted else []
        try:
            for index, worker in enumerate(workers):
                self._mailboxes[index] = worker.mailbox
                worker.wake()
            self._mailboxes[len(workers)] = 0
            self._lead()
        finally:
            _pool.free += workers
        return int(self._words[walk.JOB_FAILED_CALL])


def _is_brief(works: Iterable[Work]) -> bool:
    """Whether it ends sooner than Python's lock would come back from another thread. A call may have no estimate."""
    cycles = [work.cycles for work in works]
    return all(cycles) and sum(cycles) <= _BRIEF_CYCLES


def _chunks(work: Work, threads: int) -> int:
    worthwhile = int(work.cycles // _CYCLES_PER_CHUNK)
    chunks = min(work.items, worthwhile, threads * _CHUNKS_PER_THREAD)
    if chunks > threads:
        chunks -= chunks % threads  # So that the shares are equal.
    return max(1, chunks)

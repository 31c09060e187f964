"""The native loop that runs a list of kernel calls on one thread or several.

A call ends when its chunks are done, not when all threads have arrived. So the leader can always finish alone, and
a late or absent worker costs only speed.
"""

from graphrt_numba.native.kernel import Kernel
from graphrt_numba.simd import (
    Ints,
    Window,
    call_address,
    compare_and_swap,
    fetch_add,
    inline,
    ints_at,
    load_acquire,
    pause,
    store_release,
)

LINE = 16
"""Words between counters that different threads write: a cache line and the one prefetched with it."""

# A job is these words, then (kernel, argument block, items, chunks) for each call.
ADDRESS, CALLS, THREADS, COUNTERS, MAILBOXES, YIELD, FAILED_CALL, HEADER = range(8)

# A mailbox holds one of these, or a job's address. Its next word is the worker's thread number in that job.
EMPTY, BUSY = 0, 1

_SPINS_BEFORE_YIELD = 2_000
_SPINS_BEFORE_SLEEP = 10_000


@inline
def _wait_for(job: Ints, word: Ints, value: int) -> None:
    spins = 0
    while load_acquire(word) != value:
        spins += 1
        if spins < _SPINS_BEFORE_YIELD:
            pause()
        else:  # With more threads than cores, the one that is waited for may need this core.
            call_address(job[YIELD], 0, 0, 0, 0)


@inline
def _walk(job: Ints, thread: int, threads: int) -> None:
    for index in range(job[CALLS]):
        call = job + (HEADER + 4 * index)
        items, chunks = call[2], call[3]
        done = ints_at(job[COUNTERS]) + index * (job[THREADS] + 1) * LINE
        finished = 0
        # Each thread starts on its own share, whose inputs it probably wrote itself, and then helps with the others.
        for turn in range(threads if chunks > 1 else 1 if thread == 0 else 0):
            owner = (thread + turn) % threads
            first, stop = (chunks * owner + threads - 1) // threads, (chunks * (owner + 1) + threads - 1) // threads
            claimed = done + (owner + 1) * LINE
            while first + load_acquire(claimed) < stop:
                chunk = first + fetch_add(claimed, 1)
                if chunk < stop:
                    if call_address(call[0], call[1], items * chunk // chunks, items * (chunk + 1) // chunks, thread):
                        store_release(job + FAILED_CALL, index)
                    finished += 1
        if finished:
            fetch_add(done, finished)
        _wait_for(job, done, chunks)
        if load_acquire(job + FAILED_CALL) >= 0:
            return


@Kernel
def lead(window: Window, job: Ints) -> None:
    """Run a job, with the workers whose mailboxes it lists before a 0."""
    mailboxes, counters = ints_at(job[MAILBOXES]), ints_at(job[COUNTERS])
    job[FAILED_CALL] = -1
    if mailboxes[0] == 0:
        for index in range(job[CALLS]):
            call = job + (HEADER + 4 * index)
            if call_address(call[0], call[1], 0, call[2], 0):
                job[FAILED_CALL] = index
                break
        return
    for line in range(job[CALLS] * (job[THREADS] + 1)):
        counters[line * LINE] = 0
    workers = 0
    while mailboxes[workers]:
        mailbox = ints_at(mailboxes[workers])
        workers += 1
        mailbox[1] = workers
        store_release(mailbox, job[ADDRESS])
    _walk(job, 0, job[THREADS])
    for worker in range(workers):
        mailbox = ints_at(mailboxes[worker])
        if not compare_and_swap(mailbox, job[ADDRESS], EMPTY):
            _wait_for(job, mailbox, EMPTY)


@Kernel
def serve(window: Window, mailbox: Ints) -> None:
    """Join each job that arrives, and return when none has for a short while."""
    spins = 0
    while spins < _SPINS_BEFORE_SLEEP:
        address = load_acquire(mailbox)
        if address != EMPTY and compare_and_swap(mailbox, address, BUSY):
            job = ints_at(address)
            _walk(job, mailbox[1], job[THREADS])
            store_release(mailbox, EMPTY)
            spins = 0
        spins += 1
        pause()

"""The walk: the native loop that runs a *job*, a list of kernel calls, on one thread or several.

The thread that called `run` is the *leader*, number 0. It invites *workers* by leaving the job's address in their
*mailboxes*. Each call's work items are cut into *chunks*, and each thread has a *share* of the chunks.

Say that a call has 100 items in 4 chunks, and there are two threads:

    chunk       0       1        2        3
    items     0-24    25-49    50-74    75-99
    share of  leader  leader   worker   worker

Each share has a counter of the chunks that have been claimed from it, and a thread claims one by adding 1. The leader
does chunks 0 and 1. The worker woke late and is still in chunk 2, so the leader claims chunk 3 from the worker's share.
Then the leader adds 3 to the call's counter of finished chunks, and the worker 1. Both go on to the next call when
that counter says 4.

So a call ends when its chunks are done, not when all threads have arrived. The leader can always finish alone, and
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

# A job is an array of int64 words. It starts with these:
JOB_ADDRESS = 0  # Its own.
JOB_CALLS = 1  # How many there are.
JOB_THREADS = 2  # How many shares a call has.
JOB_COUNTERS = 3  # Their address. Each call has one of finished chunks, then one for each share.
JOB_MAILBOXES = 4  # The address of a list of the invited workers' mailboxes, which ends with a 0.
JOB_YIELD = 5  # The address of the system's function that lets another thread have this core.
JOB_FAILED_CALL = 6  # The index of a call that refused its data, or -1.
JOB_WORDS = 7

# Then come these for each call:
CALL_KERNEL = 0
CALL_ARGUMENTS = 1
CALL_ITEMS = 2
CALL_CHUNKS = 3
CALL_WORDS = 4

# A mailbox's first word is a job's address, or one of these:
EMPTY = 0
BUSY = 1
# Its second word is the worker's number in that job.
_THREAD_NUMBER = 1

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
            call_address(job[JOB_YIELD], 0, 0, 0, 0)


@inline
def _call_of(job: Ints, index: int) -> Ints:
    return job + (JOB_WORDS + CALL_WORDS * index)


@inline
def _finished_of(job: Ints, index: int) -> Ints:
    """A call's counter of finished chunks. Those of its shares follow."""
    return ints_at(job[JOB_COUNTERS]) + index * (job[JOB_THREADS] + 1) * LINE


@inline
def _share_start(owner: int, chunks: int, threads: int) -> int:
    """The first chunk of a thread's share. It is rounded up, so that a lone chunk is the leader's."""
    return (chunks * owner + threads - 1) // threads


@inline
def _walk(job: Ints, thread: int, threads: int) -> None:
    """What the leader and each worker do alike."""
    for index in range(job[JOB_CALLS]):
        call = _call_of(job, index)
        items = call[CALL_ITEMS]
        chunks = call[CALL_CHUNKS]
        if thread != 0 and chunks <= 1 and index + 1 < job[JOB_CALLS] and _call_of(job, index + 1)[CALL_CHUNKS] <= 1:
            continue  # A worker waits only for the last of several lone chunks. Its watching would slow the leader.
        finished = _finished_of(job, index)
        finished_here = 0
        # Each thread starts on its own share, whose inputs it probably wrote itself, and then helps with the others.
        # A lone chunk is left to the leader.
        shares_to_visit = threads
        if chunks <= 1:
            shares_to_visit = 1 if thread == 0 else 0
        for turn in range(shares_to_visit):
            owner = (thread + turn) % threads
            first_chunk = _share_start(owner, chunks, threads)
            stop_chunk = _share_start(owner + 1, chunks, threads)
            claimed = finished + (owner + 1) * LINE
            while first_chunk + load_acquire(claimed) < stop_chunk:
                chunk = first_chunk + fetch_add(claimed, 1)
                if chunk < stop_chunk:  # Another thread may have taken the last one in between.
                    start = items * chunk // chunks
                    stop = items * (chunk + 1) // chunks
                    if call_address(call[CALL_KERNEL], call[CALL_ARGUMENTS], start, stop, thread):
                        store_release(job + JOB_FAILED_CALL, index)
                    finished_here += 1
        if finished_here:
            fetch_add(finished, finished_here)
        _wait_for(job, finished, chunks)
        if load_acquire(job + JOB_FAILED_CALL) >= 0:
            return


@inline
def _walk_alone(job: Ints) -> None:
    for index in range(job[JOB_CALLS]):
        call = _call_of(job, index)
        if call_address(call[CALL_KERNEL], call[CALL_ARGUMENTS], 0, call[CALL_ITEMS], 0):
            job[JOB_FAILED_CALL] = index
            return


@Kernel
def lead(window: Window, job: Ints) -> None:
    """Run a job, with the workers whose mailboxes it lists."""
    mailboxes = ints_at(job[JOB_MAILBOXES])
    counters = ints_at(job[JOB_COUNTERS])
    job[JOB_FAILED_CALL] = -1
    if mailboxes[0] == 0:
        _walk_alone(job)
        return
    for line in range(job[JOB_CALLS] * (job[JOB_THREADS] + 1)):
        counters[line * LINE] = 0
    workers = 0
    while mailboxes[workers]:
        mailbox = ints_at(mailboxes[workers])
        workers += 1
        mailbox[_THREAD_NUMBER] = workers
        store_release(mailbox, job[JOB_ADDRESS])
    _walk(job, 0, job[JOB_THREADS])
    if job[JOB_FAILED_CALL] >= 0:  # Workers may be waiting for a later call.
        for index in range(job[JOB_FAILED_CALL] + 1, job[JOB_CALLS]):
            store_release(_finished_of(job, index), _call_of(job, index)[CALL_CHUNKS])
    # The job may be freed or run again once this returns. So take back each invitation that still lies there, and
    # wait for the workers that took theirs to leave.
    for worker in range(workers):
        mailbox = ints_at(mailboxes[worker])
        if not compare_and_swap(mailbox, job[JOB_ADDRESS], EMPTY):
            _wait_for(job, mailbox, EMPTY)


@Kernel
def serve(window: Window, mailbox: Ints) -> None:
    """Join each job that arrives, and return when none has for a short while."""
    spins = 0
    while spins < _SPINS_BEFORE_SLEEP:
        address = load_acquire(mailbox)
        if address != EMPTY and compare_and_swap(mailbox, address, BUSY):
            job = ints_at(address)
            _walk(job, mailbox[_THREAD_NUMBER], job[JOB_THREADS])
            store_release(mailbox, EMPTY)
            spins = 0
        spins += 1
        pause()

"""Compiles a list of kernels on all cores. Numba uses one, so *assistants*, which are processes, use the others.

An assistant is a new Python that imports this package and nothing of the program's. A fork is not safe among threads,
and `multiprocessing` would run the program's main script again. It talks in lines:

    assistant:  ready
    we:         graphrt_numba.layers.kernels.conv convolve_3f2a...      a module, and the symbol of a variant in it
    assistant:  convolve_3f2a... 7f454c46...                            the symbol, and its object code in hex

It finds the variant by working out the symbols itself. So if its sources or settings differ from ours, it finds none.

This process compiles too, and does whatever no assistant has delivered. So one that never starts, fails or is killed
costs only time, and an error in a kernel is raised as if there were no assistants.
"""

import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import Path
from typing import IO, Self

from graphrt.garbage import collecting_later
from graphrt.runtime.cores import available_bytes, available_cores
from graphrt_numba.native import cache
from graphrt_numba.native.cache import Variant
from graphrt_numba.native.kernel import Kernel

_KERNELS_EACH = 2
"""An assistant takes about as long to start as two kernels take to compile."""
_BYTES_EACH = 400 << 20
"""Twice what an assistant needs, to leave room for the program."""
_MOST_IF_MEMORY_IS_UNKNOWN = 7
_PATIENCE_SECONDS = 60
_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import assist; assist()"
_READY = "ready"


class Assistants:
    """They run while this is entered."""

    def __init__(self, variants: Sequence[Variant], on_done: Callable[[], None]) -> None:
        # To import a module of the program's, or of a plug-in's, might do anything.
        ours = [variant for variant in variants[1:] if variant.function.__module__.startswith("graphrt_numba.")]
        self._offered = deque(ours)
        self._settled = {variant: threading.Event() for variant in ours}
        """Set when an assistant that took the variant has delivered it or failed."""
        self._codes: dict[Variant, bytes] = {}
        self._on_done = on_done
        self._running = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as running:
            with suppress(OSError, RuntimeError):  # The system allows no more processes or threads.
                for _ in range(assistant_count(len(self._offered))):
                    self._start(running)
            self._running = running.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._running.close()

    def code_of(self, variant: Variant) -> bytes:
        if variant in self._settled:
            try:
                self._offered.remove(variant)
            except ValueError:  # An assistant has taken it.
                self._settled[variant].wait(_PATIENCE_SECONDS)
        if variant not in self._codes:
            # Another program may be filling the same cache.
            self._keep(variant, cache.read(variant.symbol) or variant.compile())
        return self._codes[variant]

    def _keep(self, variant: Variant, code: bytes) -> None:
        if self._codes.setdefault(variant, code) is code:
            cache.write(variant.symbol, code)
            self._on_done()

    def _start(self, running: ExitStack) -> None:
        options = ["-B"] if sys.dont_write_bytecode else []
        process = subprocess.Popen(
            [sys.executable, *options, "-c", _PROGRAM, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # NumPy would start a thread for each core.
        )
        talker = threading.Thread(target=self._talk, args=(process.stdin, process.stdout), name="graphrt compiler")
        running.callback(_stop, process, talker)
        talker.start()

    def _talk(self, requests: IO[bytes], answers: IO[bytes]) -> None:
        """Until nothing is left to offer (IndexError), or the assistant has gone or answers nonsense."""
        with suppress(IndexError, OSError, ValueError), requests, answers:
            lines = map(bytes.strip, answers)
            if _READY.encode() not in lines:  # This reads past whatever Python's start-up files print.
                return
            while True:
                variant = self._offered.pop()
                try:
                    self._keep(variant, _ask(variant, requests, answers))
                finally:
                    self._settled[variant].set()


def _ask(variant: Variant, requests: IO[bytes], answers: IO[bytes]) -> bytes:
    requests.write(f"{variant.function.__module__} {variant.symbol}\n".encode())
    requests.flush()
    answer = answers.readline().decode()
    symbol, code = answer.split()
    if symbol != variant.symbol or not answer.endswith("\n"):
        raise ValueError("the answer is cut short, or to something else")
    return bytes.fromhex(code)


def _stop(process: subprocess.Popen[bytes], talker: threading.Thread) -> None:
    process.kill()
    process.wait()
    if talker.is_alive():
        talker.join()


def assistant_count(kernels: int) -> int:
    # In a frozen or embedding application, `sys.executable` is that application.
    if getattr(sys, "frozen", False) or not Path(sys.executable or "").name.lower().startswith("python"):
        return 0
    free_bytes = available_bytes()
    fitting = _MOST_IF_MEMORY_IS_UNKNOWN if free_bytes is None else free_bytes // _BYTES_EACH
    return max(0, min(available_cores() - 1, (kernels - 1) // _KERNELS_EACH, fitting))


def assist() -> None:
    """An assistant's life. It ends when its input does, or at the first request that it cannot meet."""
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Numba prints when it is debugged.
    with collecting_later():
        import_module("graphrt_numba.native.compiler")
    print(_READY, file=answers, flush=True)
    for request in sys.stdin:
        module, symbol = request.split()
        print(symbol, _find(module, symbol).compile().hex(), file=answers, flush=True)


def _find(module: str, symbol: str) -> Variant:
    kernels = [value for value in vars(import_module(module)).values() if isinstance(value, Kernel)]
    variants = (kernel.variant(values) for kernel in kernels for values in kernel.variants())
    return next(variant for variant in variants if variant.symbol == symbol)

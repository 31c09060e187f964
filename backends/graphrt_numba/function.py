"""A node as a list of kernel calls. Consecutive nodes join into one native walk.

A factory makes a `NativeFunction`, asks it for pointers, and adds the calls that use them. This one calls the kernel
of `simd.py`'s example. `Work`, which like `Kernel` is in `native/kernel.py`, says how many items there are and about
how long they take together, which decides whether threads share them.

    def _double(node: Node, context: Context) -> NativeFunction:
        f = NativeFunction(node, context)
        count = math.prod(node.outputs[0].sizes)
        work = Work(divide_round_up(count, LANES), cycles=count / 2)
        f.add(double(work, f.output(), f.input("x"), count))
        f.may_overwrite("x")
        return f

    FUNCTIONS = {ops.Double: Factory(_double, only_float32)}  # A kernel would read any other dtype as float32.

Every pointer is a `Place`, which is the type to annotate with. It fits any of a kernel's pointer parameters (`Floats`,
`Ints`, `Int32s`, `Bytes`), and `place + 3` is three elements further on.
"""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from graphrt import BackendError, Node, Tensor, limits
from graphrt.backend import Blame, Buffer, Context, Run
from graphrt.backend.api import BackendUnusable
from graphrt.backend.joint import JointFunction
from graphrt.errors import unknown
from graphrt.lazy import cached_attribute
from graphrt.memory.planner import aligned, allocate
from graphrt.tensor import Array
from graphrt_numba.common.kernels.scratch import Scratch
from graphrt_numba.native.cache import Variant
from graphrt_numba.native.kernel import Call, Filling, Place, Work
from graphrt_numba.native.loading import load
from graphrt_numba.native.pool import Job, walk_variants

__all__ = ["NOWHERE", "NativeFunction", "Operand", "Place", "chain", "table"]

Operand: TypeAlias = str | int
"""An input's name in the op's `infer`, or an output's in its result. One of many that share a name goes by position."""

NOWHERE = Place(None)
"""For a pointer that the kernel will not follow."""

_INT_BYTES = 8
_FLOAT_BYTES = 4
_CALL_BYTES = 4_000
"""About what Python keeps for a call. Some functions have one for each matrix or image of a batch."""

_prepared: WeakKeyDictionary[Tensor, dict[Hashable, Filling]] = WeakKeyDictionary()


def table(values: ArrayLike, dtype: type = np.float32) -> Place:
    """A pointer to constant values."""
    array: Array = np.ascontiguousarray(values, dtype)
    limits.add_constant(array.nbytes)
    return Place(array, itemsize=array.itemsize)


class NativeFunction(JointFunction):
    """Built up by whoever configures it."""

    def __init__(self, node: Node, context: Context) -> None:
        self.node = node
        self.context = context
        self.calls: list[Call] = []
        self._kernel_names: list[str] = []
        self._fillings: list[Filling] = []
        self.counts_at: Operand = -1
        """The output that says how many rows there are in those whose number depends on the data."""
        self.trim: Callable[[Sequence[Array], Array], list[Array]] | None = None
        """For outputs that `counts_at` cannot describe: given their arrays and the scratch, gives the results."""
        self.explain: Callable[..., None] | None = None
        """Given the input arrays, raises the error for what a kernel found wrong with them."""

    def input(self, operand: Operand) -> Place:
        """NOWHERE for an optional input that was left out."""
        tensor = self.input_tensor(operand)
        if tensor is None:
            return NOWHERE
        return Place(f"input {self.input_position(operand)}", itemsize=tensor.dtype.itemsize)

    def input_values(self, operand: Operand) -> Any:
        """A constant input as a list or a number, such as one of the op's `value_inputs`. None if it was left out."""
        tensor = self.input_tensor(operand)
        return None if tensor is None or tensor.value is None else tensor.value.tolist()

    def output(self, operand: Operand = 0) -> Place:
        position = self.output_position(operand)
        return Place(f"output {position}", itemsize=self.node.outputs[position].dtype.itemsize)

    def scratch(self, count: int, dtype: type = np.float32) -> Place:
        """Room for `count` elements, which keep their values only while this node runs."""
        place = Place("scratch", offset=self.scratch_bytes, itemsize=np.dtype(dtype).itemsize)
        self.scratch_bytes += aligned(count * place.itemsize)
        return place

    def per_thread(self, work: Work, ints: int, floats: int) -> Scratch:
        """Room for so many int64 and float32 values for each thread that can take part in `work`."""
        threads = self.context.threads if work.items > 1 else 1
        # Each thread's part starts a cache line of its own.
        ints_per_thread = aligned(ints * _INT_BYTES) // _INT_BYTES
        floats_per_thread = aligned(floats * _FLOAT_BYTES) // _FLOAT_BYTES
        return Scratch(
            ints=self.scratch(threads * ints_per_thread, np.int64),
            ints_per_thread=ints_per_thread,
            floats=self.scratch(threads * floats_per_thread),
            floats_per_thread=floats_per_thread,
        )

    def add(self, *calls: Call) -> None:
        """Calls run in the order in which they are added, and each ends before the next starts."""
        limits.add_constant(len(calls) * _CALL_BYTES)
        for call in calls:
            if call.work.items:
                self.calls.append(call)
                self.flops += call.work.flops
                if call.name not in self._kernel_names:
                    self._kernel_names.append(call.name)
        self.kernel = " + ".join(self._kernel_names)

    def may_overwrite(self, *operands: Operand) -> None:
        """Allow the first output to take the memory of one of these inputs."""
        self.in_place = tuple(self.input_position(operand) for operand in operands)

    def prepared(
        self,
        operand: Operand,
        key: Hashable,
        count: int,
        fill: Callable[[Place, Place], Sequence[Call]],
        transform: Callable[[Array], Array] | None = None,
    ) -> Place:
        """`count` floats that the calls `fill(input, target)` derive from an input, such as packed weights.

        For a constant that happens once, before the function is bound, and all plans share the result under `key`;
        otherwise in each run. Only a constant can have a `transform`, which comes first.
        """
        tensor = self.input_tensor(operand)
        if tensor is None or tensor.value is None:
            target = self.scratch(count)
            self.add(*fill(self.input(operand), target))
            return target
        known = _prepared.setdefault(tensor, {})
        if key not in known:
            limits.add_constant(count * _FLOAT_BYTES)
            source = transform(tensor.value) if transform else tensor.value
            array = allocate(count * _FLOAT_BYTES)
            known.setdefault(key, Filling(array, fill(Place(source), Place(array))))
        filling = known[key]
        self._fillings.append(filling)
        return Place(filling.array, filling=filling)

    def input_position(self, operand: Operand) -> int:
        return self._position("input", operand, [parameter.name for parameter in self.node.op.input_parameters()])

    def output_position(self, operand: Operand) -> int:
        return self._position("output", operand, getattr(self.node.result, "_fields", ()))

    def _position(self, kind: str, operand: Operand, names: Sequence[str]) -> int:
        if not isinstance(operand, str):
            return operand
        if operand not in names:
            raise BackendError(unknown(kind, operand, names))
        return names.index(operand)

    def input_tensor(self, operand: Operand) -> Tensor | None:
        position = self.input_position(operand)
        return self.node.inputs[position] if position < len(self.node.inputs) else None

    def output_tensor(self, operand: Operand) -> Tensor:
        return self.node.outputs[self.output_position(operand)]

    @staticmethod
    def finish_all(functions: Sequence["NativeFunction"]) -> None:
        variants = [variant for function in functions for variant in function._variants()]
        with suppress(BackendUnusable):  # It happens again below, where the error can name a node.
            load([*variants, *walk_variants(functions[0].context.threads)])
        for function in functions:
            function._finish()

    def _variants(self) -> list[Variant]:
        calls = [*(call for filling in self._fillings for call in filling.calls_left), *self.calls]
        return [variant for call in calls for variant in call.variants]

    def _finish(self) -> None:
        with Blame(self.node, self.context.backend):
            load(self._variants())
            for filling in self._fillings:
                filling.finish()

    def bind(self, inputs: Sequence[Buffer | None], outputs: Sequence[Buffer], scratch: Buffer) -> Run:
        self._finish()
        return _Walk([_BoundFunction(self, inputs, outputs, scratch)])


class _BoundFunction:
    """A function's calls, each with a block of arguments that points into one workspace's buffers."""

    def __init__(
        self, function: NativeFunction, inputs: Sequence[Buffer | None], outputs: Sequence[Buffer], scratch: Buffer
    ) -> None:
        self.function = function
        self._inputs = inputs
        self._outputs = outputs
        # The blocks hold only addresses, so the buffers must be kept alive here.
        self._buffers = {"scratch": scratch}
        self._buffers |= {f"input {position}": buffer for position, buffer in enumerate(inputs) if buffer}
        self._buffers |= {f"output {position}": buffer for position, buffer in enumerate(outputs)}
        self.calls = [(call, call.block(self._buffers)) for call in function.calls]
        self._needs_trimming = [not tensor.is_static for tensor in function.node.outputs]
        self._counts = outputs[function.output_position(function.counts_at)]

    def results(self) -> list[Array] | None:
        """What a `Run` returns: None, or all the outputs if the data decides how many rows some have."""
        if not any(self._needs_trimming):
            return None
        if self.function.trim:
            return self.function.trim([buffer.array for buffer in self._outputs], self._buffers["scratch"].array)
        rows = sum(self._counts.array.tolist())
        return [
            buffer.array[:rows] if needs_trimming else buffer.array
            for buffer, needs_trimming in zip(self._outputs, self._needs_trimming)
        ]

    def raise_failure(self) -> None:
        with Blame(self.function.node, self.function.context.backend):
            if self.function.explain:
                self.function.explain(*(buffer.array if buffer else None for buffer in self._inputs))
            raise BackendError("a kernel refused its input; was that changed during the run?")


class _Walk:
    """The run of one or more consecutive nodes, as a single native call."""

    def __init__(self, steps: list[_BoundFunction]) -> None:
        self.steps = steps

    @cached_attribute
    def _job(self) -> Job:
        """Made at the first run, as `chain` may add steps until then."""
        calls = [call for step in self.steps for call in step.calls]
        return Job(calls, threads=self.steps[0].function.context.threads)

    def __call__(self) -> list[Array] | None:
        failed_call = self._job.run()
        if failed_call >= 0:
            step_of_each_call = [step for step in self.steps for _ in step.calls]
            step_of_each_call[failed_call].raise_failure()
        return self.steps[-1].results()


def chain(runs: Sequence[Run]) -> Run:
    """Joins consecutive walks into one. An If is no walk, and stays between those before and after it."""
    joined: list[Run] = []
    for run in runs:
        if not isinstance(run, _Walk):
            joined.append(run)
        elif joined and isinstance(joined[-1], _Walk):
            joined[-1].steps += run.steps
        else:
            joined.append(_Walk(list(run.steps)))
    if len(joined) == 1:
        return joined[0]

    def run_in_turn() -> Sequence[Array] | None:
        for run in joined[:-1]:
            run()
        return joined[-1]()

    return run_in_turn

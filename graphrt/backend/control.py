"""Runs an If or a Loop. Each branch or body is a model of its own, so any backend can share this."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count

import numpy as np

from graphrt import limits, ops
from graphrt.backend.api import Compile
from graphrt.errors import InputError
from graphrt.graph import Graph
from graphrt.ops.control import Append, as_append
from graphrt.tensor import Array, Tensor

_iterations: ContextVar[Iterator[int] | None] = ContextVar("iterations", default=None)


class CompiledIf:
    def __init__(self, op: ops.If, compile: Compile) -> None:
        self._if_true = op.then_branch.inputs, compile(op.then_branch)
        self._if_false = op.else_branch.inputs, compile(op.else_branch)

    def run(self, condition: Array, *values: Array) -> list[Array]:
        names, run_branch = self._if_true if condition.item() else self._if_false
        return list(run_branch(dict(zip(names, values))).values())


class CompiledLoop:
    """A carried value that the body only appends to is kept here as a list of pieces, and joined at the end.

    Handing it to the body would copy all earlier pieces in each iteration, and plan the body anew for each length.
    """

    def __init__(self, op: ops.Loop, compile: Compile) -> None:
        # The body's first input is the iteration and its first output the condition. Positions here count after those.
        self._iteration_name, *self._names = op.body.inputs
        self._carried = op.carried
        self._stacked = list(op.body.outputs.values())[1 + op.carried :]
        self._appends = _unread_appends(op)
        self._run_body = compile(_giving_pieces(op.body, self._appends))

    def run(self, most: Array, condition: Array, *values: Array) -> list[Array]:
        feeds = dict(zip(self._names, values))
        # What is collected for the appended and the stacked outputs, by position. The others are fed back.
        pieces = {at: [feeds.pop(self._names[at])] for at in self._appends}
        pieces |= {self._carried + at: [] for at in range(len(self._stacked))}
        collected_bytes = 0
        with _counting_iterations() as iterations:
            for iteration in range(most.item()):
                if not condition.item():
                    break
                limits.check("loop_iterations", next(iterations), "it has come to iteration {}", kind=InputError)
                feeds[self._iteration_name] = np.array(iteration, np.int64)
                condition, *results = self._run_body(feeds).values()
                for at, result in enumerate(results):
                    if at in pieces:
                        pieces[at].append(result)
                        collected_bytes += result.nbytes
                    else:
                        feeds[self._names[at]] = result
                limits.check("tensor_bytes", collected_bytes, "its results take at least {} bytes", kind=InputError)
        last = [self._joined(at, pieces[at]) if at in pieces else feeds[self._names[at]] for at in range(self._carried)]
        stacks = [_stack(pieces[self._carried + at], tensor) for at, tensor in enumerate(self._stacked)]
        return last + stacks

    def _joined(self, at: int, pieces: Sequence[Array]) -> Array:
        try:
            return np.concatenate(pieces, self._appends[at].axis)
        except ValueError as error:
            raise InputError(f"the pieces of {self._names[at]!r} do not fit together: {error}") from None


def _stack(pieces: Sequence[Array], declared: Tensor) -> Array:
    if not pieces:
        return np.empty([0, *(size if isinstance(size, int) else 0 for size in declared.shape)], declared.dtype)
    shapes = list(dict.fromkeys(piece.shape for piece in pieces))
    if len(shapes) > 1:
        raise InputError(f"its iterations give the shapes {list(shapes[0])} and {list(shapes[1])}, which do not stack")
    return np.stack(pieces)


def _unread_appends(op: ops.Loop) -> dict[int, Append]:
    """The carried values, by position, that the body appends to and does not otherwise read."""
    inputs = list(op.body.inputs.values())[1:]
    outputs = list(op.body.outputs.values())[1:]
    appends = {at: append for at in range(op.carried) if (append := as_append(inputs[at], outputs[at]))}
    still_read = _giving_pieces(op.body, appends).inputs
    return {at: append for at, append in appends.items() if inputs[at].name not in still_read}


def _giving_pieces(body: Graph, appends: dict[int, Append]) -> Graph:
    """The body with each piece in place of the longer value."""
    outputs = list(body.outputs.values())
    for at, append in appends.items():
        outputs[1 + at] = append.piece
    others = [tensor for at, tensor in enumerate(body.inputs.values()) if at - 1 not in appends]
    return Graph(dict(zip(body.outputs, outputs)), inputs=others)


@contextmanager
def _counting_iterations() -> Iterator[Iterator[int]]:
    """Loops inside a loop add to its count, or else nesting would multiply the limit."""
    iterations = _iterations.get() or count(1)
    token = _iterations.set(iterations)
    try:
        yield iterations
    finally:
        _iterations.reset(token)

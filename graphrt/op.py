"""An op is declared once, as a class: fields are its attributes, `infer` gives its inputs and outputs."""

from __future__ import annotations

import functools
import inspect
import itertools
import sys
from collections.abc import Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, ParamSpec, Protocol, Self, TypeVar, dataclass_transform

from graphrt.attributes import Attribute, declared_attributes, read_attributes
from graphrt.errors import Error, GraphError, unknown
from graphrt.tensor import Constant, Tensor, WrongDtype

OPS: dict[str, type[Op]] = {}
"""Every op that a graph file can name."""


class Site(NamedTuple):
    """Where a node was written (`file:line`), and under what name."""

    origin: str | None
    name: str | None = None

    def describe(self, op: str) -> str:
        node = f"node {self.name!r} ({op})" if self.name else f"{op} node"
        return f"{self.origin}: {node}" if self.origin else node


_site: ContextVar[Site | None] = ContextVar("site", default=None)
_BUILDER_MODULES = {__name__, "graphrt.dims", "graphrt.tensor", "graphrt.operators"}
"""Their frames lie between the user's line and the node that it makes."""

next_serial = itertools.count().__next__
"""Numbers the nodes as they are made. A node is made after those it reads, so this orders any set of nodes."""


class building:
    """Within this, new nodes and errors belong to a place in a file rather than to the calling Python line."""

    def __init__(self, origin: str | None, name: str | None = None) -> None:
        self._site = Site(origin, name)

    def __enter__(self) -> Self:
        self._token = _site.set(self._site)
        return self

    def move_to(self, site: Site) -> None:
        """For a loop over many nodes, as this is quicker than entering anew."""
        self._site = site
        _site.set(site)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        _site.reset(self._token)
        if isinstance(error, Error):
            origin, name = self._site
            error.at(f"{origin}: node {name!r}" if origin and name else origin)


def current_site() -> Site:
    """That of the enclosing `building`, or else the line of Python that called an op or an operator."""
    if site := _site.get():
        return site
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__") in _BUILDER_MODULES:
        frame = frame.f_back
    return Site(f"{frame.f_code.co_filename}:{frame.f_lineno}")


_Inputs = ParamSpec("_Inputs")
_Outputs = TypeVar("_Outputs", covariant=True)


class _Infers(Protocol[_Inputs, _Outputs]):
    """Tells type checkers that calling an op takes and returns what its `infer` does."""

    def infer(self, *args: _Inputs.args, **kwargs: _Inputs.kwargs) -> _Outputs: ...


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Op:
    """An operation with its attributes. Calling it on tensors adds a node and returns the node's outputs.

    A subclass defines `infer`, which checks its input tensors and returns new ones for the outputs. It runs when the
    graph is built, again for each set of input shapes, and during a run if those shapes depend on the data.
    """

    shape_inputs: ClassVar[tuple[str, ...]] = ()
    """Inputs of which only the shape is read."""
    value_inputs: ClassVar[tuple[str, ...]] = ()
    """Inputs whose `value` decides an output's shape. `infer` sees None there until the value is known."""
    is_onnx: ClassVar[bool] = False
    """Whether ONNX has an operator of this name and meaning, so that its files need no translation."""

    def __init_subclass__(cls, *, private: bool = False, onnx: bool = False) -> None:
        """A `private` op (a backend's own, or a base class) cannot be named in a graph file. `onnx` sets `is_onnx`."""
        cls.is_onnx = onnx
        if private or cls.__name__.startswith("_"):
            return
        taken = OPS.get(cls.__name__, cls)
        if taken.__module__ != cls.__module__ and taken.__module__.startswith("graphrt."):
            raise GraphError(f"{cls.__module__} declares {cls.__name__}, which is the name of a built-in op")
        OPS[cls.__name__] = cls

    def __init__(self, *positional: object, **attributes: object) -> None:
        try:
            if positional:
                raise GraphError(f"attributes go by keyword, inputs in a second call: {self.op_name}(a=1)(x)")
            for name, value in read_attributes(self.declared(), attributes).items():
                object.__setattr__(self, name, value)  # Past our own __setattr__, which refuses.
            self.check()
        except Error as error:
            raise error.at(current_site().describe(self.op_name)) from None

    def check(self) -> None:
        """Raise a GraphError if attributes that are each in range do not go together."""

    def part_offsets(self, inputs: Sequence[Tensor]) -> Sequence[int] | None:
        """If the output is just some leading inputs' bytes laid end to end: where each starts. It may alias them."""
        return None

    if TYPE_CHECKING:

        def infer(self, *args: Any, **kwargs: Any) -> Any: ...

    @classmethod
    @functools.cache
    def declared(cls) -> dict[str, Attribute]:
        return declared_attributes(cls)

    @classmethod
    @functools.cache
    def input_parameters(cls) -> tuple[inspect.Parameter, ...]:
        return tuple(inspect.signature(cls.infer).parameters.values())[1:]

    @property
    def op_name(self) -> str:
        return type(self).__name__

    @property
    def label(self) -> str:
        """What a plan calls a step of this op. A backend's fused op names what it stands for."""
        return self.op_name

    @property
    def attributes(self) -> dict[str, Any]:
        """The attributes that differ from their defaults."""
        dialect = getattr(self, "dialect", None)
        return {
            name: getattr(self, name)
            for name, attribute in self.declared().items()
            if getattr(self, name) != attribute.default_in(dialect)
        }

    def replace(self, **changes: object) -> Self:
        return type(self)(**{**self.attributes, **changes})

    def named(self, name: str | None) -> Self:
        """The same op, whose node will carry `name`."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _node_name=name)
        return twin

    def __call__(self: _Infers[_Inputs, _Outputs], *args: _Inputs.args, **kwargs: _Inputs.kwargs) -> _Outputs:
        op: Any = self
        site = current_site()
        if name := getattr(op, "_node_name", None):
            site = Site(site.origin, name)
        inputs = list(args)
        if kwargs:
            open_roles = [parameter.name for parameter in op.input_parameters()][len(args) :]
            for role in kwargs:
                if role not in open_roles:
                    raise GraphError(unknown("input", role, open_roles), site.describe(op.op_name))
            inputs += [kwargs.get(role) for role in open_roles]
        result: _Outputs = Node(op, inputs, site).result
        return result

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"an op cannot be changed; use replace({name}=...)")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Op) and type(self) is type(other) and self.attributes == other.attributes

    def __hash__(self) -> int:
        return hash((type(self), *self.attributes.items()))

    def __repr__(self) -> str:
        return f"{self.op_name}({', '.join(f'{name}={value!r}' for name, value in self.attributes.items())})"


class Node:
    """An op applied to tensors. An optional input that was left out is None, or missing from the end.

    An input's role is the name of its parameter in the op's `infer`, such as "weights".
    """

    def __init__(self, op: Op, inputs: Sequence[Any], site: Site) -> None:
        self.op = op
        self.site = site
        try:
            self.inputs = tuple([x if x is None or isinstance(x, Tensor) else Constant(x) for x in inputs])
            while self.inputs and self.inputs[-1] is None:
                self.inputs = self.inputs[:-1]
            kind: type = type(op)
            self.roles = _roles(kind, tuple([tensor is not None for tensor in self.inputs]))
            self._adopt(self._infer())
            for output in self.outputs:
                output.check_size("its output")
        except Error as error:
            raise error.at(self.place) from None

    @property
    def name(self) -> str:
        return self.site.name or self.op.op_name

    @property
    def place(self) -> str:
        return self.site.describe(self.op.label)

    @property
    def operands(self) -> list[Tensor]:
        """The inputs that were given."""
        if None not in self.inputs:  # The usual case, which passes meet very often.
            return list(self.inputs)  # type: ignore[arg-type]
        return [tensor for tensor in self.inputs if tensor is not None]

    @property
    def output_fields(self) -> tuple[str, ...]:
        """The outputs' names, if the op has several and names them."""
        return getattr(self.result, "_fields", ())

    def input(self, role: str) -> Tensor | None:
        return self.inputs[self.roles.index(role)] if role in self.roles else None

    def with_inputs(self, inputs: Sequence[Tensor | None], site: Site | None = None) -> Node:
        """A new node of the same op."""
        if len(inputs) != len(self.inputs) or not all(map(_look_alike, inputs, self.inputs)):
            return Node(self.op, inputs, site or self.site)
        # Passes rebuild every node many times, and `infer` would only say the same again.
        twin = object.__new__(Node)
        twin.op = self.op
        twin.site = site or self.site
        twin.inputs = tuple(inputs)
        twin.roles = self.roles
        outputs = [Tensor(tensor.shape, tensor.dtype) for tensor in self.outputs]
        if isinstance(self.result, Tensor):
            twin._adopt(outputs[0])
        elif self.output_fields:
            twin._adopt(self.result._make(outputs))
        else:
            twin._adopt(tuple(outputs))
        return twin

    def _adopt(self, result: Any) -> None:
        """`result` is what `infer` returns: a tensor, or a tuple of them, which may be a named one."""
        self.result = result
        self.outputs: tuple[Tensor, ...] = (result,) if isinstance(result, Tensor) else tuple(result)
        for output in self.outputs:
            output.node = self
        self.serial = next_serial()

    def _infer(self) -> Any:
        """It is tried again each time that a constant has been given another dtype."""
        while True:
            try:
                return self.op.infer(*self.inputs)
            except GraphError as error:
                if not (isinstance(error, WrongDtype) and self._adapt_constant(error)):
                    raise GraphError(f"{error.message}\n  inputs: {self._describe_inputs()}") from None

    def _adapt_constant(self, error: WrongDtype) -> bool:
        """Give a constant without a dtype of its own the one that the op wants."""
        constant = error.tensor
        if not (isinstance(constant, Constant) and constant.adapts):
            return False
        inputs = list(self.inputs)
        inputs[inputs.index(constant)] = Constant(constant.value, error.wanted, name=constant.name)
        self.inputs = tuple(inputs)
        return True

    def _describe_inputs(self) -> str:
        described = []
        for role, tensor in zip(self.roles, self.inputs):
            if tensor is not None:
                name = role if tensor.name in (None, role) else f"{role} = {tensor.name}"
                described.append(f"{name}: {tensor}")
        return "; ".join(described)

    def __repr__(self) -> str:
        return f"<{self.place}>"


@functools.lru_cache(1024)
def _roles(op: type[Op], are_given: tuple[bool, ...]) -> tuple[str, ...]:
    """The name of `infer`'s parameter for each input."""
    parameters = list(op.input_parameters())
    if parameters and parameters[-1].kind is inspect.Parameter.VAR_POSITIONAL:
        # `*inputs` takes all that remain, and at least one.
        parameters += [parameters[-1]] * (len(are_given) - len(parameters))
    missing = [
        parameter.name
        for parameter, is_given in zip(parameters, itertools.chain(are_given, itertools.repeat(False)))
        if not is_given and parameter.default is parameter.empty
    ]
    if missing or len(are_given) > len(parameters):
        expected = ", ".join(each.name if each.default is each.empty else f"{each.name}?" for each in parameters)
        lack = f"; {missing[0]!r} is missing" if missing else ""
        raise GraphError(f"got {sum(are_given)} input(s), expected ({expected}){lack}")
    return tuple(parameter.name for parameter in parameters[: len(are_given)])


def _look_alike(a: Tensor | None, b: Tensor | None) -> bool:
    """Whether `infer` could not tell them apart."""
    if a is b or a is None or b is None:
        return a is b
    return a.value is b.value and a.shape == b.shape and a.dtype == b.dtype

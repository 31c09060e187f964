"""Writes tests/data/public_api.txt: a line for each thing that programs may rely on. Later releases may only add."""

import ast
import enum
import inspect
import pkgutil
import re
import tomllib
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import click

import graphrt
from graphrt import backend, ops, testing
from graphrt.backend import checks, function_helpers, params, registry
from graphrt.cli import main
from graphrt.formats import families, zoo
from graphrt.limits import DEFAULTS
from graphrt.views.reference import kind_and_default, signature

_ROOT = Path(__file__).parents[1]
_EXTRAS_FOR_DEVELOPERS = {"test", "lint"}
SNAPSHOT = _ROOT / "tests/data/public_api.txt"

# A class's other members serve graphrt itself. `()` is its constructor.
_MEMBERS = {
    "ActivatedGemm": "layer activation",
    "Backend": "()",
    "BackendSuite": "",
    "Blame": "()",
    "Buffer": "array pointer",
    "ChannelsLast": "layer activation planar_input takes_residual",
    "Constant": "()",
    "Context": "backend threads compile memory",
    "Detections": "xyxy xywh confidence class_id labels landmarks width height source frame "
    "mask landmark_confidence xyxyxyxy tracker_id "
    "data plot to_supervision __len__ __getitem__ __iter__",
    "Detector": "() __call__ batch prepare stream labels model",
    "DeviceBuffer": "() handle offset shape dtype size nbytes first_rows",
    "DeviceFunction": "bind scratch_bytes in_place kernel flops unread",
    "Error": "() message place",
    "Factory": "()",
    "Function": "bind scratch_bytes in_place kernel flops",
    "Graph": "() inputs outputs nodes tensors tensor save to_onnx",
    "Input": "() default",
    "MemorySpace": "alignment allocate open_queue constant",
    "Model": "run plan assignments graph threads",
    "Network": "graph metadata path",
    "Node": "op name inputs operands outputs input",
    "NumpyFunction": "()",
    "Op": "attributes check named replace shape_inputs value_inputs",
    "Outcome": "sample check status reason",
    "Quantization": "agreement milliseconds size calibrated_on checked_on integer_layers float_layers failures",
    "Queue": "upload download finish",
    "Region": "graph",
    "Sample": "()",
    "Tensor": "() shape dtype rank name node value is_static sizes named __getitem__ "
    "__add__ __sub__ __mul__ __truediv__ __floordiv__ __mod__ __pow__ __matmul__ __and__ __or__ __xor__ "
    "__radd__ __rsub__ __rmul__ __rtruediv__ __rfloordiv__ __rmod__ __rpow__ __rmatmul__ __rand__ __ror__ __rxor__ "
    "__lt__ __le__ __gt__ __ge__ __neg__ __pos__ __abs__ __invert__",
    "Unknown": "() capacity name",
}


def _call(name: str, function: Any) -> Iterator[str]:
    """A line for each parameter, so that adding one changes none."""
    yield f"{name}()"
    for at, p in enumerate(p for p in inspect.signature(function).parameters.values() if p.name != "self"):
        where = "" if p.kind is p.KEYWORD_ONLY else f"{at}: {'*' * (p.kind is p.VAR_POSITIONAL)}"
        yield f"{name}({where}{p.name}{'' if p.default is p.empty else f'={p.default!r}'})"


def _class(name: str, cls: type) -> Iterator[str]:
    yield f"{name} < {cls.__mro__[1].__name__}"
    for member in _MEMBERS.get(cls.__name__, "").split():
        value = cls.__init__ if member == "()" else getattr(cls, member, None)
        if inspect.isfunction(value):
            yield from _call(name if member == "()" else f"{name}.{member}", value)
        elif hasattr(cls, member) or re.search(
            rf"(self\.|^    ){member}\b(: .*| = |, self)", inspect.getsource(cls), re.M
        ):
            yield f"{name}.{member}"


def _python() -> Iterator[str]:
    for module in (graphrt, backend, testing, function_helpers, checks):
        own = [name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        for name in getattr(module, "__all__", [name for name in own if not name.startswith("_")]):
            value, full = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isclass(value):
                yield from _class(full, value)
            elif inspect.isfunction(value):
                yield from _call(full, value)
            else:
                yield full


def _imported_names(module: ModuleType) -> set[str]:
    statements = ast.parse(inspect.getsource(module)).body
    imports = [statement for statement in statements if isinstance(statement, ast.ImportFrom)]
    return {alias.asname or alias.name for statement in imports for alias in statement.names}


def _params() -> Iterator[str]:
    """The fields of the records, the members of the enums, and the constants."""
    for found in pkgutil.iter_modules(params.__path__, f"{params.__name__}."):
        module = import_module(found.name)
        imported = _imported_names(module)
        for name, value in vars(module).items():
            full = f"{found.name}.{name}"
            if name.startswith("_") or name in imported:
                continue
            if isinstance(value, enum.EnumMeta):
                yield from (f"{full}.{member.name} = {member.value}" for member in value)
            elif name.isupper():
                yield full
            else:
                yield from (f"{full}.{field}" for field in getattr(value, "_fields", ()))


def _ops() -> Iterator[str]:
    for name in ops.__all__:
        yield f"op {signature(op := getattr(ops, name))}"
        yield from (
            f"op {name}.{key}: {' = '.join(kind_and_default(attribute))}".replace("`", "")
            for key, attribute in op.declared().items()
        )


def _commands() -> Iterator[str]:
    for name, command in main.commands.items():
        for option in command.params:
            if not isinstance(option, click.Option) or option.hidden:
                continue
            values = "|".join(option.type.choices) if isinstance(option.type, click.Choice) else ""
            yield from (f"graphrt {name} {flag} {values}".rstrip() for flag in option.opts)


def extras() -> list[str]:
    """Those that users install."""
    project = tomllib.loads((_ROOT / "pyproject.toml").read_text())["project"]
    return [name for name in project["optional-dependencies"] if name not in _EXTRAS_FOR_DEVELOPERS]


def lines() -> list[str]:
    settings = [
        *(f"extra {name}" for name in extras()),
        *(f"entry points {module.ENTRY_POINT_GROUP}" for module in (registry, families)),
        *(f"variable GRAPHRT_MAX_{name.upper()}" for name in DEFAULTS),
        *(f"zoo {name}" for name in zoo.entries()),
    ]
    return sorted({*_python(), *_params(), *_ops(), *_commands(), *settings})


def write() -> None:
    SNAPSHOT.write_text("\n".join(lines()) + "\n")

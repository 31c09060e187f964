"""An operator's built-in options, by name."""

from typing import Any

from graphrt.formats.tflite import schema
from graphrt.formats.tflite.document import OperatorRecord
from graphrt.formats.tflite.flatbuffer import Table
from graphrt.formats.unsupported import NotSupported


def read_options(operator: OperatorRecord) -> dict[str, Any]:
    """An enum's value is its name. An option that graphrt does not know is refused."""
    if operator.is_custom:
        return {}
    expected = schema.OPTIONS.get(operator.name)
    fields = expected.fields if expected else ()
    table = operator.options if operator.options_kind else None
    if table and table.has_any_from(0) and (expected is None or expected.kind != operator.options_kind):
        raise NotSupported(f"options of the kind {operator.options_kind}, which are newer or another operator's")
    if table and table.has_any_from(len(fields)):
        raise NotSupported("an option that is newer than this reader")
    return {field.name: _value(table, slot, field) for slot, field in enumerate(fields)}


def _value(table: Table | None, slot: int, field: schema.Field) -> Any:
    if field.code.startswith("["):
        return table.numbers(slot, field.code.strip("[]")) if table else []
    value = table.number(slot, field.code, field.default) if table else field.default
    if not field.choices:
        return value
    if not 0 <= value < len(field.choices):
        raise NotSupported(f"option {field.name!r} = {value}, which is not {' or '.join(field.choices)}")
    return field.choices[value]

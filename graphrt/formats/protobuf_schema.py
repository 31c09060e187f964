"""Builds protobuf message classes from a compact table, so that no generated code is checked in."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto


def build_messages(messages: Mapping[str, str], enums: Mapping[str, str] | None = None) -> dict[str, Any]:
    """A class for each message.

    A message is a comma-separated list of fields: `type name`, with `type[]` for a repeated one, then optionally
    `@number` (text files need none) and `=default`. An enum is a space-separated list of its values, from 0.
    """
    enums = enums or {}
    file = descriptor_pb2.FileDescriptorProto(
        name="schema.proto", syntax="editions", edition=descriptor_pb2.EDITION_2023
    )
    # As proto2, except that a string which is not UTF-8 is a parse error rather than bytes.
    file.options.features.enum_type = descriptor_pb2.FeatureSet.CLOSED
    file.options.features.repeated_field_encoding = descriptor_pb2.FeatureSet.EXPANDED
    for name, values in enums.items():
        # Each has a scope of its own, because two enums may share a value's name.
        enum = file.message_type.add(name=name).enum_type.add(name="Value")
        for number, value in enumerate(values.split()):
            enum.value.add(name=value, number=number)
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for position, text in enumerate(fields.split(","), start=1):
            kind, field_name, *extras = text.split()
            label = _Field.LABEL_REPEATED if kind.endswith("[]") else _Field.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=position, label=label)
            kind = kind.removesuffix("[]")
            if kind in enums:
                field.type, field.type_name = _Field.TYPE_ENUM, f".{kind}.Value"
            elif kind in messages:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(_Field, f"TYPE_{kind.upper()}")
            for extra in extras:
                if extra.startswith("@"):
                    field.number = int(extra[1:])
                else:
                    field.default_value = extra.removeprefix("=")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in messages}

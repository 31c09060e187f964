"""A JSON Schema of graph files, for editors. Loading a file checks much more."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, get_args, get_origin

from graphrt import ops
from graphrt.attributes import REQUIRED, Attribute, ByDialect, declared_attributes
from graphrt.detect.readout import FURTHER_KEYS, WIDTHS, Columns
from graphrt.formats.downloads import Download
from graphrt.formats.yaml_reader import VERSION
from graphrt.graph import Graph
from graphrt.op import OPS, Op
from graphrt.tensor import DTYPES
from graphrt.views.reference import signature, summary

Schema: TypeAlias = dict[str, Any]

_TEXT: Schema = {"type": "string"}
_NAME: Schema = {"type": ["string", "integer"]}
_DTYPE: Schema = {"enum": [*DTYPES, "float16"]}
_BOUNDS = {">=": "minimum", ">": "exclusiveMinimum", "<=": "maximum"}
_TYPES: dict[object, Any] = {int: "integer", float: "number", bool: ["boolean", "integer"], str: "string"}


def _record(properties: Mapping[str, Schema], *required: str) -> Schema:
    return {"type": "object", "properties": dict(properties), "required": list(required), "additionalProperties": False}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _mapping(values: Schema) -> Schema:
    return {"type": "object", "additionalProperties": values}


def _kind(kind: Any, bounds: Schema) -> Schema:
    if get_origin(kind) is Sequence:
        return _list(_kind(get_args(kind)[0], bounds))
    if get_origin(kind) is Literal:
        return {"enum": list(get_args(kind))}
    return (
        {"$ref": "#/definitions/graph"} if kind is Graph else {"type": _TYPES[kind], **bounds} if kind in _TYPES else {}
    )


def _attribute(attribute: Attribute) -> Schema:
    rules = (rule.text.partition(" ") for rule in attribute.rules)
    schema = _kind(attribute.kind, {_BOUNDS[sign]: float(bound) for sign, _, bound in rules if sign in _BOUNDS})
    schema = {"anyOf": [schema, {"type": "null"}]} if attribute.optional else schema
    has_default = attribute.default is not REQUIRED and not isinstance(attribute.default, ByDialect)
    return (
        schema
        | ({"description": attribute.doc} if attribute.doc else {})
        | ({"default": attribute.default} if has_default else {})
    )


def _fields(declared: Mapping[str, Attribute]) -> Schema:
    required = (name for name, attribute in declared.items() if attribute.default is REQUIRED)
    return _record({name: _attribute(attribute) for name, attribute in declared.items()}, *required)


def _node_of(op: type[Op]) -> Schema:
    attributes = _fields(op.declared())
    then = {"properties": {"attrs": attributes, "inputs": {"description": signature(op)}}}
    return {
        "if": {"properties": {"op": {"const": op.__name__}}, "required": ["op"]},
        "then": then | ({"required": ["attrs"]} if attributes["required"] else {}),
    }


def graph_file_schema() -> Schema:
    known, tensors = sorted(OPS.items()), _list({"type": ["string", "integer", "null"]})
    names = {"anyOf": [{"const": name, "description": summary(op)} for name, op in known]}
    node = _record(
        {"op": names, "name": _NAME, "inputs": tensors, "outputs": tensors, "attrs": {"type": ["object", "null"]}},
        "op",
        "outputs",
    )
    sizes, columns = _list({"type": "integer", "minimum": 0}), declared_attributes(Columns)
    graph: dict[str, Schema] = {
        "inputs": _mapping(_record({"shape": _list(_NAME), "dtype": _DTYPE, "default": sizes}, "shape")),
        "constants": _mapping(
            {
                "anyOf": [
                    {"type": ["array", "number", "boolean"]},
                    _record({"value": {}, "dtype": _DTYPE, "shape": _list({"type": "integer"})}, "value"),
                ]
            }
        ),
        "nodes": _list({"$ref": "#/definitions/node"}),
        "outputs": {"anyOf": [_list(_NAME), _mapping(_NAME)]},
    }
    picture = _fields(ops.PreparePicture.declared())["properties"]
    sections = {
        "version": {"const": VERSION},
        "weights": _TEXT,
        "network": _record(
            {"file": _TEXT, "builder": _TEXT, "weights": _TEXT, "inputs": _list(_NAME), "outputs": _list(_NAME)}
        ),
        "parameters": _mapping(_record({"default": {}, "required": {"type": "boolean"}, "sets": _list(_NAME)}, "sets")),
        "downloads": _mapping(_fields(declared_attributes(Download))),
        "about": {"type": "object", "properties": dict.fromkeys(("job", "licence", "source"), _TEXT)},
        "picture": _record(
            picture | {"input": _TEXT, "default_size": sizes, "fill": _mapping(_list({"type": ["string", "number"]}))}
        ),
        "detections": _record(
            {
                role: _fields({key: columns[key] for key in ("tensor", "column", *FURTHER_KEYS.get(role, ()))})
                for role in WIDTHS
            },
            *("boxes", "scores"),
        ),
        "labels": {"anyOf": [_list(_NAME), _TEXT]},
    }
    definitions = {"graph": _record(graph, "outputs"), "node": node | {"allOf": [_node_of(op) for _, op in known]}}
    header = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "graphrt graph file"}
    return header | _record(sections | graph, "version") | {"definitions": definitions}

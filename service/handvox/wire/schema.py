"""Reads the dataclasses' annotations, for the code that derives other forms from them.

pydantic has no schema for a NumPy array unless the field's annotation imports it, and results must load without it.
"""

from dataclasses import Field, fields, is_dataclass
from functools import cache
from typing import Any, Literal, get_args, get_origin

_JSON_TYPES = {str: "string", float: "number", int: "integer", bool: "boolean"}


def _required(annotation: Any) -> Any:
    """An annotation without its `| None`."""
    parts = get_args(annotation)
    return next(part for part in parts if part is not type(None)) if type(None) in parts else annotation


@cache
def nested_type(field: Field[Any]) -> Any:
    """The dataclass that a field holds, alone or in a list or a dict; or None."""
    inner = _required(field.type)
    inner = get_args(inner)[-1] if get_origin(inner) in (list, dict) else inner
    return inner if is_dataclass(inner) else None


def json_schema(kind: Any) -> dict[str, Any]:
    """The JSON schema of what `to_json` writes for this type."""
    kind = _required(kind)
    if get_origin(kind) is Literal:
        return {"type": "string", "enum": list(get_args(kind))}
    if get_origin(kind) is list:
        return {"type": "array", "items": json_schema(get_args(kind)[0])}
    if get_origin(kind) is dict:
        return {"type": "object", "additionalProperties": json_schema(get_args(kind)[1])}
    if not is_dataclass(kind):
        return {"type": _JSON_TYPES.get(kind, "string")}
    properties = {
        f.name: _array_schema(**f.metadata) if "shape" in f.metadata else json_schema(f.type) for f in fields(kind)
    }
    required = [f.name for f in fields(kind) if f.default is not None]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _array_schema(shape: tuple[int, ...], dtype: str) -> dict[str, Any]:
    if dtype == "u1":
        return {"type": "string", "contentEncoding": "base64"}
    schema: dict[str, Any] = {"type": "integer" if "i" in dtype else "number"}
    for length in reversed(shape):
        schema = {"type": "array", "items": schema} | ({"minItems": length, "maxItems": length} if length > 0 else {})
    return schema

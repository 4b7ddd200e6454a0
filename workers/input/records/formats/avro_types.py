"""What an Avro schema says of a value and fastavro drops: a float's width, and some units of time."""

import json
import struct
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import msgspec
import pyarrow as pa
from fastavro.read import LOGICAL_READERS

from sketchwood.workers.input.records.formats.connect import ANY_SCALE_DECIMAL, DECIMAL, TIMES, decimal_of
from sketchwood.workers.input.records.raw import Raw, TimeCounts, retyped

_TIMES = TIMES | {  # by `connect.name` or `logicalType`
    "timestamp-nanos": pa.timestamp("ns", "UTC"),
    "local-timestamp-nanos": pa.timestamp("ns"),
}
_TAGGED_FLOAT = {"type": "float", "logicalType": "sketchwood-tagged"}
LOGICAL_READERS["float-sketchwood-tagged"] = lambda value, *_: msgspec.Raw(struct.pack(">Bf", 0xCA, value))


def _lenient(read: Callable[..., Any]) -> Callable[..., Any]:
    """A value that its logical type cannot hold must not lose the record, if no field reads it."""

    def read_leniently(value: Any, *schemas: Any) -> Any:
        try:
            return read(value, *schemas)
        except (ValueError, ArithmeticError, LookupError, TypeError, struct.error):
            return value if isinstance(value, str) else [value]  # a list fits no field

    return read_leniently


_READERS = {name: read for name, read in LOGICAL_READERS.items() if "sketchwood" not in name} | {
    f"bytes-{DECIMAL}": lambda value, schema, _: decimal_of(value, schema["connect.parameters"]["scale"]),
    f"record-{ANY_SCALE_DECIMAL}": lambda value, *_: decimal_of(value["value"], value["scale"]),
}
LOGICAL_READERS.update({f"{name}-sketchwood": _lenient(read) for name, read in _READERS.items()})


def lenient_schema(text: str) -> Any:
    """Without defaults: reading uses none, and registries accept some that do not fit their fields."""

    def loosen(part: dict[str, Any]) -> dict[str, Any]:
        part.pop("default", None)
        for logical_type in (part.get("connect.name"), part.get("logicalType")):
            if isinstance(kind := part.get("type"), str) and f"{kind}-{logical_type}" in _READERS:
                part["logicalType"] = f"{logical_type}-sketchwood"
        return part

    return json.loads(text, object_hook=loosen)


def restorer(schema: Any, path: str) -> Callable[[Raw], Raw]:
    """A function that casts a path's column to its type in the schema. Build it before reading records."""
    named = schema.get("__named_schemas", {}) if isinstance(schema, dict) else {}
    places = list(_places([schema], 0, path, named))
    types = [owner[key] if isinstance(owner[key], dict) else {"type": owner[key]} for owner, key in places]
    floats = [place for place, each in zip(places, types, strict=True) if each["type"] == "float"]
    if any(each["type"] == "double" for each in types):
        for owner, key in floats:  # only the reader knows a value's branch, so it marks each as msgpack does
            owner[key] = _TAGGED_FLOAT
        floats = []
    meanings = {
        _TIMES.get(each.get("connect.name", ""), _TIMES.get(each.get("logicalType", "")))
        for each in types
        if each["type"] in ("int", "long")
    }
    meaning = meanings.pop() if len(meanings) == 1 else None

    def restore(raw: Raw) -> Raw:
        if floats:
            raw = retyped(raw, pa.float64(), lambda values: values.cast(pa.float32()))
        return retyped(raw, pa.int64(), partial(TimeCounts, meaning=meaning)) if meaning else raw

    return restore


def _places(owner: Any, key: Any, path: str, named: Mapping[str, Any]) -> Iterator[tuple[Any, Any]]:
    """Where the types of a path are written, starting from `owner[key]`. A union gives it several."""
    schema = owner[key]
    if isinstance(schema, str):
        schema = named.get(schema, {"type": schema})
    if isinstance(schema, list):
        for branch in range(len(schema)):
            yield from _places(schema, branch, path, named)
    elif not path:
        yield owner, key
    elif schema["type"] == "map":
        for rest in {"", path.partition(".")[2]}:  # a map's key may have dots
            yield from _places(schema, "values", rest, named)
    else:
        name, _, rest = path.partition(".")
        for field in schema.get("fields", ()):
            if field["name"] == name:
                yield from _places(field, "type", rest, named)

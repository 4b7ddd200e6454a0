"""What an Avro schema says of a value and fastavro drops: a float's width, and some units of time."""

import struct
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import msgspec
import pyarrow as pa
from fastavro.read import LOGICAL_READERS

from sketchwood.workers.input.records.raw import Raw, TimeCounts, retyped

# By `connect.name` or `logicalType`. Debezium's timestamps are those of a column with no zone.
_TIMES = {
    "org.apache.kafka.connect.data.Date": pa.date32(),
    "org.apache.kafka.connect.data.Time": pa.time32("ms"),
    "org.apache.kafka.connect.data.Timestamp": pa.timestamp("ms", "UTC"),
    "io.debezium.time.Date": pa.date32(),
    "io.debezium.time.Time": pa.time32("ms"),
    "io.debezium.time.MicroTime": pa.time64("us"),
    "io.debezium.time.NanoTime": pa.time64("ns"),
    "io.debezium.time.Timestamp": pa.timestamp("ms"),
    "io.debezium.time.MicroTimestamp": pa.timestamp("us"),
    "io.debezium.time.NanoTimestamp": pa.timestamp("ns"),
    "timestamp-nanos": pa.timestamp("ns", "UTC"),
    "local-timestamp-nanos": pa.timestamp("ns"),
}
_TAGGED_FLOAT = {"type": "float", "logicalType": "sketchwood-tagged"}
LOGICAL_READERS["float-sketchwood-tagged"] = lambda value, *_: msgspec.Raw(struct.pack(">Bf", 0xCA, value))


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

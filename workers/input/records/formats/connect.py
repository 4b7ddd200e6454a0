"""What Kafka Connect's schemas say of a value, Debezium's among them: a decimal's scale and a time's unit.

With `schemas.enable`, Connect's JSON is {"schema": ..., "payload": ...}.
"""

from base64 import b64decode
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import lru_cache, partial
from itertools import repeat
from operator import attrgetter, contains
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from sketchwood.workers.input.records.map_all import map_all
from sketchwood.workers.input.records.raw import Mixed, Raw, TimeCounts, python_values, retyped

DECIMAL = "org.apache.kafka.connect.data.Decimal"
ANY_SCALE_DECIMAL = "io.debezium.data.VariableScaleDecimal"  # a record of its `scale` and `value`
# Debezium's timestamps are those of a column with no zone.
TIMES = {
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
}
PAYLOAD = "payload."

_Meaning = tuple[str | None, str | None]  # a schema's name, and its scale
_PLAIN: _Meaning = (None, None)


class _Envelope(msgspec.Struct, gc=False):
    schema: msgspec.Raw = msgspec.Raw()


class _Schema(msgspec.Struct):
    field: str | None = None
    name: str | None = None
    parameters: dict[str, Any] | None = None
    fields: list["_Schema"] | None = None


_envelope_of = msgspec.json.Decoder(_Envelope).decode


def decimal_of(unscaled: bytes, scale: int | str) -> Decimal:
    return Decimal(f"{int.from_bytes(unscaled, signed=True)}e{-int(scale)}")


def by_own_schemas(columns: Mapping[str, Raw], payloads: Sequence[bytes]) -> dict[str, Raw]:
    """The columns, with each value read as the schema in its record says."""
    read, inside = dict(columns), [path for path in columns if path.startswith(PAYLOAD)]
    schemas, schema_of_row = _schemas_in(payloads if inside else [])
    for path in inside if schemas else ():
        meanings = [_meanings_in(schema).get(path, _PLAIN) for schema in schemas]
        distinct = list(dict.fromkeys(meanings))
        parts = [_read_as(meaning, columns[path]) for meaning in distinct]
        part_of_row = np.array(list(map(distinct.index, meanings)))[schema_of_row]
        places = part_of_row * len(payloads) + np.arange(len(payloads))
        read[path] = Mixed(parts, places) if len(parts) > 1 else parts[0]
    return read


def with_whole_decimals(paths: list[str], payloads: Sequence[bytes]) -> list[str]:
    """A decimal that is written as a record has one path, and not one for each of its parts."""
    meanings = (_meanings_in(schema).items() for schema in _schemas_in(payloads)[0])
    whole = {path for each in meanings for path, (name, _) in each if name == ANY_SCALE_DECIMAL}
    return list(dict.fromkeys(above if (above := p.rpartition(".")[0]) in whole else p for p in paths))


def _schemas_in(payloads: Sequence[bytes]) -> tuple[list[bytes], Any]:
    """The distinct ones, and each record's place among them."""
    if not any(map(contains, payloads, repeat(b'"schema"'))):
        return [], None
    envelopes = map_all(_envelope_of, payloads, lambda *_: _Envelope())
    schemas = pa.array(
        map(bytes, map(attrgetter("schema"), envelopes)), pa.large_binary()
    ).dictionary_encode()
    return schemas.dictionary.to_pylist(), schemas.indices.to_numpy()


@lru_cache(maxsize=256)
def _meanings_in(schema: bytes) -> dict[str, _Meaning]:
    try:
        unseen = [(PAYLOAD, msgspec.json.decode(schema, type=_Schema))]
    except (ValueError, RecursionError, msgspec.MsgspecError):  # the key means something else here
        return {}
    meanings: dict[str, _Meaning] = {}
    while unseen:
        prefix, struct = unseen.pop()
        for member in struct.fields or ():
            unseen.append((f"{prefix}{member.field}.", member))
            if member.name in (*TIMES, DECIMAL, ANY_SCALE_DECIMAL):
                meanings[f"{prefix}{member.field}"] = member.name, str((member.parameters or {}).get("scale"))
    return meanings


def _read_as(meaning: _Meaning, raw: Raw) -> Raw:
    name, scale = meaning
    if name is None:
        return raw
    if name in TIMES:
        return retyped(raw, pa.int64(), partial(TimeCounts, meaning=TIMES[name]))
    values = python_values(raw)
    return map_all(_from_base64, values, lambda row, _: [values[row]], repeat(scale))  # a list fits no field


def _from_base64(value: Any, scale: Any) -> Any:
    if isinstance(value, dict):
        value, scale = value["value"], value["scale"]
    return decimal_of(b64decode(value, validate=True), scale) if value and isinstance(value, str) else value

"""What a schema or a binary format says of a value is believed: a time's unit, and a float's width."""

import json
import struct
from datetime import date
from io import BytesIO

import duckdb
import fastavro
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, wrappers_pb2

from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.client import Client
from sketchwood.workers.input.drafting.draft import Wishes, draft_pipeline
from sketchwood.workers.input.drafting.sample import sample_of_topic
from sketchwood.workers.input.files import read_file
from sketchwood.workers.input.records.registry import Registry
from tests.support.commands import invoke
from tests.support.records import decode, fates, record, stream_of
from tests.support.registry import mock_registry

DAY = 20_150
MICROS = DAY * 86_400 * 10**6
WIDE = float(np.float32(0.05))


@pytest.fixture(scope="module")
def registry():
    with mock_registry() as server:
        found = Registry(server.url)
        found.url = server.url
        yield found


def avro_record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]}


def avro(registry, schema, *events):
    frame = struct.pack(">bi", 0, registry.register("events-value", json.dumps(schema), "AVRO"))
    bodies = [BytesIO() for _ in events]
    for body, event in zip(bodies, events, strict=True):
        fastavro.schemaless_writer(body, schema, event)
    return [frame + body.getvalue() for body in bodies]


def debezium(name, kind="long"):
    return {"type": kind, "connect.name": f"io.debezium.time.{name}"}


@pytest.mark.parametrize("settings", [{}, {"time_unit": "s"}])
@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        (debezium("Date", "int"), DAY, MICROS),
        (debezium("Timestamp"), -1_500, -1_500_000),
        (debezium("MicroTimestamp"), 1_700_000_000, 1_700_000_000),
        (debezium("NanoTimestamp"), MICROS * 1000, MICROS),
        ({"type": "long", "logicalType": "timestamp-nanos"}, 5_000, 5),
        ({"type": "long", "logicalType": "timestamp-millis"}, 5, 5_000),
        ({"type": "int", "logicalType": "date"}, DAY, MICROS),
        (debezium("MicroTime"), 1_700_000_000, None),
        (debezium("MicroTimestamp"), 2**63 - 1, None),
        (debezium("Timestamp"), 2**63 - 1, None),
        (debezium("Date", "int"), -(2**31), None),
    ],
)
def test_an_avro_schemas_unit_of_time_is_believed(registry, settings, kind, value, expected):
    schema = avro_record(
        "Change", before=["null", avro_record("Row", at=["null", kind])], after=["null", "Row"]
    )
    values = avro(registry, schema, {"after": {"at": value}}, {})
    decoded = decode(stream_of({}, format="avro", time="after.at", **settings), [*values, b"bad"], registry)
    assert decoded.batch.times.tolist() == ([] if expected is None else [expected])


def test_a_debezium_date_is_drafted_as_the_time_and_stays_an_integer_in_a_field(registry):
    values = avro(registry, avro_record("Row", placed=debezium("Date", "int")), {"placed": DAY})
    sample = sample_of_topic("events", [record(values[0])], None, registry)
    drafted = parse_pipeline(draft_pipeline(sample, Wishes("events"))).streams["events"]
    assert (drafted.time, drafted.time_unit, drafted.time_format) == ("placed", None, None)
    stream = stream_of({"placed": "integer"}, format="avro", time="placed")
    assert fates(decode(stream, values, registry)) == {0: (MICROS, {"placed": DAY})}


@pytest.mark.parametrize("settings", [{"time_unit": "s"}, {"time_format": "%Y%m%d"}])
def test_parquets_types_of_time_are_believed(tmp_path, settings):
    pq.write_table(
        pa.table({"a": [date(2025, 3, 3)], "b": pa.array([MICROS], "timestamp[us]")}), tmp_path / "f"
    )
    for column in "ab":
        (chunk,) = read_file(tmp_path / "f", stream_of({}, time=column, **settings))
        assert chunk.batch.times.tolist() == [MICROS]


def numbers(paths, values, registry=None, **settings):
    decoded = decode(stream_of(dict.fromkeys(paths, "number"), **settings), values, registry)
    return [list(row.values()) for row in decoded.batch.columns.to_pylist()]


def test_avro_floats_are_the_decimals_that_were_written_and_doubles_stay(registry):
    schema = avro_record(
        "Floats",
        a="float",
        b=["null", avro_record("Inner", c=["string", {"type": "float"}])],
        m={"type": "map", "values": "float"},
        either=["float", "double"],
        wide="double",
    )
    common = {"a": 0.05, "m": {"k": 0.1}, "wide": WIDE}
    events = [
        common | {"b": {"c": 0.05}, "either": ("float", 0.05)},
        common | {"b": {"c": "2"}, "either": ("double", WIDE)},
    ]
    read = numbers(
        ["a", "b.c", "m.k", "either", "wide"], avro(registry, schema, *events), registry, format="avro"
    )
    assert read == [[0.05, 0.05, 0.1, 0.05, WIDE], [0.05, 2, 0.1, WIDE, WIDE]]


PROTO = """
name: "floats.proto" syntax: "proto3" dependency: "google/protobuf/wrappers.proto"
message_type {
  name: "Floats"
  field { name: "a" number: 1 type: TYPE_FLOAT }
  field { name: "b" number: 2 type_name: ".Floats" }
  field { name: "boxed" number: 3 type_name: ".google.protobuf.FloatValue" }
  field { name: "m" number: 4 label: LABEL_REPEATED type_name: ".Floats.MEntry" }
  field { name: "wide" number: 5 type: TYPE_DOUBLE }
  nested_type {
    name: "MEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type: TYPE_FLOAT }
  }
}
"""


def test_protobuf_floats_are_the_decimals_that_were_written_and_doubles_stay(registry):
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(wrappers_pb2.DESCRIPTOR.serialized_pb)
    pool.Add(text_format.Parse(PROTO, descriptor_pb2.FileDescriptorProto()))
    floats = message_factory.GetMessageClass(pool.FindMessageTypeByName("Floats"))
    client = SchemaRegistryClient({"url": registry.url})
    serialize = ProtobufSerializer(floats, client, {"subject.name.strategy.type": "TOPIC"})
    messages = [floats(a=0.05, b={"a": 0.1}, boxed={"value": 0.2}, m={"k": 0.3}, wide=WIDE), floats()]
    values = [serialize(each, SerializationContext("floats", MessageField.VALUE)) for each in messages]
    read = numbers(["a", "b.a", "boxed", "m.k", "wide"], values, registry, format="protobuf")
    assert read == [[0.05, 0.1, 0.2, 0.3, WIDE], [0, None, None, None, 0]]


def test_msgpack_floats_are_the_decimals_that_were_written_and_doubles_stay():
    spellings = [struct.pack(">Bf", 0xCA, -0.05), struct.pack(">Bd", 0xCB, WIDE), b"\xa1\xff", b"\xa12"]
    values = [msgspec.msgpack.encode({"a": raw, "b": {"c": raw}}) for raw in map(msgspec.Raw, spellings)]
    assert numbers(["a", "b.c"], values, format="msgpack") == [[-0.05] * 2, [WIDE] * 2, [2] * 2]
    assert len(decode(stream_of({"a": "text"}, format="msgpack"), values).rejected) == 1, "one is not UTF-8"


@pytest.mark.parametrize("width", [np.float32, np.float16])
def test_conditions_on_parquets_narrow_floats_count_the_rows_that_duckdb_counts(tmp_path, width):
    rates = pa.array(np.repeat([0.01, 0.05, 0.1, 0.25, 0.7], [1, 2, 4, 8, 16]).astype(width))
    file, pipeline = tmp_path / "f.parquet", tmp_path / "p.toml"
    pq.write_table(pa.table({"g": rates, "q": pa.StructArray.from_arrays([rates], ["x"]), "f": rates}), file)
    pipeline.write_text(
        'name = "p"\n[streams.t]\nfields = { g = "number", x = "number", f = "number" }\npaths.x = "q.x"\n'
        '[[streams.t.rollups]]\nby = ["g"]\nquantiles = ["x"]\nfrequent = ["f"]'
    )
    invoke("run", pipeline, file, "--state", tmp_path / "state")
    client = Client(pipeline, state=tmp_path / "state")
    for condition in ("g = {}", "g <= {}", "f = {}", "x <= {}", "x < {}", "x > {}"):
        for value in (0.05, 0.25, 0.7):
            sql = f"SELECT count(*) FROM {{}} WHERE {condition.format(value)}"
            expected = duckdb.sql(sql.format(f"(SELECT *, q.x FROM '{file}')")).fetchall()
            assert list(map(tuple, client.query(sql.format("t")).rows)) == expected, sql

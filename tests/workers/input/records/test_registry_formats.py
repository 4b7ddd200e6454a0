"""The records here are written by confluent-kafka's own serializers."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    message_factory,
    text_format,
    timestamp_pb2,
    wrappers_pb2,
)

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.input.records import Decoder
from sketchwood.workers.input.records.registry import Registry, RegistryUnavailableError
from tests.support.ports import free_port
from tests.support.records import decode, fates, record, stream_of
from tests.support.registry import mock_registry

BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}
WHEN = datetime(2024, 1, 1, tzinfo=UTC)
MICROS = 1_704_067_200_000_000
AVRO = stream_of({"user": "text", "spent": "number"}, format="avro")


@pytest.fixture
def server():
    with mock_registry() as running:
        yield running


def avro_schema(name="Event", **fields):
    return json.dumps(
        {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]}
    )


def avro(server, schema, event, context=None, **settings):
    serialize = AvroSerializer(SchemaRegistryClient({"url": server.url}), schema, conf=BY_TOPIC | settings)
    return serialize(event, context or SerializationContext("events", MessageField.VALUE))


def test_avro_schemas_may_change_from_record_to_record(server):
    old = avro(server, avro_schema(user="long"), {"user": 7})
    new = avro(server, avro_schema(spent=["null", "double"], user="string"), {"user": "7", "spent": 1.5})
    columns = decode(AVRO, [old, new, old], Registry(server.url)).batch.columns
    assert columns.to_pydict() == {"user": ["7"] * 3, "spent": [None, 1.5, None]}


def test_avro_times_decimals_and_referenced_records_are_read(server):
    money = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    SchemaRegistryClient({"url": server.url}).register_schema("row", Schema(avro_schema("Row", amount=money)))
    text = avro_schema(at={"type": "long", "logicalType": "timestamp-millis"}, after=["null", "Row"])
    schema = Schema(text, "AVRO", [SchemaReference("Row", "row", 1)])
    values = [
        avro(server, schema, {"at": WHEN, "after": row}) for row in ({"amount": Decimal("12.34")}, None)
    ]
    stream = stream_of({"after.amount": "number"}, format="avro", time="at")
    assert fates(decode(stream, values, Registry(server.url))) == {
        0: (MICROS, {"after.amount": 12.34}),
        1: (MICROS, {"after.amount": None}),
    }


def test_a_schemas_id_may_be_in_a_header_and_a_key_may_be_avro(server):
    context = SerializationContext("events", MessageField.VALUE, [])
    in_header = {"schema.id.serializer": header_schema_id_serializer}
    value = avro(server, avro_schema(spent="double"), {"spent": 2}, context, **in_header)
    keys = [avro(server, '"string"', "ann", SerializationContext("events", MessageField.KEY)), b"bob", None]
    decoder = Decoder(stream_of(AVRO.fields, format="avro", paths={"user": "$key"}), Registry(server.url))
    decoded = decoder.decode(
        [record(value, n, key=key, headers=context.headers) for n, key in enumerate(keys)]
    )
    assert decoded.batch.columns.to_pydict() == {"user": ["ann", "bob", None], "spent": [2, 2, 2]}


def test_damaged_avro_is_rejected_alone(server):
    good = avro(server, avro_schema(user="string"), {"user": "ann"})
    bad = [good[:-1], good + b"x", b"{}", b"\0\0", b"\0\0\0\0\x63", b"\0\xff\xff\xff\xff"]
    decoded = decode(AVRO, [bad[2], good, *bad, good], Registry(server.url))
    assert decoded.batch.offsets.tolist() == [1, 8]
    assert dict(decoded.rejected)[6] == "not Avro: the registry has no schema 99"


@pytest.mark.parametrize("status", [401, 404, 503])
def test_an_outage_rejects_nothing_and_can_be_retried(server, status):
    records = [record(avro(server, avro_schema(user="string"), {"user": "ann"}))]
    decoder = Decoder(AVRO, Registry(server.url))
    server.failing_with = status
    with pytest.raises(RegistryUnavailableError):
        decoder.decode(records)
    server.failing_with = None
    assert len(decoder.decode(records).batch) == 1
    server.failing_with = status
    assert len(decoder.decode(records).batch) == 1, "a known schema needs no registry"


def test_bytes_that_look_like_a_guid_do_not_stall_an_older_registrys_user(server):
    server.knows_guids = False
    assert "no schema" in decode(AVRO, [b"\1" * 30], Registry(server.url)).rejected[0].reason
    server.failing_with = 404
    with pytest.raises(RegistryUnavailableError):
        decode(AVRO, [b"\1" * 30], Registry(server.url))


def test_an_unreachable_registry_is_named_without_its_password():
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(RegistryUnavailableError, match=address) as raised:
        decode(AVRO, [b"\0\0\0\0\1"], Registry(f"http://ann:hunter2@{address}"))
    assert "hunter2" not in str(raised.value)


def test_a_missing_registry_is_explained():
    with pytest.raises(SketchwoodError, match="SKETCHWOOD_REGISTRY_URL"):
        Decoder(AVRO)


PROTO = """
name: "shop.proto" package: "shop" syntax: "proto3"
dependency: ["google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto"]
message_type { name: "User" field { name: "id" number: 1 type: TYPE_UINT64 } }
message_type {
  name: "Visit"
  field { name: "at" number: 1 type_name: ".google.protobuf.Timestamp" }
  field { name: "user" number: 2 type_name: ".shop.User" }
  field { name: "items" number: 3 type: TYPE_INT32 }
  field { name: "spent" number: 4 type: TYPE_DOUBLE proto3_optional: true oneof_index: 0 }
  field { name: "site" number: 5 type_name: ".shop.Site" }
  field { name: "tip" number: 6 type_name: ".google.protobuf.DoubleValue" }
  oneof_decl { name: "_spent" }
}
enum_type { name: "Site" value { name: "APPS" number: 0 } value { name: "MUSIC" number: 1 } }
"""


def test_protobuf_keeps_absent_apart_from_zero_where_the_schema_does(server):
    pool = descriptor_pool.DescriptorPool()
    for module in (timestamp_pb2, wrappers_pb2):
        pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    pool.Add(text_format.Parse(PROTO, descriptor_pb2.FileDescriptorProto()))
    visit = message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Visit"))
    serialize = ProtobufSerializer(visit, SchemaRegistryClient({"url": server.url}), BY_TOPIC)
    visits = [
        visit(at=WHEN, user={"id": 2**64 - 1}, items=3, spent=0, site="MUSIC", tip={"value": 0}),
        visit(at=WHEN),
        visit(),
    ]
    values = [serialize(each, SerializationContext("events", MessageField.VALUE)) for each in visits]
    fields = {
        "user.id": "text",
        "items": "integer",
        "spent": "number",
        "site": "text",
        "tip": "number",
        "new": "text",
    }
    decoded = decode(
        stream_of(fields, format="protobuf", time="at"), [*values, values[0][:-3]], Registry(server.url)
    )
    assert fates(decoded) == {
        0: (MICROS, dict(zip(fields, [str(2**64 - 1), 3, 0, "MUSIC", 0, None], strict=True))),
        1: (MICROS, dict(zip(fields, [None, 0, None, "APPS", None, None], strict=True))),
        2: 'field "at": the time is missing',
        3: "not Protobuf: the bytes do not fit their schema",
    }

"""What real producers write, and a strict reading would refuse."""

import json
from base64 import b64encode
from datetime import datetime
from io import BytesIO

import fastavro
import msgspec
import pytest

from sketchwood.workers.input.records.registry import Registry
from tests.support.records import decode, fates, stream_of
from tests.support.registry import mock_registry

DECIMAL = "org.apache.kafka.connect.data.Decimal"
ANY_SCALE = "io.debezium.data.VariableScaleDecimal"


def micros(text):
    return round(datetime.fromisoformat(text).timestamp() * 1e6)


def read(fields, values, registry=None, **settings):
    found = fates(decode(stream_of(fields, **settings), values, registry))
    return [fate if isinstance(fate, str) else fate[1] for _, fate in sorted(found.items())]


@pytest.mark.parametrize(
    "bad", [rb'"cut \ud83d"', rb'"\ude00 cut"', rb'["\uD83Dx"]', b'"\xff"', b'"\xff \\ud83d"', b"1e999"]
)
def test_a_bad_json_value_matters_only_to_a_field_that_reads_it(bad):
    payloads = [b'{"note": %s, "n": 1.5, "user": {"id": "\\ud83d\\ude00"}}' % bad]
    assert read({"n": "number", "user.id": "text"}, payloads) == [{"n": 1.5, "user.id": "😀"}]
    assert isinstance(read({"n": "number", "note": "text"}, payloads)[0], str)


@pytest.mark.parametrize("form", [msgspec.json, msgspec.msgpack])
def test_an_empty_list_in_the_place_of_an_object_has_no_values(form):
    objects = [{"b": {"c": 1}}, [], {"b": []}, None, {"b": {"c": 5}}, [1]]
    payloads = [form.encode({"a": each, "n": n}) for n, each in enumerate(objects)]
    *rows, last = read({"a.b.c": "integer", "n": "integer"}, payloads, format=form.__name__.split(".")[1])
    assert rows == [{"a.b.c": c, "n": n} for n, c in enumerate([1, None, None, None, 5])]
    assert "$.a" in last


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("12/Mar/2025:10:00:01 +0100", "2025-03-12T09:00:01Z"),
        ("[01/Dec/2024:23:30:00 -0330]", "2024-12-02T03:00:00Z"),
        ("06/Feb/2009:12:14:14.655", "2009-02-06T11:14:14.655Z"),
        ("6/jul/2009 12:14:14", "2009-07-06T10:14:14Z"),
        ("2025-03-12 10:00:01 -0500", "2025-03-12T15:00:01Z"),
        ("31/Feb/2025:10:00:01 +0100", None),
        ("12/Mrz/2025:10:00:01 +0100", None),
    ],
)
def test_the_times_of_web_servers_need_no_format(written, meant):
    stream = stream_of({}, time="at", time_zone="Europe/Paris")
    found = fates(decode(stream, [{"at": written}, {"at": "2 Jan 2024 10:00 GMT"}]))
    assert found[0][0] == micros(meant) if meant else "is not a time" in found[0]
    assert found[1][0] == micros("2024-01-02T10:00Z")


@pytest.fixture
def read_avro():
    """Values are written by the plain types, and read by a schema that says more."""

    def read_avro(fields, values, declared, **settings):
        def schema(types):
            return {"type": "record", "name": "Event", "fields": [{"name": k, **v} for k, v in types.items()]}

        plain = {name: {"type": kind} for name, (kind, _) in fields.items()}
        server.schemas.append({"schema": json.dumps(schema({k: full for k, (_, full) in fields.items()}))})
        body = BytesIO()
        fastavro.schemaless_writer(body, schema(plain), values)
        payload = b"\0" + len(server.schemas).to_bytes(4) + body.getvalue()
        return read(declared, [payload], Registry(server.url), format="avro", **settings)[0]

    with mock_registry() as server:
        yield read_avro


@pytest.mark.parametrize(
    ("kind", "logical", "value"),
    [
        ("long", {"type": "long", "logicalType": "timestamp-millis"}, 2**63 - 1),
        ("long", {"type": "long", "logicalType": "local-timestamp-micros"}, -(2**62)),
        ("int", {"type": "int", "logicalType": "date"}, 2**31 - 1),
        ("int", {"type": "int", "logicalType": "time-millis"}, 86_400_000),
        ("bytes", "string", b"\xff"),
    ],
)
def test_a_bad_avro_value_matters_only_to_a_field_that_reads_it(read_avro, kind, logical, value):
    fields, values = {"odd": (kind, {"type": logical}), "n": ("int", {"type": "int"})}, {"odd": value, "n": 7}
    assert read_avro(fields, values, {"n": "integer"}) == {"n": 7}
    assert 'field "odd"' in read_avro(fields, values, {"odd": "text"})
    assert 'field "odd"' in read_avro(fields, values, {}, time="odd")


def test_an_empty_avro_uuid_is_missing(read_avro):
    fields = {"id": ("string", {"type": {"type": "string", "logicalType": "uuid"}})}
    assert read_avro(fields, {"id": ""}, {"id": "text"}) == {"id": None}


@pytest.mark.parametrize(
    "field",
    [
        {"type": "string", "default": None},
        {"type": "string", "default": 0},
        {"type": {"type": "string", "default": None}, "default": {}},
    ],
)
def test_an_avro_default_need_not_fit_its_field(read_avro, field):
    assert read_avro({"user": ("string", field)}, {"user": "ann"}, {"user": "text"}) == {"user": "ann"}


def unscaled(number):
    return number.to_bytes(number.bit_length() // 8 + 1, signed=True)


def test_connects_decimals_in_avro_are_read_by_their_scale(read_avro):
    parts = [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]
    record = {"type": "record", "name": "VariableScaleDecimal", "fields": parts}
    fixed = {"type": "bytes", "connect.name": DECIMAL, "connect.parameters": {"scale": "2"}}
    fields = {"a": ("bytes", {"type": fixed}), "b": (record, {"type": record | {"connect.name": ANY_SCALE}})}
    values = {"a": unscaled(-1250), "b": {"scale": 3, "value": unscaled(1001)}}
    assert read_avro(fields, values, {"a": "number", "b": "text"}) == {"a": -12.5, "b": "1.001"}


def enveloped(value, **schema):
    return {"schema": {"type": "struct", "fields": [{"field": "x", **schema}]}, "payload": {"x": value}}


def test_each_json_record_is_read_by_the_connect_schema_in_it():
    cents, mills = ({"name": DECIMAL, "parameters": {"scale": scale}} for scale in "23")
    records = [
        enveloped(b64encode(unscaled(1999)).decode(), **cents),
        enveloped(b64encode(unscaled(-1999)).decode(), **mills),
        enveloped("1234", **cents),  # base64, though it looks like a number
        enveloped(19.99, **cents),
        enveloped(None, **cents),
        enveloped({"scale": 1, "value": b64encode(unscaled(15)).decode()}, name=ANY_SCALE),
        enveloped("1234", type="string"),
        {"schema": "orders-v2", "payload": {"x": 3}},
        enveloped("12.5", **cents),
    ]
    *rows, last = read({"x": "number"}, records, paths={"x": "payload.x"})
    assert [row["x"] for row in rows] == [19.99, -1.999, -26588.24, 19.99, None, 1.5, 1234, 3]
    assert "is not a number" in last


def test_a_connect_schema_gives_a_times_unit():
    records = [
        enveloped(20150, name="io.debezium.time.Date"),
        enveloped(5_000_000, name="io.debezium.time.MicroTimestamp"),
    ]
    found = fates(decode(stream_of({}, time="x", paths={"x": "payload.x"}), records))
    assert [found[0][0], found[1][0]] == [micros("2025-03-03T00:00Z"), 5_000_000]


@pytest.mark.parametrize("value", ["B88=", "AYag", "AQ==", {"scale": 2, "value": "B88="}])
def test_a_decimal_with_no_schema_is_rejected_with_the_connectors_setting(value):
    assert "decimal.handling.mode" in read({"x": "number"}, [{"x": value}])[0]
    assert "decimal.handling.mode" not in read({"x": "number"}, [{"x": "free"}])[0]

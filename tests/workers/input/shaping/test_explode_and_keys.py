import json
import struct
import uuid

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from sketchwood.schemas.batch import SIBLING
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.input.files import read_file
from sketchwood.workers.input.records import Decoder, Encoder
from sketchwood.workers.input.records.registry import Registry
from tests.support.records import decode, record
from tests.support.registry import mock_registry
from tests.support.shaping import rows_of, shaping

ORDERS = """explode = "cart.items"
fields = { order = "integer", id = "text", price = "number", shop = "text" }
paths = { order = "$record.id", id = "cart.items.id" }
"""
CARTS = [
    {"id": 1, "shop": "a", "cart": {"items": [{"id": "x", "price": 0.05}, {"price": 2.0, "shop": "b"}]}},
    {"id": 2, "shop": "a", "cart": {"items": []}},
    {"id": 3, "shop": "c", "cart": None},
    {"id": 4, "shop": None, "cart": {"items": [{"id": "y", "price": 3.0}]}},
]
ROWS = [(1, "x", 0.05, "a"), (1, None, 2.0, "b"), (4, "y", 3.0, None)]
COLUMNS = ("order", "id", "price", "shop")
PROTO = """name: "order.proto" syntax: "proto3"
message_type { name: "Item" field { name: "number" number: 1 type: TYPE_INT32 } }
message_type {
  name: "Order"
  field { name: "name" number: 1 type: TYPE_STRING }
  field { name: "items" number: 2 label: LABEL_REPEATED type_name: ".Item" }
  field { name: "tags" number: 3 label: LABEL_REPEATED type: TYPE_STRING }
}"""
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}
VALUE = SerializationContext("s", MessageField.VALUE)


def stream_with(settings):
    return shaping(settings).stream("s")


def as_avro(server):
    def record_of(name, **fields):
        fields = [{"name": key, "type": ["null", kind], "default": None} for key, kind in fields.items()]
        return {"type": "record", "name": name, "fields": fields}

    item = record_of("Item", id="string", price="float", shop="string")
    cart = record_of("Cart", items={"type": "array", "items": item})
    schema = json.dumps(record_of("Order", id="long", shop="string", cart=cart))
    serialize = AvroSerializer(SchemaRegistryClient({"url": server.url}), schema, conf=BY_TOPIC)
    return lambda value: serialize(value, VALUE)


def test_a_record_may_be_an_object_a_list_or_several_lines():
    values = [b'{\n "v": 1\n}', b'{"v":10}\r\n\n{"v":20}\n', b'[{"v":100},{"v":200}]', b'\0\0\0\0\1[{"v":3}]']
    decoded = decode(stream_with('explode = "."\nfields = { v = "integer" }'), values)
    assert rows_of(decoded.batch, "v") == [(1,), (10,), (20,), (100,), (200,), (3,)]
    assert (decoded.batch.offsets.tolist(), decoded.rejected) == ([0, 1, 1, 2, 2, 3], [])


@pytest.mark.parametrize("record_format", ["json", "msgpack", "avro"])
def test_each_element_is_a_row_with_its_records_values_and_is_sent_as_one(record_format):
    with mock_registry() as server:
        write = {"json": dict, "msgpack": msgspec.msgpack.encode, "avro": as_avro(server)}[record_format]
        stream, registry = stream_with(f'format = "{record_format}"\n{ORDERS}'), Registry(server.url)
        decoded = decode(stream, [*map(write, CARTS), b"\xc1"], registry)
        assert rows_of(decoded.batch, *COLUMNS) == ROWS
        assert (decoded.batch.offsets.tolist(), decoded.filtered) == ([0, 0, 3], [1, 2])
        assert ([position for position, _ in decoded.rejected], decoded.rejected_elements) == ([4], {})
        sent = [value for _, value, _ in Encoder(stream, registry).encode(decoded.batch)]
        assert rows_of(decode(stream, sent, registry).batch, *COLUMNS) == ROWS


def test_repeated_fields_of_protobuf_are_exploded():
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(PROTO, descriptor_pb2.FileDescriptorProto()))
    order = message_factory.GetMessageClass(pool.FindMessageTypeByName("Order"))
    message = order(name="m", items=[{"number": 1}, {"number": 2}], tags=["a", "b"])
    with mock_registry() as server:
        serialize = ProtobufSerializer(order, SchemaRegistryClient({"url": server.url}), BY_TOPIC)
        values, registry = [serialize(message, VALUE)], Registry(server.url)
        for listed, field, expected in (("items", "number", "12"), ("tags", "tags", "ab")):
            fields = f'fields = {{ name = "text", {field} = "text" }}'
            stream = stream_with(f'format = "protobuf"\nexplode = "{listed}"\n{fields}')
            decoded = decode(stream, values, registry)
            assert decoded.rejected == []
            assert rows_of(decoded.batch, "name", field) == [("m", e) for e in expected]


def test_files_are_exploded_as_records_are(tmp_path):
    (tmp_path / "a.jsonl").write_text("".join(f"{json.dumps(cart)}\n" for cart in CARTS))
    pq.write_table(pa.Table.from_pylist(CARTS), tmp_path / "a.parquet")
    cells = [json.dumps(cart["cart"]["items"]).replace('"', '""') if cart["cart"] else "" for cart in CARTS]
    lines = [f'{cart["id"]},{cart["shop"] or ""},"{cell}"' for cart, cell in zip(CARTS, cells, strict=True)]
    (tmp_path / "a.csv").write_text("\n".join(["id,shop,cart.items", *lines, ""]))
    for name in ("a.jsonl", "a.parquet", "a.csv"):
        (chunk,) = read_file(tmp_path / name, stream_with(ORDERS))
        assert rows_of(chunk.batch, *COLUMNS) == ROWS, name
        assert (chunk.batch.offsets.tolist(), chunk.filtered, chunk.next_row) == ([0, 0, 3], [1, 2], 4)
        (rest,) = read_file(tmp_path / name, stream_with(ORDERS), start_row=2)
        assert (rows_of(rest.batch, *COLUMNS), rest.filtered) == (ROWS[2:], [2])


def test_a_table_with_no_list_is_read_as_it_is_and_must_have_every_field(tmp_path):
    (tmp_path / "a.csv").write_text("kind,price\nx,2\n")
    fields = 'explode = "items"\nfields = { kind = "text", price = "number" }'
    (chunk,) = read_file(tmp_path / "a.csv", stream_with(fields))
    assert rows_of(chunk.batch, "kind", "price") == [("x", 2)]
    with pytest.raises(SketchwoodError, match='no column "cost"'):
        list(read_file(tmp_path / "a.csv", stream_with(fields.replace("price", "cost"))))


def test_a_list_of_single_values_is_a_field():
    stream = stream_with('explode = "tags"\nfields = { tag = "text", id = "integer" }\npaths.tag = "tags"')
    batch = decode(stream, [{"id": 1, "tags": ["a", 2]}, {"id": 2, "tags": "c"}]).batch
    assert rows_of(batch, "id", "tag") == [(1, "a"), (1, "2"), (2, "c")]
    sent = [json.loads(value) for _, value, _ in Encoder(stream).encode(batch)]
    assert sent[0] == {"id": 1, "tags": ["a"]}


def test_a_bad_element_is_rejected_alone_and_named():
    stream = stream_with('explode = "events"\nfields = { v = "integer" }\nwhere = "v <> 0"')
    events = [{"v": 1}, {"v": "x"}, 5, {"v": 0}, {"v": 2, "other": float("nan")}]
    decoded = decode(stream, [{"events": events}, b"[1]", b'{"events": [{"v": 1}'])
    assert (rows_of(decoded.batch, "v"), decoded.filtered) == ([(1,), (2,)], [0])
    assert [position for position, _ in decoded.rejected] == [0, 1, 2]
    assert decoded.rejected[0].reason.startswith('events[1]: field "v": "x" is not an integer')
    assert decoded.rejected_elements == {0: [1, 2]}


def test_a_record_that_would_fill_memory_is_rejected():
    stream = stream_with('explode = "events"\nfields = { note = "text" }')
    records = [{"note": "x" * 60_000, "events": [{}] * 1000}, {"events": [{}] * 100_001}, {"events": [{}]}]
    decoded = decode(stream, records)
    assert len(decoded.batch) == 1
    assert ["too long" in decoded.rejected[0].reason, "100,000" in decoded.rejected[1].reason] == [True, True]


def keyed(kind, keys, key_format=""):
    settings = f'fields.shop = "{kind}"\npaths.shop = "$key"\n' + (
        key_format and f'key_format = "{key_format}"'
    )
    stream = stream_with(settings)
    return stream, Decoder(stream).decode([record({}, at, key=key) for at, key in enumerate(keys)])


@pytest.mark.parametrize(
    ("key_format", "code", "kind", "values"),
    [
        ("long", ">q", "integer", [49, 123, 1234, 123456, -1, 2**62 + 1]),
        ("int", ">i", "integer", [49, 0, -7]),
        ("double", ">d", "number", [1.5, -2.0]),
    ],
)
def test_javas_numbers_are_read_with_key_format_and_never_as_text(key_format, code, kind, values):
    keys = [struct.pack(code, value) for value in values]
    stream, decoded = keyed(kind, [*keys, None, b"abc"], key_format)
    assert decoded.batch.columns["shop"].to_pylist() == [*values, None]
    assert decoded.rejected == [
        (len(keys) + 1, f'field "shop": a key of 3 bytes is not what key_format = "{key_format}" reads')
    ]
    assert [key for key, _, _ in Encoder(stream).encode(decoded.batch)] == [*keys, None]
    for declared in ("text", kind):
        _, decoded = keyed(declared, keys)
        assert [
            f'"{key_format}"' in reason.partition("set key_format")[2] for _, reason in decoded.rejected
        ] == [True] * len(keys)


def test_text_keys_of_a_numbers_length_stay_text_and_uuids_are_read_in_both_forms():
    texts = ["abcd", "12345678", "дом1!", "a\tbc"]
    assert keyed("text", [text.encode() for text in texts])[1].batch.columns["shop"].to_pylist() == texts
    id = uuid.UUID(int=2**100 + 5)
    _, decoded = keyed("text", [id.bytes, str(id).upper().encode(), None, b"no"], "uuid")
    assert (decoded.batch.columns["shop"].to_pylist(), len(decoded.rejected)) == ([str(id), str(id), None], 1)


def test_sent_rows_are_read_as_their_file_is(tmp_path):
    stream = stream_with("""time = "ts"
    explode = "items"
    fields = { id = "text", price = "text" }
    derive = { price = "TRY_CAST(price AS DOUBLE) * 2" }
    where = "price IS DISTINCT FROM 0"
    unique = { field = "id", within = "1h" }""")
    line = {"ts": "2024-01-01", "id": "a", "items": [{"price": 1}, {"price": "free"}, {"price": 0}]}
    (tmp_path / "a.jsonl").write_text(f"{json.dumps(line)}\n")
    (counted,), (sent,) = (read_file(tmp_path / "a.jsonl", stream, purpose=why) for why in ("count", "send"))
    records = enumerate(Encoder(stream).encode(sent.batch))
    decoded = Decoder(stream).decode(
        [record(value, at, headers=headers) for at, (_, value, headers) in records]
    )
    columns = ("id", "price", SIBLING)
    assert (
        rows_of(decoded.batch, *columns) == rows_of(counted.batch, *columns) == [("a", 2, 0), ("a", None, 1)]
    )
    assert (decoded.filtered, decoded.batch.times.tolist()) == ([2], counted.batch.times.tolist())

"""What `init` drafts for ordinary sources counts their rows rightly, with no edit."""

import json
import re
import struct
from base64 import b64encode
from datetime import datetime
from decimal import Decimal
from io import BytesIO
from pathlib import Path

import fastavro
import msgspec
import pyarrow as pa
import pyarrow.parquet
import pytest
from confluent_kafka import Producer

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.client import Client
from sketchwood.workers.input.drafting.draft import Wishes, draft_pipeline
from sketchwood.workers.input.drafting.sample import InputSample, sample_of_topic
from sketchwood.workers.input.records import Decoder
from sketchwood.workers.input.records.registry import Registry
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.topics import Topics
from tests.support.commands import invoke
from tests.support.records import record
from tests.support.registry import mock_registry

NOON = 1_741_003_200_000  # 2025-03-03, in milliseconds


class Drafted:
    def __init__(self, source, *options):
        self._source, self._pipeline = source, source.parent / "p.toml"
        self.text = invoke("init", source, "--name", "e", *options).stdout
        self.stream = parse_pipeline(self.text).streams["e"]
        self._pipeline.write_text(self.text, "utf-8")

    def rows(self, sql):
        state = self._source.parent / "state"
        invoke("run", self._pipeline, f"e={self._source}", "--state", state)
        assert not (state / "rejected.jsonl").exists()
        return list(map(tuple, Client(self._pipeline, state=state).query(sql).rows))


@pytest.fixture
def drafted(tmp_path):
    def drafted(content, *options):
        path = tmp_path / ("a.csv" if isinstance(content, str) else "a.jsonl")
        path.write_text(content if isinstance(content, str) else "\n".join(map(json.dumps, content)), "utf-8")
        return Drafted(path, *options)

    return drafted


def changes(amount):
    """Three orders, of which one is then paid and one deleted."""

    def change(op, before, after):
        stamps = {"source": {"ts_ms": NOON + 9, "table": "orders"}, "ts_ms": NOON + 99}
        return {"before": before, "after": after, "op": op, **stamps}

    first, second, third = (
        {"id": n, "status": "new", "total": amount(cents), "created_at": NOON * 1000 + n}
        for n, cents in enumerate([1050, 225, 400])
    )
    made = [change("r", None, first), change("c", None, second), change("c", None, third)]
    return [*made, change("u", first, first | {"status": "paid"}), change("d", second, None)]


def in_base64(cents):
    return b64encode(cents.to_bytes(2)).decode()


def with_schemas(events):
    total = {"field": "total", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    schema = {"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": [total]}]}
    return [{"schema": schema, "payload": event} for event in events]


@pytest.mark.parametrize(
    "events",
    [
        changes(lambda cents: str(cents / 100)),
        with_schemas(changes(in_base64)),
        [(e["after"] or e["before"]) | {"__op": e["op"]} for e in changes(lambda cents: cents / 100)],
    ],
    ids=["envelope", "with schemas", "flattened"],
)
def test_an_order_that_debezium_updates_or_deletes_is_one_order(drafted, events):
    draft = drafted(events)
    assert draft.stream.time == "created_at"
    assert set(draft.stream.fields) >= {"id", "status", "total"}
    assert draft.rows("SELECT count(*), sum(total), count(DISTINCT id) FROM e") == [(3, 16.75, 3)]


def test_base64_with_no_schema_is_left_out_and_explained(drafted):
    draft = drafted(changes(in_base64), "--time", "source.ts_ms")
    assert "decimal.handling.mode" in draft.text
    assert "total" not in draft.stream.fields
    assert draft.rows("SELECT count(*) FROM e") == [(3,)]


def test_an_empty_list_among_objects_costs_no_row_and_not_the_time(drafted):
    details = [[], {"page": "a"}, None] * 2
    events = [
        {"ts": NOON + n, "details": each, "args": {"n": 1} if n else ["x"]} for n, each in enumerate(details)
    ]
    draft = drafted(events)
    assert draft.stream.time == "ts"
    assert draft.rows("SELECT count(*), count(details_page) FROM e") == [(6, 2)]


@pytest.mark.parametrize("amounts", [["$1,200.50", "($0.25)", "-$10"], ["1.200,50 €", "-0,25 €", "-10 €"]])
def test_amounts_of_money_are_summed_from_csv_and_from_json(drafted, amounts):
    for content in ("n;paid\n" + "".join(f"1;{a}\n" for a in amounts), [{"paid": a} for a in amounts]):
        draft = drafted(content)
        assert draft.rows("SELECT sum(paid) FROM e") == [(1190.25,)]


def test_numbers_that_name_things_are_text_and_other_whole_numbers_get_a_question(drafted):
    rows = "".join(f"{n},{n % 3},{n % 40},{n % 7},{n / 8},{n % 2}\n" for n in range(200))
    draft = drafted(f"order_id,channel,TerminalNo,lane,spent,fraud\n{rows}", "--label", "fraud")
    assert list(draft.stream.fields.values()) == ["text", "text", "text", "integer", "number", "integer"]
    asked = [line.split()[0] for line in draft.text.splitlines() if "ids or codes?" in line]
    assert asked == ["lane", "fraud"]
    assert parse_pipeline(draft.text).models["fraud"].learners == 1


@pytest.mark.parametrize(
    "line",
    [
        '10.0.0.7 - - [12/Mar/2025:10:00:01 +0100] "GET /a?b=1,2 HTTP/1.1" 200 512 "-" "A (X11; b, c)"',
        "Mar 12 10:00:01 gate sshd[71]: Connection closed",
        "2025-03-12 10:00:01,250 INFO Started",
    ],
)
def test_a_raw_log_is_refused_as_no_table(drafted, line):
    with pytest.raises(SketchwoodError, match="not a table"):
        drafted("".join(line.replace(":01", f":0{n}") + "\n" for n in range(3)))


def test_a_parquet_file_keeps_its_types_and_its_timestamp_and_gains_its_folder(tmp_path):
    (folder := tmp_path / "shop=north").mkdir()
    columns = {"date": ["2024-02-01"], "time": [datetime(2024, 2, 1, 8)], "price": [2.0], "items": [3]}
    pyarrow.parquet.write_table(pa.table(columns), folder / "a.parquet")
    stream = Drafted(folder / "a.parquet").stream
    assert stream.time == "time"
    assert stream.fields == {"date": "text", "price": "number", "items": "integer", "shop": "text"}


@pytest.mark.parametrize(
    ("records", "explode"),
    [
        ([[{"v": 1}, {"v": 2}], [], {"v": 4}], "."),
        (
            [{"site": "a", "v": 9, "events": [{"v": 1}, {"v": 2}]}, {"site": "b", "events": [{"v": 4}]}],
            "events",
        ),
    ],
)
def test_records_of_several_events_are_exploded(drafted, records, explode):
    draft = drafted(records)
    assert draft.stream.explode == explode
    assert draft.rows("SELECT count(*), sum(v) FROM e") == [(3, 7)]


def test_a_list_within_one_event_is_only_mentioned(drafted):
    draft = drafted([{"total": 5, "items": [{"sku": "a"}, {"sku": "b"}]}])
    assert '# explode = "items"' in draft.text
    assert draft.rows("SELECT count(*), sum(total) FROM e") == [(1, 5)]


@pytest.mark.parametrize(
    ("keys", "key_format", "read"),
    [
        ([struct.pack(">q", n) for n in (49, 2**61)], "long", ["49", str(2**61)]),
        ([struct.pack(">i", n) for n in (49, -1)], "int", ["49", "-1"]),
        ([struct.pack(">d", n) for n in (0.5, 49.25)], "double", ["0.5", "49.25"]),
        ([b"customer", b"12345678"], None, [None, None]),
    ],
)
def test_keys_from_javas_serializers_get_their_format(keys, key_format, read):
    records = [record(msgspec.msgpack.encode({"v": 1}), n, key=key) for n, key in enumerate(keys)]
    stream = parse_pipeline(draft_pipeline(sample_of_topic("e", records, None, None), Wishes("e"))).streams[
        "e"
    ]
    assert stream.key_format == key_format
    assert [row.get("key") for row in Decoder(stream).decode(records).batch.columns.to_pylist()] == read


def test_a_topic_of_lists_lines_and_long_keys_is_drafted_whole(broker, name, tmp_path):
    Topics(Connection.from_environment(broker)).ensure(name, 1, {})
    producer = Producer({"bootstrap.servers": broker})
    for key, value in enumerate(['{\n "v": 1\n}', '{"v": 2}\n{"v": 3}\n', '[{"v": 4}, {"v": 5}]', None]):
        producer.produce(name, value, struct.pack(">q", key))
    assert producer.flush(30) == 0
    (tmp_path / "p.toml").write_text(invoke("init", "--topic", name, "--broker", broker).stdout)
    assert "5 good rows" in invoke("check", tmp_path / "p.toml", "--broker", broker).stdout


def test_columns_that_queries_use_keep_their_names_and_types_and_bring_their_own_rollups():
    columns = {"created": [NOON], "Sold On": ["2025-03-01"], "store_id": [7]}
    wishes = Wishes("e", used=frozenset({"sold on", "store_id"}), derive={"next": "store_id + 1"})
    stream = parse_pipeline(draft_pipeline(InputSample(columns, 1), wishes)).streams["e"]
    assert (stream.time, stream.fields["next"], stream.rollups) == ("Sold On", "integer", ())


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("Who,,Sales,\ncity,user,qty,total\nRome,ann,1,2.5\n", ["city", "user", "qty", "total"]),
        (",city,user\na,Rome,ann\n", ["city", "user"]),
        ("city,user,\nRome,ann,\n", ["city", "user"]),
    ],
)
def test_merged_cells_above_the_header_are_not_the_header(drafted, text, fields):
    assert list(drafted(text).stream.fields) == fields


def test_values_that_only_stray_spaces_set_apart_are_drafted_as_one(drafted):
    draft = drafted("city,n\nLe Mans,1\n Le Mans ,1\nLe\u00a0Mans,1\nNice,1\n")
    assert draft.rows("SELECT count(DISTINCT city) FROM e") == [(2,)]


@pytest.mark.parametrize(
    ("example", "sql", "answer"),
    [
        (0, "SELECT count(*), sum(total) FROM orders", [3, 16.75]),
        (1, "SELECT sum(orders), sum(revenue), sum(paid) FROM changes", [2, 14.5, 1]),
    ],
)
def test_the_manuals_pipelines_for_debezium_count_as_it_says(tmp_path, example, sql, answer):
    page = Path(__file__).parents[3] / "docs" / "debezium.md"
    (tmp_path / "p.toml").write_text(re.findall(r"```toml\n(.*?)```", page.read_text(), re.DOTALL)[example])
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, changes(lambda cents: str(cents / 100)))))
    invoke("run", tmp_path / "p.toml", tmp_path / "a.jsonl", "--state", tmp_path / "state")
    assert list(Client(tmp_path / "p.toml", state=tmp_path / "state").query(sql).rows[0]) == answer


def avro_record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]}


ORDER = avro_record(
    "Order",
    total={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
    order_date={"type": "int", "connect.name": "io.debezium.time.Date"},
)
SMALL, LARGE = ({"total": Decimal(total), "order_date": 20150} for total in ("1.25", "20.00"))
BATCH = avro_record("Batch", events={"type": "array", "items": ORDER})
CHANGE = avro_record("Change", before=["null", ORDER], after=["null", "Order"], op="string")


@pytest.mark.parametrize(
    ("schema", "values"),
    [
        (BATCH, [{"events": [SMALL, LARGE]}]),
        (
            CHANGE,
            [
                {"before": None, "after": SMALL, "op": "c"},
                {"before": SMALL, "after": LARGE, "op": "u"},
                {"before": None, "after": LARGE, "op": "c"},
                {"before": LARGE, "after": None, "op": "d"},
            ],
        ),
    ],
)
def test_lists_and_changes_in_avro_are_drafted_too(schema, values):
    def framed(value):
        fastavro.schemaless_writer(body := BytesIO(), schema, value)
        return b"\0\0\0\0\1" + body.getvalue()

    records = [record(framed(value), offset) for offset, value in enumerate(values)]
    with mock_registry() as server:
        server.schemas.append({"schema": json.dumps(schema)})
        sample = sample_of_topic("e", records, None, Registry(server.url))
        stream = parse_pipeline(draft_pipeline(sample, Wishes("e"))).streams["e"]
        decoded = Decoder(stream, Registry(server.url)).decode(records)
    assert (decoded.batch.columns["total"].to_pylist(), decoded.rejected) == ([1.25, 20], [])
    assert decoded.batch.times.tolist() == [(NOON - 12 * 3_600_000) * 1000] * 2


def test_the_rejection_of_an_amount_shows_a_derive_that_reads_that_currency_alone():
    stream = 'name = "a"\n[streams.e]\nfields = { paid = "%s" }\n'
    records = [record({"paid": paid}, n) for n, paid in enumerate(["$1,200.50", "($3)", "€4"])]
    reason = Decoder(parse_pipeline(stream % "number").streams["e"]).decode(records).rejected[0].reason
    derive = re.search('derive (".*?")', reason)[1].replace("FIELD", "paid")
    decoded = Decoder(parse_pipeline(f"{stream % 'text'}derive.paid = {derive}").streams["e"]).decode(records)
    assert (decoded.batch.columns["paid"].to_pylist(), len(decoded.rejected)) == ([1200.5, -3], 1)


def test_a_folder_is_its_data_files_with_their_folders_columns(tmp_path):
    for path in (
        "shop=north/a.csv",
        "shop=south/a.csv",
        "_temporary/shop=west/a.csv",
        "shop=north/.a.csv.crc",
    ):
        (file := tmp_path / "sales" / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text("qty,item\n2,pen\n")
    assert Drafted(tmp_path / "sales").rows("SELECT count(DISTINCT shop), sum(qty) FROM e") == [(2, 4)]

import json
import random
import re

import duckdb
import pyarrow as pa
import pytest

from sketchwood.workers.input.files import read_file
from sketchwood.workers.input.records.rows import cause_of
from sketchwood.workers.input.shaping import evaluation
from tests.support.records import decode
from tests.support.shaping import rows_of, shaping

FIELDS = 'fields = { event = "text", amount = "text", n = "integer", price = "number" }\n'


def shaped(settings, records):
    return decode(shaping(FIELDS + settings).stream("s"), records)


def test_rows_are_those_that_duckdb_gives():
    draw = random.Random(1).choice
    records = [
        {
            "ts": f"2024-03-10T{draw(range(24)):02}:30:00Z",
            "event": draw(["buy", "view", "Bot buy", None]),
            "amount": draw(["/a?b=1", "/é", "7", None]),
            "n": draw([-2, 0, 3, None]),
            "price": draw([0.1, 2.5, None]),
        }
        for _ in range(3000)
    ]
    derive = {
        "large": "revenue > 1",
        "revenue": "n * price",
        "path": "split_part(amount, '?', 1)",
        "hour": "hour(ts AT TIME ZONE 'America/New_York')",
        "cross": "event || '/' || (n > 0)",
    }
    where = "event NOT ILIKE '%bot%' AND (revenue <> 0 OR hour(ts) < 5)"
    lines = "".join(f'derive.{name} = "{text}"\n' for name, text in derive.items())
    decoded = shaped(f'time = "ts"\nwhere = "{where}"\n{lines}', records)

    oracle = duckdb.connect()
    oracle.register("records", pa.Table.from_pylist(records))
    typed = "SELECT * REPLACE (ts::TIMESTAMPTZ AS ts), n * price AS revenue FROM records"
    oracle.execute("SET TimeZone = 'UTC'").fetchall()
    expected = oracle.sql(f"SELECT {', '.join(derive.values())} FROM ({typed}) WHERE {where}").fetchall()
    assert rows_of(decoded.batch, *derive) == expected
    assert (len(decoded.filtered), decoded.rejected) == (3000 - len(expected), [])


def test_a_row_that_is_left_out_is_rejected_only_for_what_the_condition_reads():
    settings = """time = "ts"
    where = "event = 'buy' AND doubled > 0"
    derive = { doubled = "n * 2", cents = "amount::INT" }"""
    good = {"ts": "2024-01-01", "event": "buy", "n": 1}
    spoiled = [{"price": "x"}, {"amount": "x"}, {"ts": None}, {"ts": "x"}]
    records = [good | each | {"event": event} for event in ("view", "buy") for each in spoiled]
    decoded = shaped(settings, [*records, good | {"n": "x"}, good | {"n": 2**62}, b"{", good])
    assert decoded.filtered == [0, 1, 2, 3]
    assert [position for position, _ in decoded.rejected] == [4, 5, 6, 7, 8, 9, 10]
    assert decoded.batch.offsets.tolist() == [11]


def test_one_part_of_a_condition_guards_the_next():
    records = [{"event": "view", "amount": "none"}] * 9000 + [{"event": "buy", "amount": "5"}]
    decoded = shaped("where = \"concat(event, '') ILIKE '%buy%' AND amount::INT > 0\"", records)
    assert (len(decoded.filtered), len(decoded.batch), decoded.rejected) == (9000, 1, [])


@pytest.mark.parametrize(
    ("expression", "good", "bad"),
    [("amount::INT", "1", "one"), ("hour(ts AT TIME ZONE amount)", "Europe/Paris", "Paris")],
)
def test_failing_rows_are_rejected_alone_in_a_few_queries(expression, good, bad, monkeypatch):
    queries, run = [], evaluation._Query.run
    monkeypatch.setattr(evaluation._Query, "run", lambda *arguments: queries.append(1) or run(*arguments))
    records = [{"amount": f"{bad}{n}" if n % 2 else good} for n in range(400)]
    decoded = shaped(f'derive = {{ x = "{expression}", y = "x + 1" }}', records)
    assert rows_of(decoded.batch, "x", "y") == [(1, 2)] * 200
    assert [position for position, _ in decoded.rejected] == list(range(1, 400, 2))
    assert decoded.rejected[0].reason.startswith('derived field "x" fails on ')
    assert re.search(f'amount = "{bad}1".*: Conversion Error', decoded.rejected[0].reason)
    assert {cause_of(reason) for _, reason in decoded.rejected} == {'derived field "x" fails'}
    assert len(queries) < 10


def test_an_error_that_try_lets_through_still_costs_only_its_row():
    expression = "make_timestamptz(2024, 1, 1, 0, 0, 0, amount)"
    records = [{"amount": zone, "n": n} for n, zone in enumerate(("Mars", "UTC", "Mars", "UTC"))]
    decoded = shaped(f'where = "n > 0"\nderive.x = "{expression}"', records)
    assert (decoded.batch.offsets.tolist(), len(decoded.rejected), decoded.filtered) == ([1, 3], 1, [0])


def test_derived_values_are_missing_and_limited_as_declared_ones_are():
    derive = """derive = { ratio = "price / n", query = "split_part(amount, '?', 2)", day = "ts::DATE", \
    twice = "event || event", none = "query IS NULL", one = "1" }"""
    decoded = shaped(derive, [{"price": 1, "n": 0, "amount": "/a"}, {"event": "x" * 40_000}])
    assert rows_of(decoded.batch, "ratio", "query", "day", "none", "one") == [
        (None, None, "1970-01-01", True, 1)
    ]
    assert decoded.rejected[0].reason.endswith("more than 64 KiB")


def test_a_rejection_shows_the_derived_field_that_keeps_the_row():
    records = [{"unit price": "call us", "n": 1}, {"unit price": 2.5, "n": 2}]
    strict = shaping('fields = { "unit price" = "number", n = "integer" }').stream("s")
    ((_, reason),) = decode(strict, records).rejected
    hint = reason.partition('declare it as "text", and add ')[2]
    lenient = shaping(f'fields = {{ "unit price" = "text", n = "integer" }}\n{hint}').stream("s")
    assert rows_of(decode(lenient, records).batch, "unit price", "n") == [(None, 1), (2.5, 2)]


def test_no_records_and_no_rows_left_are_no_trouble():
    for records in ([], [{"n": 0}]):
        assert len(shaped('where = "n > 0"\nderive.x = "n + 1"', records).batch) == 0


@pytest.mark.parametrize("explode", ["", 'explode = "."'])
def test_an_event_of_another_shape_is_left_out_and_not_rejected(explode, tmp_path):
    settings = """fields = { "meta.kind" = "text", "order.price" = "number" }\nwhere = "meta.kind = 'buy'" """
    stream = shaping(f"{explode}\n{settings}").stream("s")
    orders = [("view", "none"), ("buy", "none"), ("buy", {"price": 2}), ("view", [1])]
    records = [*({"meta": {"kind": kind}, "order": order} for kind, order in orders), {"meta": 1, "order": 1}]
    decoded = decode(stream, records)
    assert (decoded.filtered, [position for position, _ in decoded.rejected]) == ([0, 3], [1, 4])
    assert rows_of(decoded.batch, "order.price") == [(2,)]
    (tmp_path / "a.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in records))
    for purpose in ("count", "send"):
        (chunk,) = read_file(tmp_path / "a.jsonl", stream, purpose=purpose)
        assert (chunk.filtered, [each.row for each in chunk.rejected], len(chunk.batch)) == (
            [0, 3],
            [1, 4],
            1,
        )
    assert len(decode(stream, [None]).batch) == len(decode(stream, []).batch) == 0

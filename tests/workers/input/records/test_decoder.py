import json
import random
from datetime import UTC, datetime

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketchwood.workers.input.records import Decoder
from tests.support.records import decode, fates, record, stream_of

STREAM = stream_of({"user": "text", "spent": "number"})
GOOD = b'{"user": "a", "spent": 2, "other": [1]}'


def test_no_records_give_an_empty_batch_with_its_columns():
    assert decode(STREAM, []).batch.columns.schema == decode(STREAM, [GOOD]).batch.columns.schema


def test_tombstones_and_gaps_keep_offsets_and_positions_right():
    values = {10: GOOD, 11: None, 15: b"", 16: GOOD}
    decoded = Decoder(STREAM).decode([record(value, offset) for offset, value in values.items()])
    assert decoded.batch.offsets.tolist() == [10, 16]
    assert decoded.tombstones == [11]
    assert [position for position, _ in decoded.rejected] == [2]


def test_without_a_time_field_the_timestamp_is_the_time():
    decoded = Decoder(STREAM).decode(
        [record(GOOD, 0, timestamp=(1, 1234)), record(GOOD, 1, timestamp=(1, 2**62))]
    )
    assert decoded.batch.times.tolist() == [1_234_000]
    assert "timestamp" in decoded.rejected[0].reason


@pytest.mark.parametrize(
    "bad",
    [
        b"{",
        b"[1]",
        b"null",
        GOOD + GOOD,
        b'{"user": "\xff"}',
        b'{"user":' + b"[" * 100_000,
    ],
    ids=lambda bad: ascii(bad[:24]),
)
def test_bytes_that_are_no_record_are_rejected_alone(bad):
    decoded = decode(STREAM, [GOOD, bad, GOOD])
    assert decoded.batch.offsets.tolist() == [0, 2]
    assert "JSON" in decoded.rejected[0].reason


@given(st.sampled_from(["json", "msgpack"]), st.lists(st.binary(max_size=20), max_size=20))
def test_any_bytes_are_accounted_for(format, values):
    assert sorted(fates(decode(stream_of({"a.b": "text"}, format=format), values))) == list(
        range(len(values))
    )


def test_a_large_batch_agrees_with_a_recount():
    pick = random.Random(1).choice
    events = [
        {"user": pick([n, f"u{n}"]), "spent": pick([n, n + 0.5, str(n), None] * 9 + ["x"])}
        for n in range(7000)
    ]
    values = [json.dumps(event).encode()[: -1 if n % 97 == 0 else None] for n, event in enumerate(events)]
    expected = {
        n: {"user": str(event["user"]), "spent": event["spent"] and float(event["spent"])}
        for n, event in enumerate(events)
        if n % 97 and event["spent"] != "x"
    }
    decoded = decode(STREAM, values)
    assert (
        dict(zip(decoded.batch.offsets.tolist(), decoded.batch.columns.to_pylist(), strict=True)) == expected
    )
    assert [position for position, _ in decoded.rejected] == sorted(set(range(7000)) - set(expected))


@pytest.mark.parametrize("first", [b"", b"\0\0\0\0\7", b"\xef\xbb\xbf"])
def test_a_frame_or_byte_order_mark_before_json_is_passed_over(first):
    decoded = decode(STREAM, [start + GOOD for start in (first, b"\0\0\0\0\7", b"\1" + bytes(16), b"")])
    assert decoded.batch.columns["spent"].to_pylist() == [2] * 4


def test_two_frames_are_rejected_whatever_comes_before_them():
    frame = b"\0\0\0\0\7"
    assert [len(decode(STREAM, [first, frame * 2 + GOOD]).rejected) for first in (GOOD, frame + GOOD)] == [
        1,
        1,
    ]


def test_nested_fields_are_found_by_path():
    stream = stream_of({"user.id": "integer", "amount": "number"}, paths={"amount": "payload.after.amount"})
    events = [
        {"user": {"id": 7}, "payload": {"after": {"amount": "1.5"}}},
        {"user.id": 8, "payload": {"after": None}},
        {"user": "nobody"},
    ]
    decoded = decode(stream, events)
    assert decoded.batch.columns.to_pydict() == {"user.id": [7, 8], "amount": [1.5, None]}
    assert "$.user" in decoded.rejected[0].reason


def test_the_key_and_headers_are_fields():
    paths = {"key": "$key", "id": "$key.id", "tries": "$headers.x-tries"}
    decoder = Decoder(stream_of({"key": "text", "id": "integer", "tries": "integer"}, paths=paths))
    headers = [("x-tries", b"1"), ("x-tries", b"2")]
    decoded = decoder.decode(
        [record(GOOD, 0, key=b'{"id":5}', headers=headers), record(GOOD, 1), record(GOOD, 2, key=b"plain")]
    )
    assert decoded.batch.columns.to_pydict() == {
        "key": ['{"id":5}', None],
        "id": [5, None],
        "tries": [2, None],
    }
    assert decoded.rejected[0].reason.startswith("the key is not valid JSON")


def test_msgpack_has_its_own_times_and_bytes():
    event = {"ts": datetime(2024, 1, 1, tzinfo=UTC), "user": b"a", "spent": 2}
    stream = stream_of(STREAM.fields, format="msgpack", time="ts")
    decoded = decode(stream, [msgpack.packb(event, datetime=True), GOOD])
    assert fates(decoded)[0] == (1_704_067_200_000_000, {"user": "a", "spent": 2})
    assert "msgpack" in fates(decoded)[1]


def test_a_field_that_no_record_has_is_known():
    decoder = Decoder(stream_of({"user": "text", "spend": "number"}))
    decoder.decode([record(GOOD)])
    assert decoder.never_seen == ["spend"]

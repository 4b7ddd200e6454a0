from sketchwood.schemas.dead_letters import Origin, from_dead_letter, to_dead_letter
from sketchwood.schemas.records import Decoder
from tests.support.records import record, stream_of

STREAM = stream_of({"n": "integer"})


def as_record(outgoing, offset=0):
    return record(outgoing.value, offset, key=outgoing.key, headers=outgoing.headers)


def test_a_dead_letter_holds_the_whole_record_and_its_origin():
    headers = [("sketchwood.reason", b"the producer's own"), ("empty", None)]
    source = record(b"\xff\0", 41, key=b"k", headers=headers, timestamp=(1, 99))
    letter = from_dead_letter(as_record(to_dead_letter(STREAM, 3, source, "é" * 5000, [b"one"])))
    assert letter.original == (b"k", b"\xff\0", headers)
    assert letter.origin == Origin("events", "events", 3, 41, 99)
    assert (letter.reason, letter.missed_by) == ("é" * 512, {b"one"})


def test_a_foreign_record_is_no_dead_letter():
    assert from_dead_letter(record(b"x", headers=[("a", b"b")])) is None


def test_a_copy_counts_only_for_those_that_missed_the_original():
    letter = from_dead_letter(as_record(to_dead_letter(STREAM, 0, record({"n": 1}), "why", [b"old"])))
    copy = as_record(letter.copy(), offset=1)
    decoded = Decoder(STREAM).decode([record({"n": 2}), copy])
    assert decoded.batch_for(b"old").offsets.tolist() == [0, 1]
    assert decoded.batch_for(b"new").offsets.tolist() == [0]
    again = from_dead_letter(as_record(to_dead_letter(STREAM, 0, copy, "why", [b"old", b"new"])))
    assert again.missed_by == {b"old"}

from sketchwood.schemas.dead_letters import Origin, from_dead_letter, to_dead_letter
from sketchwood.workers.input.records import Decoder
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


def test_a_copy_names_its_original_and_those_that_missed_it():
    letter = from_dead_letter(as_record(to_dead_letter(STREAM, 0, record({"n": 1}, 7), "why", [b"old"])))
    decoded = Decoder(STREAM).decode([record({"n": 2}, 8), as_record(letter.copy(), offset=9)])
    assert decoded.copies == {9: (7, {b"old"})}

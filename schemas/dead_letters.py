"""A record that could not be read, as it is kept on the dead-letter topic."""

from typing import NamedTuple

from sketchwood.schemas.batch import Record
from sketchwood.schemas.stream import Stream

HEADROOM = 4096  # a dead letter is at most this many bytes larger than its source record
_REASON_BYTES = 1024
_PREFIX = "sketchwood."
_NAMES = tuple(_PREFIX + name for name in ("stream", "topic", "partition", "offset", "timestamp", "reason"))


class Outgoing(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]


class DeadLetter(NamedTuple):
    stream: str
    topic: str
    partition: int
    offset: int
    timestamp: int  # of the source record, in milliseconds
    reason: str
    original: Outgoing


def dead_letter_topic(pipeline_name: str) -> str:
    return f"{pipeline_name}.dead-letters"


def to_dead_letter(stream: Stream, partition: int, record: Record, reason: str) -> Outgoing:
    """The record's own key, value and headers, then headers that say where it was and what is wrong."""
    facts = (stream.name, stream.topic, partition, record.offset(), record.timestamp()[1], reason)
    ours = [str(fact).encode(errors="replace")[:_REASON_BYTES] for fact in facts]
    return Outgoing(
        record.key(), record.value(), [*(record.headers() or ()), *zip(_NAMES, ours, strict=True)]
    )


def from_dead_letter(record: Record) -> DeadLetter | None:
    """None for a record that something else wrote to the topic."""
    headers = record.headers() or []
    theirs, ours = headers[: -len(_NAMES)], headers[-len(_NAMES) :]
    if tuple(name for name, _ in ours) != _NAMES:
        return None
    stream, topic, partition, offset, timestamp, reason = (
        (v or b"").decode(errors="ignore") for _, v in ours
    )
    original = Outgoing(record.key(), record.value(), theirs)
    try:
        return DeadLetter(stream, topic, int(partition), int(offset), int(timestamp), reason, original)
    except ValueError:
        return None

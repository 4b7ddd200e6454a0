"""A record that could not be read, as it is kept on the dead-letter topic and as it is sent again."""

from collections.abc import Iterable
from typing import NamedTuple

from sketchwood.schemas.batch import Copy, Record
from sketchwood.schemas.stream import Stream

COPY_HEADER = "sketchwood.only-for"

_REASON_BYTES = 1024
_FACTS = ("stream", "topic", "partition", "offset", "timestamp", "reason", "missed-by")
_NAMES = tuple(f"sketchwood.{fact}" for fact in _FACTS)


class Outgoing(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]


class Origin(NamedTuple):
    stream: str
    topic: str
    partition: int
    offset: int
    timestamp: int  # in milliseconds. It tells the record from one at the same place in a recreated topic.

    def receipt(self) -> bytes:
        """The key that says, on the receipts topic, for whom this record has been sent again."""
        return " ".join(map(str, self)).encode()


class DeadLetter(NamedTuple):
    origin: Origin
    reason: str
    missed_by: frozenset[bytes]  # the names of the ingest tasks that went on without it
    original: Outgoing

    def stored(self) -> Outgoing:
        """As it is on the dead-letter topic."""
        return _stored(self.origin, self.reason, self.missed_by, *self.original)

    def copy(self) -> Outgoing:
        """The original, marked so that only the tasks that missed it count it."""
        headers = [header for header in self.original.headers if header[0] != COPY_HEADER]
        mark = b"%d %s" % (self.origin.offset, listed(self.missed_by))
        return self.original._replace(headers=[*headers, (COPY_HEADER, mark)])


def dead_letter_topic(pipeline_name: str) -> str:
    return f"{pipeline_name}.dead-letters"


def receipts_topic(pipeline_name: str) -> str:
    return f"{pipeline_name}.dead-letters-resent"


def to_dead_letter(
    stream: Stream, partition: int, record: Record, reason: str, missed_by: Iterable[bytes] = ()
) -> Outgoing:
    """The record's own key, value and headers, then headers that say where it was and what is wrong."""
    origin = Origin(stream.name, stream.topic, partition, record.offset(), record.timestamp()[1])
    return _stored(origin, reason, missed_by, record.key(), record.value(), record.headers() or [])


def _stored(
    origin: Origin,
    reason: str,
    missed_by: Iterable[bytes],
    key: bytes | None,
    value: bytes | None,
    headers: Iterable[tuple[str, bytes | None]],
) -> Outgoing:
    facts = [*(str(fact).encode() for fact in origin), reason.encode(errors="replace")[:_REASON_BYTES]]
    return Outgoing(key, value, [*headers, *zip(_NAMES, [*facts, listed(missed_by)], strict=True)])


def from_dead_letter(record: Record) -> DeadLetter | None:
    """None for a record that something else wrote to the topic."""
    headers = record.headers() or []
    theirs, ours = headers[: -len(_NAMES)], headers[-len(_NAMES) :]
    if tuple(name for name, _ in ours) != _NAMES:
        return None
    stream, topic, *numbers, reason = ((value or b"").decode(errors="ignore") for _, value in ours[:-1])
    try:
        origin = Origin(stream, topic, *map(int, numbers))
    except ValueError:
        return None
    original = Outgoing(record.key(), record.value(), theirs)
    return DeadLetter(origin, reason, names_in(ours[-1][1] or b""), original)


def copy_in(header: bytes) -> Copy:
    offset, _, names = header.partition(b" ")
    return Copy(int(offset) if offset.isdigit() and len(offset) < 20 else -1, names_in(names))


def names_in(header: bytes) -> frozenset[bytes]:
    try:
        return frozenset(map(bytes.fromhex, header.decode().split()))
    except ValueError:
        return frozenset()


def listed(names: Iterable[bytes]) -> bytes:
    return " ".join(sorted(name.hex() for name in names)).encode()

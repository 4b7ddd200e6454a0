"""A record that its topic cannot take whole travels in pieces, which readers put together."""

from collections.abc import Iterable, Iterator
from hashlib import blake2b
from typing import cast

import msgspec
from confluent_kafka import Message

from sketchwood.schemas.batch import Record
from sketchwood.schemas.dead_letters import Outgoing
from sketchwood.schemas.snapshots import RECORD_SIZE, chunks_of

PIECE_HEADER = "sketchwood.piece"
_FRAMING = 32  # bytes that Kafka adds for a key, a value or a header, at most, with its share of a batch's


def size_of(record: Outgoing) -> int:
    """At least what it takes in a batch of its own, if it does not compress."""
    parts = [record.key, record.value, *(part for header in record.headers for part in header)]
    return sum(len(part or b"") + _FRAMING for part in parts) * 101 // 100


def in_pieces(record: Outgoing, limit: int) -> Iterator[Outgoing]:
    """Pieces have keys of their own, so that compaction keeps them all."""
    if size_of(record) <= limit:
        yield record
        return
    data = msgspec.msgpack.encode(record)
    pieces, digest = chunks_of(data, min(limit // 2, RECORD_SIZE)), blake2b(data, digest_size=16).hexdigest()
    for index, piece in enumerate(pieces):
        key = (record.key or b"")[:200] + b"/%d" % index * (index > 0)
        yield Outgoing(key, piece, [(PIECE_HEADER, f"{digest} {index} {len(pieces)}".encode())])


class Assembler:
    """Pieces may be repeated, and mixed with other records."""

    def __init__(self) -> None:
        self._pieces: dict[tuple[bytes, bytes], dict[bytes, Record]] = {}

    @property
    def incomplete(self) -> list[Record]:
        return [piece for pieces in self._pieces.values() for piece in pieces.values()]

    def whole(self, records: Iterable[Record]) -> list[Record]:
        return [each for each in map(self._add, records) if each is not None]

    def _add(self, record: Record) -> Record | None:
        """The record itself, or the one that this piece completes."""
        match record.headers():
            case [(name, bytes(mark))] if name == PIECE_HEADER and len(words := mark.split()) == 3:
                digest, index, count = words
            case _:
                return record
        pieces = self._pieces.setdefault((digest, count), {})
        pieces[index] = record
        if b"%d" % len(pieces) != count:
            return None
        data = b"".join(pieces[n].value() or b"" for n in sorted(pieces, key=lambda n: (len(n), n)))
        if blake2b(data, digest_size=16).hexdigest().encode() != digest:
            return None
        del self._pieces[digest, count]
        key, value, headers = msgspec.msgpack.decode(data, type=Outgoing)
        return cast(Record, Message(key=key, value=value, headers=list(headers), offset=record.offset()))

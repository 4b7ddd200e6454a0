"""Reads a pipeline's dead letters, and drops those that have been dealt with."""

from collections.abc import Collection, Iterator, Mapping
from functools import cache

from confluent_kafka import KafkaException, TopicPartition

from sketchwood.schemas.batch import Record
from sketchwood.schemas.dead_letters import (
    DeadLetter,
    Origin,
    Outgoing,
    dead_letter_topic,
    from_dead_letter,
    names_in,
    receipts_topic,
)
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.file_sender import FileSender
from sketchwood.workers.kafka.layout import USUAL_LARGEST_RECORD
from sketchwood.workers.kafka.pieces import Assembler, in_pieces
from sketchwood.workers.kafka.reader import Fetched
from sketchwood.workers.kafka.topic_reader import read_topic
from sketchwood.workers.kafka.topics import TIMEOUT_S, BrokerError, Topics


class DeadLetters:
    """Letters that come after `waiting` has begun to yield are neither shown nor dropped."""

    def __init__(self, pipeline_name: str, connection: Connection) -> None:
        self._topic, self._receipts_topic = dead_letter_topic(pipeline_name), receipts_topic(pipeline_name)
        self._connection = connection
        self._topics = Topics(connection)
        self._sent_for: dict[bytes | None, frozenset[bytes]] = {}  # by receipt
        self._unsent: dict[Origin, frozenset[bytes]] = {}
        self._ends: dict[int, int] = {}  # by partition
        self.already_resent = 0

    def waiting(self) -> Iterator[list[DeadLetter]]:
        """In lots: each source record once, unless it has been sent again for all that missed it."""
        self._survey()
        unsent = dict(self._unsent)
        for _, records in self._surveyed(Assembler()):
            letters = filter(None, map(from_dead_letter, records))
            yield [
                each._replace(missed_by=unsent.pop(each.origin)) for each in letters if each.origin in unsent
            ]

    def sent_for(self, origin: Origin) -> frozenset[bytes]:
        return self._sent_for.get(origin.receipt(), frozenset())

    def keep_only(self, origins: Collection[Origin]) -> None:
        """Of what `waiting` has read, delete all but one letter for each of these. Receipts stay.

        Kafka deletes only from a topic's start, so what is kept is first written again at its end.
        A crash in between leaves repeats, which count once.
        """
        self._delete_before(dict.fromkeys(self._ends, 0))  # if deleting is refused, before any copy is made
        kept = {origin: self._unsent[origin] for origin in origins}
        sender, assembler = FileSender(self._connection, "none"), Assembler()
        limit = self._topics.largest_record(self._topic, USUAL_LARGEST_RECORD)
        for partition, records in self._surveyed(assembler):
            copies = []
            for record in records:
                if (letter := from_dead_letter(record)) is None:  # not ours to delete
                    copies.append(_as_it_is(record))
                elif letter.origin in kept:
                    copies += in_pieces(letter._replace(missed_by=kept.pop(letter.origin)).stored(), limit)
            sender.send(self._topic, copies, [partition] * len(copies))
        unfinished = list(map(_as_it_is, assembler.incomplete))  # a worker may be writing the rest
        sender.send(self._topic, unfinished, [0] * len(unfinished))
        sender.finish()
        self._delete_before(self._ends)

    def _survey(self) -> None:
        receipts = (record for lot in self._read(self._receipts_topic) for record in lot.records)
        self._sent_for = {record.key(): _shared(names_in(record.value() or b"")) for record in receipts}
        # A record is dead-lettered again when a worker restarts, or a new rollup backfills.
        missed_by: dict[Origin, frozenset[bytes]] = {}
        assembler = Assembler()
        for lot in self._read(self._topic):
            self._ends[lot.tp.partition] = lot.end
            for letter in filter(None, map(from_dead_letter, assembler.whole(lot.records))):
                missed_by[letter.origin] = _shared(letter.missed_by.union(missed_by.get(letter.origin, ())))
        self._unsent = {
            origin: _shared(names.difference(sent or ()))
            for origin, names in missed_by.items()
            if (sent := self._sent_for.get(origin.receipt())) is None or names - sent
        }
        self.already_resent = len(missed_by) - len(self._unsent)

    def _surveyed(self, assembler: Assembler) -> Iterator[tuple[int, list[Record]]]:
        for lot in self._read(self._topic):
            end = self._ends.get(lot.tp.partition, 0)
            yield lot.tp.partition, assembler.whole(record for record in lot.records if record.offset() < end)

    def _read(self, name: str) -> Iterator[Fetched]:
        if topic := self._topics.find(name):
            yield from read_topic(self._connection, topic)

    def _delete_before(self, offsets: Mapping[int, int]) -> None:
        tps = [TopicPartition(self._topic, *each) for each in offsets.items()]
        try:
            requests = self._topics.admin.delete_records(tps, request_timeout=TIMEOUT_S) if tps else {}
            for request in requests.values():
                request.result()
        except KafkaException as error:
            failure = self._topics.failure(f'delete from topic "{self._topic}"', error)
            raise BrokerError(f"{failure}. Dropping letters needs Write and Delete on it.") from error


def _as_it_is(record: Record) -> Outgoing:
    return Outgoing(record.key(), record.value(), record.headers() or [])


@cache
def _shared(names: frozenset[bytes]) -> frozenset[bytes]:
    """Millions of letters have the same few sets of names."""
    return names

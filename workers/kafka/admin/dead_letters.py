"""Lists a pipeline's dead letters, and sends again those that it can now read."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import cast

import pyarrow as pa
from confluent_kafka import TIMESTAMP_CREATE_TIME, KafkaException, Message, Producer
from confluent_kafka.admin import ConfigResource, ResourceType  # type: ignore[attr-defined]

from sketchwood.schemas.batch import Record
from sketchwood.schemas.dead_letters import (
    DeadLetter,
    Origin,
    Outgoing,
    dead_letter_topic,
    from_dead_letter,
    listed,
    names_in,
    receipts_topic,
)
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.schemas.records import Decoder
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.layout import LARGEST_RECORD
from sketchwood.workers.kafka.registry import registry_of
from sketchwood.workers.kafka.topic_reader import read_topic
from sketchwood.workers.kafka.topics import TIMEOUT_S, BrokerError, Topics

_BATCH_OVERHEAD = 100  # bytes that Kafka adds to a lone record


class DeadLetters:
    def __init__(self, pipeline: Pipeline, connection: Connection) -> None:
        self._pipeline = pipeline
        self._connection = connection
        self._topics = Topics(connection)
        self._decoder = cache(lambda name: Decoder(pipeline.streams[name], registry_of(connection)))
        self._sent_for: dict[bytes | None, frozenset[bytes]] = {}  # by receipt
        self.already_resent = 0

    def waiting(self) -> Iterator[list[DeadLetter]]:
        """In lots: each source record once, unless it has been sent again for all that missed it."""
        receipts = (record for lot in self._read(receipts_topic(self._pipeline.name)) for record in lot)
        sent_for = self._sent_for = {
            record.key(): _shared(names_in(record.value() or b"")) for record in receipts
        }
        # A record is dead-lettered again when a worker restarts, or a new rollup backfills.
        missed_by: dict[Origin, frozenset[bytes]] = {}
        for lot in self._letters():
            for letter in lot:
                missed_by[letter.origin] = _shared(letter.missed_by.union(missed_by.get(letter.origin, ())))
        unsent = {
            origin: _shared(names.difference(sent or ()))
            for origin, names in missed_by.items()
            if (sent := sent_for.get(origin.receipt())) is None or names - sent
        }
        self.already_resent = len(missed_by) - len(unsent)
        for lot in self._letters():
            yield [each._replace(missed_by=unsent.pop(each.origin)) for each in lot if each.origin in unsent]

    def resend(self) -> Iterator[tuple[int, list[DeadLetter]]]:
        """For each lot, how many were sent, and those that stay with their present reasons.

        A record and its receipt are written in one transaction, and starting one fences any other resend.
        """
        if self._topics.find(dead_letter_topic(self._pipeline.name)) is None:
            return
        self._topics.ensure(receipts_topic(self._pipeline.name), 1, {"cleanup.policy": "compact"})
        try:
            limits = self._size_limits()
            producer = Producer(
                self._connection.client_config()
                | {
                    "transactional.id": f"{self._pipeline.name}.resend",
                    "message.max.bytes": LARGEST_RECORD,
                    "batch.size": min(limits.values(), default=LARGEST_RECORD) // 2,
                    "compression.type": "zstd",  # makes room for the new header in a record at the limit
                }
            )
            producer.init_transactions(3 * TIMEOUT_S)
            for lot in self.waiting():
                reasons = self._obstacles(lot, limits)
                self._send(producer, [letter for letter in lot if letter.origin not in reasons])
                staying = [
                    each._replace(reason=reasons[each.origin]) for each in lot if each.origin in reasons
                ]
                yield len(lot) - len(staying), staying
        except KafkaException as error:
            raise BrokerError(f"cannot send dead letters again: {error.args[0].str()}") from error

    def _size_limits(self) -> dict[str, int]:
        names = {
            stream.topic for stream in self._pipeline.streams.values() if self._topics.find(stream.topic)
        }
        resources = [ConfigResource(ResourceType.TOPIC, name) for name in names]
        answers = self._topics.admin.describe_configs(resources, request_timeout=TIMEOUT_S) if names else {}
        return {
            topic.name: int(answer.result()["max.message.bytes"].value) for topic, answer in answers.items()
        }

    def _obstacles(self, letters: list[DeadLetter], limits: dict[str, int]) -> dict[Origin, str]:
        reasons: dict[Origin, str] = {}
        for name, topic in dict.fromkeys(letter.origin[:2] for letter in letters):
            group = [letter for letter in letters if letter.origin[:2] == (name, topic)]
            stream = self._pipeline.streams.get(name)
            if stream is None or stream.topic != topic or topic not in limits:
                reasons |= {letter.origin: f'stream "{name}" on topic "{topic}" is gone' for letter in group}
                continue
            for letter in group:
                if not _fits(letter.copy(), limits[topic]):
                    reasons[letter.origin] = "too large for its topic. Raise the topic's max.message.bytes"
            for position, reason in self._decoder(name).decode(list(map(_source_record, group))).rejected:
                reasons[group[position].origin] = reason
        return reasons

    def _send(self, producer: Producer, letters: list[DeadLetter]) -> None:
        if not letters:
            return
        producer.begin_transaction()
        try:
            for letter in letters:
                origin, (key, value, headers) = letter.origin, letter.copy()
                # An old timestamp can make Kafka expire the record at once, so it is kept only as event time.
                timestamp = origin.timestamp if self._pipeline.streams[origin.stream].time is None else 0
                producer.produce(
                    origin.topic, value, key, origin.partition, timestamp=timestamp, headers=list(headers)
                )
                sent_for = letter.missed_by.union(self._sent_for.get(origin.receipt(), ()))
                producer.produce(receipts_topic(self._pipeline.name), listed(sent_for), origin.receipt(), 0)
            producer.commit_transaction(6 * TIMEOUT_S)
        except BaseException:
            with suppress(KafkaException):  # left open, it would hold the workers up until it timed out
                producer.abort_transaction(TIMEOUT_S)
            raise

    def _letters(self) -> Iterator[list[DeadLetter]]:
        for lot in self._read(dead_letter_topic(self._pipeline.name)):
            yield [letter for letter in map(from_dead_letter, lot) if letter]

    def _read(self, name: str) -> Iterator[list[Record]]:
        if topic := self._topics.find(name):
            yield from (fetched.records for fetched in read_topic(self._connection, topic))


@cache
def _shared(names: frozenset[bytes]) -> frozenset[bytes]:
    """Millions of letters have the same few sets of names."""
    return names


def _source_record(letter: DeadLetter) -> Record:
    key, value, headers = letter.original
    when = (TIMESTAMP_CREATE_TIME, letter.origin.timestamp)
    return cast(Record, Message(key=key, value=value, headers=list(headers), timestamp=when, offset=0))


def _fits(record: Outgoing, limit: int) -> bool:
    parts = [
        record.key,
        record.value,
        *(part for name, value in record.headers for part in (name.encode(), value)),
    ]
    data = b"".join(filter(None, parts))
    room = limit - _BATCH_OVERHEAD - 4 * len(parts)
    return len(data) <= room or len(pa.Codec("zstd").compress(data)) * 1.02 <= room

"""Lists a pipeline's dead letters, and sends again those that it can now read."""

from collections.abc import Iterator
from functools import cache
from typing import Any, cast

from confluent_kafka import TIMESTAMP_CREATE_TIME, KafkaError, KafkaException, Message, Producer

from sketchwood.schemas.batch import Record
from sketchwood.schemas.dead_letters import (
    DeadLetter,
    Origin,
    dead_letter_topic,
    from_dead_letter,
    receipts_topic,
)
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.schemas.records import Decoder
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.layout import LARGEST_RECORD
from sketchwood.workers.kafka.registry import registry_of
from sketchwood.workers.kafka.topic_reader import read_topic
from sketchwood.workers.kafka.topics import TIMEOUT_S, BrokerError, Topics


class DeadLetters:
    def __init__(self, pipeline: Pipeline, connection: Connection) -> None:
        self._pipeline = pipeline
        self._connection = connection
        self._topics = Topics(connection)
        self._decoder = cache(lambda name: Decoder(pipeline.streams[name], registry_of(connection)))
        self.already_resent = 0

    def waiting(self) -> Iterator[list[DeadLetter]]:
        """In lots: each source record once, unless it has been sent again."""
        receipts = {record.key() for lot in self._read(receipts_topic(self._pipeline.name)) for record in lot}
        # A record is dead-lettered again when a worker restarts, or a new rollup backfills.
        missed_by: dict[Origin, frozenset[bytes]] = {}
        shared = cache(frozenset[bytes].union)
        for lot in self._letters():
            for letter in lot:
                missed_by[letter.origin] = shared(letter.missed_by, missed_by.get(letter.origin, frozenset()))
        self.already_resent = sum(origin.receipt() in receipts for origin in missed_by)
        for lot in self._letters():
            yield [
                letter._replace(missed_by=missed_by.pop(letter.origin))
                for letter in lot
                if letter.origin in missed_by and letter.origin.receipt() not in receipts
            ]

    def resend(self) -> Iterator[tuple[int, list[DeadLetter]]]:
        """For each lot, how many were sent, and those that stay with their present reasons.

        A record and its receipt are written in one transaction, and starting one fences any other resend.
        """
        if self._topics.find(dead_letter_topic(self._pipeline.name)) is None:
            return
        self._topics.ensure(receipts_topic(self._pipeline.name), 1, {"cleanup.policy": "compact"})
        producer = Producer(
            self._connection.client_config()
            | {
                "transactional.id": f"{self._pipeline.name}.resend",
                "message.max.bytes": LARGEST_RECORD,
                "compression.type": "zstd",  # makes room for the new header at the topic's size limit
            }
        )
        try:
            producer.init_transactions(3 * TIMEOUT_S)
            for lot in self.waiting():
                readable, staying = self._sort(lot)
                too_large = self._send(producer, readable)
                yield len(readable) - len(too_large), staying + too_large
        except KafkaException as error:
            raise BrokerError(f"cannot send dead letters again: {error.args[0].str()}") from error

    def _sort(self, letters: list[DeadLetter]) -> tuple[list[DeadLetter], list[DeadLetter]]:
        """Those that the pipeline can read now, and the others."""
        readable, staying = [], []
        for name, topic in dict.fromkeys(letter.origin[:2] for letter in letters):
            group = [letter for letter in letters if letter.origin[:2] == (name, topic)]
            if name in self._pipeline.streams and self._pipeline.streams[name].topic == topic:
                reasons = dict(self._decoder(name).decode(list(map(_source_record, group))).rejected)
            else:
                gone = f'the pipeline no longer reads topic "{topic}" as stream "{name}"'
                reasons = dict.fromkeys(range(len(group)), gone)
            readable += [letter for index, letter in enumerate(group) if index not in reasons]
            staying += [group[index]._replace(reason=reason) for index, reason in reasons.items()]
        return readable, staying

    def _send(self, producer: Producer, letters: list[DeadLetter]) -> list[DeadLetter]:
        """Returns those that their topic refuses for their size. They must not hold the others up."""
        if not letters:
            return []
        failures: list[Any] = []
        producer.begin_transaction()
        try:
            for letter in letters:
                origin, (key, value, headers) = letter.origin, letter.copy()
                is_event_time = self._pipeline.streams[origin.stream].time is None
                producer.produce(
                    origin.topic,
                    value,
                    key,
                    origin.partition,
                    on_delivery=lambda error, _: failures.append(error) if error else None,
                    timestamp=origin.timestamp if is_event_time else 0,
                    headers=list(headers),
                )
                producer.produce(receipts_topic(self._pipeline.name), b"", origin.receipt(), 0)
            producer.commit_transaction()
        except KafkaException as error:
            if error.args[0].fatal():
                raise
            producer.abort_transaction(3 * TIMEOUT_S)
            if not any(failure.code() == KafkaError.MSG_SIZE_TOO_LARGE for failure in failures):
                raise
            if len(letters) == 1:
                return [
                    letters[0]._replace(reason="too large for its topic. Raise the topic's max.message.bytes")
                ]
            half = len(letters) // 2
            return self._send(producer, letters[:half]) + self._send(producer, letters[half:])
        return []

    def _letters(self) -> Iterator[list[DeadLetter]]:
        for lot in self._read(dead_letter_topic(self._pipeline.name)):
            yield [letter for letter in map(from_dead_letter, lot) if letter]

    def _read(self, name: str) -> Iterator[list[Record]]:
        if topic := self._topics.find(name):
            yield from (fetched.records for fetched in read_topic(self._connection, topic))


def _source_record(letter: DeadLetter) -> Record:
    key, value, headers = letter.original
    when = (TIMESTAMP_CREATE_TIME, letter.origin.timestamp)
    return cast(Record, Message(key=key, value=value, headers=list(headers), timestamp=when, offset=0))

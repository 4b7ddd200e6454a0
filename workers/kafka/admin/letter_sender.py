"""Sends again the dead letters that a pipeline can now read."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import cast

import pyarrow as pa
from confluent_kafka import TIMESTAMP_CREATE_TIME, KafkaException, Message, Producer

from sketchwood.schemas.batch import Record
from sketchwood.schemas.dead_letters import (
    DeadLetter,
    Origin,
    Outgoing,
    dead_letter_topic,
    listed,
    receipts_topic,
)
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.input.records import Decoder
from sketchwood.workers.kafka.admin.dead_letters import DeadLetters
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.layout import LARGEST_RECORD, RECEIPT_SETTINGS
from sketchwood.workers.kafka.registry import registry_of
from sketchwood.workers.kafka.retention import lift_default_retention
from sketchwood.workers.kafka.topics import TIMEOUT_S, BrokerError, Topics

_BATCH_OVERHEAD = 100  # bytes that Kafka adds to a lone record


class LetterSender:
    def __init__(self, letters: DeadLetters, pipeline: Pipeline, connection: Connection) -> None:
        self._letters = letters
        self._pipeline = pipeline
        self._connection = connection
        self._topics = Topics(connection)
        self._decoder = cache(lambda name: Decoder(pipeline.streams[name], registry_of(connection)))

    def resend(self) -> Iterator[tuple[int, list[DeadLetter]]]:
        """For each lot, how many were sent, and those that stay with their present reasons.

        A record and its receipt are written in one transaction, and starting one fences any other resend.
        """
        if self._topics.find(dead_letter_topic(self._pipeline.name)) is None:
            return
        receipts = receipts_topic(self._pipeline.name)
        if "delete" in self._topics.settings(receipts).get("cleanup.policy", ""):  # it was made by hand
            lift_default_retention(self._topics, receipts)
        elif self._topics.find(receipts) is None:
            self._topics.ensure(receipts, 1, RECEIPT_SETTINGS)
        limits, closed = self._input_topics()
        try:
            producer = Producer(
                self._connection.client_config(
                    {
                        "transactional.id": f"{self._pipeline.name}.resend",
                        "message.max.bytes": LARGEST_RECORD,
                        "batch.size": min(limits.values(), default=LARGEST_RECORD) // 2,
                        "compression.type": "zstd",  # makes room for the new header in a record at the limit
                    }
                )
            )
            producer.init_transactions(3 * TIMEOUT_S)
            for lot in self._letters.waiting():
                reasons = self._obstacles(lot, limits, closed)
                self._send(producer, [letter for letter in lot if letter.origin not in reasons])
                staying = [
                    each._replace(reason=reasons[each.origin]) for each in lot if each.origin in reasons
                ]
                yield len(lot) - len(staying), staying
        except KafkaException as error:
            raise BrokerError(f"cannot send dead letters again: {error.args[0].str()}") from error

    def _input_topics(self) -> tuple[dict[str, int], dict[str, str]]:
        """The size limit of each topic that may take letters, and for each of the others why it may not."""
        names = {stream.topic for stream in self._pipeline.streams.values()}
        settings = {name: self._topics.settings(name) for name in names if self._topics.find(name)}
        closed = {name: reason for name, each in settings.items() if (reason := _why_closed(name, each))}
        limits = {name: int(settings[name]["max.message.bytes"]) for name in settings.keys() - closed.keys()}
        return limits, closed

    def _obstacles(
        self, letters: list[DeadLetter], limits: dict[str, int], closed: dict[str, str]
    ) -> dict[Origin, str]:
        reasons: dict[Origin, str] = {}
        for name, topic in dict.fromkeys(letter.origin[:2] for letter in letters):
            group = [letter for letter in letters if letter.origin[:2] == (name, topic)]
            stream = self._pipeline.streams.get(name)
            if stream is None or stream.topic != topic or topic not in limits:
                reason = closed.get(topic, f'stream "{name}" on topic "{topic}" is gone')
                reasons |= {letter.origin: reason for letter in group}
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
                sent_for = letter.missed_by.union(self._letters.sent_for(origin))
                producer.produce(receipts_topic(self._pipeline.name), listed(sent_for), origin.receipt(), 0)
            producer.commit_transaction(6 * TIMEOUT_S)
        except BaseException:
            with suppress(KafkaException):  # left open, it would hold the workers up until it timed out
                producer.abort_transaction(TIMEOUT_S)
            raise


def _why_closed(topic: str, settings: Mapping[str, str]) -> str | None:
    """Checking a key for a newer record would not do: one can come between the check and the copy."""
    if "cleanup.policy" not in settings:
        return f'cannot tell whether topic "{topic}" is compacted. Allow DescribeConfigs on it'
    if "compact" in settings["cleanup.policy"]:
        return (
            f'topic "{topic}" is compacted, so an old record would replace the newest of its key. '
            "Have the producer write the current values of these keys again, and then use --drop"
        )
    return None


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

"""Produces rows to input topics, and accounts for every one."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.layout import LARGEST_RECORD
from sketchwood.workers.kafka.topics import BrokerError

_DELIVERY_TIMEOUT_MS = 60_000
_BY_PARTITIONER = -1


class FileSender:
    def __init__(self, connection: Connection, compression: str) -> None:
        self._failures: Counter[str] = Counter()
        self.produced = 0
        self._producer = Producer(
            connection.client_config(
                {
                    "enable.idempotence": True,
                    "compression.type": compression,
                    "linger.ms": 50,
                    "partitioner": "murmur2_random",  # as Java's clients
                    "message.timeout.ms": _DELIVERY_TIMEOUT_MS,
                    "message.max.bytes": LARGEST_RECORD,  # the topic's own limit decides
                    "queue.buffering.max.kbytes": 64 * 1024,
                    "delivery.report.only.error": True,
                    "on_delivery": self._note_failure,
                }
            )
        )

    def send(
        self,
        topic: str,
        records: Iterable[tuple[bytes | None, bytes | None, Any]],
        partitions: Iterable[int],
        *,
        by_key: bool = False,
    ) -> None:
        """With `by_key`, `partitions` holds only for records that have no key.

        Raises soon after a record has failed, so that no more of the file follows it.
        """
        produce = self._producer.produce
        for (key, value, headers), partition in zip(records, partitions, strict=True):
            if by_key and key is not None:
                partition = _BY_PARTITIONER
            while True:
                try:
                    produce(topic, value, key, partition, headers=headers)
                    self.produced += 1
                    break
                except BufferError:
                    self._producer.poll(0.02)
                except KafkaException as error:
                    self.produced += 1
                    self._failures[error.args[0].str()] += 1
                    break
            if self._failures:
                break
        self._producer.poll(0)
        if self._failures:
            self.finish()

    def finish(self) -> None:
        """Wait until Kafka has every record, or say how many it has not."""
        while self._producer.flush(0.2):
            pass
        if failed := self._failures.total():
            causes = "; ".join(f"{cause} ({count:,})" for cause, count in self._failures.most_common())
            raise BrokerError(
                f"{failed:,} records were not delivered, and {self.produced - failed:,} were. {causes}"
            )

    def _note_failure(self, error: KafkaError | None, message: Message) -> None:
        if error is not None:
            self._failures[f'topic "{message.topic()}": {error.str()}'] += 1

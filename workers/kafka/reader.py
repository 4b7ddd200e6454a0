"""Fetches records in bulk from partitions and offsets that the caller chooses."""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import compress, count, groupby
from typing import NamedTuple, cast

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from sketchwood.schemas.batch import Record
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.topics import TIMEOUT_S, BrokerError

log = logging.getLogger(__name__)

_REFUSALS = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError._NOT_IMPLEMENTED, KafkaError._BAD_COMPRESSION)


class Place(NamedTuple):
    topic: str
    partition: int


class Fetched(NamedTuple):
    place: Place
    records: list[Record]
    end: int  # the next offset to read. Transaction markers can put it past the last record


class OutOfRangeError(Exception):
    """A partition does not have the offset asked for."""


class Reader:
    """Joins no group. `group` only names the offsets that `commit` writes."""

    def __init__(self, connection: Connection, group: str) -> None:
        self._broker = connection.broker
        self._consumer = Consumer(
            connection.client_config()
            | {
                "group.id": group,
                "enable.auto.commit": False,
                "enable.auto.offset.store": False,
                "enable.partition.eof": True,
                "auto.offset.reset": "error",
                "isolation.level": "read_committed",
                "queued.max.messages.kbytes": 8 * 1024,
                "max.partition.fetch.bytes": 4 * 2**20,  # long runs of one partition make large batches
                "fetch.max.bytes": 4 * 2**20,
                "fetch.queue.backoff.ms": 10,  # the default idles for a second whenever the queue has filled
                "fetch.wait.max.ms": 500,
            }
        )
        self._topics: set[str] = set()
        self.ends: dict[Place, int] = {}  # as of the last fetch
        self.behind: set[Place] = set()  # partitions not known to have been read to their end

    def assign(self, offsets: Mapping[Place, int]) -> None:
        self._consumer.assign([TopicPartition(*place, offset) for place, offset in offsets.items()])
        self._topics = {place.topic for place in offsets}
        self.behind = set(offsets)

    def bounds(self, place: Place) -> tuple[int, int]:
        """The first offset that a partition still has, and the one after its last."""
        try:
            bounds = self._consumer.get_watermark_offsets(TopicPartition(*place), timeout=TIMEOUT_S)
        except KafkaException as error:
            problem = error.args[0].str()
            raise BrokerError(f'cannot read topic "{place.topic}" at {self._broker}: {problem}') from error
        return bounds

    def edges(self, places: Collection[Place], *, latest: bool) -> dict[Place, int]:
        """Where each partition starts, or its committed records end, in one request a broker."""
        wanted = [TopicPartition(*place, OFFSET_END if latest else OFFSET_BEGINNING) for place in places]
        try:
            found = self._consumer.offsets_for_times(wanted, TIMEOUT_S) if wanted else []
        except KafkaException as error:
            raise BrokerError(f"cannot look up offsets at {self._broker}: {error.args[0].str()}") from error
        return {Place(tp.topic, tp.partition): tp.offset for tp in found if not tp.error and tp.offset >= 0}

    def read(self, most: int, gather_s: float, idle_s: float = 0) -> list[Fetched]:
        """At most one `Fetched` a partition. With `idle_s`, gathering starts once a first record has come."""
        messages = self._consumer.consume(1, idle_s) if idle_s else []
        if messages or not idle_s:
            messages += self._consumer.consume(most - len(messages), gather_s)
        fetched: dict[Place, Fetched] = {}
        for place, run, error in self._runs(messages):
            records = fetched[place].records if place in fetched else []
            last = run[-1].offset()
            if error is None:
                fetched[place] = Fetched(place, records + run if records else run, last + 1)
                self.behind.add(place)
            elif error.code() == KafkaError._PARTITION_EOF:
                fetched[place] = Fetched(place, records, last)
                self.behind.discard(place)
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                raise OutOfRangeError(place)
            elif error.fatal() or error.code() in _REFUSALS:
                raise BrokerError(f'cannot read topic "{place.topic}" at {self._broker}: {error.str()}')
            else:
                log.warning("Reading %s: %s", place.topic, error.str())
        for place, lot in fetched.items():
            high = self._consumer.get_watermark_offsets(TopicPartition(*place), cached=True)[1]
            self.ends[place] = high if place in self.behind else lot.end  # an open transaction is no lag
        return list(fetched.values())

    def commit(self, offsets: Mapping[Place, int]) -> None:
        if offsets:
            with suppress(KafkaException):  # they are for lag tools alone
                self._consumer.commit(offsets=[TopicPartition(*p, offset) for p, offset in offsets.items()])

    def close(self) -> None:
        self._consumer.close()

    def _runs(self, messages: list[Message]) -> Iterator[tuple[Place, list[Record], KafkaError | None]]:
        """Stretches of one partition's records, and each error alone. No bytecode runs for a record."""
        several = len(self._topics) > 1
        for _, of_topic in groupby(messages, Message.topic) if several else [(None, iter(messages))]:
            for partition, of_partition in groupby(of_topic, Message.partition):
                run = list(of_partition)
                place, records = Place(run[0].topic() or "", partition or 0), cast("list[Record]", run)
                start = 0
                for at in (*compress(count(), map(Message.error, run)), len(run)):
                    if start < at:
                        yield place, records[start:at], None
                    if at < len(run):
                        yield place, records[at : at + 1], run[at].error()
                    start = at + 1

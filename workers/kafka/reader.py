"""Fetches records in bulk from partitions and offsets that the caller chooses."""

import logging
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import compress, count, groupby
from typing import Literal, NamedTuple, cast

import confluent_kafka
from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaError, KafkaException, Message

from sketchwood.schemas.batch import Record
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.topics import TIMEOUT_S, BrokerError

log = logging.getLogger(__name__)

_REFUSALS = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError._NOT_IMPLEMENTED, KafkaError._BAD_COMPRESSION)
_MIB = 2**20
_BYTES_AT_ONCE = 4 * _MIB
_LARGE_RECORDS_A_STEP = 8

# "events" are small and many. "pages" may be half a megabyte each. "lookups" are pages at scattered offsets.
Fetching = Literal["events", "pages", "lookups"]
_IN_BULK = {
    "queued.max.messages.kbytes": 8 * 1024,
    "max.partition.fetch.bytes": 4 * _MIB,  # long runs of one partition make large batches
    "fetch.max.bytes": 4 * _MIB,
    "fetch.queue.backoff.ms": 10,  # the default idles for a second whenever the queue has filled
    "fetch.wait.max.ms": 500,
}
_WITHOUT_READING_AHEAD = {
    "queued.min.messages": 1,
    "max.partition.fetch.bytes": 64 * 1024,  # a larger record batch still comes whole
    "fetch.queue.backoff.ms": 2,
    "fetch.wait.max.ms": 5,  # the next request waits behind this one
}


class TopicPartition(NamedTuple):
    topic: str
    partition: int

    def at(self, offset: int = confluent_kafka.OFFSET_INVALID) -> confluent_kafka.TopicPartition:
        return confluent_kafka.TopicPartition(*self, offset)


class Fetched(NamedTuple):
    tp: TopicPartition
    records: list[Record]
    end: int  # the next offset to read. Transaction markers can put it past the last record


class OutOfRangeError(Exception):
    """A partition does not have the offset asked for."""


class PartitionReader:
    """Joins no group. `group` only names the offsets that `commit` writes."""

    def __init__(self, connection: Connection, group: str, fetching: Fetching = "events") -> None:
        self._fetching = fetching
        self.was_cut_short = False  # whether the last `read` stopped at its limit in bytes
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
            }
            | (_WITHOUT_READING_AHEAD if fetching == "lookups" else _IN_BULK)
        )
        self._topics: set[str] = set()
        self._heard: set[TopicPartition] = set()  # since they were assigned
        self.ends: dict[TopicPartition, int] = {}  # as of the last fetch
        self.behind: set[TopicPartition] = set()  # partitions not known to have been read to their end

    def assign(self, offsets: Mapping[TopicPartition, int]) -> None:
        self._consumer.assign([tp.at(offset) for tp, offset in offsets.items()])
        self._topics = {tp.topic for tp in offsets}
        self.behind, self._heard = set(offsets), set()

    def is_read_to(self, tp: TopicPartition, offset: int) -> bool:
        """Whether it had nothing from this offset on, at the latest fetch from its broker."""
        return (
            tp in self._heard and 0 <= self._consumer.get_watermark_offsets(tp.at(), cached=True)[1] <= offset
        )

    def bounds(self, tp: TopicPartition) -> tuple[int, int]:
        """The first offset that a partition still has, and the one after its last."""
        try:
            bounds = self._consumer.get_watermark_offsets(tp.at(), timeout=TIMEOUT_S)
        except KafkaException as error:
            problem = error.args[0].str()
            raise BrokerError(f'cannot read topic "{tp.topic}" at {self._broker}: {problem}') from error
        return bounds

    def edges(self, tps: Collection[TopicPartition], *, latest: bool) -> dict[TopicPartition, int]:
        """Where each partition starts, or its committed records end, in one request a broker."""
        wanted = [tp.at(OFFSET_END if latest else OFFSET_BEGINNING) for tp in tps]
        try:
            found = self._consumer.offsets_for_times(wanted, TIMEOUT_S) if wanted else []
        except KafkaException as error:
            raise BrokerError(f"cannot look up offsets at {self._broker}: {error.args[0].str()}") from error
        return {
            TopicPartition(tp.topic, tp.partition): tp.offset
            for tp in found
            if not tp.error and tp.offset >= 0
        }

    def read(self, most: int, gather_s: float, idle_s: float = 0) -> list[Fetched]:
        """At most one `Fetched` a partition. With `idle_s`, gathering starts once a first record has come."""
        messages = self._consumer.consume(1, idle_s) if idle_s else []
        if messages or not idle_s:
            messages += self._gather(most - len(messages), gather_s)
        fetched: dict[TopicPartition, Fetched] = {}
        for tp, run, error in self._runs(messages):
            records = fetched[tp].records if tp in fetched else []
            last = run[-1].offset()
            if error is None:
                fetched[tp] = Fetched(tp, records + run if records else run, last + 1)
                self.behind.add(tp)
            elif error.code() == KafkaError._PARTITION_EOF:
                fetched[tp] = Fetched(tp, records, last)
                self.behind.discard(tp)
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                raise OutOfRangeError(tp)
            elif error.fatal() or error.code() in _REFUSALS:
                raise BrokerError(f'cannot read topic "{tp.topic}" at {self._broker}: {error.str()}')
            else:
                log.warning("Reading %s: %s", tp.topic, error.str())
        for tp, lot in fetched.items():
            high = self._consumer.get_watermark_offsets(tp.at(), cached=True)[1]
            self.ends[tp] = high if tp in self.behind else lot.end  # an open transaction is no lag
        self._heard.update(fetched)
        return list(fetched.values())

    def commit(self, offsets: Mapping[TopicPartition, int]) -> None:
        if offsets:
            with suppress(KafkaException):  # they are for lag tools alone
                self._consumer.commit(offsets=[p.at(offset) for p, offset in offsets.items()])

    def close(self) -> None:
        self._consumer.close()

    def _gather(self, most: int, gather_s: float) -> list[Message]:
        if self._fetching == "events":
            return self._consumer.consume(most, gather_s)
        messages: list[Message] = []
        size, deadline, is_flowing = 0, time.monotonic() + gather_s, True
        while is_flowing and len(messages) < most and size < _BYTES_AT_ONCE:
            wanted = min(_LARGE_RECORDS_A_STEP, most - len(messages))
            step = self._consumer.consume(wanted, max(0, deadline - time.monotonic()))
            messages += step
            size, is_flowing = size + sum(map(len, step)), len(step) == wanted
        self.was_cut_short = size >= _BYTES_AT_ONCE
        return messages

    def _runs(
        self, messages: list[Message]
    ) -> Iterator[tuple[TopicPartition, list[Record], KafkaError | None]]:
        """Stretches of one partition's records, and each error alone. No bytecode runs for a record."""
        several = len(self._topics) > 1
        for _, of_topic in groupby(messages, Message.topic) if several else [(None, iter(messages))]:
            for partition, of_partition in groupby(of_topic, Message.partition):
                run = list(of_partition)
                tp, records = TopicPartition(run[0].topic() or "", partition or 0), cast("list[Record]", run)
                start = 0
                for at in (*compress(count(), map(Message.error, run)), len(run)):
                    if start < at:
                        yield tp, records[start:at], None
                    if at < len(run):
                        yield tp, records[at : at + 1], run[at].error()
                    start = at + 1

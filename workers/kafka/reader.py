"""Fetches records in bulk from partitions and offsets that the caller chooses."""

import logging
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import compress, count, groupby
from typing import Any, Literal, NamedTuple, cast

import confluent_kafka
from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaError, KafkaException, Message

from sketchwood.schemas.batch import Record
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.fetch_size import FetchSize
from sketchwood.workers.kafka.topics import TIMEOUT_S, BrokerError

log = logging.getLogger(__name__)

_REFUSALS = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError._NOT_IMPLEMENTED, KafkaError._BAD_COMPRESSION)
_MIB = 2**20
_SIZED_A_STEP = 64  # records. Asking every one its size would cost more than it tells

# "events" are mostly small and many. "pages" may be half a megabyte each. "lookups" are scattered pages.
# "even events" come from all partitions alike. Otherwise one backlog may be read whole before the next.
Fetching = Literal["events", "even events", "pages", "lookups"]
_BYTES_AT_ONCE = {"events": 16 * _MIB, "even events": 16 * _MIB, "pages": 4 * _MIB, "lookups": 4 * _MIB}
_MOST_A_STEP = {"events": 2_500, "even events": 2_500, "pages": 8, "lookups": 8}
_WITHOUT_READING_AHEAD = {
    "queued.min.messages": 1,
    "max.partition.fetch.bytes": 64 * 1024,  # a larger record batch still comes whole
    "fetch.queue.backoff.ms": 2,
    "fetch.wait.max.ms": 5,  # the next request waits behind this one
}


def _in_bulk(fetch_bytes: int, partition_bytes: int) -> dict[str, int]:
    return {
        "queued.max.messages.kbytes": 8 * 1024,
        "max.partition.fetch.bytes": partition_bytes,  # long runs of one partition make large batches
        "fetch.max.bytes": fetch_bytes,
        "message.max.bytes": fetch_bytes,  # no limit on what is read, but it may not exceed the one above
        "fetch.queue.backoff.ms": 10,  # the default idles for a second whenever the queue has filled
        "fetch.wait.max.ms": 500,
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


class OutOfRangeError(BrokerError):
    """A partition does not have the offset asked for."""


class PartitionReader:
    """Joins no group. `group` only names the offsets that `commit` writes."""

    def __init__(
        self, connection: Connection, group: str, fetching: Fetching = "events", *, is_prompt: bool = True
    ) -> None:
        self._fetching, self._is_prompt = fetching, is_prompt
        self.was_cut_short = False  # whether the last `read` stopped at its limit in bytes
        self._broker = connection.broker
        self._connection, self._group = connection, group
        self._fetch_size = FetchSize((32 if fetching == "even events" else 4) * _MIB)
        self._positions: dict[TopicPartition, int] = {}
        self._consumer = self._connect()
        self._reconnecting = threading.Lock()  # a handover commits while another thread reads
        self._record_bytes = float(_MIB)  # the mean of late
        self._topics: set[str] = set()
        self._heard: set[TopicPartition] = set()  # since they were assigned
        self.ends: dict[TopicPartition, int] = {}  # as of the last fetch
        self.behind: set[TopicPartition] = set()  # partitions not known to have been read to their end

    def assign(self, offsets: Mapping[TopicPartition, int]) -> None:
        for topic in {tp.topic for tp in offsets} - self._topics:
            with suppress(KafkaException):  # unasked, the client looks for new topics' leaders once a second
                self._consumer.list_topics(topic, timeout=0)
        self._consumer.assign([tp.at(offset) for tp, offset in offsets.items()])
        self._positions = dict(offsets)
        self._topics = {tp.topic for tp in offsets}
        self.behind, self._heard = set(offsets), set()

    @property
    def backlog(self) -> int:
        """Of all partitions, since one read may bring only a join topic's few large records."""
        return sum(max(0, self.ends[tp] - self._positions[tp]) for tp in self._heard)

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
        if self._fetch_limits != self._wanted_limits():
            with self._reconnecting:
                self._consumer.close()
                self._consumer, self._topics = self._connect(), set()
            self.assign(self._positions)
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
                raise OutOfRangeError(f'topic "{tp.topic}" changed while it was read')
            elif error.fatal() or error.code() in _REFUSALS:
                raise BrokerError(f'cannot read topic "{tp.topic}" at {self._broker}: {error.str()}')
            else:
                log.warning("Reading %s: %s", tp.topic, error.str())
        for tp, lot in fetched.items():
            high = self._consumer.get_watermark_offsets(tp.at(), cached=True)[1]
            self.ends[tp] = high if tp in self.behind else lot.end  # an open transaction is no lag
            self._positions[tp] = lot.end
        self._heard.update(fetched)
        return list(fetched.values())

    def commit(self, offsets: Mapping[TopicPartition, int]) -> None:
        if offsets:
            with self._reconnecting, suppress(KafkaException):  # they are for lag tools alone
                self._consumer.commit(offsets=[p.at(offset) for p, offset in offsets.items()])

    def close(self) -> None:
        self._consumer.close()

    def _wanted_limits(self) -> tuple[int, int]:
        """The bytes of a fetch, and of each partition in it."""
        total = self._fetch_size.wanted
        if self._fetching != "even events":
            return total, total
        return total, min(max(total >> len(self._positions).bit_length(), 4096), 2 * _MIB)

    def _connect(self) -> Consumer:
        self._fetch_limits = self._wanted_limits()
        self._fetch_size.count_afresh()
        settings: dict[str, Any] = {
            "group.id": self._group,
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "error",
            "isolation.level": "read_committed",
        }
        if self._fetching in ("events", "even events"):
            settings |= _in_bulk(*self._fetch_limits)
            settings |= {"statistics.interval.ms": 500, "stats_cb": self._fetch_size.note}
            if not self._is_prompt:  # or else each of a producer's small batches costs a fetch
                settings |= {"fetch.min.bytes": min(self._fetch_limits[1], _MIB), "fetch.wait.max.ms": 250}
        else:
            settings |= _in_bulk(4 * _MIB, 4 * _MIB) if self._fetching == "pages" else _WITHOUT_READING_AHEAD
        return Consumer(self._connection.client_config(settings))

    def _gather(self, most: int, gather_s: float) -> list[Message]:
        """In steps that should fit, if records stay about as large as the last ones."""
        messages: list[Message] = []
        room, deadline, is_flowing = float(_BYTES_AT_ONCE[self._fetching]), time.monotonic() + gather_s, True
        while is_flowing and len(messages) < most and room > 0:
            wanted = min(
                _MOST_A_STEP[self._fetching], most - len(messages), int(room / self._record_bytes) + 1
            )
            if step := self._consumer.consume(wanted, max(0, deadline - time.monotonic())):
                sized = step[:: len(step) // _SIZED_A_STEP + 1]
                self._record_bytes = max(1, sum(map(len, sized)) / len(sized))
            messages += step
            room, is_flowing = room - len(step) * self._record_bytes, len(step) == wanted
        self.was_cut_short = room <= 0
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

"""Tells the gaps that compaction leaves in an input's offsets from those that transactions leave.

A consumer sees the same gap for both. The log does not: transaction markers and aborted records are still
in it, as batches that consumers hide. So a gap is looked up in the batches' headers.
"""

import asyncio
import math
import struct
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from aiokafka import errors
from aiokafka.client import AIOKafkaClient
from aiokafka.protocol.fetch import FetchRequest

from sketchwood.workers.kafka.faust.credentials import aiokafka_settings
from sketchwood.workers.kafka.reader import Fetched, TopicPartition
from sketchwood.workers.kafka.settings import WorkerSettings
from sketchwood.workers.kafka.topics import BrokerError, Topics

# Base offset, length, magic, attributes, last offset's delta and record count of a record batch.
_HEADER = struct.Struct(">qi4xb4xhi30xi")
_BEFORE_LENGTH_COUNTS = 12  # bytes
_TRANSACTIONAL, _CONTROL = 0x10, 0x20
_FETCH_BYTES = 2**20
_KEEPING_UP_S = 10  # the most that a worker may trail its input
_SETTINGS_HOLD_S = 10


class GapLookupError(Exception):
    """The broker did not say what a gap is. The records must be read again."""


class _Batch(NamedTuple):
    offsets: range
    is_intact: bool
    is_transactional: bool


@dataclass
class _Pace:
    end: int  # of the partition, which the worker has yet to reach
    end_seen_at: float
    level_at: float = -math.inf  # the worker has read all that the partition held at this time


class Compaction:
    def __init__(self, settings: WorkerSettings, topics: Topics) -> None:
        self._settings = settings
        self._topics = topics
        self._client: Any = None
        self._policies: dict[str, tuple[float, str]] = {}
        self._transactional: set[TopicPartition] = set()
        self._paces: dict[TopicPartition, _Pace] = {}
        self._in_touch_at = -math.inf

    def note_contact(self) -> None:
        """The broker has answered. After a freeze or an outage, a partition that looks idle may not be."""
        if self._is_out_of_touch:
            for pace in self._paces.values():
                pace.level_at = -math.inf
        self._in_touch_at = time.monotonic()

    def take_up(self, tp: TopicPartition, partition_end: int) -> None:
        self._paces[tp] = _Pace(partition_end, time.monotonic())

    async def removed(self, fetched: Fetched, start: int, partition_end: int) -> list[range]:
        """The offsets from `start` up to the end of these records that compaction has removed."""
        tp, pace, now = fetched.tp, self._paces[fetched.tp], time.monotonic()
        if start >= pace.end:
            pace.level_at = max(pace.level_at, pace.end_seen_at)
            pace.end, pace.end_seen_at = partition_end, now
        keeps_up = now - pace.level_at < _KEEPING_UP_S and not self._is_out_of_touch
        removed = []
        if len(fetched.records) < fetched.end - start and await self._may_be_compacted(tp.topic):
            removed = await self._look_up(tp, _gaps(fetched, start), keeps_up)
        # Nothing is fetched while a partition is idle, and all that time the worker stays level.
        pace.level_at = math.inf if fetched.end >= partition_end else min(pace.level_at, now)
        return removed

    async def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            await client.close()

    @property
    def _is_out_of_touch(self) -> bool:
        return time.monotonic() - self._in_touch_at > self._settings.checkpoint_interval_s + _KEEPING_UP_S

    async def _may_be_compacted(self, topic: str) -> bool:
        asked_at, policy = self._policies.get(topic, (-math.inf, ""))
        if time.monotonic() - asked_at > _SETTINGS_HOLD_S:
            try:
                settings = await asyncio.to_thread(self._topics.settings, topic)
            except BrokerError as error:
                raise GapLookupError(error) from error
            policy = settings.get("cleanup.policy", "compact")
            self._policies[topic] = time.monotonic(), policy
        return "compact" in policy

    async def _look_up(self, tp: TopicPartition, gaps: list[range], keeps_up: bool) -> list[range]:
        # Compaction may remove aborted records at once, before even a reader that keeps up sees them.
        if keeps_up and tp in self._transactional:
            return []
        removed = []
        ahead: list[_Batch] = []  # the nearest last
        for gap in gaps:
            at = gap.start
            while at < gap.stop:
                while ahead and ahead[-1].offsets.stop <= at:
                    ahead.pop()
                ahead = ahead or (await self._batches(tp, at))[::-1]
                batch = ahead[-1] if ahead else _Batch(range(at, gap.stop), False, False)
                stop = min(gap.stop, batch.offsets.stop)
                if missing := range(at, min(stop, batch.offsets.start) if batch.is_intact else stop):
                    removed.append(missing)
                at = stop
        return [] if keeps_up and tp in self._transactional else removed

    async def _batches(self, tp: TopicPartition, offset: int) -> list[_Batch]:
        """Some of the log's batches, from the first that ends after this offset."""
        try:
            data = await self._fetch(tp, offset)
        except (errors.KafkaError, OSError) as error:
            await self.close()  # the next client finds the partition's leader afresh
            broker = self._settings.connection.broker
            raise GapLookupError(f'cannot read topic "{tp.topic}" at {broker}: {error!r}') from error
        batches = [batch for batch in _headers(data) if batch.offsets.stop > offset]
        if any(batch.is_transactional for batch in batches):
            self._transactional.add(tp)
        return batches

    async def _fetch(self, tp: TopicPartition, offset: int) -> bytes:
        """By aiokafka, because librdkafka shows no batches."""
        if self._client is None:
            self._client = AIOKafkaClient(**aiokafka_settings(self._settings.connection))
            await self._client.bootstrap()
        await self._client.add_topic(tp.topic)
        leader = self._client.cluster.leader_for_partition(tp)
        if leader in (None, -1):
            raise errors.LeaderNotAvailableError
        wanted = [(tp.topic, [(tp.partition, offset, _FETCH_BYTES)])]
        response = await self._client.send(leader, FetchRequest(0, 0, _FETCH_BYTES, 0, wanted))
        ((_, ((_, error_code, *_, data),)),) = response.topics
        if error_code:
            raise errors.for_code(error_code)
        return bytes(data or b"")


def _gaps(fetched: Fetched, start: int) -> list[range]:
    records = fetched.records
    offsets = np.fromiter(map(type(records[0]).offset, records) if records else (), np.int64)
    starts, stops = np.append(start, offsets + 1), np.append(offsets, fetched.end)
    return list(map(range, starts[starts < stops].tolist(), stops[starts < stops].tolist()))


def _headers(data: bytes) -> Iterator[_Batch]:
    at = 0
    while at + _HEADER.size <= len(data):
        base, length, magic, attributes, last, count = _HEADER.unpack_from(data, at)
        if magic < 2:  # from before Kafka had transactions, so it explains no gap
            yield _Batch(range(base, base + 1), False, False)
        else:
            is_intact = count == last + 1 or bool(attributes & _CONTROL)
            yield _Batch(range(base, base + last + 1), is_intact, bool(attributes & _TRANSACTIONAL))
        at += _BEFORE_LENGTH_COUNTS + length

"""Follows topics as they are written, because compaction would remove records before the end."""

import asyncio
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from aiokafka.client import AIOKafkaClient
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.memory_records import MemoryRecords

from sketchwood.workers.kafka.reader import TopicPartition

_FETCH_BYTES = 32 * 2**20
_BATCH_HEADER = struct.Struct(">qi11xi")  # its base offset, length, and last record's offset from the base


@contextmanager
def batches_written(broker, name):
    """Yields a list, which in the end has every record batch of the topics with `name` in theirs."""
    batches, ended = [], threading.Event()

    async def follow():
        client, offsets, is_last = AIOKafkaClient(bootstrap_servers=broker), {}, False
        await client.bootstrap()
        while not is_last:
            is_last = ended.wait(2)
            await client.force_metadata_update()
            for topic in (topic for topic in client.cluster.topics() if name in topic):
                for partition in client.cluster.available_partitions_for_topic(topic):
                    offsets.setdefault(TopicPartition(topic, partition), 0)
            batches.extend([batch async for _, batch in new_batches(client, offsets)])
        await client.close()

    with ThreadPoolExecutor(1) as thread:
        following = thread.submit(asyncio.run, follow())
        try:
            yield batches
        finally:
            ended.set()
        following.result()


async def new_batches(client, offsets):
    """Each record batch from `offsets` on, with its topic. They are moved past it."""
    await client.force_metadata_update()
    received = _FETCH_BYTES
    while received > _FETCH_BYTES // 2:
        by_leader, received = {}, 0
        for partition, offset in offsets.items():
            wanted = by_leader.setdefault(client.cluster.leader_for_partition(partition), {})
            wanted.setdefault(partition.topic, []).append((partition.partition, offset, _FETCH_BYTES))
        for leader, wanted in by_leader.items():
            reply = await client.send(leader, FetchRequest(0, 0, _FETCH_BYTES, 0, list(wanted.items())))
            for topic, partitions in reply.topics:
                for partition, error, *_, data in partitions:
                    assert not error, f"Kafka error {error} on {topic}"
                    received += len(data or b"")
                    for batch, end in _whole_batches(data or b""):
                        offsets[TopicPartition(topic, partition)] = end
                        yield topic, batch


def records_of(batch):
    return list(MemoryRecords(batch).next_batch())


def uncompressed_size(batch):
    """Of its keys, values and headers."""
    return sum(
        len(each.key or b"") + len(each.value or b"") + sum(len(k) + len(v or b"") for k, v in each.headers)
        for each in records_of(batch)
    )


def _whole_batches(data):
    """Each with the offset after it."""
    at = 0
    while at + _BATCH_HEADER.size <= len(data):
        base, length, last = _BATCH_HEADER.unpack_from(data, at)
        if (end := at + 12 + length) <= len(data):
            yield data[at:end], base + last + 1
        at = end

"""Reads what a topic holds now, and stops."""

import time
from collections.abc import Iterator
from contextlib import closing

from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.reader import Fetched, OutOfRangeError, PartitionReader, TopicPartition
from sketchwood.workers.kafka.topics import TIMEOUT_S, BrokerError, Topic

_RECORDS_AT_ONCE = 2_000


def read_topic(connection: Connection, topic: Topic, newest: int | None = None) -> Iterator[Fetched]:
    """All its records, or about the `newest` so many, shared among the partitions."""
    with closing(PartitionReader(connection, "sketchwood.reader")) as reader:
        bounds = {(tp := TopicPartition(topic.name, p)): reader.bounds(tp) for p in range(topic.partitions)}
        ends = {tp: end for tp, (first, end) in bounds.items() if first < end}
        starts = {tp: bounds[tp][0] for tp in ends}
        if newest is not None:
            starts = {tp: max(starts[tp], end - newest // len(ends) - 1) for tp, end in ends.items()}
        reader.assign(starts)
        last_heard = time.monotonic()
        while ends:
            if time.monotonic() - last_heard > 3 * TIMEOUT_S:
                raise BrokerError(f'topic "{topic.name}" at {connection.broker} has stopped answering.')
            try:
                lots = reader.read(_RECORDS_AT_ONCE, 0.1)
            except OutOfRangeError:
                raise BrokerError(
                    f'records of topic "{topic.name}" expired while being read. Try again.'
                ) from None
            for fetched in lots:
                if fetched.tp in ends:
                    if fetched.end >= ends[fetched.tp]:
                        del ends[fetched.tp]
                    yield fetched
                    last_heard = time.monotonic()

"""Reads what a topic holds now, and stops."""

import time
from collections.abc import Iterator
from contextlib import closing

from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.reader import Fetched, OutOfRangeError, Place, Reader
from sketchwood.workers.kafka.topics import TIMEOUT_S, BrokerError, Topic

_RECORDS_AT_ONCE = 2_000


def read_topic(connection: Connection, topic: Topic, newest: int | None = None) -> Iterator[Fetched]:
    """All its records, or about the `newest` so many, shared among the partitions."""
    with closing(Reader(connection, "sketchwood.reader")) as reader:
        bounds = {(place := Place(topic.name, p)): reader.bounds(place) for p in range(topic.partitions)}
        ends = {place: end for place, (first, end) in bounds.items() if first < end}
        starts = {place: bounds[place][0] for place in ends}
        if newest is not None:
            starts = {place: max(starts[place], end - newest // len(ends) - 1) for place, end in ends.items()}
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
                if fetched.place in ends:
                    if fetched.end >= ends[fetched.place]:
                        del ends[fetched.place]
                    yield fetched
                    last_heard = time.monotonic()

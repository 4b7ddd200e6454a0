"""The newest records of a topic, for `init` and `check`."""

from sketchwood.schemas.errors import SketchwoodError, unknown
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.reader import Fetched
from sketchwood.workers.kafka.topic_reader import read_topic
from sketchwood.workers.kafka.topics import TIMEOUT_S, Topics

_RECORDS = 20_000
_BYTES = 64 * 2**20


def newest_records(connection: Connection, name: str) -> list[Fetched]:
    topics = Topics(connection)
    if (topic := topics.find(name)) is None:
        known = topics.admin.list_topics(timeout=TIMEOUT_S).topics
        raise SketchwoodError(f"{connection.broker} has {unknown('topic', name, list(known))}")
    lots, size = [], 0
    for fetched in read_topic(connection, topic, _RECORDS):
        lots.append(fetched)
        size += sum(len(record.value() or b"") for record in fetched.records)
        if size > _BYTES:
            break
    return lots

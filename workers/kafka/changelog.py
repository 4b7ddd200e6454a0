"""Reads a changelog partition in bulk."""

from collections.abc import Iterator

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.kafka.layout import Layout
from sketchwood.workers.kafka.reader import Fetched, PartitionReader, TopicPartition
from sketchwood.workers.kafka.topics import Topic, Topics
from sketchwood.workers.state.disk import Change
from sketchwood.workers.state.manifest import change_of

RECORDS_AT_ONCE = 2_000


def changes_in(fetched: Fetched) -> list[Change]:
    return [change_of(record.key() or b"", record.value(), record.offset()) for record in fetched.records]


def read_changelog(reader: PartitionReader, tp: TopicPartition, position: int) -> Iterator[Fetched]:
    """From `position` to the end, and on until a pass has met no gap.

    Compaction may remove a record before a pass reaches it. Its successor may be past that pass's end.
    """
    had_gap = True
    while had_gap:
        first, end = reader.bounds(tp)
        had_gap, position = False, max(position, first)
        reader.assign({tp: position} if position < end else {})
        while position < end:
            for fetched in reader.read(RECORDS_AT_ONCE, 0.1):
                had_gap |= fetched.end - position > len(fetched.records)
                position = fetched.end
                yield fetched


def aggregate_changelog(pipeline: Pipeline, topics: Topics, broker: str) -> Topic:
    name = Layout(pipeline.name).changelog("aggregate")
    if topic := topics.find(name):
        return topic
    raise SketchwoodError(
        f'no worker of pipeline "{pipeline.name}" has run at {broker}: there is no topic "{name}". '
        "If it was deleted, start the workers and run `sketchwood resend`."
    )

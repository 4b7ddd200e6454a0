"""Deletes what a pipeline's workers keep in Kafka, so that they start over."""

import re
import time
from concurrent.futures import wait

from confluent_kafka import KafkaError, KafkaException

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.kafka.admin.groups import Groups
from sketchwood.workers.kafka.admin.watermarks import watermarks
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.layout import Layout, own_topics
from sketchwood.workers.kafka.topics import TIMEOUT_S, BrokerError, Topics

_ROLES = ("ingest", "aggregate")


class Reset:
    """Nothing is deleted until `run` is called."""

    def __init__(self, pipeline: Pipeline, connection: Connection) -> None:
        self._pipeline = pipeline
        self._layout = Layout(pipeline.name)
        self._topics = Topics(connection)
        self._groups = Groups(connection, self._topics)
        self._inputs = sorted({stream.topic for stream in pipeline.streams.values()})
        users = {*self._inputs, *(model.output for model in pipeline.models.values())}
        own = own_topics(pipeline)
        joins = re.compile(rf"{re.escape(pipeline.name)}\.join-.+-[0-9a-f]{{8}}")  # of edited models too
        self.topics = [n for n in self._topics.names() if (n in own or joins.fullmatch(n)) and n not in users]
        self._refuse_while_workers_run()

    def dropped_input(self) -> dict[str, int]:
        """By topic, how many offsets it no longer has, and so cannot be counted again."""
        found = filter(None, map(self._topics.find, self._inputs))
        dropped = {topic.name: sum(first for first, _ in watermarks(self._topics, topic)) for topic in found}
        return {name: offsets for name, offsets in dropped.items() if offsets}

    def run(self) -> None:
        self._refuse_while_workers_run()  # again, since the user may have thought for a while
        for group in (*map(self._layout.group, _ROLES), *map(self._layout.offsets_group, _ROLES)):
            self._groups.delete(group)
        if self.topics:
            self._delete_topics()

    def _refuse_while_workers_run(self) -> None:
        members = [member for role in _ROLES for member in self._groups.members(self._layout.group(role))]
        if names := sorted({member.name for member in members}):
            raise SketchwoodError(
                f'workers of pipeline "{self._pipeline.name}" are running: {", ".join(names)}. Stop them '
                "first. One that was killed counts until its session has timed out."
            )

    def _delete_topics(self) -> None:
        requests = self._topics.admin.delete_topics(self.topics, request_timeout=TIMEOUT_S)
        wait(requests.values())
        for name, request in requests.items():
            error = request.exception()
            if isinstance(error, KafkaException) and error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                failure = self._topics.failure(f'delete topic "{name}"', error)
                raise BrokerError(f"{failure} The reset is not complete: run it again before any worker.")
        # Wait, so that a worker started straight away does not find the old topics.
        deadline = time.monotonic() + TIMEOUT_S
        while left := [name for name in self.topics if self._topics.find(name)]:
            if time.monotonic() > deadline:
                raise BrokerError(f'topic "{left[0]}" was deleted, but is still there. Is a worker running?')
            time.sleep(0.1)

"""The aggregate role: the merge topic into global cells and models."""

import logging
from collections.abc import Sequence

from sketchwood.schemas.errors import LostDataError
from sketchwood.workers.engine.aggregate.restore import restore_aggregate
from sketchwood.workers.engine.aggregate.task import AggregateTask
from sketchwood.workers.engine.store.journal import Journal
from sketchwood.workers.kafka.job import Job
from sketchwood.workers.kafka.layout import (
    CHANGELOG_SETTINGS,
    MERGE_PARTITIONS,
    UPDATES_SETTINGS,
    merge_partition,
)
from sketchwood.workers.kafka.reader import Fetched, Place
from sketchwood.workers.kafka.topics import Topic

log = logging.getLogger(__name__)


class AggregateJob(Job[AggregateTask]):
    role = "aggregate"
    records_at_once = 8  # each may hold thousands of cells
    share_of_interval = 0.25

    def prepare(self) -> Topic:
        self._merge_topic_id = self.merge_topic().id
        for topic in {self.pipeline.model(name).updates_topic for name in self.pipeline.models}:
            self.topics.ensure(topic, 1, UPDATES_SETTINGS)
        return self.topics.ensure(self.layout.changelog(self.role), MERGE_PARTITIONS, CHANGELOG_SETTINGS)

    def look_at_topics(self, tasks: Sequence[AggregateTask]) -> bool:
        topic = self.topics.find(self.layout.merge)
        if topic is None or any(task.state.merge_topic_id != topic.id for task in tasks):
            raise LostDataError(
                f'topic "{self.layout.merge}" was deleted, so the aggregator\'s state cannot go on. '
                "Start over with `sketchwood reset`."
            )
        return False

    def places(self, slot: int, slots: int) -> list[Place]:
        in_use = any(merge_partition(definition.id) == slot for definition in self.pipeline.definitions)
        return [Place(self.layout.merge, slot)] if in_use else []

    def restore(
        self, place: Place, bounds: tuple[int, int], journal: Journal, slot: int, writer: bytes
    ) -> list[AggregateTask]:
        definitions = [d for d in self.pipeline.definitions if merge_partition(d.id) == slot]
        tasks = [restore_aggregate(definition, journal, slot, writer) for definition in definitions]
        for task in tasks:
            if task.ledger.marker is None:
                task.state.merge_topic_id, task.offset = self._merge_topic_id, bounds[0]
        return tasks

    def skip_lost(self, task: AggregateTask, place: Place, first_offset: int) -> None:
        log.error(
            '%s: topic "%s" dropped offsets %d to %d before the aggregator read them. Its queries fail '
            "until you run `sketchwood resend`.",
            *(task.definition, place.topic, task.offset, first_offset - 1),
        )
        task.skip_lost(first_offset)

    def process(self, fetched: Fetched, tasks: Sequence[AggregateTask], journal: Journal) -> None:
        for task in tasks:
            for record in fetched.records:
                if record.key() == task.definition.id:
                    task.receive(record.offset(), record.value() or b"")
            task.offset = max(task.offset, fetched.end)

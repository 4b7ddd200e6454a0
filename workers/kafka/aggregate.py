"""The aggregate role: the merge topic into global cells and models."""

import logging
from collections.abc import Sequence

from sketchwood.schemas.snapshots import Progress
from sketchwood.workers.agents.aggregate.restore import restore_aggregate
from sketchwood.workers.agents.aggregate.task import AggregateTask
from sketchwood.workers.kafka.job import Job
from sketchwood.workers.kafka.layout import (
    CHANGELOG_SETTINGS,
    UPDATES_SETTINGS,
    merge_partition,
)
from sketchwood.workers.kafka.reader import Fetched, Place
from sketchwood.workers.kafka.recovery import RESTART_AND_RESEND, rebuild_aggregator
from sketchwood.workers.kafka.topics import Topic
from sketchwood.workers.state.journal import Journal

log = logging.getLogger(__name__)

# Stored versions are ordered by a task's offset, which must therefore grow even when the merge topic's
# offsets begin again. So it is the topic's offset plus this much for each time that they have.
_EPOCH = 2**48


class AggregateJob(Job[AggregateTask]):
    role = "aggregate"
    records_at_once = 8  # each may hold thousands of cells
    share_of_interval = 0.25

    def prepare(self) -> Topic:
        self._merge = self.merge_topic()
        for topic in {self.pipeline.model(name).updates_topic for name in self.pipeline.models}:
            self.topics.ensure(topic, 1, UPDATES_SETTINGS)
        self._changelog = self.aggregator_topic(self.layout.changelog(self.role), CHANGELOG_SETTINGS)
        return self._changelog

    def look_at_topics(self, tasks: Sequence[AggregateTask]) -> bool:
        self.check_own_topics(self._merge, self._changelog)
        return False

    def places(self, slot: int, slots: int) -> list[Place]:
        in_use = any(merge_partition(definition.id) == slot for definition in self.pipeline.definitions)
        return [Place(self.layout.merge, slot)] if in_use else []

    def position(self, task: AggregateTask) -> int:
        return task.offset % _EPOCH

    def restore(
        self, place: Place, bounds: tuple[int, int], journal: Journal, slot: int, writer: bytes
    ) -> list[AggregateTask]:
        definitions = [d for d in self.pipeline.definitions if merge_partition(d.id) == slot]
        tasks = [restore_aggregate(definition, journal, slot, writer) for definition in definitions]
        for task in tasks:
            if task.store.manifest is None:
                task.offset = bounds[0]
            elif task.state.merge_topic_id != self._merge.id:
                self._begin_epoch(task, bounds[0], "was deleted and created again")
            task.state.merge_topic_id = self._merge.id
        return tasks

    def skip_lost(self, task: AggregateTask, place: Place, first_offset: int) -> None:
        position = self.position(task)
        self._log_loss(task, f"dropped offsets {position} to {first_offset - 1} before they were read")
        task.skip_lost(task.offset - position + first_offset)

    def rewind(self, task: AggregateTask, place: Place, bounds: tuple[int, int]) -> None:
        self._begin_epoch(task, bounds[0], "has lost its newest records")

    def remedy(self, *, is_deleted: bool) -> str:
        return RESTART_AND_RESEND if is_deleted else rebuild_aggregator(self.pipeline)

    async def process(self, fetched: Fetched, tasks: Sequence[AggregateTask], journal: Journal) -> None:
        for task in tasks:
            epoch_start = task.offset - self.position(task)
            before = [heard.latest for heard in task.state.heard.values()]
            for record in fetched.records:
                if record.key() == task.definition.id:
                    task.receive(epoch_start + record.offset(), record.value() or b"")
            task.offset = max(task.offset, epoch_start + fetched.end)
            task.state.mixed_histories |= any(
                _recounts_less(task.state.heard[old.partition].latest, old) for old in before
            )

    def _begin_epoch(self, task: AggregateTask, first_offset: int, because: str) -> None:
        self._log_loss(task, because)
        task.skip_lost(task.offset - self.position(task) + _EPOCH + first_offset)

    def _log_loss(self, task: AggregateTask, what: str) -> None:
        log.error(
            '%s: topic "%s" %s. Its queries fail until you run `sketchwood resend`.',
            *(task.definition, self.layout.merge, what),
        )


def _recounts_less(new: Progress, old: Progress) -> bool:
    """Whether ingest has begun again, on a topic that has been compacted since it first counted it."""
    return old.offset >= old.tally.first_end and new.tally.compacted > old.tally.compacted

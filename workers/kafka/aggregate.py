"""The aggregate role: the merge topic into global cells and models."""

import logging
from collections.abc import Sequence

from sketchwood.workers.agents.aggregate.restore import restore_aggregate
from sketchwood.workers.agents.aggregate.task import AggregateTask
from sketchwood.workers.kafka.format_1 import AggregatorUpgrade
from sketchwood.workers.kafka.job import Job
from sketchwood.workers.kafka.layout import (
    CHANGELOG_SETTINGS,
    LARGEST_RECORD,
    MERGE_PARTITIONS,
    UPDATES_SETTINGS,
    merge_partition,
    merge_partitions,
)
from sketchwood.workers.kafka.reader import Fetched, TopicPartition
from sketchwood.workers.kafka.recovery import RESTART_AND_RESEND, rebuild_aggregator
from sketchwood.workers.kafka.topics import Topic
from sketchwood.workers.state.journal import Journal

log = logging.getLogger(__name__)


class AggregateJob(Job[AggregateTask]):
    role = "aggregate"
    fetching = "pages"
    records_at_once = 2_000
    unsaved_limit = 32 * 2**20  # folding takes about five times as much memory
    share_of_interval = 0.25

    def prepare(self) -> Topic:
        self._merge = self.merge_topic()
        self._upgrade = AggregatorUpgrade(self.pipeline, self._merge)
        for topic in {self.pipeline.model(name).updates_topic for name in self.pipeline.models}:
            if self.topics.find(topic) is None:  # one that exists may keep as little as its owner likes
                self.topics.ensure(topic, 1, UPDATES_SETTINGS)
            self.largest_records[topic] = self.topics.largest_record(topic, LARGEST_RECORD)
        self._changelog = self.own_topic(
            self.layout.changelog(self.role), MERGE_PARTITIONS, CHANGELOG_SETTINGS
        )
        return self._changelog

    def look_at_topics(self, tasks: Sequence[AggregateTask]) -> bool:
        self.check_own_topics(self._merge, self._changelog)
        return False

    def partitions_of(self, slot: int, slots: int) -> list[TopicPartition]:
        return [TopicPartition(self.layout.merge, slot)] if slot in merge_partitions(self.pipeline) else []

    def restore(
        self, tp: TopicPartition, bounds: tuple[int, int], journal: Journal, slot: int, writer: bytes
    ) -> list[AggregateTask]:
        self._upgrade.take_up(bounds, journal, slot)
        tasks = [
            restore_aggregate(definition, shard, journal, slot, writer)
            for definition in self.pipeline.definitions
            for shard in range(definition.shards)
            if merge_partition(definition.id, shard) == slot
        ]
        for task in tasks:
            if task.store.manifest and task.state.merge_topic_id != self._merge.id:
                self._skip(task, bounds[0], "was deleted and created again")
            elif bounds[0] and not task.store.manifest:
                task.skip_lost(bounds[0])
            task.state.merge_topic_id = self._merge.id
        return tasks

    def skip_lost(self, task: AggregateTask, tp: TopicPartition, first_offset: int) -> None:
        self._skip(
            task, first_offset, f"dropped offsets {task.offset} to {first_offset - 1} before they were read"
        )

    def rewind(self, task: AggregateTask, tp: TopicPartition, bounds: tuple[int, int]) -> None:
        self._skip(task, bounds[0], "has lost its newest records")

    def remedy(self, *, is_deleted: bool) -> str:
        return RESTART_AND_RESEND if is_deleted else rebuild_aggregator(self.pipeline)

    async def process(self, fetched: Fetched, tasks: Sequence[AggregateTask], journal: Journal) -> None:
        by_key = {task.definition.id: task for task in tasks}
        for record in self._upgrade.new_records(fetched):
            if task := by_key.get(record.key() or b""):
                task.receive(record.offset(), record.value() or b"")
        for task in tasks:
            task.offset = max(task.offset, fetched.end)

    def _skip(self, task: AggregateTask, first_offset: int, because: str) -> None:
        log.error(
            '%s: topic "%s" %s. If its queries fail, run `sketchwood resend`.',
            *(task.definition, self.layout.merge, because),
        )
        task.skip_lost(first_offset)

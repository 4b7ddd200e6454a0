"""The ingest role: input partitions into cells and learners."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from copy import copy

from sketchwood.schemas.dead_letters import dead_letter_topic
from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.errors import LostDataError, SketchwoodError
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.schemas.snapshots import Tally
from sketchwood.workers.agents.clock import wall_clock
from sketchwood.workers.agents.ingest import ForwardTask, IngestTask, JoinTask, Source, restore_task
from sketchwood.workers.kafka.compaction import Compaction
from sketchwood.workers.kafka.format_1 import upgrade_partition
from sketchwood.workers.kafka.job import Job
from sketchwood.workers.kafka.layout import (
    CHANGELOG_SETTINGS,
    DEAD_LETTER_SETTINGS,
    JOIN_SETTINGS,
    KEPT_FOR_EVER,
    USUAL_LARGEST_RECORD,
)
from sketchwood.workers.kafka.reader import Fetched, TopicPartition
from sketchwood.workers.kafka.recovery import recount_input
from sketchwood.workers.kafka.registry import registry_of
from sketchwood.workers.kafka.retention import ensure_kept_topic
from sketchwood.workers.kafka.settings import WorkerSettings
from sketchwood.workers.kafka.stream_input import StreamInput
from sketchwood.workers.kafka.topics import Topic
from sketchwood.workers.state.journal import Journal

log = logging.getLogger(__name__)

_REBALANCE_S = 4
_JOIN_WORK_S = 0.25  # at a time, so that checkpoints and rebalances get their turn
_HEARTBEATS_A_SECOND = 2000
_BRIEF_RETENTION_MS = 2 * 3600 * 1000


class IngestJob(Job[IngestTask]):
    role = "ingest"
    records_at_once = 10_000
    reports_when_idle = True
    share_of_interval = 1.0

    def __init__(self, pipeline: Pipeline, settings: WorkerSettings) -> None:
        super().__init__(pipeline, settings)
        self._streams = [s for s in pipeline.streams.values() if pipeline.users_of(s.name)]
        self._joins = {d.join_topic: d for d in map(pipeline.model, pipeline.models) if d.sides}
        # A learner holds on disk whatever one partition is ahead of another.
        self.fetching = "even events" if self._joins else "events"
        has_output = any(model.output for model in pipeline.models.values())
        self.is_prompt = has_output or bool(self._joins) or settings.checkpoint_interval_s < 1
        registry = registry_of(settings.connection)
        self._readers = [StreamInput(pipeline, stream, registry) for stream in self._streams]
        self._inputs: dict[str, Topic | None] = {}
        self._compaction = Compaction(settings, self.topics)
        self._has_read_input, self._heartbeats_due_at = False, 0.0
        self._followed_up_at = wall_clock()  # what the next fetch tells of a partition is no older

    def tallies(self, tasks: Sequence[IngestTask]) -> dict[str, Tally]:
        readers = [task for task in tasks if not isinstance(task, JoinTask)]
        from_youngest = sorted(readers, key=lambda task: task.offset - task.state.tally.first_offset)
        return {task.definition.stream.name: copy(task.state.tally) for task in from_youngest}

    def prepare(self) -> Topic | None:
        self._find_inputs()
        inputs = (self._inputs[stream.topic] for stream in self._streams)
        slots = max((topic.partitions for topic in inputs if topic), default=0)
        if not slots:
            return None
        self._merge = self.merge_topic()
        letters = dead_letter_topic(self.pipeline.name)
        ensure_kept_topic(self.topics, letters, DEAD_LETTER_SETTINGS)
        self.largest_records[letters] = self.topics.largest_record(letters, USUAL_LARGEST_RECORD)
        self._changelog = self.own_topic(self.layout.changelog(self.role), slots, CHANGELOG_SETTINGS)
        for definition in map(self.pipeline.model, self.pipeline.models):
            ensure_kept_topic(self.topics, definition.drift_topic, KEPT_FOR_EVER)
            if definition.model.output is not None:
                self.topics.ensure(definition.model.output, slots)
            if definition.sides:
                self._ensure_join_topic(definition)
        return self._changelog

    def look_at_topics(self, tasks: Sequence[IngestTask]) -> bool:
        self.check_own_topics(self._merge, self._changelog)
        has_changed = self._find_inputs()
        self._compaction.note_contact()
        for task in tasks:
            if topic := self._inputs[task.topic]:
                task.check_topic(topic.id)
                task.source.partitions = topic.partitions
            if isinstance(task, ForwardTask):
                topics = (self._inputs[side.stream.topic] for side in task.side.of.sides)
                task.inputs = [topic.partitions if topic else 0 for topic in topics]
            task.source.interval_s = self.interval_s
            task.source.takeover_s = self.settings.session_timeout_s + _REBALANCE_S
        return has_changed

    def partitions_of(self, slot: int, slots: int) -> list[TopicPartition]:
        topics = filter(None, self._inputs.values())
        return [
            TopicPartition(topic.name, p) for topic in topics for p in range(slot, topic.partitions, slots)
        ]

    def restore(
        self, tp: TopicPartition, bounds: tuple[int, int], journal: Journal, slot: int, writer: bytes
    ) -> list[IngestTask]:
        topic, changelog = self._inputs[tp.topic], self._changelog
        assert topic is not None
        first, end = bounds
        self._compaction.take_up(tp, end)
        source = Source(
            tp.partition, topic.partitions, topic.id, first, changelog.partitions, changelog.id, end
        )
        # The embedded broker gives a topic no id and no settings, and keeps only its newest megabytes.
        source.is_fleeting = not topic.id or _is_fleeting(self.topics.settings(topic.name))
        users = [
            user for s in self._streams if s.topic == tp.topic for user in self.pipeline.users_of(s.name)
        ]
        users += [self._joins[tp.topic]] if tp.topic in self._joins else []
        upgrade_partition(users, source, journal, slot)
        return [restore_task(user, source, journal, slot, writer) for user in users]

    def skip_lost(self, task: IngestTask, tp: TopicPartition, first_offset: int) -> None:
        loss = (
            f'{task.label}: topic "{tp.topic}" now starts at offset {first_offset}, so the '
            f"{first_offset - task.offset} offsets from {task.offset} to {first_offset - 1} were deleted "
            "before they were counted."
        )
        self._accept(loss)
        task.skip_lost(first_offset)

    def rewind(self, task: IngestTask, tp: TopicPartition, bounds: tuple[int, int]) -> None:
        is_join = isinstance(task, JoinTask)
        raise LostDataError(
            f'partition {tp.partition} of topic "{tp.topic}" ends at offset {bounds[1]}, but '
            f"offsets up to {task.offset} were counted: it has lost records. "
            + (
                "Rename the model, so that it alone starts over."
                if is_join
                else "Start over with `sketchwood reset`."
            )
        )

    def remedy(self, *, is_deleted: bool) -> str:
        return recount_input(self.pipeline, self.topics, is_deleted=is_deleted)

    async def close(self) -> None:
        await self._compaction.close()

    def can_read(self, fetched: Fetched) -> bool:
        return all(reader.can_read(fetched) for reader in self._readers_of(fetched.tp.topic))

    async def process(self, fetched: Fetched, tasks: Sequence[IngestTask], journal: Journal) -> None:
        start = min(task.offset for task in tasks)
        compacted = await self._compaction.removed(fetched, start, tasks[0].input_end)
        for task in tasks:
            if lost := task.lost_among(compacted):
                self._accept(
                    f'{task.label}: topic "{task.topic}" is compacted, and {sum(map(len, lost))} offsets '
                    f"from {lost[0].start} to {lost[-1].stop - 1} were deleted before they were counted."
                )
            if isinstance(task, JoinTask):
                for record in fetched.records:
                    task.receive_forwarded(
                        record.offset(), record.timestamp()[1] * 1000, record.value() or b""
                    )
        for reader in self._readers_of(fetched.tp.topic):
            own = [task for task in tasks if task.definition.stream.name == reader.stream.name]
            reader.process(fetched, compacted, own, journal)
            self._has_read_input = True

    def follow_up(
        self, tasks: Mapping[TopicPartition, Sequence[IngestTask]], is_read_to: Callable[..., bool]
    ) -> bool:
        """Learners hold new rows until they hear from every partition, so heartbeats follow input at once."""
        forwarders, joins, started = [], [], time.monotonic()
        for tp, task in ((tp, task) for tp, own in tasks.items() for task in own):
            if isinstance(task, ForwardTask):
                task.is_idle, task.looked_at = is_read_to(tp, task.offset), self._followed_up_at
                forwarders.append(task)
            elif isinstance(task, JoinTask) and task.is_busy:
                joins.append(task)
        if self._has_read_input and started >= self._heartbeats_due_at:
            for task in forwarders:
                task.send_heartbeats(wall_clock())
            pause_s = sum(task.learners for task in forwarders) / _HEARTBEATS_A_SECOND
            self._has_read_input, self._heartbeats_due_at = False, started + pause_s
        while joins and time.monotonic() - started < _JOIN_WORK_S:
            for join in joins:
                join.work()
            joins = [join for join in joins if join.is_busy]
        self._followed_up_at = wall_clock()
        return bool(joins)

    def _ensure_join_topic(self, definition: ModelDefinition) -> None:
        learners = definition.model.learners or self._changelog.partitions
        topic = self.topics.ensure(definition.join_topic, learners, JOIN_SETTINGS)
        if topic.partitions < learners or (definition.model.learners and topic.partitions > learners):
            raise SketchwoodError(
                f'{definition}: topic "{topic.name}" has {topic.partitions} partitions, and needs '
                f"{learners}, one for each learner. Delete it if it is empty, or else rename the model."
            )

    def _readers_of(self, topic: str) -> list[StreamInput]:
        return [reader for reader in self._readers if reader.stream.topic == topic]

    def _find_inputs(self) -> bool:
        """Whether they have changed."""
        before, names = self._inputs, {*(stream.topic for stream in self._streams), *self._joins}
        self._inputs = {name: self.topics.find(name) for name in sorted(names)}
        for name, topic in self._inputs.items():
            if topic is None and before.get(name, True) and name not in self._joins:
                log.warning('Waiting for topic "%s", which does not exist yet.', name)
        return self._inputs != before

    def _accept(self, loss: str) -> None:
        if not self.settings.accept_lost_input:
            raise LostDataError(f"{loss} To go on without them, start the worker with --accept-lost-input.")
        log.warning("%s Going on without them.", loss)


def _is_fleeting(settings: Mapping[str, str]) -> bool:
    return (
        "compact" in settings.get("cleanup.policy", "")
        or 0 <= int(settings.get("retention.ms", -1)) < _BRIEF_RETENTION_MS
        or int(settings.get("retention.bytes", -1)) >= 0
    )

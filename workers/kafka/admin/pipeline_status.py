"""What a whole pipeline is doing, as Kafka alone tells it."""

from collections.abc import Iterator, Sequence

import msgspec

from sketchwood.schemas.dead_letters import dead_letter_topic
from sketchwood.schemas.definitions import Definition, ModelDefinition, users_for
from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.errors import LostDataError, SketchwoodError
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.schemas.snapshots import Tally
from sketchwood.workers.agents.global_view import GlobalView
from sketchwood.workers.kafka.admin.groups import Groups
from sketchwood.workers.kafka.admin.watermarks import watermarks
from sketchwood.workers.kafka.changelog_view import changelog_view
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.input_watch import NOBODY_REPORTS
from sketchwood.workers.kafka.layout import Layout, merge_partitions, own_topics
from sketchwood.workers.kafka.reader import TopicPartition
from sketchwood.workers.kafka.topics import Topics


class PartitionLag(msgspec.Struct):
    topic: str
    partition: int
    offset: int | None  # at the last checkpoint, if Kafka still has it
    end: int
    lag: int


class SlotStatus(msgspec.Struct):
    role: str
    slot: int
    owner: str | None
    standbys: list[str]
    partitions: list[PartitionLag]


class DefinitionStatus(msgspec.Struct):
    """A rollup or model, as the aggregator last stored it."""

    name: str
    accepted: int
    rejected: int
    filtered: int  # by the stream's `where` or by its own
    repeated: int
    checkpoint_age_s: dict[int, float]  # by input partition
    missing: list[int]  # partitions that have never reported, or have stopped


class PipelineStatus(msgspec.Struct):
    pipeline: str
    lag: int  # of the inputs
    slots: list[SlotStatus]
    definitions: list[DefinitionStatus]
    dead_letters: int  # records in their topic
    problems: list[str]


def pipeline_status(pipeline: Pipeline, connection: Connection) -> PipelineStatus:
    return _Survey(pipeline, connection).status()


class _Survey:
    def __init__(self, pipeline: Pipeline, connection: Connection) -> None:
        self._pipeline = pipeline
        self._connection = connection
        self._layout = Layout(pipeline.name)
        self._topics = Topics(connection)
        self._groups = Groups(connection, self._topics)
        self._problems: list[str] = []

    def status(self) -> PipelineStatus:
        pipeline = self._pipeline
        if not any(map(self._topics.find, own_topics(pipeline))):
            raise SketchwoodError(
                f'no worker of pipeline "{pipeline.name}" has run at {self._connection.broker}.'
            )
        read = [user.stream.topic for d in pipeline.definitions for user in users_for(d)]
        inputs = self._bounds(*dict.fromkeys([*read, *map(_source_topic, pipeline.definitions)]))
        in_use = merge_partitions(pipeline)
        merge = {p: bounds for p, bounds in self._bounds(self._layout.merge).items() if p.partition in in_use}
        ingest, aggregate = list(self._slots("ingest", inputs)), list(self._slots("aggregate", merge))
        definitions = self._definitions(list(inputs))
        letters = self._topics.find(dead_letter_topic(pipeline.name))
        return PipelineStatus(
            pipeline.name,
            sum(partition.lag for slot in ingest for partition in slot.partitions),
            ingest + aggregate,
            definitions,
            sum(end - first for first, end in watermarks(self._topics, letters)) if letters else 0,
            self._problems,
        )

    def _bounds(self, *names: str) -> dict[TopicPartition, tuple[int, int]]:
        bounds: dict[TopicPartition, tuple[int, int]] = {}
        for name in names:
            if topic := self._topics.find(name):
                bounds |= {
                    TopicPartition(name, p): pair for p, pair in enumerate(watermarks(self._topics, topic))
                }
            else:
                self._problems.append(f'topic "{name}" does not exist.')
        return bounds

    def _slots(self, role: str, bounds: dict[TopicPartition, tuple[int, int]]) -> Iterator[SlotStatus]:
        changelog = self._topics.find(self._layout.changelog(role))
        members = self._groups.members(self._layout.group(role))
        if not members:
            self._problems.append(f"no worker has the {role} role.")
        elif not any(member.slots for member in members):
            self._problems.append(f"the workers with the {role} role are rebalancing.")
        offsets = self._groups.offsets(self._layout.offsets_group(role), bounds)
        lags = [self._lag(tp, offsets.get(tp), *pair) for tp, pair in bounds.items()]
        slots = changelog.partitions if changelog else 1
        for slot in range(slots):
            if partitions := [lag for lag in lags if lag.partition % slots == slot]:
                owner = next((member.name for member in members if slot in member.slots), None)
                standbys = [member.name for member in members if slot in member.standby_slots]
                yield SlotStatus(role, slot, owner, standbys, partitions)

    def _lag(self, tp: TopicPartition, offset: int | None, first: int, end: int) -> PartitionLag:
        where = f'partition {tp.partition} of topic "{tp.topic}"'
        if offset is not None and offset < first:
            advice = " Run `sketchwood resend`." * (tp.topic == self._layout.merge)
            self._problems.append(
                f"{where} has dropped {first - offset:,} offsets past its checkpoint.{advice}"
            )
        return PartitionLag(*tp, offset, end, max(0, end - (first if offset is None else offset)))

    def _definitions(self, inputs: list[TopicPartition]) -> list[DefinitionStatus]:
        if self._topics.find(self._layout.changelog("aggregate")) is None:
            return []
        try:
            with changelog_view(self._pipeline, self._connection, self._pipeline.definitions) as view:
                return [self._definition(d, view, inputs) for d in self._pipeline.definitions]
        except LostDataError as error:
            self._problems.append(str(error))
            return []

    def _definition(
        self, definition: Definition, view: GlobalView, inputs: list[TopicPartition]
    ) -> DefinitionStatus:
        unattended: Sequence[int] = ()
        try:
            coverage = view.coverage(definition)
            unattended = coverage.missing
            self._problems += [w for w in coverage.warnings if NOBODY_REPORTS in w]
        except LostDataError as error:
            self._problems.append(str(error))
        reports = view.reports(definition).latest
        tallies = [tally for report in reports.values() for tally in _with_sides(report.tally)]
        return DefinitionStatus(
            str(definition),
            sum(report.tally.accepted for report in reports.values()),
            sum(tally.rejected for tally in tallies),
            sum(tally.filtered + tally.excluded for tally in tallies),
            sum(tally.repeated for tally in tallies),
            {p: round(max(0, view.now() - report.sent_at) / SECOND, 1) for p, report in reports.items()},
            [
                p
                for topic, p in inputs
                if topic == _source_topic(definition) and (p not in reports or p in unattended)
            ],
        )


def _with_sides(tally: Tally) -> list[Tally]:
    sides = (tally.join.rows, tally.join.labels) if tally.join else ()
    return [tally, *(each for side in sides for each in side.tallies.values())]


def _source_topic(definition: Definition) -> str:
    if isinstance(definition, ModelDefinition) and definition.sides:
        return definition.join_topic
    return definition.stream.topic

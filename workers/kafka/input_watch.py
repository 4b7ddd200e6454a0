"""Compares what the partitions have reported with where the input topics end.

Reports alone cannot show that ingest or the aggregator has stopped, or that the aggregator is behind.
Timeouts use this process's monotonic clock. A report's old timestamp only shortens the wait for the next.
"""

import math
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec

from sketchwood.schemas.definitions import Definition, ModelDefinition, users_for
from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.schemas.snapshots import Progress
from sketchwood.workers.agents.clock import wall_clock
from sketchwood.workers.agents.coverage import catching_up, reported_unread, side_offsets
from sketchwood.workers.agents.global_view import GlobalView, Shards
from sketchwood.workers.agents.reports import Reports
from sketchwood.workers.agents.view import Coverage
from sketchwood.workers.kafka.pulse import Pulse, Silence
from sketchwood.workers.kafka.reader import PartitionReader, TopicPartition
from sketchwood.workers.kafka.topics import BrokerError, Topics

NOBODY_REPORTS = "no worker is reporting on partitions"

_LOOK_EVERY_S = 1
_FIND_EVERY_S = 3
_HISTORY = 600  # samples of the inputs' end offsets
_LONGEST_DOUBT_S = 10
_CUT_OFF_S = 20


class Verdict(NamedTuple):
    """On one rollup or model. Partitions are those that report: of its stream, or of its join topic."""

    ends: Mapping[int, int] = {}
    behind: Mapping[int, int] = {}  # by partition: records unread, some of them for too long
    unattended: Mapping[int, int] = {}  # the same, where nobody reports
    sides_behind: int = 0  # records of a join's two streams
    dropped: int = 0  # offsets gone from partitions that have never reported, whose stores may hold them


@dataclass
class _Sighting:
    """A partition's latest report, and when it was first seen."""

    report: Progress
    at: float
    first_at: float  # of any report of this partition
    head_start_s: float  # silence assumed before the first report was seen, if its timestamp was old
    last_gap_s: float = 0

    @property
    def patience_s(self) -> float:
        """How long it may be silent: a takeover, and checkpoints of both roles as slow as the last."""
        report = self.report
        return report.takeover_s + 3 * report.interval_s + min(self.last_gap_s, 30)

    def silent_s(self, now: float) -> float:
        return now - self.at + (self.head_start_s if self.at == self.first_at else 0)

    def silence(self, now: float) -> Silence:
        """Until a second report has come, only its timestamp can tell that the first is old."""
        age_s = (wall_clock() - self.report.sent_at) / SECOND if self.at == self.first_at else 0
        return Silence(max(now - self.at, age_s), max(self.report.interval_s, min(self.last_gap_s, 30)))


class InputWatch:
    """Make it before reading the changelog, so that its first look is no later than the first reports."""

    def __init__(self, pipeline: Pipeline, topics: Topics, reader: PartitionReader) -> None:
        self._pipeline, self._topics, self._reader = pipeline, topics, reader
        self._find_topics()
        self._firsts = reader.edges(self._tps, latest=False)
        self._ends = deque([(-math.inf, reader.edges(self._tps, latest=True))], _HISTORY)
        self._heard_at = self._looked_at = self._found_at = time.monotonic()
        self._sightings: dict[bytes, dict[int, _Sighting]] = {d.id: {} for d in pipeline.definitions}
        self._states: dict[bytes, tuple[Shards, Reports]] = {}
        self._stores: Mapping[bytes, Shards] = {}
        self.verdicts: dict[bytes, Verdict] = {}
        self.in_doubt = False  # whether a report looks old, and its successor has not had time to come

    def update(self, stores: Mapping[bytes, Shards]) -> None:
        if time.monotonic() - self._looked_at > _LOOK_EVERY_S:
            with suppress(BrokerError):
                self._look()
                self._heard_at = time.monotonic()
            self._looked_at = time.monotonic()
        now, view, self.in_doubt = time.monotonic(), GlobalView(stores, wall_clock()), False
        definitions = [d for d in self._pipeline.definitions if d.id in stores]
        for definition in definitions:
            store, known = stores[definition.id], self._states.get(definition.id)
            if known is None or known[0] is not store:
                self._states[definition.id] = store, view.reports(definition)
                self._sight(definition, now)
        self.verdicts = {d.id: self._judge(d, now) for d in definitions}
        self._stores = stores

    @property
    def partitions(self) -> dict[str, int]:
        """By stream."""
        streams = self._pipeline.streams.items()
        return {name: topic.partitions for name, s in streams if (topic := self._inputs.get(s.topic))}

    def view(self) -> GlobalView:
        """As of the last `update`. Any thread may call it."""
        return WatchedView(self._stores, self.verdicts, self.partitions, self.unheard_s)

    @property
    def unheard_s(self) -> float:
        """Since the broker last said where the inputs end."""
        return time.monotonic() - self._heard_at

    def pulse(self, ingest_s: float) -> Pulse:
        """Any thread may call it."""
        now = time.monotonic()
        reports = {
            key: {partition: seen.silence(now) for partition, seen in own.copy().items()}
            for key, own in self._sightings.items()
        }
        inputs: dict[str, dict[int, range]] = {name: {} for name in self._inputs}
        for tp, end in self._ends[-1][1].items():
            inputs.get(tp.topic, {})[tp.partition] = range(self._firsts.get(tp, 0), end)
        return Pulse(self.unheard_s, ingest_s, reports, inputs)

    def _find_topics(self) -> None:
        names = {user.stream.topic for d in self._pipeline.definitions for user in users_for(d)}
        self._inputs = {topic.name: topic for topic in map(self._topics.find, sorted(names)) if topic}
        self._tps = [TopicPartition(t.name, p) for t in self._inputs.values() for p in range(t.partitions)]

    def _look(self) -> None:
        if time.monotonic() - self._found_at > _FIND_EVERY_S:
            self._find_topics()
            self._found_at = time.monotonic()
            self._firsts = self._reader.edges(self._tps, latest=False)
        ends = self._reader.edges(self._tps, latest=True)
        if ends != self._ends[-1][1]:
            self._ends.append((time.monotonic(), ends))

    def _sight(self, definition: Definition, now: float) -> None:
        sightings = self._sightings[definition.id]
        for partition, report in self._states[definition.id][1].latest.items():
            last = sightings.get(partition)
            if last is None:
                sightings[partition] = first = _Sighting(report, now, now, 0)
                if abs(wall_clock() - report.sent_at) / SECOND > first.patience_s:
                    doubt_s = min(2 * report.interval_s + 2, _LONGEST_DOUBT_S)
                    first.head_start_s = first.patience_s - doubt_s
            elif report != last.report:
                sightings[partition] = replace(last, report=report, at=now, last_gap_s=now - last.at)

    def _judge(self, definition: Definition, now: float) -> Verdict:
        sightings, state = self._sightings[definition.id], self._states[definition.id][1]
        if isinstance(definition, ModelDefinition) and definition.sides:
            return self._judge_join(definition, state, now) if sightings else Verdict()
        topic = self._inputs.get(definition.stream.topic)
        if topic is None or state.topic_id not in (None, topic.id):
            return Verdict()
        ends = {p: end for (name, p), end in self._ends[-1][1].items() if name == topic.name}
        behind, unattended, dropped = {}, {}, 0
        for partition, end in ends.items():
            tp, seen = TopicPartition(topic.name, partition), sightings.get(partition)
            if seen is None:
                unattended[partition] = max(0, end - self._firsts.get(tp, 0))
                dropped += end - unattended[partition]
            elif self._is_unattended(seen, sightings, end > seen.report.offset, now):
                unattended[partition] = max(0, end - seen.report.offset)
            elif not seen.report.backfilling and self._is_overdue(tp, seen.report.offset, seen, now):
                behind[partition] = end - seen.report.offset
        return Verdict(ends, behind, unattended, dropped=dropped)

    def _judge_join(self, definition: Definition, state: Reports, now: float) -> Verdict:
        sightings = self._sightings[definition.id]
        slowest = max(sightings.values(), key=lambda seen: seen.patience_s)
        unread = [
            (tp, offset, end - offset)
            for tp, offset in self._side_partitions(definition, state)
            if (end := self._ends[-1][1].get(tp, 0)) > offset
        ]
        stopped = {
            p: 0 for p, seen in sightings.items() if self._is_unattended(seen, sightings, bool(unread), now)
        }
        overdue = sum(count for tp, offset, count in unread if self._is_overdue(tp, offset, slowest, now))
        return Verdict(unattended=stopped, sides_behind=overdue)

    def _side_partitions(
        self, definition: Definition, state: Reports
    ) -> Iterator[tuple[TopicPartition, int]]:
        for side, offsets in side_offsets(definition, state):
            for tp in self._tps:
                if tp.topic == side.stream.topic:
                    yield tp, offsets.get(tp.partition, self._firsts.get(tp, 0))

    def _is_unattended(
        self, seen: _Sighting, fellows: Mapping[int, _Sighting], has_unread: bool, now: float
    ) -> bool:
        """A pipeline that has stopped as a whole, with nothing left to read, lacks nothing."""
        silent_s = seen.silent_s(now)
        if silent_s > seen.patience_s:
            return has_unread or any(
                other.at > other.first_at and now - other.at < seen.patience_s / 2
                for other in fellows.values()
            )
        if seen.head_start_s and seen.at == seen.first_at:
            self.in_doubt |= has_unread or any(not other.head_start_s for other in fellows.values())
        return False

    def _is_overdue(self, tp: TopicPartition, offset: int, seen: _Sighting, now: float) -> bool:
        """Whether the record at this offset has waited for longer than a working pipeline lets it."""
        if self._ends[-1][1].get(tp, 0) <= offset:
            return False
        since = next(at for at, ends in self._ends if ends.get(tp, 0) > offset)
        if since > -math.inf:
            return now - max(since, seen.first_at) > seen.patience_s
        # The record was there at the first look, so its age is unknown.
        is_overdue = now - seen.first_at + seen.head_start_s > seen.patience_s - min(seen.last_gap_s, 30)
        self.in_doubt |= bool(seen.head_start_s) and not is_overdue
        return is_overdue


class WatchedView(GlobalView):
    """Its reports have the inputs' real ends, and its coverage names the partitions that nobody reads."""

    def __init__(
        self,
        stores: Mapping[bytes, Shards],
        verdicts: Mapping[bytes, Verdict],
        partitions: Mapping[str, int],
        unheard_s: float = 0,
    ) -> None:
        super().__init__(stores, wall_clock(), partitions=partitions)
        self._verdicts, self._unheard_s = verdicts, unheard_s

    def reports(self, definition: Definition) -> Reports:
        reports, verdict = super().reports(definition), self._verdicts[definition.id]
        latest = {
            partition: msgspec.structs.replace(
                report,
                end=max(report.end, verdict.ends.get(partition, 0)),
                backfilling=(report.backfilling or partition in verdict.behind)
                and partition not in verdict.unattended,
            )
            for partition, report in reports.latest.items()
        }
        return replace(reports, latest=latest)

    def coverage(self, definition: Definition) -> Coverage:
        coverage, verdict = super().coverage(definition), self._verdicts[definition.id]
        warnings, unread = list(coverage.warnings), sum(verdict.unattended.values())
        if verdict.sides_behind and not verdict.unattended:
            warnings.insert(0, catching_up(definition, verdict.sides_behind))
        unread += verdict.sides_behind
        if verdict.unattended and (unread or coverage.offsets):
            warnings.insert(0, _nobody_reads(definition, sorted(verdict.unattended), unread))
        if coverage.offsets and coverage.missing and set(coverage.missing) <= verdict.unattended.keys():
            # The verdict has counted the partitions that never reported, so the total is finite.
            coverage = replace(coverage, unread=reported_unread(definition, self.reports(definition)))
        missing, unread = sorted({*coverage.missing, *verdict.unattended}), unread + verdict.dropped
        if self._unheard_s > _CUT_OFF_S:
            silence = f"This worker has not heard from Kafka for {self._unheard_s:,.0f} s"
            warnings.insert(0, f"{silence}, so newer records are not counted.")
            coverage = replace(coverage, unread=math.inf)
        return replace(coverage, missing=missing, warnings=warnings, unread=coverage.unread + unread)


def _nobody_reads(definition: Definition, partitions: list[int], unread: int) -> str:
    return (
        f"{definition}: {NOBODY_REPORTS} {partitions}, so {unread:,} records are not "
        "counted. Workers are starting or down, or those with the slots run another file with this `name`."
    )

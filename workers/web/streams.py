"""How far each stream has been counted, by partition."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec

from sketchwood.schemas.definitions import Definition, JoinSide
from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.errors import LostDataError
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.schemas.snapshots import Tally
from sketchwood.schemas.stream import Stream
from sketchwood.workers.agents.coverage import shares_of, side_offsets
from sketchwood.workers.agents.global_view import GlobalView
from sketchwood.workers.kafka.pulse import Pulse
from sketchwood.workers.kafka.query import NotReadyError
from sketchwood.workers.kafka.worker import Worker

_SLACK_S = 2


class PartitionReport(msgspec.Struct):
    """How far a partition's slowest rollup or model had got at the last checkpoint."""

    partition: int
    offset: int
    counted: int
    lag: int
    dead_letters: int
    filtered: int
    repeated: int
    too_late: int
    age_s: float


class StreamReport(msgspec.Struct):
    name: str
    topic: str
    is_join: bool = False
    is_read: bool = True  # by some rollup or model
    is_absent: bool = False  # its topic does not exist
    is_behind: bool = False  # answers are known to lack some of its records
    lag: int = 0  # of all partitions, including those that have never reported
    partitions: list[PartitionReport] = []
    silent: list[int] = []  # partitions whose next report is overdue
    missing: list[int] = []  # partitions that have never reported, or have stopped
    errors: list[str] = []  # why queries of this stream are refused


def is_overdue(silent_s: float, usual_s: float) -> bool:
    """Far sooner than answers give a partition up, which allow for another worker to take it over."""
    return silent_s > 2 * usual_s + _SLACK_S


def stream_reports(worker: Worker) -> list[StreamReport] | None:
    if worker.query and (pulse := worker.query.pulse()):
        with suppress(NotReadyError), worker.query.view() as view:
            return list(_StreamSurvey(worker.pipeline, view, pulse).streams())
    return None


class _StreamSurvey:
    def __init__(self, pipeline: Pipeline, view: GlobalView, pulse: Pulse) -> None:
        self._pipeline, self._view, self._pulse = pipeline, view, pulse
        self._joined = [model for model in map(pipeline.model, pipeline.models) if model.sides]

    def streams(self) -> Iterator[StreamReport]:
        """A model with late labels counts the partitions of its join topic, which are not its stream's."""
        yield from map(self._input, self._pipeline.streams.values())
        for model in self._joined:
            report = StreamReport(str(model), model.join_topic, is_join=True)
            yield _completed(report, self._counted_by(model, report))

    def _input(self, stream: Stream) -> StreamReport:
        if not self._pipeline.users_of(stream.name):
            return StreamReport(stream.name, stream.topic, is_read=False)
        report = StreamReport(stream.name, stream.topic, is_absent=stream.topic not in self._pulse.inputs)
        if own := [each for each in self._pipeline.definitions_of(stream.name) if each not in self._joined]:
            heard = [each for definition in own for each in self._counted_by(definition, report)]
        else:
            sides = [
                side for model in self._joined for side in model.sides if side.stream.name == stream.name
            ]
            heard = [each for side in sides for each in self._forwarded_by(side)]
        held, reported = self._pulse.inputs.get(stream.topic, {}), {each.partition for each in heard}
        report.lag = sum(len(offsets) for partition, offsets in held.items() if partition not in reported)
        return _completed(report, heard)

    def _counted_by(self, definition: Definition, stream: StreamReport) -> list[PartitionReport]:
        """Also notes in `stream` what is amiss with this definition."""
        reports, ages = self._view.reports(definition), self._ages(definition)
        for partition, silence in self._pulse.reports.get(definition.id, {}).items():
            if (last := reports.latest.get(partition)) and is_overdue(silence.seconds, last.interval_s):
                stream.silent = sorted({*stream.silent, partition})
        try:
            coverage = self._view.coverage(definition)
            stream.missing = sorted({*stream.missing, *coverage.missing})
            stream.is_behind |= coverage.unread > 0
        except LostDataError as error:
            stream.errors.append(str(error))
        return [
            _partition(p, last.tally, range(last.offset, last.end), reports.too_late(p), ages[p])
            for p, last in reports.latest.items()
        ]

    def _forwarded_by(self, side: JoinSide) -> Iterator[PartitionReport]:
        """Its partitions report through those of the join topic."""
        reports, held = self._view.reports(side.of), self._pulse.inputs.get(side.stream.topic, {})
        offsets = next(offsets for each, offsets in side_offsets(side.of, reports) if each.id == side.id)
        age_s = max(self._ages(side.of).values(), default=0)
        for share in shares_of(side, reports):
            for p, tally in share.tallies.items():
                unread = range(offsets.get(p, tally.first_offset), held.get(p, range(0)).stop)
                yield _partition(p, tally, unread, tally.too_late, age_s)

    def _ages(self, definition: Definition) -> dict[int, float]:
        """A sender whose clock is ahead cannot make a report look newer than its arrival."""
        silent_s = {p: each.seconds for p, each in self._pulse.reports.get(definition.id, {}).items()}
        return {
            p: max((self._view.now() - report.sent_at) / SECOND, silent_s.get(p, 0.0))
            for p, report in self._view.reports(definition).latest.items()
        }


def _partition(partition: int, tally: Tally, unread: range, too_late: int, age_s: float) -> PartitionReport:
    return PartitionReport(
        partition=partition,
        offset=unread.start,
        counted=tally.accepted + tally.excluded,
        lag=len(unread),
        dead_letters=tally.rejected,
        filtered=tally.filtered,
        repeated=tally.repeated,
        too_late=too_late,
        age_s=age_s,
    )


def _completed(report: StreamReport, heard: Sequence[PartitionReport]) -> StreamReport:
    by_partition: dict[int, list[PartitionReport]] = {}
    for each in heard:
        by_partition.setdefault(each.partition, []).append(each)
    report.partitions = [_slowest(by_partition[partition]) for partition in sorted(by_partition)]
    report.lag += sum(each.lag for each in report.partitions)
    return report


def _slowest(reports: Sequence[PartitionReport]) -> PartitionReport:
    return PartitionReport(
        partition=reports[0].partition,
        offset=min(each.offset for each in reports),
        counted=min(each.counted for each in reports),
        lag=max(each.lag for each in reports),
        dead_letters=max(each.dead_letters for each in reports),
        filtered=min(each.filtered for each in reports),
        repeated=min(each.repeated for each in reports),
        too_late=max(each.too_late for each in reports),
        age_s=max(each.age_s for each in reports),
    )

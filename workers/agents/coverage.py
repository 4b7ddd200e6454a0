"""How much of its input a rollup or model has counted, as the partitions' reports tell it."""

import math
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from sketchwood.schemas.definitions import Definition, JoinSide, ModelDefinition, StreamUser
from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.errors import LostDataError
from sketchwood.schemas.snapshots import JoinTally, SideSeen, Tally
from sketchwood.workers.agents.reports import Reports
from sketchwood.workers.agents.view import Coverage


def input_coverage(definition: Definition, heard: Reports, partitions: int, now: int) -> Coverage:
    _refuse_if_short(definition, heard)
    reports = heard.latest
    is_join = isinstance(definition, ModelDefinition) and definition.sides
    expected = heard.partitions if is_join and reports else max(heard.partitions, partitions)
    missing = [p for p in range(expected) if p not in reports]
    warnings = [] if reports else [f"{definition} has counted nothing yet: no partition has reported."]
    backlog = sum(report.end - report.offset for report in reports.values() if report.backfilling)
    if backlog := _unjoined(definition, heard) or backlog:
        warnings.append(catching_up(definition, backlog))
    warnings += left_out(definition, [report.tally for report in reports.values()])
    warnings += _behind_others(definition, heard)
    oldest = min((report.sent_at for report in reports.values()), default=None)
    return Coverage(
        offsets={partition: report.offset for partition, report in reports.items()},
        missing=missing,
        age_s=None if oldest is None else max(0.0, (now - oldest) / SECOND),
        horizon=heard.horizon,
        span=None,
        warnings=warnings,
        unread=math.inf if missing or not reports else reported_unread(definition, heard),
        first_offsets={partition: report.tally.first_offset for partition, report in reports.items()},
    )


def reported_unread(definition: Definition, heard: Reports) -> float:
    """The records that the partitions which have reported are known to lack."""
    backlog = sum(report.end - report.offset for report in heard.latest.values() if report.backfilling)
    return backlog + sum(heard.ahead.values()) + _unjoined(definition, heard)


def catching_up(definition: Definition, backlog: int) -> str:
    return f"{definition} is catching up, and has {backlog:,} records still to read."


def topic_replaced(definition: StreamUser) -> str:
    """The error for state whose topic has been deleted and created again."""
    problem = "was deleted and created again, so the stored state is of other records."
    if isinstance(definition, ModelDefinition) and definition.sides:
        return f'topic "{definition.join_topic}" {problem} Rename the model, so that it alone starts over.'
    return f'topic "{definition.stream.topic}" {problem} Start over with `sketchwood reset`.'


def joins_of(heard: Reports) -> list[JoinTally]:
    reports = map(heard.latest.get, range(heard.partitions))
    return [(report and report.tally.join) or JoinTally() for report in reports]


def shares_of(side: JoinSide, heard: Reports) -> list[SideSeen]:
    return [join.labels if side.is_labels else join.rows for join in joins_of(heard)]


def side_offsets(definition: Definition, heard: Reports) -> Iterator[tuple[JoinSide, dict[int, int]]]:
    """For the rows and the late labels of a model, how far every join partition has seen each partition."""
    for side in definition.sides if isinstance(definition, ModelDefinition) else ():
        shares = shares_of(side, heard)
        partitions = range(max((share.partitions for share in shares), default=0))
        seen = [p for p in partitions if all(p in share.offsets for share in shares)]
        yield side, {p: min(share.offsets[p] for share in shares) for p in seen}


def _unjoined(definition: Definition, heard: Reports) -> int:
    """Rows and late labels that were there when the model began, and have not been through its join."""
    return sum(
        max(0, tally.first_end - offsets.get(partition, tally.first_offset))
        for side, offsets in side_offsets(definition, heard)
        for share in shares_of(side, heard)
        for partition, tally in share.tallies.items()
    )


def _behind_others(definition: Definition, heard: Reports) -> Iterator[str]:
    """The late rows that their own partitions could not count."""
    if behind := [partition for partition, rows in heard.late.items() if rows]:
        yield (
            f"{sum(heard.late.values()):,} rows of {definition.stream.name} are left out (too_late): "
            f"partitions {behind} were behind the others, which had expired those buckets. Lengthen `keep`."
        )


def _refuse_if_short(definition: Definition, heard: Reports) -> None:
    if heard.mixed_topics:
        raise LostDataError(f"{definition}: {topic_replaced(definition)}")
    if heard.mixed_histories:
        raise LostDataError(
            f"{definition}: the ingest changelog was lost, and the topic no longer has the records that it "
            "had counted. Start over with `sketchwood reset`."
        )
    if short := heard.short:
        raise LostDataError(
            f"{definition}: the aggregator missed snapshots of partitions {short}, so answers would be too "
            "small. Send them again with `sketchwood resend`."
        )


def left_out(definition: StreamUser, tallies: Sequence[Tally]) -> Iterator[str]:
    name = definition.stream.name
    if lost := sum(tally.lost for tally in tallies):
        yield f"{lost:,} offsets of {name} left the topic before they were read, and are not counted."
    if compacted := sum(tally.compacted for tally in tallies):
        yield (
            f"{compacted:,} earlier offsets of {name} had been compacted away when {definition} began, "
            "and are not counted."
        )
    if rejected := sum(tally.rejected for tally in tallies):
        yield f"{rejected:,} records of {name} could not be read, and are not counted."
    if forgotten := sum(tally.forgotten for tally in tallies):
        yield (
            f"`unique` of {name} forgot {forgotten:,} ids early, so their repeats may be counted. "
            "Raise its `max_ids`, shorten `within`, or add partitions."
        )
    if too_late := sum(tally.too_late for tally in tallies):
        yield f"{too_late:,} rows of {name} came after their bucket had expired (too_late)."
    if firsts := [t.first_time for t in tallies if t.first_offset and t.first_time is not None]:
        since = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=max(firsts))
        yield (
            f"{definition} counts from {since:%Y-%m-%d %H:%M:%S} UTC: "
            "the topic no longer had earlier records when it began."
        )

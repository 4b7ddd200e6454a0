"""The `View` of the aggregator's ledgers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import msgspec

from sketchwood.schemas.definitions import Definition, ModelDefinition, RollupDefinition, StreamUser
from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.errors import LostDataError
from sketchwood.schemas.snapshots import Tally
from sketchwood.workers.engine.aggregate.levels import cover, spans_of
from sketchwood.workers.engine.aggregate.state import STATE_FORMAT, AggregateState
from sketchwood.workers.engine.store import keys
from sketchwood.workers.engine.store.ledger import Ledger
from sketchwood.workers.engine.view import Coverage, GlobalCell, Group

_decode_group: Callable[[bytes], Group] = lru_cache(4096)(msgspec.msgpack.Decoder(Group).decode)


class GlobalView:
    """`ledgers` and `notes` go by definition id; `partitions` by stream, for when none has reported."""

    def __init__(
        self,
        ledgers: Mapping[bytes, Ledger],
        now: int,
        *,
        partitions: Mapping[str, int] | None = None,
        notes: Mapping[bytes, Sequence[str]] | None = None,
    ) -> None:
        self._ledgers = ledgers
        self._now = now
        self._partitions = partitions or {}
        self._notes = notes or {}

    def now(self) -> int:
        return self._now

    def state(self, definition: Definition) -> AggregateState:
        ledger = self._ledgers.get(definition.id)
        return STATE_FORMAT.decode(ledger.marker.state) if ledger and ledger.marker else AggregateState()

    def coverage(self, definition: Definition) -> Coverage:
        state = self.state(definition)
        _refuse_if_short(definition, state)
        reports = {partition: heard.latest for partition, heard in sorted(state.heard.items())}
        partitions = max(state.partitions, self._partitions.get(definition.stream.name, 0))
        ledger = self._ledgers.get(definition.id)
        warnings = [*self._notes.get(definition.id, ())]
        if not reports:
            warnings.append(f"{definition} has counted nothing yet: no partition has reported.")
        warnings += left_out(definition, [report.tally for report in reports.values()])
        oldest = min((report.sent_at for report in reports.values()), default=None)
        return Coverage(
            offsets={partition: report.offset for partition, report in reports.items()},
            missing=[partition for partition in range(partitions) if partition not in reports],
            age_s=None if oldest is None else max(0.0, (self._now - oldest) / SECOND),
            horizon=ledger.marker.horizon if ledger and ledger.marker else None,
            span=self._span(definition, state) if isinstance(definition, RollupDefinition) else None,
            warnings=warnings,
        )

    def cells(
        self,
        definition: RollupDefinition,
        start: int | None = None,
        end: int | None = None,
        *,
        step: int | None = None,
        wanted: Callable[[Group], bool] | None = None,
    ) -> Iterator[GlobalCell]:
        ledger, newest = self._ledgers.get(definition.id), self.state(definition).newest
        if ledger is None or newest is None:
            return
        if every := definition.rollup.every:
            start = ledger.horizon if start is None else max(start, ledger.horizon)
            end = newest + every if end is None else min(end, newest + every)
            ranges = list(cover(spans_of(every), start, end, newest, step))
        else:
            ranges = [(0, keys.EARLIEST, keys.LATEST)]
        for level, first, last in ranges:
            for cell, version in ledger.live_between(keys.CELLS + level, first, last):
                group = _decode_group(keys.group_bytes(cell))
                if wanted is None or wanted(group):
                    yield GlobalCell(keys.start_of(cell), group, ledger.data(cell, version))

    def model(self, definition: ModelDefinition) -> bytes | None:
        ledger = self._ledgers.get(definition.id)
        return ledger.read(keys.MODEL_CELL) if ledger else None

    def model_version(self, definition: ModelDefinition) -> int:
        """The number of rows behind the global model. It only grows, and is 0 before there is one."""
        ledger = self._ledgers.get(definition.id)
        version = ledger.find(keys.MODEL_CELL).live if ledger else None
        return version.rows if version else 0

    def _span(self, definition: RollupDefinition, state: AggregateState) -> tuple[int, int] | None:
        if not definition.rollup.every or state.newest is None:
            return None
        ledger = self._ledgers[definition.id]
        for cell, _ in ledger.live_between(keys.CELLS, ledger.horizon):
            return keys.start_of(cell), state.newest + definition.rollup.every
        return None


def _refuse_if_short(definition: Definition, state: AggregateState) -> None:
    if state.mixed_topics:
        raise LostDataError(
            f'{definition}: topic "{definition.stream.topic}" was deleted and created again, so the stored '
            "state is of other records. Start over with `sketchwood reset`."
        )
    if state.mixed_histories:
        raise LostDataError(
            f"{definition}: the ingest changelog was lost, and the topic no longer has the records that it "
            "had counted. Start over with `sketchwood reset`."
        )
    if short := sorted(partition for partition, heard in state.heard.items() if heard.since > 0):
        raise LostDataError(
            f"{definition}: the aggregator missed snapshots of partitions {short}, so answers would be too "
            "small. Send them again with `sketchwood resend`."
        )


def left_out(definition: StreamUser, tallies: Sequence[Tally]) -> Iterator[str]:
    name = definition.stream.name
    if lost := sum(tally.lost for tally in tallies):
        yield f"{lost:,} offsets of {name} left the topic before they were read, and are not counted."
    if rejected := sum(tally.rejected for tally in tallies):
        yield f"{rejected:,} records of {name} could not be read, and are not counted."
    if too_late := sum(tally.too_late for tally in tallies):
        yield f"{too_late:,} rows of {name} came after their bucket had expired (too_late)."
    if firsts := [t.first_time for t in tallies if t.first_offset and t.first_time is not None]:
        since = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=max(firsts))
        yield (
            f"{definition} counts from {since:%Y-%m-%d %H:%M:%S} UTC: "
            "the topic no longer had earlier records when it began."
        )

"""The `View` of the aggregator's state stores."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial

from sketchwood.schemas.definitions import Definition, ModelDefinition, RollupDefinition
from sketchwood.workers.agents.aggregate.model import model_in, version_in
from sketchwood.workers.agents.aggregate.rollup import from_deltas
from sketchwood.workers.agents.aggregate.state import STATE_FORMAT, AggregateState
from sketchwood.workers.agents.coverage import input_coverage
from sketchwood.workers.agents.reports import Reports, agreed_by
from sketchwood.workers.agents.view import Coverage
from sketchwood.workers.rollups.folding import DELTAS, label_of, overlapping
from sketchwood.workers.rollups.levels import cover, spans_of
from sketchwood.workers.rollups.page import EARLIEST, LATEST, Page, PageType
from sketchwood.workers.state.store import StateStore

Shards = Sequence[StateStore]

_page_type = lru_cache(maxsize=256)(PageType)
_decode_state = lru_cache(maxsize=1024)(STATE_FORMAT.decode)


class GlobalView:
    """`stores` go by definition id, as do `notes` on files that it has not read to their end.

    `partitions` go by stream, for when none has reported.
    """

    def __init__(
        self,
        stores: Mapping[bytes, Shards],
        now: int,
        *,
        partitions: Mapping[str, int] | None = None,
        notes: Mapping[bytes, Sequence[str]] | None = None,
    ) -> None:
        self._stores = stores
        self._now = now
        self._partitions = partitions or {}
        self._notes = notes or {}

    def now(self) -> int:
        return self._now

    def reports(self, definition: Definition) -> Reports:
        return agreed_by(list(map(_state_of, self._shards(definition))) or [AggregateState()])

    def coverage(self, definition: Definition) -> Coverage:
        reports = self.reports(definition)
        partitions = self._partitions.get(definition.stream.name, 0)
        coverage = input_coverage(definition, reports, partitions, self._now)
        notes = self._notes.get(definition.id, ())
        return replace(
            coverage,
            span=self._span(definition, reports) if isinstance(definition, RollupDefinition) else None,
            warnings=[*notes, *coverage.warnings],
            unread=math.inf if notes else coverage.unread,
        )

    def pages(
        self,
        definition: RollupDefinition,
        start: int | None = None,
        end: int | None = None,
        *,
        step: int | None = None,
        positions: Sequence[int] | None = None,
    ) -> Iterator[Page]:
        reports, page_type = self.reports(definition), _page_type(definition)
        start = max(time for time in (start, reports.horizon, EARLIEST) if time is not None)
        end = LATEST if end is None else end
        agreed = {partition: report.number for partition, report in reports.latest.items()}
        for store in self._shards(definition):
            state = _state_of(store)
            resent = {partition: heard.resent for partition, heard in state.heard.items()}
            ranges = cover(spans_of(definition.rollup.every), state.levels, start, end, step)
            for level, first, last in (*ranges, (DELTAS, start, end)):
                for stored in overlapping(store.pages.values(), level, first, last):
                    page = page_type.decode(partial(store.read, stored), positions, first, last)
                    if len(page := from_deltas(page, resent, agreed) if level == DELTAS else page):
                        yield page

    def expired_rows(self, definition: RollupDefinition) -> int:
        live = sum(int(page.rows.sum()) for page in self.pages(definition, positions=()))
        return max(
            0, sum(report.tally.accepted for report in self.reports(definition).latest.values()) - live
        )

    def model(self, definition: ModelDefinition) -> bytes | None:
        return next((model_in(store, definition) for store in self._shards(definition)), None)

    def model_version(self, definition: ModelDefinition) -> int:
        """The number of rows behind the global model. It only grows, and is 0 before there is one."""
        return sum(map(version_in, self._shards(definition)))

    def _shards(self, definition: Definition) -> Shards:
        return self._stores.get(definition.id, ())

    def _span(self, definition: RollupDefinition, reports: Reports) -> tuple[int, int] | None:
        oldest = EARLIEST if reports.horizon is None else reports.horizon
        labels = (label_of(page) for store in self._shards(definition) for page in store.pages.values())
        live = [label for label in labels if label.level <= 0 and label.last_start >= oldest]
        if not (every := definition.rollup.every) or not live:
            return None
        return max(oldest, min(label.first_start for label in live)), max(
            label.last_start for label in live
        ) + every


def _state_of(store: StateStore) -> AggregateState:
    return _decode_state(store.manifest.state) if store.manifest else AggregateState()

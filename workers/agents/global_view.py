"""The `View` of the aggregator's state stores."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from sketchwood.algorithms.core.columns import Ints
from sketchwood.schemas.buckets import Grid
from sketchwood.schemas.definitions import Definition, ModelDefinition, RollupDefinition
from sketchwood.workers.agents.aggregate.model import model_in, version_in
from sketchwood.workers.agents.aggregate.rollup import from_deltas
from sketchwood.workers.agents.aggregate.state import STATE_FORMAT, AggregateState
from sketchwood.workers.agents.coverage import input_coverage
from sketchwood.workers.agents.reports import Reports, agreed_by
from sketchwood.workers.agents.view import Coverage
from sketchwood.workers.rollups.folding import DELTAS, overlapping
from sketchwood.workers.rollups.levels import cover, level_grids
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
        span = grid = None
        if isinstance(definition, RollupDefinition) and (grid := definition.rollup.grid):
            span, grid = self._extent(definition, grid, reports.horizon)
        return replace(
            coverage,
            span=span,
            grid=grid,
            warnings=[*notes, *coverage.warnings],
            unread=math.inf if notes else coverage.unread,
        )

    def pages(
        self,
        definition: RollupDefinition,
        start: int | None = None,
        end: int | None = None,
        *,
        within: Sequence[Grid] = (),
        positions: Sequence[int] | None = None,
    ) -> Iterator[Page]:
        reports, page_type = self.reports(definition), _page_type(definition)
        start = max(EARLIEST if start is None else start, oldest_start(definition, reports.horizon))
        end = LATEST if end is None else end
        agreed = {partition: report.number for partition, report in reports.latest.items()}
        for store in self._shards(definition):
            state = _state_of(store)
            resent = {partition: heard.resent for partition, heard in state.heard.items()}
            ranges = cover(level_grids(definition.rollup), state.levels, start, end, within)
            for level, first, last in (*ranges, (DELTAS, start, end)):
                for stored in overlapping(store.pages.values(), level, first, last):
                    page = page_type.decode(partial(store.read, stored), positions, first, last)
                    if len(page := from_deltas(page, resent, agreed) if level == DELTAS else page):
                        yield page

    def expired_rows(self, definition: RollupDefinition) -> int:
        reports = self.reports(definition)
        live = sum(int(page.rows.sum()) for page in self.pages(definition, reports.horizon, positions=()))
        return max(0, sum(report.tally.accepted for report in reports.latest.values()) - live)

    def model(self, definition: ModelDefinition) -> bytes | None:
        return next((model_in(store, definition) for store in self._shards(definition)), None)

    def model_version(self, definition: ModelDefinition) -> int:
        """The number of rows behind the global model. It only grows, and is 0 before there is one."""
        return sum(map(version_in, self._shards(definition)))

    def _shards(self, definition: Definition) -> Shards:
        return self._stores.get(definition.id, ())

    def _extent(
        self, definition: RollupDefinition, grid: Grid, horizon: int | None
    ) -> tuple[tuple[int, int] | None, Grid]:
        """The span of the live cells, and a grid whose edges none of them crosses."""
        starts = self._starts(definition, oldest_start(definition, horizon))
        if not len(starts):
            return None, grid
        first = int(starts.min()) if horizon is None else max(int(starts.min()), horizon)
        if not definition.rollup.may_have_old_weeks:
            return (first, grid.end(int(starts.max()))), grid
        return (first, int(starts.max()) + grid.every), grid.around(starts[grid.start(starts) != starts])

    def _starts(self, definition: RollupDefinition, oldest: int) -> Ints:
        """Those of each live page's first and last cells, and those of all cells that may be old weeks."""
        starts = []
        for store in self._shards(definition):
            for stored in store.pages.values():
                level, first, last, *_ = stored.label
                if level > 0 or last < oldest:
                    continue
                if definition.rollup.may_have_old_weeks and first < last:
                    page = _page_type(definition).decode(partial(store.read, stored), (), oldest)
                    starts += np.unique(page.starts).tolist()
                else:
                    starts += first, last
        return np.array(starts, np.int64)


def oldest_start(definition: RollupDefinition, horizon: int | None) -> int:
    return EARLIEST if horizon is None else definition.rollup.oldest_start(horizon)


def _state_of(store: StateStore) -> AggregateState:
    return _decode_state(store.manifest.state) if store.manifest else AggregateState()

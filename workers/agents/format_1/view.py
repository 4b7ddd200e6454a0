"""Answers from a folder whose rollups and models `run` has not carried over yet. It writes nothing."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from sketchwood.algorithms.core.columns import Ints
from sketchwood.schemas.buckets import Grid
from sketchwood.schemas.definitions import Definition, ModelDefinition, RollupDefinition
from sketchwood.workers.agents.aggregate.state import AggregateState, Heard
from sketchwood.workers.agents.format_1.aggregate import state_in
from sketchwood.workers.agents.format_1.ledger import CELLS, GLOBAL, MODEL, Ledger
from sketchwood.workers.agents.global_view import GlobalView, Shards
from sketchwood.workers.agents.reports import Reports, agreed_by
from sketchwood.workers.rollups.levels import Level, cover, level_grids
from sketchwood.workers.rollups.page import EARLIEST, LATEST, Page, PageType


class EitherFormatView(GlobalView):
    """Reads the ledger of each rollup or model whose store has no manifest."""

    def __init__(
        self, stores: Mapping[bytes, Shards], now: int, notes: Mapping[bytes, Sequence[str]]
    ) -> None:
        super().__init__(stores, now, notes=notes)
        ledgers = {
            key: Ledger(store.disk, key, GLOBAL) for key, (store,) in stores.items() if not store.manifest
        }
        self._ledgers = {key: ledger for key, ledger in ledgers.items() if ledger.marker}
        self._checked: set[tuple[bytes, int]] = set()

    def reports(self, definition: Definition) -> Reports:
        if (ledger := self._ledgers.get(definition.id)) is None:
            return super().reports(definition)
        state = AggregateState()
        for partition, old in state_in(ledger).heard.items():
            state.note_report(state.heard.setdefault(partition, Heard(b"")), old.latest.as_report())
        return agreed_by([state])

    def pages(
        self,
        definition: RollupDefinition,
        start: int | None = None,
        end: int | None = None,
        *,
        within: Sequence[Grid] = (),
        positions: Sequence[int] | None = None,
    ) -> Iterator[Page]:
        if (ledger := self._ledgers.get(definition.id)) is None:
            yield from super().pages(definition, start, end, within=within, positions=positions)
            return
        start = max(time for time in (start, self.reports(definition).horizon, EARLIEST) if time is not None)
        grids, newest = level_grids(definition.rollup), state_in(ledger).newest or 0
        # Format 1 has a copy of every span that has closed.
        levels = [Level([(EARLIEST, grid.start(newest))]) for grid in grids]
        for level, first, last in cover(grids, levels, start, LATEST if end is None else end, within):
            self._check(definition, CELLS + level)
            yield from ledger.pages(PageType(definition), level, first, last)

    def model(self, definition: ModelDefinition) -> bytes | None:
        if (ledger := self._ledgers.get(definition.id)) is None:
            return super().model(definition)
        self._check(definition, MODEL)
        return next(map(ledger.read, ledger.cells(MODEL)), None)

    def model_version(self, definition: ModelDefinition) -> int:
        if (ledger := self._ledgers.get(definition.id)) is None:
            return super().model_version(definition)
        return sum(cell.rows for cell in ledger.cells(MODEL))

    def _starts(self, definition: RollupDefinition, oldest: int) -> Ints:
        if (ledger := self._ledgers.get(definition.id)) is None:
            return super()._starts(definition, oldest)
        cells = islice(ledger.cells(CELLS), None if definition.rollup.may_have_old_weeks else 1)
        starts, newest = {cell.start for cell in cells}, state_in(ledger).newest
        return np.array([*starts, newest] if starts and newest is not None else [], np.int64)

    def _check(self, definition: Definition, space: int) -> None:
        if (definition.id, space) not in self._checked:
            self._ledgers[definition.id].check(str(definition), space)
            self._checked.add((definition.id, space))

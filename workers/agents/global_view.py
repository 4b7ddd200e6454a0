"""The `View` of the aggregator's stores."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import msgspec

from sketchwood.schemas.definitions import Definition, ModelDefinition, RollupDefinition
from sketchwood.schemas.rollup import Group
from sketchwood.workers.agents.aggregate.state import STATE_FORMAT, AggregateState
from sketchwood.workers.agents.coverage import input_coverage
from sketchwood.workers.agents.view import Coverage, GlobalCell
from sketchwood.workers.rollups.levels import cover, spans_of
from sketchwood.workers.state import keys
from sketchwood.workers.state.store import StateStore

_decode_group: Callable[[bytes], Group] = lru_cache(4096)(msgspec.msgpack.Decoder(Group).decode)


class GlobalView:
    """`stores` go by definition id, as do `notes` on files that it has not read to their end.

    `partitions` go by stream, for when none has reported.
    """

    def __init__(
        self,
        stores: Mapping[bytes, StateStore],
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

    def state(self, definition: Definition) -> AggregateState:
        store = self._stores.get(definition.id)
        return STATE_FORMAT.decode(store.manifest.state) if store and store.manifest else AggregateState()

    def coverage(self, definition: Definition) -> Coverage:
        state, store = self.state(definition), self._stores.get(definition.id)
        partitions = self._partitions.get(definition.stream.name, 0)
        coverage = input_coverage(definition, state, partitions, self._now)
        notes = self._notes.get(definition.id, ())
        return replace(
            coverage,
            horizon=store.manifest.horizon if store and store.manifest else None,
            span=self._span(definition, state) if isinstance(definition, RollupDefinition) else None,
            warnings=[*notes, *coverage.warnings, *_behind_others(definition, state)],
            unread=math.inf if notes else coverage.unread,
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
        for cell, version in self._live(definition, start, end, step):
            group = _decode_group(keys.group_bytes(cell))
            if wanted is None or wanted(group):
                yield GlobalCell(keys.start_of(cell), group, self._stores[definition.id].data(cell, version))

    def _live(
        self, definition: RollupDefinition, start: int | None, end: int | None, step: int | None
    ) -> Iterator[tuple[bytes, keys.Version]]:
        store, state = self._stores.get(definition.id), self.state(definition)
        if store is None or (newest := state.newest) is None:
            return
        if every := definition.rollup.every:
            start = store.horizon if start is None else max(start, store.horizon)
            end = newest + every if end is None else min(end, newest + every)
            ranges = list(cover(spans_of(every), start, end, state.closed_until, step))
        else:
            ranges = [(0, keys.EARLIEST, keys.LATEST)]
        for level, first, last in ranges:
            yield from store.live_between(keys.CELLS + level, first, last)

    def expired_rows(self, definition: RollupDefinition) -> int:
        state = self.state(definition)
        live = sum(version.rows for _, version in self._live(definition, None, None, None))
        return max(0, sum(heard.latest.tally.accepted for heard in state.heard.values()) - live)

    def model(self, definition: ModelDefinition) -> bytes | None:
        store = self._stores.get(definition.id)
        return store.read(keys.MODEL_CELL) if store else None

    def model_version(self, definition: ModelDefinition) -> int:
        """The number of rows behind the global model. It only grows, and is 0 before there is one."""
        store = self._stores.get(definition.id)
        version = store.find(keys.MODEL_CELL).live if store else None
        return version.rows if version else 0

    def _span(self, definition: RollupDefinition, state: AggregateState) -> tuple[int, int] | None:
        if not definition.rollup.every or state.newest is None:
            return None
        store = self._stores[definition.id]
        for cell, _ in store.live_between(keys.CELLS, store.horizon):
            return keys.start_of(cell), state.newest + definition.rollup.every
        return None


def _behind_others(definition: Definition, state: AggregateState) -> Iterator[str]:
    """The late rows that their own partitions could not count."""
    rows = {p: state.too_late(p) - heard.latest.tally.too_late for p, heard in sorted(state.heard.items())}
    if behind := [partition for partition, count in rows.items() if count]:
        yield (
            f"{sum(rows.values()):,} rows of {definition.stream.name} are left out (too_late): partitions "
            f"{behind} were behind the others, which had expired those buckets. Lengthen `keep`."
        )

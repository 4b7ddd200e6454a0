"""A rollup's global cells, at every time level."""

from collections import defaultdict
from collections.abc import Mapping

from sketchwood.schemas.definitions import RollupDefinition
from sketchwood.workers.engine.aggregate.levels import spans_of
from sketchwood.workers.engine.aggregate.task import AggregateTask
from sketchwood.workers.engine.cells import CellType
from sketchwood.workers.engine.store import keys
from sketchwood.workers.engine.store.journal import Journal
from sketchwood.workers.engine.store.keys import Version

_Written = dict[bytes, tuple[int, bytes]]  # rows and data by cell: not readable from the ledger yet


class GlobalRollup(AggregateTask):
    def __init__(self, definition: RollupDefinition, journal: Journal, slot: int, writer: bytes) -> None:
        super().__init__(definition, journal, slot, writer)
        self._type = CellType(definition)
        self._spans = spans_of(definition.rollup.every) if definition.rollup.every else []
        self._written: _Written = {}

    def write_changes(self, now: int, final: bool) -> None:
        super().write_changes(now, final)
        written, self._written = self._written, {}
        if not written:
            return
        was_newest, latest = self.state.newest, keys.start_of(max(written))
        self.state.newest = newest = latest if was_newest is None else max(was_newest, latest)
        for level in range(1, len(self._spans)):
            written = self._coarsen(level, written, was_newest, newest)

    def _merge(self, cell: bytes, rows: int, parts: Mapping[int, bytes]) -> None:
        self._written[cell] = self._write(cell, rows, list(parts.values()))

    def _write(self, cell: bytes, rows: int, pieces: list[bytes]) -> tuple[int, bytes]:
        data = pieces[0] if len(pieces) == 1 else self._type.merge(pieces)
        self.ledger.write(cell, self.offset, rows, data)
        return rows, data

    def _coarsen(self, level: int, finer: _Written, was_newest: int | None, newest: int) -> _Written:
        """Build the cells of the spans that have just closed, and again those whose finer cells changed."""
        space, span = keys.CELLS + level, self._spans[level]
        changed_in: defaultdict[int, list[bytes]] = defaultdict(list)
        for cell in finer:
            changed_in[keys.start_of(cell) // span * span].append(cell)
        was_open = None if was_newest is None else was_newest // span * span
        written = {}
        for start in sorted({*changed_in, *([] if was_open is None else [was_open])}):
            if start + span > newest or (self.horizon is not None and start < self.horizon):
                continue
            children: defaultdict[bytes, dict[bytes, Version | None]] = defaultdict(dict)
            for cell, version in self.ledger.live_between(space - 1, start, start + span):
                children[keys.moved(cell, space, start)][cell] = version
            for cell in changed_in[start]:
                children[keys.moved(cell, space, start)][cell] = None
            for cell, versions in children.items():
                if start == was_open or None in versions.values():
                    pieces = [
                        (version.rows, self.ledger.data(child, version)) if version else finer[child]
                        for child, version in versions.items()
                    ]
                    written[cell] = self._write(cell, sum(p[0] for p in pieces), [p[1] for p in pieces])
        return written

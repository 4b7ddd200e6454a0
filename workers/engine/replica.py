"""A read-only copy of the aggregator's ledgers, fed from its changelog."""

from collections import defaultdict
from collections.abc import Iterable
from copy import deepcopy

from sketchwood.schemas.definitions import Definition
from sketchwood.workers.engine.store import keys
from sketchwood.workers.engine.store.disk import Change, RocksDisk
from sketchwood.workers.engine.store.ledger import Ledger, Totals


class Replica:
    """Shows a ledger only at a marker whose checksum matches, on a frozen disk that any thread may read."""

    def __init__(self, definitions: Iterable[Definition], disk: RocksDisk) -> None:
        self._disk = disk
        self._definitions = {keys.ledger_key(d.id, keys.GLOBAL): d for d in definitions}
        self._touched: dict[bytes, set[bytes]] = {}  # since the marker shown, by ledger
        self._newly_marked: set[bytes] = set()
        self.ledgers: dict[bytes, Ledger] = {}  # by definition id. Replaced, never changed

    @property
    def unverified(self) -> list[Definition]:
        """Those whose newest marker does not match the cells read so far."""
        return [self._definitions[key] for key in sorted(self._newly_marked)]

    def apply(self, changes: Iterable[Change]) -> None:
        needed = []
        for key, value in changes:
            ledger, cell = key[: keys.LEDGER_SIZE], keys.cell_of(key)
            if ledger not in self._definitions or cell[0] == keys.PARTS:
                continue
            needed.append((key, value))
            if cell == keys.MARKER_CELL:
                self._newly_marked.add(ledger)
            elif ledger in self._touched:
                self._touched[ledger].add(cell)
        self._disk.apply(needed)

    def publish(self) -> None:
        """Move each ledger on to its newest marker, if that one's cells are all here."""
        for key in list(self._newly_marked):
            definition_id = self._definitions[key].id
            ledger, shown = Ledger(self._disk.frozen(), key), self.ledgers.get(definition_id)
            if ledger.marker is None:
                continue
            if shown is None:
                matches = ledger.is_whole(lambda space: space != keys.PARTS)
                changed: Iterable[tuple[bytes, list[bytes]]] = ledger.all_stored()
            else:
                changed = [(cell, ledger.chunks(cell)) for cell in self._changed(shown, ledger)]
                matches = _follows(shown, ledger, changed)
            if matches:
                offset = ledger.marker.offset
                # A version above this marker changes its cell at a later one, with no new record.
                ahead = (
                    cell for cell, chunks in changed if chunks and keys.version_of(chunks[-1]).offset > offset
                )
                self._touched[key] = set(ahead)
                self._newly_marked.remove(key)
                self.ledgers = self.ledgers | {definition_id: ledger}

    def _changed(self, shown: Ledger, ledger: Ledger) -> set[bytes]:
        spaces = shown.marker.totals if shown.marker else ()
        expired = (cell for s in spaces for cell, _ in shown.live_between(s, shown.horizon, ledger.horizon))
        return {*self._touched[ledger.key], *expired}


def _follows(shown: Ledger, ledger: Ledger, changed: Iterable[tuple[bytes, list[bytes]]]) -> bool:
    """`is_whole`, at a cost that follows what changed."""
    assert shown.marker is not None
    assert ledger.marker is not None
    totals = defaultdict(Totals, deepcopy(shown.marker.totals))
    for cell, chunks in changed:
        if before := shown.version(cell):
            totals[cell[0]].add(cell, before.rows, -1)
        if after := ledger.live_version(cell, chunks):
            totals[cell[0]].add(cell, after.rows)
    return all(totals[space] == total for space, total in ledger.marker.totals.items() if space != keys.PARTS)

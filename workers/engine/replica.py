"""A read-only copy of the aggregator's ledgers, fed from its changelog."""

from collections import defaultdict
from collections.abc import Iterable
from copy import deepcopy

from sketchwood.schemas.definitions import Definition
from sketchwood.workers.engine.store import keys
from sketchwood.workers.engine.store.disk import Change, RocksDisk
from sketchwood.workers.engine.store.keys import Version
from sketchwood.workers.engine.store.ledger import Ledger, Totals


class Replica:
    """Shows a ledger only at a marker whose checksum matches, on a frozen disk that any thread may read."""

    def __init__(self, definitions: Iterable[Definition], disk: RocksDisk) -> None:
        self._disk = disk
        self._definitions = {keys.ledger_key(d.id, keys.GLOBAL): d for d in definitions}
        self._verified: dict[bytes, _Verified] = {}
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
            if ledger not in self._definitions or not _is_replicated(cell[0]):
                continue
            needed.append((key, value))
            if cell == keys.MARKER_CELL:
                self._newly_marked.add(ledger)
            elif ledger in self._verified:
                self._verified[ledger].touch(cell)
        self._disk.apply(needed)

    def publish(self) -> None:
        """Move each ledger on to its newest marker, if that one's cells are all here."""
        for key in list(self._newly_marked):
            ledger, last = Ledger(self._disk, key), self._verified.get(key)
            if ledger.marker is None:
                continue
            changed: Iterable[tuple[bytes, list[bytes]]] = (
                last.changed_in(ledger) if last else ledger.all_stored()
            )
            if last.leads_to(ledger, changed) if last else ledger.is_whole(_is_replicated):
                self._verified[key] = _Verified(ledger, changed)
                self._newly_marked.remove(key)
                self.ledgers = self.ledgers | {self._definitions[key].id: Ledger(self._disk.frozen(), key)}


class _Verified:
    """A marker that matched. Checking the next one against it costs only as much as has changed."""

    def __init__(self, ledger: Ledger, recent: Iterable[tuple[bytes, list[bytes]]]) -> None:
        assert ledger.marker is not None
        self._ledger, self._marker = ledger, ledger.marker
        # A version above this marker changes its cell at a later one, with no new record.
        self._counted: dict[bytes, Version | None] = {
            cell: ledger.live_version(cell, chunks)
            for cell, chunks in recent
            if chunks and keys.version_of(chunks[-1]).offset > self._marker.offset
        }

    def touch(self, cell: bytes) -> None:
        """Before the disk changes, note what the marker counted for this cell."""
        if cell not in self._counted:
            self._counted[cell] = self._ledger.version(cell)

    def changed_in(self, later: Ledger) -> list[tuple[bytes, list[bytes]]]:
        for space in self._marker.totals:
            for cell, version in self._ledger.live_between(space, self._ledger.horizon, later.horizon):
                self._counted.setdefault(cell, version)
        return [(cell, later.chunks(cell)) for cell in self._counted]

    def leads_to(self, later: Ledger, changed: Iterable[tuple[bytes, list[bytes]]]) -> bool:
        assert later.marker is not None
        totals = defaultdict(Totals, deepcopy(self._marker.totals))
        for cell, chunks in changed:
            if before := self._counted[cell]:
                totals[cell[0]].add(cell, before.rows, -1)
            if after := later.live_version(cell, chunks):
                totals[cell[0]].add(cell, after.rows)
        return all(
            totals[space] == sums for space, sums in later.marker.totals.items() if _is_replicated(space)
        )


def _is_replicated(space: int) -> bool:
    return space != keys.PARTS

"""A read-only copy of the aggregator's ledgers, fed from its changelog."""

from collections import defaultdict
from collections.abc import Iterable
from copy import deepcopy

from sketchwood.schemas.definitions import Definition
from sketchwood.workers.engine.store import keys
from sketchwood.workers.engine.store.disk import Change, RocksDisk
from sketchwood.workers.engine.store.ledger import Ledger, Stored, Totals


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
        needed, touched = [], defaultdict[bytes, set[bytes]](set)
        for change in changes:
            ledger, cell = change[0][: keys.LEDGER_SIZE], keys.cell_of(change[0])
            if ledger in self._definitions and _is_replicated(cell[0]):
                needed.append(change)
                touched[ledger].add(cell)
        for ledger, cells in touched.items():
            if keys.MARKER_CELL in cells:
                self._newly_marked.add(ledger)
            if ledger in self._verified:
                self._verified[ledger].touch(cells - {keys.MARKER_CELL})
        self._disk.apply(needed)

    def publish(self) -> None:
        """Move each ledger on to its newest marker, if that one's cells are all here."""
        for key in list(self._newly_marked):
            ledger, last = Ledger(self._disk, key), self._verified.get(key)
            if ledger.marker is None:
                continue
            changed = last.changed_in(ledger) if last else ledger.stored()
            if last.leads_to(ledger, changed) if last else ledger.is_whole(holds_space=_is_replicated):
                self._verified[key] = _Verified(ledger, changed)
                self._newly_marked.remove(key)
                self.ledgers = self.ledgers | {self._definitions[key].id: Ledger(self._disk.frozen(), key)}


class _Verified:
    """A marker that matched. Checking the next one against it costs only as much as has changed."""

    def __init__(self, ledger: Ledger, recent: Iterable[Stored]) -> None:
        assert ledger.marker is not None
        self._ledger, self._marker = ledger, ledger.marker
        # A version above this marker changes its cell at a later one, with no new record.
        self._counted = {
            cell: live
            for cell, chunks, live in recent
            if chunks and keys.version_of(chunks[-1]).offset > self._marker.offset
        }

    def touch(self, cells: set[bytes]) -> None:
        """Before the disk changes, note what the marker counted for these cells."""
        new = sorted(cell for cell in cells if cell not in self._counted)
        self._counted.update((cell, live) for cell, _, live in self._ledger.find_all(new))

    def changed_in(self, later: Ledger) -> list[Stored]:
        for space in self._marker.totals:
            for cell, version in self._ledger.live_between(space, self._ledger.horizon, later.horizon):
                self._counted.setdefault(cell, version)
        return list(later.find_all(sorted(self._counted)))

    def leads_to(self, later: Ledger, changed: Iterable[Stored]) -> bool:
        totals = defaultdict(Totals, deepcopy(self._marker.totals))
        for cell, _, live in changed:
            totals[cell[0]].replace(cell, self._counted[cell], live)
        return later.has_totals(totals, _is_replicated)


def _is_replicated(space: int) -> bool:
    return space != keys.PARTS

"""A read-only copy of the aggregator's stores, fed from its changelog."""

from collections import defaultdict
from collections.abc import Iterable
from copy import deepcopy

from sketchwood.schemas.definitions import Definition
from sketchwood.workers.state import keys
from sketchwood.workers.state.disk import Change, RocksDisk
from sketchwood.workers.state.store import StateStore, Stored, Totals


class Replica:
    """Shows a store only at a manifest whose checksum matches, on a frozen disk that any thread may read."""

    def __init__(self, definitions: Iterable[Definition], disk: RocksDisk) -> None:
        self._disk = disk
        self._definitions = {keys.store_key(d.id, keys.GLOBAL): d for d in definitions}
        self._verified: dict[bytes, _Verified] = {}
        self._newly_marked: set[bytes] = set()
        self.stores: dict[bytes, StateStore] = {}  # by definition id. Replaced, never changed

    @property
    def unverified(self) -> list[Definition]:
        """Those whose newest manifest does not match the cells read so far."""
        return [self._definitions[key] for key in sorted(self._newly_marked)]

    def apply(self, changes: Iterable[Change]) -> None:
        needed, touched = [], defaultdict[bytes, set[bytes]](set)
        for change in changes:
            store, cell = change[0][: keys.STORE_SIZE], keys.cell_of(change[0])
            if store in self._definitions and _is_replicated(cell[0]):
                needed.append(change)
                touched[store].add(cell)
        for store, cells in touched.items():
            if keys.MANIFEST_CELL in cells:
                self._newly_marked.add(store)
            if store in self._verified:
                self._verified[store].touch(cells - {keys.MANIFEST_CELL})
        self._disk.apply(needed)

    def publish(self) -> None:
        """Move each store on to its newest manifest, if that one's cells are all here."""
        for key in list(self._newly_marked):
            store, last = StateStore(self._disk, key), self._verified.get(key)
            if store.manifest is None:
                continue
            changed = last.changed_in(store) if last else store.stored()
            if last.leads_to(store, changed) if last else store.is_whole(holds_space=_is_replicated):
                self._verified[key] = _Verified(store, changed)
                self._newly_marked.remove(key)
                self.stores = self.stores | {self._definitions[key].id: StateStore(self._disk.frozen(), key)}


class _Verified:
    """A manifest that matched. Checking the next one against it costs only as much as has changed."""

    def __init__(self, store: StateStore, recent: Iterable[Stored]) -> None:
        assert store.manifest is not None
        self._store, self._manifest = store, store.manifest
        # A version above this manifest changes its cell at a later one, with no new record.
        self._counted = {
            cell: live
            for cell, chunks, live in recent
            if chunks and keys.version_of(chunks[-1]).offset > self._manifest.offset
        }

    def touch(self, cells: set[bytes]) -> None:
        """Before the disk changes, note what the manifest counted for these cells."""
        new = sorted(cell for cell in cells if cell not in self._counted)
        self._counted.update((cell, live) for cell, _, live in self._store.find_all(new))

    def changed_in(self, later: StateStore) -> list[Stored]:
        for space in self._manifest.totals:
            for cell, version in self._store.live_between(space, self._store.horizon, later.horizon):
                self._counted.setdefault(cell, version)
        return list(later.find_all(sorted(self._counted)))

    def leads_to(self, later: StateStore, changed: Iterable[Stored]) -> bool:
        totals = defaultdict(Totals, deepcopy(self._manifest.totals))
        for cell, _, live in changed:
            totals[cell[0]].replace(cell, self._counted[cell], live)
        return later.has_totals(totals, _is_replicated)


def _is_replicated(space: int) -> bool:
    return space != keys.PARTS

"""A read-only copy of the aggregator's state stores, fed from its changelog."""

from collections import defaultdict
from collections.abc import Iterable

from sketchwood.schemas.definitions import Definition
from sketchwood.workers.state import keys
from sketchwood.workers.state.disk import Change, RocksDisk
from sketchwood.workers.state.store import BrokenCheckpointError, StateStore


class Replica:
    """Shows a store only at a manifest whose pages are all here, on a frozen disk for any thread."""

    def __init__(self, definitions: Iterable[Definition], disk: RocksDisk) -> None:
        self._disk = disk
        self._owners = {keys.shard_store(d.id, shard): d for d in definitions for shard in range(d.shards)}
        self._shown: dict[bytes, StateStore] = {}
        self._changed = set(self._owners)  # the disk may hold any of them already
        # Shown pages that have since been deleted. A loser's manifest may still name them.
        self._deleted: defaultdict[bytes, set[keys.PageId]] = defaultdict(set)
        self.stores: dict[bytes, list[StateStore]] = {}  # by definition id. Replaced, never changed

    @property
    def unverified(self) -> list[Definition]:
        """Those whose newest manifest names pages that have not been read."""
        return [self._owners[key] for key in sorted(self._changed)]

    def apply(self, changes: Iterable[Change], *bookmarks: Change) -> None:
        """The caller's `bookmarks` are stored in the same write."""
        needed = [change for change in changes if change[0][: keys.STORE_SIZE] in self._owners]
        for key, value in needed:
            store = key[: keys.STORE_SIZE]
            if keys.is_manifest(key):
                if value or keys.page_of(key).sequence >= self._sequence(store):
                    self._changed.add(store)
            elif value is None and store in self._shown and keys.page_of(key) in self._shown[store].pages:
                self._changed.add(store)
                self._deleted[store].add(keys.page_of(key))
        self._disk.apply([*needed, *bookmarks])

    def publish(self) -> None:
        """Move each store on to its newest manifest, if that one's pages are all here."""
        if not self._changed:
            return
        disk, moved = self._disk.frozen(), set()
        for key in self._shown.keys() - self._changed:
            self._shown[key].disk = disk  # a frozen disk keeps RocksDB from deleting files
        for key in list(self._changed):
            try:
                store = StateStore(disk, key, earlier := self._shown.get(key))
                store.check_pages(earlier)
            except BrokenCheckpointError:
                continue
            is_current = (store.manifest.sequence if store.manifest else 0) >= self._sequence(key)
            if is_current and self._deleted[key].isdisjoint(store.pages):
                del self._deleted[key]
                self._shown[key] = store
                self._changed.remove(key)
                moved.add(self._owners[key])
        for definition in moved:
            shards = [self._shown.get(keys.shard_store(definition.id, n)) for n in range(definition.shards)]
            if all(shards):
                self.stores = self.stores | {definition.id: list(filter(None, shards))}

    def drop_stale_keys(self) -> None:
        """Their tombstones expired before they were read. Call it at the changelog's end."""
        for key, store in self._shown.items():
            unused = set(store.stored_keys()) - store.live_keys()
            sequence = self._sequence(key)
            self._disk.apply((each, None) for each in unused if keys.page_of(each).sequence < sequence)

    def _sequence(self, key: bytes) -> int:
        store = self._shown.get(key)
        return store.manifest.sequence if store and store.manifest else 0

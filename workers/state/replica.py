"""A read-only copy of the aggregator's state stores, fed from its changelog."""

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
        self.stores: dict[bytes, list[StateStore]] = {}  # by definition id. Replaced, never changed

    @property
    def unverified(self) -> list[Definition]:
        """Those whose newest manifest names pages that have not been read."""
        return [self._owners[key] for key in sorted(self._changed)]

    def apply(self, changes: Iterable[Change]) -> None:
        needed = [change for change in changes if change[0][: keys.STORE_SIZE] in self._owners]
        self._changed.update(
            key[: keys.STORE_SIZE] for key, value in needed if value and keys.is_manifest(key)
        )
        self._disk.apply(needed)

    def publish(self) -> None:
        """Move each store on to its newest manifest, if that one's pages are all here."""
        if not self._changed:
            return
        disk, moved = self._disk.frozen(), set()
        for key in list(self._changed):
            try:
                store = StateStore(disk, key, earlier := self._shown.get(key))
                store.check_pages(earlier)
            except BrokenCheckpointError:
                continue
            self._shown[key] = store
            self._changed.remove(key)
            moved.add(self._owners[key])
        for definition in moved:
            shards = [self._shown.get(keys.shard_store(definition.id, n)) for n in range(definition.shards)]
            if all(shards):
                self.stores = self.stores | {definition.id: list(filter(None, shards))}

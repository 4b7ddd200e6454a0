"""The query role's database, and how far it has read each partition of the aggregator's changelog."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from secrets import token_hex

import msgspec

from sketchwood.workers.kafka.topics import Topic
from sketchwood.workers.state import keys
from sketchwood.workers.state.disk import Change, RocksDisk, open_database

_BOOKMARK = b"\0"  # followed by the partition. No store's key begins so


class _Bookmark(msgspec.Struct, array_like=True):
    position: int  # the next offset to read
    stores: set[bytes]  # whose records were kept


def open_replica_disk(folder: Path, changelog: Topic, *, afresh: bool) -> RocksDisk:
    """The disk that an earlier start left for this very topic, or an empty one.

    An empty one gets a new path, because a query that still reads the last one holds its lock.
    """
    prefix = changelog.id.encode().hex()
    kept = None if afresh or not prefix else next(folder.glob(f"{prefix}-*"), None)
    if kept is None:
        shutil.rmtree(folder, ignore_errors=True)
    return RocksDisk(open_database(kept or folder / f"{prefix}-{token_hex(4)}", has_changelog=True))


class Bookmarks:
    """`stores` are those to keep, each with its partition."""

    def __init__(self, stores: Mapping[bytes, int]) -> None:
        self._stores = {p: {key for key in stores if stores[key] == p} for p in set(stores.values())}

    def at(self, partition: int, position: int) -> Change:
        bookmark = _Bookmark(position, self._stores[partition])
        return _BOOKMARK + bytes([partition]), msgspec.msgpack.encode(bookmark)

    def resume(self, disk: RocksDisk) -> dict[int, int]:
        """Where to read from: the start, if a partition has a new store. Deletes stores no longer kept."""
        positions, frozen = dict.fromkeys(self._stores, 0), disk.frozen()
        changes: list[Change] = []
        for key in frozen.keys(_BOOKMARK, _BOOKMARK + keys.PAST_THE_END):
            partition, bookmark = key[-1], msgspec.msgpack.decode(frozen.get(key), type=_Bookmark)
            wanted = self._stores.get(partition, set())
            if wanted and wanted <= bookmark.stores:
                positions[partition] = bookmark.position
            changes.append(self.at(partition, positions[partition]) if wanted else (key, None))
            for store in bookmark.stores - wanted:
                changes += [(each, None) for each in frozen.keys(store, store + keys.PAST_THE_END)]
        disk.apply(changes)
        return positions

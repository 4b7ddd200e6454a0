"""A Faust table whose RocksDB partitions the engine reads directly."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, cast

import faust
import rocksdict
from faust.stores import rocksdb
from faust.types import TP, CollectionT, EventT, StoreT

from sketchwood.workers.state.disk import Change, DiskPart, RocksDisk, open_database
from sketchwood.workers.state.manifest import change_of

FAUST_LOG = logging.getLogger("faust")  # subclasses would otherwise log under our package's name


class SlotStore(rocksdb.Store):
    """The `SlotTables`, in one RocksDB. A database for each slot would need six open files for each."""

    logger = FAUST_LOG

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # While tasks work on a slot, records that Faust still delivers, such as another writer's deletions,
        # must not change its disk under them.
        self.held: set[int] = set()
        self.records_restored = 0
        self._withheld_to: dict[int, int] = {}  # the end of what Faust has delivered and the disk may lack
        # With our options: Faust's take over 2 GiB a database.
        self._database = open_database(self.path / self.basename, has_changelog=True)
        self._disk = RocksDisk(self._database)

    def disk(self, slot: int) -> DiskPart:
        return DiskPart(self._disk, slot.to_bytes(4))

    def position(self, slot: int) -> int:
        last = self.persisted_offset(TP("", slot))
        return 0 if last is None else last + 1

    def persisted_offset(self, tp: TP) -> int | None:
        try:
            return int(self.disk(tp.partition).get(self.offset_key))
        except KeyError:
            return None

    def apply(self, slot: int, changes: Iterable[Change], position: int) -> None:
        self.disk(slot).apply([*changes, (self.offset_key, b"%d" % (position - 1))])

    def wipe(self, slot: int) -> None:
        self._withheld_to[slot] = max(self.position(slot), self._withheld_to.get(slot, 0))
        self._disk.apply([(key, None) for key in self._disk.keys(slot.to_bytes(4), (slot + 1).to_bytes(4))])

    def apply_changelog_batch(
        self, batch: Iterable[EventT[Any]], to_key: Callable[[Any], Any], to_value: Callable[[Any], Any]
    ) -> None:
        """Faust keeps its own offsets, so its records may be behind the disk's position or past a gap."""
        messages = [event.message for event in batch]
        for slot in {message.partition for message in messages}:
            position, withheld_to = self.position(slot), self._withheld_to.get(slot, 0)
            if not (new := [m for m in messages if m.partition == slot and m.offset >= position]):
                continue
            if slot in self.held or position < min(withheld_to, new[0].offset):
                self._withheld_to[slot] = max(withheld_to, new[-1].offset + 1)
            else:
                self.apply(
                    slot, (change_of(m.key or b"", m.value, m.offset) for m in new), new[-1].offset + 1
                )
                self.records_restored += len(new)

    def revoke_partitions(self, table: CollectionT, tps: set[TP]) -> None:
        self.held &= {tp.partition for tp in self.app.assignor.assigned_actives()}

    def close(self) -> None:
        """Faust leaves closing to the garbage collector, and a database left open stays locked."""
        with suppress(Exception):  # a full disk fails here too. The changelog has what is not flushed
            self._disk.close()

    def _db_for_partition(self, partition: int) -> rocksdict.Rdict:
        return self._database


class SlotTable(faust.Table):  # type: ignore[type-arg]
    logger = FAUST_LOG

    @property
    def slots(self) -> SlotStore:
        return cast(SlotStore, self.data)

    def _new_store(self) -> StoreT[bytes, bytes]:
        return SlotStore("rocksdb:", self.app, self, table_name=self.name, loop=self.loop)

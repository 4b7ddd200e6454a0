"""A Faust table whose RocksDB partitions the engine reads directly, with Faust's hazards closed."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, cast

import faust
import rocksdict
from faust.stores import rocksdb
from faust.tables.manager import TableManager
from faust.types import TP, CollectionT, EventT, StoreT

from sketchwood.workers.state.disk import Change, RocksDisk, open_database
from sketchwood.workers.state.manifest import change_of

FAUST_LOG = logging.getLogger("faust")  # or its subclasses would chatter in ours


class SlotStore(rocksdb.Store):
    """A database a slot. Each holds its changelog partition up to `position`, and then some."""

    logger = FAUST_LOG

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # While tasks work on a slot, records that Faust still delivers, such as another writer's deletions,
        # must not change its disk under them.
        self.held: set[int] = set()
        self.records_restored = 0
        self._disks: dict[int, RocksDisk] = {}

    def disk(self, slot: int) -> RocksDisk:
        if slot not in self._disks:
            self._disks[slot] = RocksDisk(self._db_for_partition(slot))
        return self._disks[slot]

    def position(self, slot: int) -> int:
        """The next changelog offset to apply."""
        last = self.persisted_offset(TP("", slot))
        return 0 if last is None else last + 1

    def apply(self, slot: int, changes: Iterable[Change], position: int) -> None:
        self.disk(slot).apply([*changes, (self.offset_key, b"%d" % (position - 1))])

    def wipe(self, slot: int) -> None:
        self._close(slot)
        rocksdict.Rdict.destroy(str(self.partition_path(slot)))

    def apply_changelog_batch(
        self, batch: Iterable[EventT[Any]], to_key: Callable[[Any], Any], to_value: Callable[[Any], Any]
    ) -> None:
        free = [event.message for event in batch if event.message.partition not in self.held]
        self.records_restored += len(free)
        for slot in {message.partition for message in free}:
            own = [message for message in free if message.partition == slot]
            changes = (change_of(message.key or b"", message.value, message.offset) for message in own)
            self.apply(slot, changes, own[-1].offset + 1)

    def revoke_partitions(self, table: CollectionT, tps: set[TP]) -> None:
        """Faust leaves closing to the garbage collector, and a database left open stays locked."""
        self.held &= {tp.partition for tp in self.app.assignor.assigned_actives()}
        for tp in tps:
            self._close(tp.partition)

    async def stop(self) -> None:
        for slot in list(self._dbs):
            self._close(slot)

    def _close(self, slot: int) -> None:
        self._disks.pop(slot, None)
        if (database := self._dbs.pop(slot, None)) is not None:
            with suppress(Exception):  # a full disk fails here too. The changelog has what is not flushed
                database.close()

    def _open_for_partition(self, partition: int) -> rocksdict.Rdict:
        """With our options: Faust's take over 2 GiB a partition."""
        return open_database(self.partition_path(partition), has_changelog=True)


class SlotTable(faust.Table):  # type: ignore[type-arg]
    logger = FAUST_LOG

    @property
    def slots(self) -> SlotStore:
        return cast(SlotStore, self.data)

    @property
    def records_to_restore(self) -> int:
        return cast(TableManager, self.app.tables).recovery.active_remaining_total()

    def _new_store(self) -> StoreT[bytes, bytes]:
        return SlotStore("rocksdb:", self.app, self, table_name=self.name, loop=self.loop)

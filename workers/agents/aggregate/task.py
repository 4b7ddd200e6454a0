"""Keeps each partition's newest snapshot of each cell, so that duplicates and reordering are harmless."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping

from sketchwood.schemas.definitions import Definition
from sketchwood.schemas.snapshots import MERGE_FORMAT, Chunk, Progress, Snapshot, Snapshots
from sketchwood.workers.agents.aggregate.state import STATE_FORMAT, AggregateState
from sketchwood.workers.state import keys
from sketchwood.workers.state.checkpoint import BYTES_A_CELL, Task
from sketchwood.workers.state.journal import Journal
from sketchwood.workers.state.store import Stored
from sketchwood.workers.state.writer import StoreWriter


class AggregateTask(Task):
    def __init__(self, definition: Definition, journal: Journal, slot: int, writer: bytes) -> None:
        self.definition = definition
        self.journal = journal
        key = keys.store_key(definition.id, keys.GLOBAL)
        self.store = StoreWriter(journal, slot, key, writer, f"{definition}, at the aggregator")
        manifest = self.store.manifest
        self.offset = manifest.offset if manifest else 0
        self.horizon = manifest.horizon if manifest else None
        self.state = STATE_FORMAT.decode(manifest.state) if manifest else AggregateState()
        self._arrived: defaultdict[bytes, dict[int, Snapshot]] = defaultdict(dict)
        self._unreported: set[int] = set()  # partitions that are in the middle of a checkpoint

    @property
    def expects_more(self) -> bool:
        return bool(self._unreported)

    @property
    def oldest(self) -> int:
        """Cells that start before this are dead as of the coming checkpoint."""
        return keys.EARLIEST if self.horizon is None else self.horizon

    def receive(self, offset: int, record: bytes) -> None:
        if offset >= self.offset:
            self._read(record)
            self.offset = offset + 1

    def skip_lost(self, first_offset: int) -> None:
        """Go on from where the merge topic now starts. Queries fail until the cells are sent again."""
        if first_offset > self.offset:
            self.state.forget_continuity()
            self.offset = first_offset

    async def write_changes(self, now: int, final: bool) -> None:
        arrivals, self._arrived, self.unsaved_bytes = self._arrived, defaultdict(dict), 0
        self._unreported.clear()
        cells = sorted(cell for cell in arrivals if keys.start_of(cell) >= self.store.horizon)
        families = self.store.find_families(list(map(keys.parts_of, cells)))
        for merged, parts in zip(self.store.find_all(cells), families, strict=True):
            self._store_parts(
                merged, {keys.partition_of(p.cell): p for p in parts}, arrivals.pop(merged.cell)
            )
            await self.journal.make_room()

    def mark(self) -> None:
        if self.offset > (self.store.manifest.offset if self.store.manifest else 0):
            self.store.mark(self.offset, self.horizon, STATE_FORMAT.encode(self.state))

    @abstractmethod
    def _merge(self, old: Stored, rows: int, parts: Mapping[int, bytes]) -> None:
        """Write the global cell."""

    def _note_rows(self, cell: bytes, partition: int, rows: int) -> None:
        """A partition has sent this many new rows of a cell that was live at the last checkpoint."""

    def _read(self, data: bytes) -> None:
        match MERGE_FORMAT.decode(data):
            case Chunk() as chunk:
                if whole := self.state.assemble(chunk):
                    self._read(whole)
            case Snapshots() as snapshots if self.state.is_from_the_same_topic(snapshots.topic_id):
                self._keep_newest(snapshots)
                self._unreported.add(snapshots.partition)
                self.unsaved_bytes += len(data) + BYTES_A_CELL * len(snapshots.cells)
            case Progress() as progress if self.state.is_from_the_same_topic(progress.topic_id):
                self.state.hear(progress)
                self._unreported.discard(progress.partition)
                if progress.horizon is not None and (self.horizon is None or progress.horizon > self.horizon):
                    self.horizon = progress.horizon

    def _keep_newest(self, snapshots: Snapshots) -> None:
        partition = snapshots.partition
        self.state.ahead[partition] = max(self.state.ahead.get(partition, 0), snapshots.offset)
        if snapshots.opening and partition not in self.state.opened:
            self.state.opened.append(partition)
        for snapshot in snapshots.cells:
            arrived = self._arrived[snapshot.cell]
            if partition not in arrived or snapshot.rows > arrived[partition].rows:
                arrived[partition] = snapshot

    def _store_parts(self, merged: Stored, stored: dict[int, Stored], arrived: dict[int, Snapshot]) -> None:
        live = {partition: part.live for partition, part in stored.items() if part.live}
        newer = {p: new for p, new in arrived.items() if p not in live or new.rows > live[p].rows}
        for partition, new in newer.items():
            self._note_rows(
                merged.cell, partition, new.rows - (live[partition].rows if partition in live else 0)
            )
        if not newer or keys.start_of(merged.cell) < self.oldest:
            return
        rows, parts = 0, {}
        for partition in sorted(live.keys() | newer.keys()):
            old = stored.get(partition) or Stored(keys.part_key(merged.cell, partition))
            if snapshot := newer.get(partition):
                self.store.write(old, self.offset, snapshot.rows, snapshot.data)
                rows, parts[partition] = rows + snapshot.rows, snapshot.data
            else:
                version = live[partition]
                rows, parts[partition] = rows + version.rows, self.store.data(old.cell, version)
        self._merge(merged, rows, parts)

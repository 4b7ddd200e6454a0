"""Sends rows or labels on to the join topic, to the partition of their id."""

import msgspec
import numpy as np

from sketchwood.schemas.batch import Batch, Copy
from sketchwood.schemas.definitions import JoinSide
from sketchwood.schemas.joins import JOIN_FORMAT, Forwarded
from sketchwood.schemas.snapshots import RECORD_SIZE
from sketchwood.workers.agents.ingest.task import IngestTask, Source
from sketchwood.workers.input.files import split_by_partition
from sketchwood.workers.state.journal import Journal


class ForwardTask(IngestTask):
    """After a crash it sends records again. The join drops them by their offsets."""

    def __init__(self, side: JoinSide, source: Source, journal: Journal, slot: int, writer: bytes) -> None:
        super().__init__(side, source, journal, slot, writer)
        self._side = side
        self._announced: tuple[int, int] | None = None

    async def write_pages(self, now: int, final: bool) -> None:
        source = self.source
        # The join's clock is its records' append times, so one sender also writes while there is no input.
        keeps_time = source.partition == 0 and not self._side.is_labels
        if self._announced == (self.offset, source.partitions) and not keeps_time:
            return
        self._announced = self.offset, source.partitions
        for target in range(source.join_partitions):
            tally = self.state.tally if target == source.partition % source.join_partitions else None
            self._forward(target, self._record(self.offset, partitions=source.partitions, tally=tally))

    async def send(self, now: int) -> None:
        """Sends no report: the join task's reports include this task's offsets and tally."""

    def missed(self, copy: Copy) -> bool:
        """Under any writer id, because the join has passed the original and drops it if it comes again."""
        return self.misses.are_named_in(copy)

    def _add(self, batch: Batch, now: int) -> None:
        for target, share in split_by_partition(batch, self.source.join_partitions, self._side.id_field):
            pieces = -(-share.columns.select(self._side.fields).nbytes // RECORD_SIZE)
            for rows in np.array_split(np.arange(len(share)), min(pieces, len(share))) if len(share) else ():
                self._forward(target, self._rows(share.take(rows)))

    def _rows(self, batch: Batch) -> Forwarded:
        values = zip(*(batch.columns[field].to_pylist() for field in self._side.fields), strict=True)
        return self._record(
            int(batch.offsets[-1]) + 1,
            offsets=batch.offsets.tolist(),
            times=batch.times.tolist(),
            ids=batch.columns[self._side.id_field].to_pylist(),
            values=list(values),
        )

    def _record(self, end: int, **rest: object) -> Forwarded:
        return msgspec.structs.replace(Forwarded(self._side.is_labels, self.source.partition, end), **rest)

    def _forward(self, target: int, record: Forwarded) -> None:
        self.journal.forward(self._side.of.join_topic, target, JOIN_FORMAT.encode(record))

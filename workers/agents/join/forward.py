"""Sends rows or labels on to the join topic, which has a partition for each learner."""

import numpy as np

from sketchwood.schemas.batch import ELEMENT, Batch, Copy
from sketchwood.schemas.definitions import JoinSide
from sketchwood.schemas.joins import JOIN_FORMAT, NO_TIME, Forwarded
from sketchwood.schemas.snapshots import RECORD_SIZE
from sketchwood.workers.agents.ingest.horizon import BLOCK
from sketchwood.workers.agents.ingest.task import IngestTask, Source
from sketchwood.workers.agents.join.columns import OFFSET, encode_rows, in_pieces, with_places
from sketchwood.workers.input.files import split_by_partition
from sketchwood.workers.state.journal import Journal


class ForwardTask(IngestTask):
    """After a crash it sends records again. The join drops them by their offsets."""

    def __init__(self, side: JoinSide, source: Source, journal: Journal, slot: int, writer: bytes) -> None:
        super().__init__(side, source, journal, slot, writer)
        self.side = side
        self.learners = side.of.model.learners or source.join_partitions
        # Whoever feeds it keeps these up to date.
        self.inputs = [source.partitions] * len(side.of.sides)
        self.is_idle = False
        self.looked_at: int | None = None  # when it was last known whether the partition is idle
        self._recent_times = np.full(BLOCK, NO_TIME)
        self._watermark = NO_TIME

    async def write_pages(self, now: int, final: bool) -> None:
        self.send_heartbeats(now, with_tally=True)

    def send_heartbeats(self, now: int = 0, *, with_tally: bool = False) -> None:
        """A learner waits for a silent partition, whose worker may be down with a backlog."""
        for learner in range(self.learners):
            record = self._record(self.offset)
            record.is_idle, record.age = self.is_idle, max(0, now - (self.looked_at or now))
            if with_tally and learner == self.source.partition % self.learners:
                record.tally = self.state.tally
            self._forward(learner, record)

    async def send(self, now: int) -> None:
        """Sends no report: the join task's reports include this task's offsets and tally."""

    def missed(self, copy: Copy) -> bool:
        """Under any writer id, because the join has passed the original and drops it if it comes again."""
        return self.misses.are_named_in(copy)

    def _add(self, batch: Batch, now: int) -> None:
        side, last_records = self.side, dict[int, Forwarded]()
        fields = [*filter(None, [side.id_field, *side.fields, side.stream.explode and ELEMENT])]
        for learner, share in split_by_partition(batch, self.learners, side.id_field or side.of.model.key):
            if len(share):
                for rows in in_pieces(with_places(share, fields), RECORD_SIZE, share.offsets):
                    if learner in last_records:
                        self._forward(learner, last_records[learner])
                    last_records[learner] = self._record(rows[OFFSET][-1].as_py() + 1, encode_rows(rows))
        # A median, so that a stray time does not move it. It holds only once the whole batch has been sent.
        self._recent_times = np.append(self._recent_times, batch.times[-BLOCK:])[-BLOCK:]
        self._watermark = int(np.sort(self._recent_times)[BLOCK // 2])
        for learner, record in last_records.items():
            record.watermark = self._watermark
            self._forward(learner, record)

    def _record(self, end: int, rows: bytes = b"") -> Forwarded:
        return Forwarded(
            self.side.is_labels, self.source.partition, end, rows, self._watermark, inputs=self.inputs
        )

    def _forward(self, learner: int, record: Forwarded) -> None:
        self.journal.forward(self.side.of.join_topic, learner, JOIN_FORMAT.encode(record))

"""A classifier whose labels come on a stream of their own. It reads one partition of the join topic."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import msgspec
import numpy as np
import pyarrow as pa

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.joins import JOIN_FORMAT, Forwarded, Value
from sketchwood.schemas.snapshots import JoinTally, SideSeen
from sketchwood.workers.agents.ingest.model import ModelTask
from sketchwood.workers.agents.ingest.task import Source
from sketchwood.workers.agents.join.waiting import WaitingRoom
from sketchwood.workers.input.records.values import ARROW_TYPES
from sketchwood.workers.state.journal import Journal

if TYPE_CHECKING:
    from sketchwood.workers.models.classifier import ClassifierLearner

WAITING = 1  # the label of a page of waiting rows, which its number follows

_decode = msgspec.msgpack.Decoder(list[Value]).decode


class JoinTask(ModelTask):
    """Predicts, waits, expires and learns in the join topic's order, so a replay gives the same result."""

    def __init__(
        self, definition: ModelDefinition, source: Source, journal: Journal, slot: int, writer: bytes
    ) -> None:
        super().__init__(definition, source, journal, slot, writer)
        assert definition.model.labels is not None
        self._settings = definition.model.labels
        self._classifier = cast("ClassifierLearner", self.learner)
        self._types = {name: ARROW_TYPES[kind] for name, kind in definition.stream.fields.items()}
        self._label = str(definition.model.label)
        self._counts = self.state.tally.join = self.state.tally.join or JoinTally()
        pages = map(self.store.read, sorted(self.store.labelled(WAITING), key=lambda page: page.label))
        self._room = WaitingRoom(self._counts.arrivals, pages)

    @property
    def topic(self) -> str:
        return cast(ModelDefinition, self.definition).join_topic

    def receive_forwarded(self, offset: int, appended_at: int, data: bytes) -> None:
        if offset < self.offset:
            return
        record, counts = JOIN_FORMAT.decode(data), self._counts
        counts.clock = max(counts.clock, appended_at)
        self._expire()
        side = counts.labels if record.is_labels else counts.rows
        if new := _unseen(record, side):
            self.state.tally.accepted += len(new.offsets)
            with self._timed():
                (self._take_labels if new.is_labels else self._take_rows)(new)
            self._expire()
        counts.arrivals = self._room.next_number
        counts.waiting_rows, counts.waiting_labels = self._room.rows, self._room.labels
        self.offset = offset + 1

    def _store(self) -> int:
        changed = dict(self._room.take_changed_pages())
        for page in self.store.labelled(WAITING):
            if page.label[1] in changed or page.label[1] < self._room.first_page:
                self.store.remove(page)
        for number, data in changed.items():
            self.store.write((WAITING, number), data)
        return super()._store()

    def _take_rows(self, record: Forwarded) -> None:
        """A row whose label came first is learned before the next row is predicted."""
        room, labels = self._room, list[Value]()
        for key in record.ids:
            labels.append(_decode(room.take(key)[0].values)[0] if room.has_label(key) else None)
        values = list(map(bytes, record.values))
        batch = self._batch(values, labels, record.times, record.offsets)
        decisions = self._classifier.learn(batch)
        assert decisions is not None
        ids = pa.array(record.ids, self._types[str(self._model.id)])
        self._publish(decisions, record.partition, batch.offsets, ids)
        self._publish_drift()
        predictions = decisions["prediction"].to_pylist()
        for key, row, label, prediction in zip(record.ids, values, labels, predictions, strict=True):
            if key is None:
                self._counts.rows_without_id += 1
            elif label is None:
                room.add(False, key, self._counts.clock, row, prediction)

    def _take_labels(self, record: Forwarded) -> None:
        room, matched = self._room, []
        for key, encoded, time, offset in zip(
            record.ids, record.values, record.times, record.offsets, strict=True
        ):
            (label,) = _decode(encoded)
            if key is None or label is None or room.has_label(key):
                self._counts.unmatched_labels += 1
            elif rows := room.take(key):
                matched += [(row.values, label, time, offset, row.prediction) for row in rows]
            else:
                room.add(True, key, self._counts.clock, bytes(encoded))
        if matched:
            values, labels, times, offsets, predictions = zip(*matched, strict=True)
            batch = self._batch(values, labels, times, offsets)
            self._classifier.learn_late(batch, pa.array(predictions, self._types[self._label]))
            self._publish_drift()

    def _expire(self) -> None:
        counts = self._counts
        too_old = counts.clock - self._settings.wait
        for waiter in self._room.expire(too_old, self._settings.max_waiting):
            counts.unmatched_labels += waiter.is_label
            counts.expired_rows += not waiter.is_label
            counts.crowded_out += waiter.arrived >= too_old

    def _batch(
        self, values: Sequence[bytes], labels: Sequence[Value], times: Sequence[int], offsets: Sequence[int]
    ) -> Batch:
        named = zip(self._model.features, zip(*map(_decode, values), strict=True), strict=True)
        columns = {
            name: pa.array(column, self._types[name]) for name, column in (*named, (self._label, labels))
        }
        return Batch(pa.record_batch(columns), np.array(times, np.int64), np.array(offsets, np.int64))


def _unseen(record: Forwarded, side: SideSeen) -> Forwarded | None:
    """The record without the rows that an earlier one brought. Notes it as seen."""
    seen = side.offsets.get(record.partition, 0)
    side.partitions = max(side.partitions, record.partitions)
    if record.end < seen:
        return None
    side.offsets[record.partition] = record.end
    if record.tally is not None:
        side.tallies[record.partition] = record.tally
    first = bisect_left(record.offsets, seen)
    for column in (record.offsets, record.times, record.ids, record.values):
        del column[:first]
    return record if record.offsets else None

"""Rows that wait for their label, and labels that wait for their row."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sketchwood.algorithms.core.columns import Ints, present_in
from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.joins import NO_TIME
from sketchwood.schemas.snapshots import JoinTally
from sketchwood.workers.agents.join import waiting_kernels as kernels
from sketchwood.workers.agents.join.columns import NOTE, OFFSET, TIME, as_batch
from sketchwood.workers.agents.join.label_codes import LabelCodes, hashes_of
from sketchwood.workers.agents.join.merge import Arrivals
from sketchwood.workers.agents.join.page_queue import PageQueue
from sketchwood.workers.agents.join.state import WaitingState
from sketchwood.workers.agents.join.waiter_index import WaiterIndex
from sketchwood.workers.input.records.values import ARROW_TYPES
from sketchwood.workers.models.kind import LateLearner
from sketchwood.workers.state.writer import StoreWriter

_ROWS, _ROW_INDEX, _LABEL_INDEX = 4, 5, 6  # the labels of pages
_SPARE_STEPS = 32_768
_COUNTS = {
    "waiting_rows": kernels.ROWS,
    "waiting_labels": kernels.LABELS,
    "held_rows": kernels.HELD,
    "expired_rows": kernels.EXPIRED,
    "unmatched_labels": kernels.UNMATCHED,
    "rows_without_id": kernels.WITHOUT_ID,
}


class Taken(NamedTuple):
    events: int
    learned: int
    decisions: pa.RecordBatch | None = None  # on the rows among the events
    learned_before: Ints = np.empty(0, np.int64)  # each of those


class WaitingRoom:
    """The rows themselves are in pages. Only their ids' hashes, times and labels are in memory."""

    def __init__(
        self, definition: ModelDefinition, store: StoreWriter, state: WaitingState, tally: JoinTally
    ) -> None:
        model, (self._row_side, self._label_side) = definition.model, definition.sides
        assert model.labels is not None
        self._state, self._tally, self._label = state, tally, self._label_side.fields[0]
        self._rows = PageQueue(store, (_ROWS,), state.rows[0])
        self._row_index = WaiterIndex(store, _ROW_INDEX, *state.rows, of_labels=False)
        self._label_index = WaiterIndex(store, _LABEL_INDEX, *state.labels, of_labels=True)
        label_type, default = ARROW_TYPES[definition.stream.fields[self._label]], model.labels.default
        self._codes = LabelCodes(label_type, state.texts)
        self._rules = kernels.JoinRules(
            wait=int(model.labels.wait),
            in_order=model.labels.learn == "in_order",
            has_default=default is not None,
            default=int(self._codes.encode(pa.array([default], label_type))[0]),
            on_one_clock=definition.is_on_one_clock,
        )
        self._counters = np.array(state.counters or [NO_TIME] * (kernels.RECENT_TIMES + kernels.VOTERS))
        for name, index in _COUNTS.items():
            self._counters[index] = getattr(tally, name)

    @property
    def unsaved_bytes(self) -> int:
        return self._rows.unsaved_bytes

    def take(self, arrivals: Arrivals, learner: LateLearner) -> Taken:
        """Predicts the new rows, and between them learns those that are due. It may stop short."""
        first_new = self._rows.end
        count, steps = self._advance(arrivals)
        if not len(steps.numbers):
            self._rows.drop_before(self._row_index.first)
            return Taken(count, 0)
        predicted = np.flatnonzero(~steps.is_learned)
        new = [] if arrivals.rows is None else [self._kept_of(arrivals.rows[: len(predicted)])]
        is_old = steps.numbers < first_new
        numbers = np.sort(steps.numbers[is_old])
        old = self._rows.take(numbers)
        notes = pa.concat_arrays([pa.nulls(0, pa.binary()), *(rows[NOTE] for rows in old)])

        places = np.where(
            is_old, np.searchsorted(numbers, steps.numbers), steps.numbers - first_new + len(numbers)
        )
        origins = np.append(np.arange(len(numbers)), predicted + len(numbers))[places]
        rows = pa.concat_batches([*(rows.drop_columns(NOTE) for rows in old), *new]).take(places)
        rows = rows.append_column(self._label, self._codes.decode(steps.labels, steps.is_learned))
        said = learner.run_late(as_batch(rows), np.where(steps.is_learned, origins, -1), notes)

        for rows in new:
            self._rows.append(rows.append_column(NOTE, said.notes.take(predicted).cast(pa.binary())))
        self._rows.drop_before(self._row_index.first)
        learned_before = predicted - np.arange(len(predicted))
        return Taken(count, len(places) - len(predicted), said.decisions.take(predicted), learned_before)

    def seat(self, rows: pa.RecordBatch | None, notes: pa.Array, labels: pa.RecordBatch | None) -> None:
        """Those that an earlier release had waiting. They have no event time, so their wait begins anew."""
        is_label = np.repeat([False, True], [len(rows or ()), len(labels or ())])
        self._advance(Arrivals(is_label, np.full(len(is_label), NO_TIME), rows, labels))
        if rows is not None:
            self._rows.append(self._kept_of(rows).append_column(NOTE, notes.cast(pa.binary())))

    async def store(self) -> None:
        rows, labels, state = self._row_index, self._label_index, self._state
        for part in (self._rows, rows, labels):
            await part.store()
        self._codes.prune(rows.labels, labels.labels, np.array([self._rules.default]))
        state.rows, state.labels = (rows.first, rows.end), (labels.first, labels.end)
        state.counters = self._counters.tolist()

    def _advance(self, arrivals: Arrivals) -> tuple[int, kernels.Steps]:
        is_label, size = arrivals.is_label, len(arrivals.is_label)
        events = kernels.JoinEvents(
            is_label, np.zeros(size, np.uint64), arrivals.times, np.zeros(size, np.int64)
        )
        if (rows := arrivals.rows) is not None:
            events.ids[~is_label] = hashes_of(rows[self._row_side.id_field])
            self._row_index.reserve(len(rows))
        if (labels := arrivals.labels) is not None:
            values = labels[self._label]
            events.ids[is_label] = hashes_of(labels[self._label_side.id_field]) * present_in(values)
            events.labels[is_label] = self._codes.encode(values)
            self._label_index.reserve(len(labels))
        most = 2 * size + _SPARE_STEPS
        steps = kernels.Steps(
            np.zeros(1, np.int64),
            np.empty(most, np.int64),
            np.empty(most, np.bool_),
            np.empty(most, np.int64),
        )
        waiters = self._row_index.waiters, self._label_index.waiters
        count = kernels.advance(*waiters, self._counters, events, self._rules, steps)
        filled = int(steps.filled[0])
        self._state.is_retiring = filled + 2 > most
        for name, index in _COUNTS.items():
            setattr(self._tally, name, int(self._counters[index]))
        return count, kernels.Steps._make(column[:filled] for column in steps)

    def _kept_of(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        return rows.select([*self._row_side.fields, TIME, OFFSET])

"""Puts the rows and labels of all input partitions in event-time order. Each partition keeps its own order.

A row is held until every partition has reached its time, or has been idle since the row came.
"""

from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from sketchwood.algorithms.core.columns import Ints, Mask
from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.joins import NO_TIME, Forwarded
from sketchwood.schemas.snapshots import JoinTally
from sketchwood.workers.agents.join.columns import OFFSET, ORDER, TIME, ints_in
from sketchwood.workers.agents.join.page_queue import PageQueue
from sketchwood.workers.agents.join.strays import LOOKAHEAD, time_order, without_strays
from sketchwood.workers.state.writer import StoreWriter

HELD = 3  # the label of a page of held rows, which its input follows

_ROWS_AT_ONCE, _ROWS_AN_INPUT = 32_768, 1024
_FAR_FUTURE = 366 * 86_400 * SECOND  # a time this far past the clock and its partition counts as none
# A release has a cost for each input, so a small one waits until it leaves nothing behind, or this long.
_WORTH_RELEASING = 8192
_RELEASE_WITHIN = SECOND // 4
# A record that spans more event time is no live traffic: its producer may be about to write to idle inputs.
_BURST, _BURST_PATIENCE = 60 * SECOND, 2 * SECOND
_STALE = 30 * SECOND  # a heartbeat whose knowledge is older says nothing


class InputState(msgspec.Struct, array_like=True):
    is_labels: bool
    partition: int
    received: int = 0  # the next offset
    first: int = 0  # the number of the oldest row that is held
    watermark: int = NO_TIME
    latest: int = NO_TIME  # among the held rows
    idle_until: int = NO_TIME  # the latest time that any input held, when this one said that it was idle


class MergeState(msgspec.Struct):
    inputs: list[InputState] = []
    is_releasing: bool = False
    released_at: int = 0
    new_rows: int = 0  # since then
    bursts: list[tuple[int, int]] = []  # when each came, and the latest time that was held before it


@dataclass(eq=False)
class _Input:
    state: InputState
    held: PageQueue


class _Window(NamedTuple):
    """The oldest rows of an input, with the times by which they are merged."""

    input: _Input
    rows: pa.Table
    keys: Ints
    is_apart: bool = False


class Arrivals(NamedTuple):
    """Events in order. The rows among them are `rows`, and the labels `labels`, each in that order."""

    is_label: Mask = np.empty(0, np.bool_)
    times: Ints = np.empty(0, np.int64)  # NO_TIME for one in the far future
    rows: pa.RecordBatch | None = None
    labels: pa.RecordBatch | None = None


class Merged(NamedTuple):
    arrivals: Arrivals
    partitions: Ints  # of the rows
    origins: Ints  # the window of each event
    windows: list[_Window]
    is_last: bool  # of this release


class TimeMerge:
    """Its order depends on the join topic's records alone, so a replay gives the same."""

    def __init__(
        self,
        definition: ModelDefinition,
        store: StoreWriter,
        state: MergeState,
        tally: JoinTally,
        *,
        is_live: bool,
    ) -> None:
        self.state, self._store, self._sides = state, store, (tally.rows, tally.labels)
        self._is_on_one_clock, labels = definition.is_on_one_clock, definition.model.labels
        self._burst = min(_BURST, labels.wait // 2) if labels else _BURST
        self._is_live = is_live
        # Labels that have only their records' timestamps, and are this far ahead of the rows, go first.
        self._apart = labels.wait if labels and definition.stream.time and not self._is_on_one_clock else None
        self._inputs = {(each.is_labels, each.partition): self._open(each) for each in state.inputs}

    @property
    def unsaved_bytes(self) -> int:
        return sum(each.held.unsaved_bytes for each in self._inputs.values())

    def add(self, record: Forwarded, rows: pa.RecordBatch | None, now: int) -> int:
        """Returns how many of the rows no earlier record had brought."""
        self._expect(record.inputs)
        source = self._input(record.is_labels, record.partition)
        state, side = source.state, self._sides[record.is_labels]
        if record.end < state.received:
            return 0
        if record.tally is not None:
            side.tallies[record.partition] = record.tally
        if record.watermark != NO_TIME and (
            state.watermark == NO_TIME or record.watermark <= max(now, state.watermark) + _FAR_FUTURE
        ):
            state.watermark = record.watermark
        count = 0 if rows is None else self._hold(source, rows, now)
        state.received = record.end
        if not source.held:
            side.offsets[record.partition] = record.end
        latest = max(each.latest for each in self.state.inputs)
        state.idle_until = self._covered_by(record, latest, now)
        if record.inputs and latest > NO_TIME:
            self._release_if_due(latest, now)
        return count

    def peek(self) -> Merged:
        """The next events of a release. They stay until `drop`."""
        holders = [each for each in self._inputs.values() if each.held]
        size = max(_ROWS_AN_INPUT, _ROWS_AT_ONCE // max(1, len(holders)))
        # Of a row and a label with one time, the label is first.
        holders.sort(key=lambda each: (not each.state.is_labels, each.state.partition))
        windows = [_window(each, size) for each in holders]
        windows, reached = self._set_apart(windows)
        cut_short = [int(window.keys[-1]) for window in windows if len(window.input.held) > size]
        limit = min([reached, *cut_short])
        counts = [int(np.searchsorted(window.keys, limit, "right")) for window in windows]
        due = [(window, count) for window, count in zip(windows, counts, strict=True) if count]
        keys = np.concatenate([np.empty(0, np.int64), *(window.keys[:count] for window, count in due)])
        order = np.argsort(keys, kind="stable")
        windows, counts = [window for window, _ in due], [count for _, count in due]
        origins = np.repeat(np.arange(len(due)), counts)[order]
        parts = [window.rows.slice(0, count) for window, count in due]
        own_times = np.concatenate([keys[:0], *(ints_in(part, ORDER) for part in parts)])
        is_label = np.array([window.input.state.is_labels for window in windows], np.bool_)[origins]
        of_labels = sum(window.input.state.is_labels for window in windows)
        # A label's wait is measured on the rows' clock, which may be far from its own.
        label_times = np.minimum(own_times, keys)[order] if self._is_on_one_clock else self.state.released_at
        arrivals = Arrivals(
            is_label=is_label,
            times=np.where(is_label, label_times, own_times[order]),
            rows=_taken(parts[of_labels:], order[~is_label] - sum(counts[:of_labels])),
            labels=_taken(parts[:of_labels], order[is_label]),
        )
        partitions = np.array([window.input.state.partition for window in windows], np.int64)
        is_last = not any(key <= reached for key in cut_short) and not any(each.is_apart for each in windows)
        return Merged(arrivals, partitions[origins[~is_label]], origins, windows, is_last)

    def drop(self, merged: Merged, count: int) -> None:
        counts = np.bincount(merged.origins[:count], minlength=len(merged.windows)).tolist()
        for (source, rows, *_), taken in zip(merged.windows, counts, strict=True):
            state, held = source.state, source.held
            state.first += taken
            held.drop_before(state.first)
            offset = int(ints_in(rows.slice(taken), OFFSET).min()) if held else state.received
            self._sides[state.is_labels].offsets[state.partition] = offset
            state.latest = state.latest if held else NO_TIME
        self.state.is_releasing = not merged.is_last or count < len(merged.origins)
        latest = max(each.latest for each in self.state.inputs)
        for state in self.state.inputs:  # what it said covers no row that comes later
            state.idle_until = min(state.idle_until, latest)

    async def store(self) -> None:
        for each in self._inputs.values():
            await each.held.store()

    def _expect(self, inputs: list[int]) -> None:
        for is_labels, count in enumerate(inputs):
            self._sides[is_labels].partitions = max(self._sides[is_labels].partitions, count)
            for partition in range(count) if len(self._inputs) < sum(inputs) else ():
                self._input(bool(is_labels), partition)

    def _hold(self, source: _Input, rows: pa.RecordBatch, now: int) -> int:
        state = source.state
        if not len(rows := rows[int(np.searchsorted(rows[OFFSET].to_numpy(), state.received)) :]):
            return 0
        if not source.held:
            self._sides[state.is_labels].offsets[state.partition] = rows[OFFSET][0].as_py()
        times = rows[TIME].to_numpy()
        times = np.where(times > max(now, state.watermark) + _FAR_FUTURE, NO_TIME, times)
        if state.is_labels and (np.diff(times) < 0).any():  # as in a file that has the frauds last
            order = time_order(times)
            rows, times = rows.take(order), times[order]
        source.held.append(rows.append_column(ORDER, pa.array(times)))
        keys, bursts = without_strays(times), self.state.bursts
        is_burst = self._is_live and keys.max() - keys[0] > self._burst
        if is_burst and not (bursts and now - bursts[-1][0] < _RELEASE_WITHIN):
            bursts.append((now, max(each.latest for each in self.state.inputs)))
        state.latest = max(state.latest, NO_TIME + 1, int(keys.max()))
        self.state.new_rows += len(rows)
        return len(rows)

    def _covered_by(self, heartbeat: Forwarded, latest: int, now: int) -> int:
        """An idle input holds up no row, but those of a burst that had only just come when it looked."""
        bursts = self.state.bursts = [
            each for each in self.state.bursts if 0 <= now - each[0] < _STALE + _BURST_PATIENCE
        ]
        if not heartbeat.is_idle or heartbeat.age > _STALE:
            return NO_TIME
        too_new = now - heartbeat.age - _BURST_PATIENCE
        return min([latest, *(before for came_at, before in bursts if came_at > too_new)])

    def _release_if_due(self, latest: int, now: int) -> None:
        state = self.state
        if (
            state.new_rows >= _WORTH_RELEASING
            or now - state.released_at >= _RELEASE_WITHIN
            or min(map(_reached, state.inputs)) >= latest
        ):
            state.is_releasing, state.released_at, state.new_rows = True, now, 0

    def _set_apart(self, windows: list[_Window]) -> tuple[list[_Window], int]:
        """Also returns the time that all inputs have reached."""
        reached = {key: _reached(each.state) for key, each in self._inputs.items()}
        of_rows = [int(window.keys[0]) for window in windows if not window.input.state.is_labels]
        if self._apart is not None and of_rows:
            nearest = min(of_rows) + self._apart
            for at, (source, rows, keys, _) in enumerate(windows):
                if source.state.is_labels and keys[0] > nearest:
                    windows[at] = _Window(source, rows, np.full_like(keys, NO_TIME), is_apart=True)
            firsts = {window.input: window for window in windows}
            for key, source in self._inputs.items():
                is_apart = firsts[source].is_apart if source.held else source.state.watermark > nearest
                if source.state.is_labels and is_apart:
                    reached[key] = source.state.idle_until
        return windows, min(reached.values())

    def _input(self, is_labels: bool, partition: int) -> _Input:
        if (is_labels, partition) not in self._inputs:
            received = self._sides[is_labels].offsets.get(partition, 0)
            self.state.inputs.append(state := InputState(is_labels, partition, received))
            self._inputs[is_labels, partition] = self._open(state)
        return self._inputs[is_labels, partition]

    def _open(self, state: InputState) -> _Input:
        return _Input(
            state, PageQueue(self._store, (HELD, int(state.is_labels), state.partition), state.first)
        )


def _reached(state: InputState) -> int:
    return max(state.watermark, state.idle_until)


def _window(source: _Input, size: int) -> _Window:
    rows = source.held.head(size + LOOKAHEAD)
    return _Window(source, rows, np.maximum.accumulate(without_strays(ints_in(rows, ORDER))[:size]))


def _taken(parts: list[pa.Table], order: Ints) -> pa.RecordBatch | None:
    if not parts:
        return None
    rows = pa.concat_batches([batch for part in parts for batch in part.drop_columns(ORDER).to_batches()])
    return rows.take(order) if len(parts) > 1 else rows

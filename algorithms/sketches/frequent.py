"""Heavy hitters: mergeable Misra-Gries counters (Agarwal, Cormode, Huang, Phillips, Wei and Yi, 2012)."""

import math
import struct
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, Self

import datasketches
import numpy as np

from sketchwood.algorithms.core.columns import (
    Floats,
    Hashes,
    Ints,
    Kind,
    Runs,
    Spans,
    arrow_of,
    item_of,
    name_of,
    numbers_of,
    spans_of,
    spans_of_names,
)
from sketchwood.algorithms.sketches.estimate import Estimate
from sketchwood.algorithms.sketches.packed import Packed, edges_of
from sketchwood.algorithms.sketches.runs import (
    number_in_runs,
    reduce_runs,
)
from sketchwood.algorithms.sketches.sketch import Sketch, check_error, check_lengths, open_with

_HEADER = np.dtype((np.void, 24))  # the number of counters, the floor and the total, as doubles
_MOST_BYTES = 4 << 20  # of a sketch's items
_AT_ONCE = 4 << 20  # bytes of counters that are added up together, in about ten times the memory


class FrequentItemsSketch(Sketch):
    """Finds the items with the most weight. No item's bounds are further apart than `error` of the total.

    Only items of several kilobytes can widen them, since a sketch keeps at most 4 MiB of items.

    The library's sketch takes no fractional weights, and loses its total when a purge empties it. So the
    counters are kept here. Each also has the weight that is certain, so an item never dropped is exact.

    >>> FrequentItemsSketch().update_many(["a", "b", "a"]).top(1)
    [('a', Estimate(value=2.0, low=2.0, high=2.0))]
    """

    def __init__(self, error: float = 0.001) -> None:
        super().__init__(self.size_for(error))

    @staticmethod
    def size_for(error: float) -> int:
        return math.ceil(1 / check_error(error, 0.000001))

    def update_many(self, values: Any, weights: Any = None) -> Self:
        """A row whose item or weight is missing is skipped."""
        if weights is None:
            return self.update_spans(spans.take(spans.ends > spans.begins) for spans in self._slices(values))
        values, amounts = arrow_of(values), numbers_of(arrow_of(weights))
        check_lengths(values, amounts)
        if (amounts < 0).any() or np.isinf(amounts).any():
            raise ValueError("weights must be finite and not negative. CountMinSketch can subtract.")
        spans = spans_of(self._items(values))
        present = (spans.ends > spans.begins) & ~np.isnan(amounts)
        spans, runs = spans.take(present), Runs.single(int(present.sum()))
        self._add_built(self.build(spans, spans.hashes(), amounts[present], runs, self.size))
        return self

    def update_spans(self, slices: Iterable[Spans]) -> Self:
        sketches = (self.build(s, s.hashes(), None, Runs.single(len(s.begins)), self.size)[0] for s in slices)
        return self._add_in_batches(sketches)

    @staticmethod
    def build(spans: Spans, hashes: Hashes, weights: Floats | None, runs: Runs, size: int) -> Packed:
        """A missing item is counted like any other, since SQL has a group for it."""
        counter_of_row, first_rows, counters = number_in_runs(hashes, runs)
        sums = np.bincount(counter_of_row, weights, len(first_rows)).astype(np.float64, copy=False)
        headers = np.zeros((len(runs), 3))
        headers[:, 2] = runs.lengths if weights is None else reduce_runs(np.add, sums, counters)
        return _write(_Table(spans.take(first_rows), sums, np.zeros(len(sums))), counters, headers, size)

    @staticmethod
    def _small_bytes(size: int) -> int:
        return _AT_ONCE

    @staticmethod
    def _combine_small(packed: Packed, runs: Runs, size: int) -> Packed:
        return _write(*_add_up(packed, runs), size)

    @staticmethod
    def _combine(sketches: Sequence[bytes], size: int) -> bytes:
        if sum(map(len, sketches)) > 4 * _AT_ONCE and len(sketches) > 2:
            sketches = [FrequentItemsSketch.combine(sketches[half::2], size) for half in (0, 1)]
        return FrequentItemsSketch._combine_small(Packed.of(sketches), Runs.single(len(sketches)), size)[0]

    def counters(self) -> "Counters":
        return Counters(Packed.of([self.serialized]), self.kind)

    def estimate(self, item: Any) -> Estimate:
        return self.counters().estimate(item)

    def top(self, count: int = 10) -> list[tuple[Any, Estimate]]:
        counters = self.counters()
        return [(item, counters.estimate(item)) for item in counters.ranking(count)[0]]

    def to_datasketches(self) -> bytes:
        """A frequent-items sketch of strings. Its bounds are all as wide as the widest here."""
        counters = self.counters()
        table, floor = counters.table, math.ceil(counters.floor)
        if np.any(table.weights % 1):
            raise ValueError("the DataSketches format holds whole weights only")
        items = [item for item in counters.heaviest() if item is not None]
        surpluses = {item: max(0, math.ceil(counters.estimate(item).high) - floor) for item in items}
        # One counter stays even if it is 0: without any, the library would read the total as 0 too.
        kept = {item: surplus for item, surplus in surpluses.items() if surplus or item == items[0]}
        lg_size = max(3, math.ceil(math.log2((max(self.size, len(kept)) + 1) / 0.75)))
        if not kept:
            return struct.pack("<6Bxx", 1, 1, 10, lg_size, 3, 0b101)
        total = int(counters.total - counters.estimate(None).low)
        header = struct.pack("<6BxxI4xQQ", 4, 1, 10, lg_size, lg_size, 0, len(kept), total, floor)
        names = [name_of(str(item).lower() if isinstance(item, bool) else item, "text") for item in kept]
        weights = np.array(list(kept.values()), np.uint64).tobytes()
        return header + weights + b"".join(struct.pack("<I", len(name)) + name for name in names)

    @classmethod
    def from_datasketches(cls, data: bytes, error: float = 0.001) -> Self:
        theirs = open_with(datasketches.frequent_strings_sketch, data)
        if data[0] == 1:
            return cls(error)
        total, floor = struct.unpack_from("<QQ", data, 16)
        rows = theirs.get_frequent_items(datasketches.NO_FALSE_NEGATIVES, 0)
        weights = np.array([low for _, _, low, _ in rows], np.float64)
        names = spans_of_names([item.encode() for item, *_ in rows])
        table, size = _Table(names, weights, np.full(len(rows), float(floor))), cls.size_for(error)
        written = _write(table, Runs.single(len(rows)), np.array([[0.0, floor, total]]), size)
        return cls.of([written[0]], size, "text")


class _Table(NamedTuple):
    items: Spans
    weights: Floats  # that each item has for certain
    doubts: Floats  # that it may have besides


class Counters:
    """Reads any number of sketches as one, dropping nothing. An item not listed weighs at most `floor`."""

    def __init__(self, sketches: Packed, kind: Kind | None) -> None:
        self.table, _, headers = _add_up(sketches, Runs.single(len(sketches)))
        self.floor, self.total = float(headers[0, 1]), float(headers[0, 2])
        self._kind = kind
        self._known: dict[Any, Estimate | None] = {}
        self._named = np.zeros(len(self.table.weights), np.bool_)

    def heaviest(self, count: int | None = None) -> list[Any]:
        """Items by falling weight: all, or the first `count` and, if all are exact, those that tie."""
        weights = self.table.weights
        places = np.arange(len(weights))
        if count is not None and 0 < count < len(weights):
            places = np.flatnonzero(weights >= np.partition(weights, -count)[-count])
        places = places[np.argsort(-weights[places], kind="stable")][: count if self.floor else None]
        data, begins, ends = self.table.items.take(places)
        buffer = data.data
        names = (bytes(buffer[begin:end]) for begin, end in zip(begins.tolist(), ends.tolist(), strict=True))
        items = [item_of(name, self._kind) for name in names]
        self._remember(items, places)
        return items

    def ranking(self, count: int) -> tuple[list[Any], bool]:
        """The heaviest items that are not missing, and whether they and their order are certain."""
        ranked = [item for item in self.heaviest(count + 1) if item is not None][:count]
        self._named[:] = False
        self._known.clear()
        self.look_up([None, *ranked])
        ceiling, certain = self.others().high, len(ranked) == count or not self.floor
        for _, low, high in map(self.estimate, reversed(ranked)):
            ceiling, certain = max(ceiling, high), certain and low >= ceiling
        return ranked, certain

    def look_up(self, items: Iterable[Any]) -> None:
        """Find many items at once, which is far quicker than one by one."""
        if not (new := [item for item in items if item not in self._known]):
            return
        self._known.update(dict.fromkeys(new))
        hashes, wanted = (
            self.table.items.hashes(),
            spans_of_names([name_of(i, self._kind) for i in new]).hashes(),
        )
        order = np.argsort(wanted)
        nearest = order[np.minimum(wanted[order].searchsorted(hashes), len(new) - 1)]
        places = np.flatnonzero(wanted[nearest] == hashes)
        self._remember([new[index] for index in nearest[places].tolist()], places)

    def lists(self, item: Any) -> bool:
        if item not in self._known:
            self.look_up([item])
        return self._known[item] is not None

    def estimate(self, item: Any) -> Estimate:
        if item not in self._known:
            self.look_up([item])
        return self._known[item] or Estimate(0.0, 0.0, self.floor)

    def others(self) -> Estimate:
        """Bounds on any item that has been neither returned nor looked up."""
        _, weights, doubts = self.table
        return Estimate(0.0, 0.0, float(np.max((weights + doubts)[~self._named], initial=self.floor)))

    def _remember(self, items: list[Any], places: Ints) -> None:
        weights, doubts = self.table.weights[places], self.table.doubts[places]
        estimates = map(Estimate, weights.tolist(), weights.tolist(), (weights + doubts).tolist())
        self._known.update(zip(items, estimates, strict=True))
        self._named[places] = True


@cache
def _kernels() -> Any:
    """Numba takes a while to import, and most queries need none of it."""
    return import_module("sketchwood.algorithms.sketches.frequent_kernels")


def _add_up(packed: Packed, runs: Runs) -> tuple[_Table, Runs, Floats]:
    """The counters of each run of sketches, one for each item; their runs; and each run's summed headers."""
    filled = packed.sizes() > 0
    headers = packed.values_at(packed.edges[:-1][filled], _HEADER).view(np.float64).reshape(-1, 3)
    headers = reduce_runs(np.add, headers, runs.where(filled))
    runs = Runs(edges_of(headers[:, 0].astype(np.int64)))
    rows = runs.edges[-1]
    spans = Spans(packed.data, np.empty(rows, np.int64), np.empty(rows, np.int64))
    weights, surpluses = np.empty(rows), np.empty(rows)
    _kernels().read(*spans, weights, surpluses)
    counter_of_row, first_rows, counters = number_in_runs(spans.hashes(), runs)
    sums = np.bincount(counter_of_row, weights).astype(np.float64, copy=False)
    doubts = np.zeros(len(sums))
    if headers[:, 1].any():
        floors = headers[:, 1].repeat(counters.lengths)
        doubts = np.bincount(counter_of_row, surpluses) + floors - sums
        doubts[doubts < 1e-14 * (sums + floors)] = 0  # rounding, where the weights are fractions
    return _Table(spans.take(first_rows), sums, doubts), counters, headers


def _write(table: _Table, runs: Runs, headers: Floats, size: int) -> Packed:
    """Keep each run's `size` counters with the highest upper bounds. The next one's becomes the floor."""
    items, weights, doubts = table
    lengths, most_bytes = items.ends - items.begins, max(_MOST_BYTES, size * 256)
    is_overfull = runs.lengths > size
    if lengths.sum() > most_bytes:
        is_overfull |= reduce_runs(np.add, lengths, runs) > most_bytes
    if is_overfull.any():
        kept, highs = np.ones(len(weights), np.bool_), weights + doubts
        for run in np.flatnonzero(is_overfull):
            start, end = runs.edges[run : run + 2]
            dropped = start + _lightest(highs[start:end], lengths[start:end], size, most_bytes)
            kept[dropped] = False
            # A floor of 0 would say that every item is listed, even if those dropped weigh nothing.
            headers[run, 1] = max(headers[run, 1], highs[dropped].max(), 1e-300)
        items, weights, doubts, runs = items.take(kept), weights[kept], doubts[kept], runs.where(kept)
    headers[:, 0] = runs.lengths
    out = np.empty(int((items.ends - items.begins).sum()) + 26 * len(weights) + headers.nbytes, np.uint8)
    edges = runs.edges.copy()
    _kernels().write(tuple(items), weights, doubts, edges, headers, out)
    return Packed(out[: edges[-1]].tobytes(), edges)


def _lightest(highs: Floats, lengths: Ints, size: int, most_bytes: int) -> Ints:
    """The counters that must go, so that the rest are few enough and their items short enough."""
    if len(highs) > size:
        order = np.argpartition(highs, len(highs) - size - 1)
        if lengths[order[-size:]].sum() <= most_bytes:
            return order[:-size]
    order = np.argsort(-highs, kind="stable")
    return order[min(size, int(np.cumsum(lengths[order]).searchsorted(most_bytes, "right"))) :]

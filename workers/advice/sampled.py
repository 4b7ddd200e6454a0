"""Terms and rollups' sizes as a sample of the stream shows them."""

import zlib
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sketchwood.algorithms.core.columns import Hashes, Mask
from sketchwood.algorithms.core.splitmix import mix
from sketchwood.schemas.batch import Batch
from sketchwood.schemas.buckets import Grid
from sketchwood.schemas.duck import locked_connection
from sketchwood.schemas.duration import DAY, SECOND
from sketchwood.schemas.expressions import quoted
from sketchwood.schemas.stream import Stream
from sketchwood.workers.advice.outline import Outline
from sketchwood.workers.advice.sizes import cell_bytes, counts_values
from sketchwood.workers.advice.terms import KnownTerms

_ShortHashes = NDArray[np.uint32]  # which sort quickly, and seldom collide in a sample
_HORIZON = 30 * DAY  # at least. Over a sample of a few minutes, buckets of a minute would seem to be free


class Footprint(NamedTuple):
    """Over `SampledTerms.days`, if the stream goes on as in the sample."""

    cells: float
    bytes: float


class SampledTerms(KnownTerms):
    def __init__(self, stream: Stream, sample: Batch) -> None:
        super().__init__(stream)
        self._times = sample.times
        times = pa.array(sample.times, pa.timestamp("us", "UTC"))
        self._database = locked_connection()
        self._database.register(
            "sample",
            pa.table(sample.columns).select(list(stream.fields)).append_column(stream.time_column, times),
        )
        self._hashes_of, self._meeting = cache(self._hash), cache(self._rows_where)
        self._combinations, self._novelty = cache(self._count_combinations), cache(self._find_novelty)
        first, last = np.quantile(sample.times, [0.01, 0.99], method="nearest")  # without stray times
        self._span = int(last - first) + SECOND if last > first else DAY
        self.days = max(self._span, _HORIZON) / DAY
        self.rows = len(sample) * self.days * DAY / self._span

    def values(self, term: str) -> int:
        return self._combinations((), term)

    def most_values(self, is_id: bool) -> int:
        """In a small sample, what matters is that values are repeated."""
        return min(super().most_values(is_id), max(2, len(self._times) // (10 if is_id else 2)))

    def footprint(self, outline: Outline) -> Footprint:
        keys: list[str | Grid] = [*sorted(outline.by)]
        buckets, seen_buckets = 1.0, 1.0
        if grid := outline.grid:
            keys.append(grid)
            buckets, seen_buckets = max(1, self.days * DAY / grid.every), max(1, self._span / grid.every)
        seen_cells = self._combinations(outline.where, *keys)
        longer = self.rows / buckets / (len(self._times) / seen_buckets)  # if a bucket outlasts the sample
        cells = seen_cells * buckets / seen_buckets * longer ** self._novelty(*sorted(outline.by))
        growth = self.rows / len(self._times) * seen_cells / cells  # of a cell, from its rows in the sample
        values = {
            term: self._combinations(outline.where, *keys, term) / seen_cells * growth ** self._novelty(term)
            for term in {each.term for each in outline.kept if counts_values(each)}
        }
        rows = np.count_nonzero(self._meeting(outline.where)) / seen_cells * growth
        return Footprint(cells, cells * cell_bytes(outline, rows, values))

    def _find_novelty(self, *terms: str) -> float:
        """The exponent of Heaps' law: 0 if more rows bring no new values, and 1 if each does."""
        in_half = _count_distinct(self._hashes_together(terms)[: len(self._times) // 2 + 1])
        return min(1.0, float(np.log2(self._combinations((), *terms) / in_half)))

    def _count_combinations(self, where: tuple[str, ...], *keys: str | Grid) -> int:
        hashes = self._hashes_together(keys)
        return _count_distinct(hashes[self._meeting(where)] if where else hashes)

    def _hashes_together(self, keys: Iterable[str | Grid]) -> _ShortHashes:
        return sum(map(self._hashes_of, keys), np.zeros(len(self._times), np.uint32))

    def _hash(self, key: str | Grid) -> _ShortHashes:
        """Salted with the key, so that hashes of several can be added."""
        if isinstance(key, Grid):
            return mix(key.start(self._times).view(np.uint64)).astype(np.uint32)
        salt = np.uint64(zlib.crc32(key.encode()))
        hashes: Hashes = self._evaluate(f"hash(TRY({quoted(key) if self.is_field(key) else key}))")
        return mix(hashes + salt).astype(np.uint32)

    def _rows_where(self, where: tuple[str, ...]) -> Mask:
        mask: Mask = self._evaluate(" AND ".join(f"TRY({each}) IS TRUE" for each in where or ["true"]))
        return mask

    def _evaluate(self, sql: str) -> Any:
        return self._database.sql(f"SELECT {sql} AS it FROM sample").fetchnumpy()["it"]


def _count_distinct(hashes: _ShortHashes) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(hashes))))

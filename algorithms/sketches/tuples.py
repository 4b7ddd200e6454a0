"""Sums for each key of a Theta sample, so that streams can be joined: the Tuple sketch."""

import struct
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from sketchwood.algorithms.core.columns import Floats, Hashes, Runs, arrow_of, numbers_of, spans_of
from sketchwood.algorithms.sketches.estimate import Estimate
from sketchwood.algorithms.sketches.key_sample import BUCKETS, KeySample, buckets_of
from sketchwood.algorithms.sketches.packed import Packed, edges_of
from sketchwood.algorithms.sketches.runs import (
    bounds_of,
    order_in_runs,
)
from sketchwood.algorithms.sketches.sketch import Sketch, check_lengths
from sketchwood.algorithms.sketches.theta import ALL, SEED_HASH, ThetaSketch

_HEADER = struct.Struct("<QIHH")  # theta, keys, columns, and the bytes in a count
_HEADERS = np.dtype([("theta", "<u8"), ("keys", "<u4"), ("width", "<u2"), ("count_size", "<u2")])
_FIRST_PARTS = 32


class TupleSketch(Sketch):
    """Keeps the same keys as a Theta sketch, each with its rows and each column's count and sum.

    The library's own calls back into Python for each row, and its intersection mixes both sides' sums.

    >>> spent = TupleSketch().update_many(["ann", "bob", "ann"], [5, 7, 1])
    >>> spent.sum(among=ThetaSketch().update_many(["ann"])).value
    6.0
    """

    def __init__(self, error: float = 0.03) -> None:
        super().__init__(ThetaSketch.size_for(error))

    def update_many(self, keys: Any, *columns: Any) -> Self:
        keys, numbers = arrow_of(keys), [numbers_of(arrow_of(column)) for column in columns]
        runs = check_lengths(keys, *numbers)
        self._add_built(self.build(spans_of(self._items(keys)).hashes(), numbers, runs, self.size))
        return self

    @staticmethod
    def build(hashes: Hashes, columns: Sequence[Floats], runs: Runs, size: int) -> Packed:
        """Rows with no key are summed under hash 0, which is always kept, since SQL has a group for them."""
        addends = [np.ones(len(hashes))]
        for column in columns:
            present = ~np.isnan(column)
            addends += (present, np.where(present, column, 0))
        keys, sums, runs = _sum_by_key(hashes, addends, runs)
        is_full = runs.lengths > size
        full, listed = is_full.nonzero()[0], ~is_full.repeat(runs.lengths)
        trimmed = (_Entries(ALL, keys[a:b], sums[a:b], None).trimmed(size) for a, b in bounds_of(runs, full))
        whole = _write(ALL, keys[listed], sums.compress(listed, axis=0), runs.where(listed))
        return whole.replacing(full, map(_Entries.to_bytes, trimmed))

    @staticmethod
    def _small_bytes(size: int) -> int:
        return 9 * size  # a key takes at least 9 bytes, so none has been dropped or need be

    @staticmethod
    def _combine_small(packed: Packed, runs: Runs, size: int) -> Packed:
        if not (filled := packed.sizes() > 0).any():
            return packed.joined(runs)
        begins = packed.edges[:-1][filled]
        headers = packed.values_at(begins, _HEADERS)
        keys = Runs(edges_of(headers["keys"]))
        entry_of_key = keys.of_rows()
        ranks, count_sizes = np.arange(keys.edges[-1]) - keys.edges[entry_of_key], headers["count_size"]
        at = begins + _HEADER.size
        columns: list[Any] = []
        for dtype in (np.dtype("<u8"), *_dtypes(int(headers["width"][0]), 1)):
            widths = count_sizes.astype(np.int64) if dtype.itemsize == 1 else np.full(len(at), 8)
            key_widths = widths[entry_of_key]
            # The word that ends where a value does, which its header keeps from starting before the data.
            words = packed.values_at(at[entry_of_key] + key_widths * (ranks + 1) - 8, np.uint64)
            words >>= (64 - 8 * key_widths).view(np.uint64)
            columns.append(words.view(np.float64) if dtype.kind == "f" else words)
            at = at + widths * keys.lengths
        return _write(ALL, *_sum_by_key(columns[0], columns[1:], Runs(keys.edges[runs.where(filled).edges])))

    @staticmethod
    def _combine(sketches: Sequence[bytes], size: int) -> bytes:
        headers = [_HEADER.unpack_from(serialized) for serialized in sketches]
        if len({width for _, _, width, _ in headers}) > 1:
            raise ValueError("these Tuple sketches differ in their number of columns")
        # The largest few give a theta that most hashes of the others are above.
        largest = sorted(range(len(sketches)), key=lambda at: (headers[at][0], -headers[at][1]))[
            :_FIRST_PARTS
        ]
        theta = ThetaSketch.of([_keys_of(sketches[at]) for at in largest], size).theta
        parts = [_Entries.from_bytes(serialized, theta) for serialized in sketches]
        cuts = [int(part.hashes.searchsorted(np.uint64(theta))) for part in parts]
        hashes = np.concatenate([part.hashes[:cut] for part, cut in zip(parts, cuts, strict=True)])
        sums = np.concatenate([part.sums[:cut] for part, cut in zip(parts, cuts, strict=True)])
        hashes, sums, _ = _sum_by_key(hashes, list(sums.T), Runs.single(len(hashes)))
        merged = _Entries(theta, hashes, sums, None)
        return merged._replace(buckets=_buckets(parts) if theta < ALL else None).trimmed(size).to_bytes()

    def keys(self) -> ThetaSketch:
        return ThetaSketch.of([self.serialized and _keys_of(self.serialized)], self.size, self.kind)

    def sample(self, columns: int) -> KeySample:
        """Columns of the sample: 0 is each key's rows, then come each given column's count and sum."""
        if not self.serialized:
            return KeySample(ALL, np.empty(0, np.uint64), np.empty((0, 1 + 2 * columns)), None)
        return KeySample(*_Entries.from_bytes(self.serialized))

    def sum(self, column: int = 0, among: ThetaSketch | None = None) -> Estimate:
        """A column's sum over the rows whose key is in `among`, or over all rows."""
        sample = self.sample(column + 1).below(among.theta if among else ALL)
        chosen = among.contains(sample.hashes) if among else np.ones(len(sample.hashes), np.bool_)
        return sample.total(sample.column(2 + 2 * column), chosen)

    def to_datasketches(self) -> bytes:
        """A compact array-of-doubles sketch. Each key has its rows and then each column's sum."""
        theta, hashes, sums, _ = _Entries.from_bytes(self.serialized or _HEADER.pack(ALL, 0, 1, 1))
        sums = sums[hashes > 0][:, ::2]
        flags = 0b1000 if len(sums) else 0b100 * (theta == ALL)  # has entries, or is empty
        header = struct.pack("<6BHQ", 1, 1, 9, 3, flags, sums.shape[1], SEED_HASH, theta)
        if not len(sums):
            return header
        return header + struct.pack("<I4x", len(sums)) + hashes[hashes > 0].tobytes() + sums.tobytes()


class _Entries(NamedTuple):
    theta: int
    hashes: Hashes
    sums: Floats
    buckets: Any  # every key's sums, by the low bits of its hash. None while every key is kept

    @classmethod
    def from_bytes(cls, serialized: bytes, below: int = ALL) -> "_Entries":
        """Keys from `below` up are left out, if the buckets account for them."""
        theta, keys, width, count_size = _HEADER.unpack_from(serialized)
        hashes, buckets = np.frombuffer(serialized, np.uint64, keys, _HEADER.size), None
        if theta < ALL:
            hashes = hashes[: hashes.searchsorted(np.uint64(below))]
            buckets = np.frombuffer(serialized, np.float64, offset=len(serialized) - 8 * BUCKETS * width)
        sums, at = np.empty((len(hashes), width)), _HEADER.size + 8 * keys
        for column, dtype in enumerate(_dtypes(width, count_size)):
            sums[:, column] = np.frombuffer(serialized, dtype, len(hashes), at)
            at += dtype.itemsize * keys
        return cls(theta, hashes, sums, None if buckets is None else buckets.reshape(BUCKETS, width))

    def to_bytes(self) -> bytes:
        keys = _write(self.theta, self.hashes, self.sums, Runs.single(len(self.hashes)))[0]
        return keys if self.buckets is None else keys + bytes(self.buckets.tobytes())

    def all_buckets(self) -> Any:
        return buckets_of(self.hashes, self.sums) if self.buckets is None else self.buckets

    def trimmed(self, size: int) -> "_Entries":
        if len(self.hashes) <= size or len(self.hashes) == (cut := size + int(self.hashes[0] == 0)):
            return self
        return _Entries(int(self.hashes[cut]), self.hashes[:cut], self.sums[:cut], self.all_buckets())


def _sum_by_key(hashes: Hashes, columns: Sequence[Any], runs: Runs) -> tuple[Hashes, Floats, Runs]:
    """Each run's distinct hashes in order, with the sums of their rows, and the runs of those."""
    order = order_in_runs(hashes, runs)
    first = runs.firsts(hashes := hashes[order])
    key_of_row, keys = np.cumsum(first) - 1, hashes[first]
    sums = np.stack([np.bincount(key_of_row, column[order]) for column in columns], 1, dtype=float)
    return keys, sums, runs.where(first)


def _write(theta: int, hashes: Hashes, sums: Floats, runs: Runs) -> Packed:
    """For each run a header, the hashes, and each column. Counts take the bytes that the largest needs."""
    width, count_size = sums.shape[1], np.min_scalar_type(int(sums[:, 0].max(initial=0))).itemsize
    filled = runs.lengths > 0
    headers = np.empty(np.count_nonzero(filled), _HEADERS)
    headers[:], headers["keys"] = (theta, 0, width, count_size), runs.lengths[filled]
    columns = map(np.ndarray.astype, sums.T, _dtypes(width, count_size))
    return Packed.side_by_side(
        Packed.of_runs(headers, Runs(edges_of(filled))),
        *(Packed.of_runs(a, runs) for a in (hashes, *columns)),
    )


@cache
def _dtypes(width: int, count_size: int) -> list[np.dtype[Any]]:
    count = np.dtype(f"<u{count_size}")
    return [count, *[count, np.dtype("<f8")] * (width // 2)]


def _keys_of(serialized: bytes) -> bytes:
    """The serialized Theta sketch inside."""
    theta, keys, _, _ = _HEADER.unpack_from(serialized)
    hashes = serialized[_HEADER.size : _HEADER.size + 8 * keys].removeprefix(bytes(8))
    return hashes + int(theta).to_bytes(8, "little")


def _buckets(parts: Sequence[_Entries]) -> Any:
    whole = [part for part in parts if part.buckets is None]
    total = sum(part.buckets for part in parts if part.buckets is not None)
    if not whole:
        return total
    hashes, sums = (np.concatenate([part[field] for part in whole]) for field in (1, 2))
    return total + buckets_of(hashes, sums)

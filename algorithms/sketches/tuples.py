"""Sums for each key of a Theta sample, so that streams can be joined: the Tuple sketch."""

import struct
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from sketchwood.algorithms.core.columns import Floats, Hashes, Runs, arrow_of, numbers_of, spans_of
from sketchwood.algorithms.sketches.estimate import Estimate
from sketchwood.algorithms.sketches.key_sample import BUCKETS, KeySample, buckets_of
from sketchwood.algorithms.sketches.sketch import Sketch, check_lengths
from sketchwood.algorithms.sketches.theta import ALL, SEED_HASH, ThetaSketch

_HEADER = struct.Struct("<QIHH")  # theta, keys, columns, and the bytes in a count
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
        self._add(self.build(spans_of(self._items(keys)).hashes(), numbers, runs, self.size))
        return self

    @staticmethod
    def build(hashes: Hashes, columns: Sequence[Floats], runs: Runs, size: int) -> list[bytes]:
        """Rows with no key are summed under hash 0, which is always kept, since SQL has a group for them."""
        order = np.arange(len(hashes))
        for start, end in runs:
            if end - start > 1:
                np.add(hashes[start:end].argsort(), start, out=order[start:end])
        hashes = hashes[order]
        first = runs.firsts(hashes)
        key_of_row, keys = np.cumsum(first) - 1, hashes[first]
        sums = np.empty((len(keys), 1 + 2 * len(columns)))
        sums[:, 0] = np.bincount(key_of_row)
        for index, column in enumerate(columns):
            present = ~np.isnan(numbers := column[order])
            sums[:, 1 + 2 * index] = np.bincount(key_of_row, present)
            sums[:, 2 + 2 * index] = np.bincount(key_of_row, np.where(present, numbers, 0))
        return [
            _Entries(ALL, keys[start:end], sums[start:end], None).trimmed(size).to_image()
            if end > start
            else b""
            for start, end in runs.where(first)
        ]

    @staticmethod
    def _combine(images: Sequence[bytes], size: int) -> bytes:
        headers = [_HEADER.unpack_from(image) for image in images]
        if len({width for _, _, width, _ in headers}) > 1:
            raise ValueError("these Tuple sketches differ in their number of columns")
        # The largest few give a theta that most hashes of the others are above.
        largest = sorted(range(len(images)), key=lambda at: (headers[at][0], -headers[at][1]))[:_FIRST_PARTS]
        theta = ThetaSketch.of([_keys_of(images[at]) for at in largest], size).theta
        parts = [_Entries.from_image(image, theta) for image in images]
        cuts = [int(part.hashes.searchsorted(np.uint64(theta))) for part in parts]
        hashes = np.concatenate([part.hashes[:cut] for part, cut in zip(parts, cuts, strict=True)])
        sums = np.concatenate([part.sums[:cut] for part, cut in zip(parts, cuts, strict=True)])
        order = hashes.argsort()
        first = np.flatnonzero(Runs.single(len(hashes)).firsts(hashes := hashes[order]))
        merged = _Entries(theta, hashes[first], np.add.reduceat(sums.take(order, axis=0), first), None)
        return merged._replace(buckets=_buckets(parts) if theta < ALL else None).trimmed(size).to_image()

    def keys(self) -> ThetaSketch:
        return ThetaSketch.of([self.image and _keys_of(self.image)], self.size, self.kind)

    def sample(self, columns: int) -> KeySample:
        """Columns of the sample: 0 is each key's rows, then come each given column's count and sum."""
        if not self.image:
            return KeySample(ALL, np.empty(0, np.uint64), np.empty((0, 1 + 2 * columns)), None)
        return KeySample(*_Entries.from_image(self.image))

    def sum(self, column: int = 0, among: ThetaSketch | None = None) -> Estimate:
        """A column's sum over the rows whose key is in `among`, or over all rows."""
        sample = self.sample(column + 1).below(among.theta if among else ALL)
        chosen = among.contains(sample.hashes) if among else np.ones(len(sample.hashes), np.bool_)
        return sample.total(sample.column(2 + 2 * column), chosen)

    def to_datasketches(self) -> bytes:
        """A compact array-of-doubles sketch. Each key has its rows and then each column's sum."""
        theta, hashes, sums, _ = _Entries.from_image(self.image or _HEADER.pack(ALL, 0, 1, 1))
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
    def from_image(cls, image: bytes, below: int = ALL) -> "_Entries":
        """Keys from `below` up are left out, if the buckets account for them."""
        theta, keys, width, count_size = _HEADER.unpack_from(image)
        hashes, buckets = np.frombuffer(image, np.uint64, keys, _HEADER.size), None
        if theta < ALL:
            hashes = hashes[: hashes.searchsorted(np.uint64(below))]
            buckets = np.frombuffer(image, np.float64, offset=len(image) - 8 * BUCKETS * width)
        sums, at = np.empty((len(hashes), width)), _HEADER.size + 8 * keys
        for column, dtype in enumerate(_dtypes(width, count_size)):
            sums[:, column] = np.frombuffer(image, dtype, len(hashes), at)
            at += dtype.itemsize * keys
        return cls(theta, hashes, sums, None if buckets is None else buckets.reshape(BUCKETS, width))

    def to_image(self) -> bytes:
        """The header, the hashes, each column, and the buckets. Counts take no more bytes than they need."""
        keys, width = self.sums.shape
        count_size = np.min_scalar_type(int(self.sums[:, 0].max(initial=0))).itemsize
        columns = map(np.ndarray.astype, self.sums.T, _dtypes(width, count_size))
        arrays = [self.hashes, *columns, *([] if self.buckets is None else [self.buckets])]
        return _HEADER.pack(self.theta, keys, width, count_size) + b"".join(
            array.tobytes() for array in arrays
        )

    def all_buckets(self) -> Any:
        return buckets_of(self.hashes, self.sums) if self.buckets is None else self.buckets

    def trimmed(self, size: int) -> "_Entries":
        if len(self.hashes) <= size or len(self.hashes) == (cut := size + int(self.hashes[0] == 0)):
            return self
        return _Entries(int(self.hashes[cut]), self.hashes[:cut], self.sums[:cut], self.all_buckets())


@cache
def _dtypes(width: int, count_size: int) -> list[np.dtype[Any]]:
    count = np.dtype(f"<u{count_size}")
    return [count, *[count, np.dtype("<f8")] * (width // 2)]


def _keys_of(image: bytes) -> bytes:
    """The image of the Theta sketch inside."""
    theta, keys, _, _ = _HEADER.unpack_from(image)
    hashes = image[_HEADER.size : _HEADER.size + 8 * keys].removeprefix(bytes(8))
    return hashes + int(theta).to_bytes(8, "little")


def _buckets(parts: Sequence[_Entries]) -> Any:
    whole = [part for part in parts if part.buckets is None]
    total = sum(part.buckets for part in parts if part.buckets is not None)
    if not whole:
        return total
    hashes, sums = (np.concatenate([part[field] for part in whole]) for field in (1, 2))
    return total + buckets_of(hashes, sums)

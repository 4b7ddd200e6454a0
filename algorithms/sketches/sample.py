"""A uniform sample that merges: the rows with the smallest random priorities."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, Self

import msgspec
import numpy as np

from sketchwood.algorithms.core.columns import Hashes, Ints, Runs
from sketchwood.algorithms.sketches.sketch import Sketch

_encode = msgspec.msgpack.Encoder().encode
_records_of = msgspec.msgpack.Decoder(list[bytes]).decode


class SampleSketch(Sketch):
    """Keeps `size` of the rows, each as likely as any other. A row is any value that msgpack can hold.

    The image lists records in order. A record is a big-endian priority and then the row.

    >>> sorted(SampleSketch().update_many([3, 1, 2]).rows())
    [1, 2, 3]
    """

    sizes_can_differ = False

    def __init__(self, size: int = 100) -> None:
        if size < 1:
            raise ValueError(f"a sample holds at least 1 row, not {size!r}")
        super().__init__(size)

    def update_many(self, rows: Any, seed: int | np.random.Generator | None = None) -> Self:
        """Give no two calls the same integer `seed`, or they will favour the same positions."""
        listed = rows.tolist() if isinstance(rows, np.ndarray) else list(rows)
        priorities = np.random.default_rng(seed).integers(2**64, size=len(listed), dtype=np.uint64)
        runs = Runs.single(len(listed))
        self._add(self.build(priorities, lambda chosen: [listed[row] for row in chosen], runs, self.size))
        return self

    @staticmethod
    def build(priorities: Hashes, fetch: Callable[[Ints], list[Any]], runs: Runs, size: int) -> list[bytes]:
        kept = np.ones(len(priorities), np.bool_)
        for start, end in runs:
            if end - start > size:
                kept[start + np.argpartition(priorities[start:end], size)[size:]] = False
        rows = zip(priorities[kept].tolist(), fetch(np.flatnonzero(kept)), strict=True)
        records = [priority.to_bytes(8, "big") + _encode(row) for priority, row in rows]
        return [_encode(sorted(records[start:end])) for start, end in runs.where(kept)]

    @staticmethod
    def _combine(images: Sequence[bytes], size: int) -> bytes:
        return _encode(sorted(chain.from_iterable(map(_records_of, images)))[:size])

    def rows(self) -> list[Any]:
        """In random order, so that the first few are a uniform sample too."""
        return (
            [msgspec.msgpack.decode(record[8:]) for record in _records_of(self.image)] if self.image else []
        )

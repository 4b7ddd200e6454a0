"""Reads one rollup's or model's cells as of a marker."""

from collections.abc import Callable, Iterator
from hashlib import blake2b
from itertools import groupby

import msgspec

from sketchwood.schemas.stored import StoredFormat
from sketchwood.workers.engine.store import keys
from sketchwood.workers.engine.store.disk import Disk
from sketchwood.workers.engine.store.keys import Version


class Totals(msgspec.Struct, array_like=True):
    """The number of live cells in a space, and a checksum of their (cell, rows)."""

    cells: int = 0
    checksum: int = 0

    def add(self, cell: bytes, rows: int, sign: int = 1) -> None:
        stamp = int.from_bytes(blake2b(cell + rows.to_bytes(8), digest_size=8).digest())
        self.cells += sign
        self.checksum = (self.checksum + sign * stamp) % 2**64


class Marker(msgspec.Struct):
    """Says that every cell's state below `offset` is durable."""

    offset: int
    horizon: int | None  # cells that start before it are dead, whether deleted yet or not
    totals: dict[int, Totals]  # by space
    state: bytes  # its owner's


MARKER_FORMAT = StoredFormat[Marker]("checkpoint", 1, Marker)


class Ledger:
    """The highest complete marker on a disk, and each cell's highest complete version at or below it."""

    def __init__(self, disk: Disk, key: bytes) -> None:
        self.disk = disk
        self.key = key
        version = newest_complete(self.chunks(keys.MARKER_CELL), 2**64)
        self.marker = MARKER_FORMAT.decode(self.data(keys.MARKER_CELL, version)) if version else None

    @property
    def horizon(self) -> int:
        return keys.EARLIEST if self.marker is None or self.marker.horizon is None else self.marker.horizon

    def chunks(self, cell: bytes) -> list[bytes]:
        """The keys of all of a cell's versions, whole or not."""
        return list(self.disk.keys(self.key + cell, self.key + cell + keys.PAST_THE_END))

    def version(self, cell: bytes) -> Version | None:
        return self.live_version(cell, self.chunks(cell))

    def live_version(self, cell: bytes, chunks: list[bytes]) -> Version | None:
        if self.marker is None or keys.start_of(cell) < self.horizon:
            return None
        return newest_complete(chunks, self.marker.offset)

    def data(self, cell: bytes, version: Version) -> bytes:
        return b"".join(map(self.disk.get, keys.chunk_keys(self.key, cell, version)))

    def read(self, cell: bytes) -> bytes | None:
        version = self.version(cell)
        return self.data(cell, version) if version else None

    def stored(self, start: bytes, end: bytes) -> Iterator[tuple[bytes, list[bytes]]]:
        """Each cell in a range, live or not, with its keys."""
        for cell, chunks in groupby(self.disk.keys(self.key + start, self.key + end), keys.cell_of):
            yield cell, list(chunks)

    def all_stored(self) -> Iterator[tuple[bytes, list[bytes]]]:
        return self.stored(bytes([keys.MARKERS + 1]), keys.PAST_THE_END)

    def live(self, start: bytes, end: bytes) -> Iterator[tuple[bytes, Version]]:
        for cell, chunks in self.stored(start, end):
            if version := self.live_version(cell, chunks):
                yield cell, version

    def live_between(
        self, space: int, start: int = keys.EARLIEST, end: int = keys.LATEST
    ) -> Iterator[tuple[bytes, Version]]:
        return self.live(keys.span_key(space, start), keys.span_key(space, end))

    def is_whole(self, holds_space: Callable[[int], bool] = lambda space: True) -> bool:
        """Whether the cells on this disk are those that the marker counted."""
        for space, expected in self.marker.totals.items() if self.marker else ():
            found = Totals()
            for cell, version in self.live_between(space):
                found.add(cell, version.rows)
            if holds_space(space) and found != expected:
                return False
        return True


def newest_complete(chunks: list[bytes], at_most: int) -> Version | None:
    """Of one cell's sorted keys. An interrupted writer leaves versions that lack chunks."""
    for version, present in groupby(reversed(chunks), keys.version_of):
        if version.offset <= at_most and len(list(present)) == version.chunks:
            return version
    return None

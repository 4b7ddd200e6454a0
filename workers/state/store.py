"""Reads one rollup's or model's cells as of a manifest."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple
from zlib import crc32

import msgspec

from sketchwood.schemas.stored import StoredFormat
from sketchwood.workers.state import keys
from sketchwood.workers.state.disk import Disk
from sketchwood.workers.state.keys import Version

_PREFIXES_AT_ONCE = 4096  # so that no iterator stays open while the caller works


class Totals(msgspec.Struct, array_like=True):
    """The number of live cells in a space, and the sum of their rows, each weighted by its key's CRC."""

    cells: int = 0
    checksum: int = 0

    def replace(self, cell: bytes, before: Version | None, after: Version | None) -> None:
        self.cells += (after is not None) - (before is not None)
        rows = (after.rows if after else 0) - (before.rows if before else 0)
        self.checksum = (self.checksum + (crc32(cell) + 1) * rows) % 2**64


class Manifest(msgspec.Struct):
    """Says that every cell's state below `offset` is durable."""

    offset: int
    horizon: int | None  # cells that start before it are dead, whether deleted yet or not
    totals: dict[int, Totals]  # by space
    state: bytes  # its owner's


MANIFEST_FORMAT = StoredFormat[Manifest]("checkpoint", 1, Manifest)


class Stored(NamedTuple):
    """What a disk holds of one cell."""

    cell: bytes
    chunks: Sequence[bytes] = ()  # the keys of all its versions, whole or not
    live: Version | None = None


class StateStore:
    """The highest complete manifest on a disk, and each cell's highest complete version at or below it."""

    def __init__(self, disk: Disk, key: bytes) -> None:
        self.disk = disk
        self.key = key
        self.manifest: Manifest | None = None
        self.horizon = keys.EARLIEST
        if manifests := list(self._manifests()):
            self._move_to(manifests[0])
            highest = max(
                (manifest.horizon for manifest in manifests if manifest.horizon is not None), default=None
            )
            if highest is not None and highest > self.horizon:
                self._adopt_horizon(manifests[0], highest)

    def find(self, cell: bytes) -> Stored:
        return next(self.find_all([cell]))

    def find_all(self, cells: Sequence[bytes]) -> Iterator[Stored]:
        """The cells must be in order."""
        return map(self._stored, cells, self._keys_under(cells))

    def find_families(self, prefixes: Sequence[bytes]) -> Iterator[Iterator[Stored]]:
        """For each prefix, the cells that start with it. The prefixes must be in order."""
        return map(self._by_cell, self._keys_under(prefixes))

    def stored(
        self, start: bytes = bytes([keys.MANIFESTS + 1]), end: bytes = keys.PAST_THE_END
    ) -> Iterator[Stored]:
        """Each cell in a range, live or not."""
        return self._by_cell(self.disk.keys(self.key + start, self.key + end))

    def live_between(
        self, space: int, start: int = keys.EARLIEST, end: int = keys.LATEST
    ) -> Iterator[tuple[bytes, Version]]:
        stored = self.stored(keys.span_key(space, start), keys.span_key(space, end))
        return ((cell, live) for cell, _, live in stored if live)

    def data(self, cell: bytes, version: Version) -> bytes:
        return b"".join(map(self.disk.get, keys.chunk_keys(self.key, cell, version)))

    def read(self, cell: bytes) -> bytes | None:
        live = self.find(cell).live
        return self.data(cell, live) if live else None

    def is_whole(
        self, cells: Iterable[Stored] | None = None, holds_space: Callable[[int], bool] = lambda _: True
    ) -> bool:
        """Whether the cells on this disk are those that the manifest counted."""
        found = {space: Totals() for space in (self.manifest.totals if self.manifest else ())}
        for cell, _, live in self.stored() if cells is None else cells:
            if live and cell[0] in found:
                found[cell[0]].replace(cell, None, live)
        return self.has_totals(found, holds_space)

    def has_totals(self, found: Mapping[int, Totals], holds_space: Callable[[int], bool]) -> bool:
        expected = self.manifest.totals if self.manifest else {}
        return all(found[space] == totals for space, totals in expected.items() if holds_space(space))

    def _manifests(self) -> Iterator[Manifest]:
        """The complete ones, highest first."""
        by_version = groupby(reversed(self.find(keys.MANIFEST_CELL).chunks), keys.version_of)
        for version, chunks in by_version:
            if len(list(chunks)) == version.chunks:
                yield MANIFEST_FORMAT.decode(self.data(keys.MANIFEST_CELL, version))

    def _adopt_horizon(self, manifest: Manifest, horizon: int) -> None:
        """A writer with another clock or `keep` has expired cells that the highest manifest still counts.

        Its manifest stays until one with as high a horizon replaces it. The totals cannot be checked without
        the cells that it may have deleted, so they are counted afresh.
        """
        totals = {space: Totals() for space in manifest.totals}
        self._move_to(Manifest(manifest.offset, horizon, totals, manifest.state))
        for space, total in totals.items():
            for cell, version in self.live_between(space, horizon):
                total.replace(cell, None, version)

    def _move_to(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.horizon = keys.EARLIEST if manifest.horizon is None else manifest.horizon

    def _stored(self, cell: bytes, chunks: list[bytes]) -> Stored:
        if not chunks or self.manifest is None or keys.start_of(cell) < self.horizon:
            return Stored(cell, chunks)
        return Stored(cell, chunks, newest_complete(chunks, self.manifest.offset))

    def _by_cell(self, found: Iterable[bytes]) -> Iterator[Stored]:
        return (self._stored(cell, list(chunks)) for cell, chunks in groupby(found, keys.cell_of))

    def _keys_under(self, prefixes: Sequence[bytes]) -> Iterator[list[bytes]]:
        for first in range(0, len(prefixes), _PREFIXES_AT_ONCE):
            yield from keys_under(
                self.disk, [self.key + p for p in prefixes[first : first + _PREFIXES_AT_ONCE]]
            )


def keys_under(disk: Disk, prefixes: Sequence[bytes]) -> list[list[bytes]]:
    """A step costs a fraction of a seek, so one scan goes on for as long as it meets nothing unwanted."""
    found, key, end = [], b"", prefixes[-1] + keys.PAST_THE_END
    for prefix in prefixes:
        if key < prefix:
            scan = disk.keys(prefix, end)
            key = next(scan, keys.PAST_THE_END)
        under = []
        while key.startswith(prefix):
            under.append(key)
            key = next(scan, keys.PAST_THE_END)
        found.append(under)
    return found


def newest_complete(chunks: Sequence[bytes], at_most: int) -> Version | None:
    """Of one cell's sorted keys. An interrupted writer leaves versions that lack chunks."""
    for last in range(len(chunks) - 1, -1, -1):
        version = keys.version_of(chunks[last])
        first = last + 1 - version.chunks
        if version.offset <= at_most and first >= 0 and keys.is_same_version(chunks[first], chunks[last]):
            return version
    return None

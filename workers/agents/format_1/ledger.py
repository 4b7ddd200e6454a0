"""Reads a store of format 1, which has a record for each cell and a marker for each checkpoint.

ledger   format (1) | definition id (8) | partition (4)
cell     space (1) | start of its time span (8) | group (msgpack) | in PARTS, the partition (4)
version  offset (8) | writer (8) | rows (8) | number of chunks (2)
chunk    index (2)
"""

import struct
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple
from zlib import crc32

import msgspec

from sketchwood.schemas.rollup import Group
from sketchwood.schemas.stored import StoredFormat
from sketchwood.workers.rollups.page import EARLIEST, LATEST, Page, PageType
from sketchwood.workers.state.disk import Disk
from sketchwood.workers.state.store import BrokenCheckpointError

FORMAT = b"\x01"
GLOBAL = 2**32 - 1  # in the place of a partition, for the aggregator's ledgers
MARKERS, PARTS, MODEL, CELLS = range(4)  # the spaces after these hold ever coarser time levels

_VERSION = struct.Struct(">Q8sQH")
_TAIL_SIZE = _VERSION.size + 2
_PAST_THE_END = b"\xff"
_PAGE_BYTES = 3 * 2**20
_BYTES_A_CELL = 100  # beside its data, so that small cells do not make pages of many Python objects

_decode_group = msgspec.msgpack.Decoder(Group).decode


class Marker(msgspec.Struct):
    offset: int
    horizon: int | None  # cells that start before it are dead, whether deleted yet or not
    totals: dict[int, tuple[int, int]]  # by space: the live cells, and a checksum of their keys and rows
    state: bytes


_MARKER_FORMAT = StoredFormat[Marker]("checkpoint", 1, Marker)
# The first release takes this for the newest marker, and stops with "Upgrade Sketchwood".
FENCE = StoredFormat[None]("checkpoint", 2, None).encode(None)


class StoredCell(NamedTuple):
    name: bytes  # its space, start and group
    rows: int
    chunks: list[bytes]  # their keys

    @property
    def start(self) -> int:
        return int.from_bytes(self.name[1:9]) + EARLIEST


class Ledger:
    """The highest complete marker, and each cell's highest complete version at or below it."""

    def __init__(self, disk: Disk, definition_id: bytes, partition: int) -> None:
        self._disk = disk
        self._key = FORMAT + definition_id + partition.to_bytes(4)
        self.fence_key = self._bound(MARKERS, 0) + b"\x90" + _VERSION.pack(2**64 - 1, b"", 0, 1) + b"\0\0"
        self.is_fenced = any(disk.keys(self.fence_key, self.fence_key + b"\0"))
        found = next(self._live(self._bound(MARKERS, 0), self.fence_key, 2**64), None)
        self.marker = _MARKER_FORMAT.decode(self.read(found)) if found else None

    def stored_keys(self) -> Iterator[bytes]:
        """All but the fence."""
        return (key for key in self._disk.keys(self._key, self._key + _PAST_THE_END) if key != self.fence_key)

    def cells(self, space: int, start: int = EARLIEST, end: int = LATEST) -> Iterator[StoredCell]:
        if marker := self.marker:
            start = start if marker.horizon is None else max(start, marker.horizon)
            yield from self._live(
                self._bound(space, start), self._bound(space, max(start, end)), marker.offset
            )

    def read(self, cell: StoredCell) -> bytes:
        return b"".join(map(self._disk.get, cell.chunks))

    def pages(
        self, page_type: PageType, level: int = 0, start: int = EARLIEST, end: int = LATEST
    ) -> Iterator[Page]:
        """A rollup's cells, a few megabytes at a time."""
        held, size = [], 0
        for cell in self.cells(CELLS + level, start, end):
            held.append((cell.start, _decode_group(cell.name[9:]), data := self.read(cell)))
            if (size := size + len(data) + _BYTES_A_CELL) >= _PAGE_BYTES:
                yield page_type.from_format_1(held)
                held, size = [], 0
        if held:
            yield page_type.from_format_1(held)

    def is_whole(self, space: int) -> bool:
        """Whether its cells are those that the marker counted."""
        count = checksum = 0
        for cell in self.cells(space):
            count += 1
            checksum += (crc32(cell.name) + 1) * cell.rows
        return not self.marker or (count, checksum % 2**64) == self.marker.totals.get(space, (0, 0))

    def check(self, owner: str, *spaces: int) -> None:
        """These spaces, or all."""
        if not all(map(self.is_whole, spaces or (self.marker.totals if self.marker else ()))):
            raise BrokenCheckpointError(f"{owner}: stored cells are missing from its last checkpoint")

    def _bound(self, space: int, start: int) -> bytes:
        return self._key + bytes([space]) + (start - EARLIEST).to_bytes(8)

    def _live(self, start: bytes, end: bytes, offset: int) -> Iterator[StoredCell]:
        for stem, of_cell in groupby(self._disk.keys(start, end), lambda key: key[:-_TAIL_SIZE]):
            keys = list(of_cell)
            for last in reversed(range(len(keys))):
                written_at, _, rows, chunks = _VERSION.unpack_from(keys[last], -_TAIL_SIZE)
                first = last + 1 - chunks
                # An interrupted writer leaves versions that lack chunks.
                if written_at <= offset and first >= 0 and keys[first][:-2] == keys[last][:-2]:
                    yield StoredCell(stem[len(self._key) :], rows, keys[first : last + 1])
                    break

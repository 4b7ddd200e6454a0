"""The layout of stored keys: ledger, cell, version, chunk. Byte order is the order that scans need.

ledger   format (1) | definition id (8) | partition (4)
cell     space (1) | start of its time span (8) | group (msgpack) | in PARTS, the partition (4)
version  offset (8) | writer (8) | rows (8) | number of chunks (2)
chunk    index (2)
"""

import struct
from typing import NamedTuple

import msgspec

from sketchwood.workers.engine.view import Group

FORMAT = b"\x01"
LEDGER_SIZE = 13
GLOBAL = 2**32 - 1  # in the place of a partition, for the aggregator's ledgers

MARKERS = 0
PARTS = 1  # at the aggregator: one partition's share of a cell
MODEL = 2
CELLS = 3  # a rollup's buckets. The spaces after it hold ever coarser time levels

EARLIEST = -(2**63)
LATEST = 2**63 - 1
PAST_THE_END = b"\xff" * 9  # sorts after whatever may follow a ledger or a cell

_TAIL = struct.Struct(">Q8sQHH")
TAIL_SIZE = _TAIL.size


class Version(NamedTuple):
    """A cell as it was with every record below `offset` counted. Versions sort from old to new."""

    offset: int
    writer: bytes
    rows: int
    chunks: int


def ledger_key(definition_id: bytes, partition: int) -> bytes:
    return FORMAT + definition_id + partition.to_bytes(4)


def span_key(space: int, start: int) -> bytes:
    return bytes([space]) + (start - EARLIEST).to_bytes(8)


def cell_key(space: int, start: int, group: Group = ()) -> bytes:
    return span_key(space, start) + msgspec.msgpack.encode(group)


def moved(cell: bytes, space: int, start: int) -> bytes:
    """The same group's cell in another space or time span."""
    return span_key(space, start) + cell[9:]


def start_of(cell: bytes) -> int:
    return int.from_bytes(cell[1:9]) + EARLIEST


def group_bytes(cell: bytes) -> bytes:
    return cell[9:]


def chunk_keys(ledger: bytes, cell: bytes, version: Version) -> list[bytes]:
    return [ledger + cell + _TAIL.pack(*version, index) for index in range(version.chunks)]


def cell_of(key: bytes) -> bytes:
    return key[LEDGER_SIZE:-TAIL_SIZE]


def version_of(key: bytes) -> Version:
    return Version._make(_TAIL.unpack(key[-TAIL_SIZE:])[:-1])


MARKER_CELL = cell_key(MARKERS, 0)
MODEL_CELL = cell_key(MODEL, LATEST - 1)  # never behind a horizon

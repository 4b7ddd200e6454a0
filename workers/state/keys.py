"""The layout of stored keys: store, cell, version, chunk. Byte order is the order that scans need.

store   format (1) | definition id (8) | partition (4)
cell     space (1) | start of its time span (8) | group (msgpack) | in PARTS, the partition (4)
version  offset (8) | writer (8) | rows (8) | number of chunks (2)
chunk    index (2)
"""

import struct
from typing import NamedTuple

import msgspec

from sketchwood.schemas.rollup import Group

FORMAT = b"\x01"
STORE_SIZE = 13
GLOBAL = 2**32 - 1  # in the place of a partition, for the aggregator's stores

MANIFESTS = 0
PARTS = 1  # at the aggregator: one partition's share of a cell
MODEL = 2
CELLS = 3  # a rollup's buckets. The spaces after it hold ever coarser time levels

EARLIEST = -(2**63)
LATEST = 2**63 - 1
PAST_THE_END = b"\xff" * 9  # sorts after whatever may follow a store or a cell

_VERSION = struct.Struct(">Q8sQH")
TAIL_SIZE = _VERSION.size + 2


class Version(NamedTuple):
    """A cell as it was with every record below `offset` counted. Versions sort from old to new."""

    offset: int
    writer: bytes
    rows: int
    chunks: int


def store_key(definition_id: bytes, partition: int) -> bytes:
    return FORMAT + definition_id + partition.to_bytes(4)


def span_key(space: int, start: int) -> bytes:
    return bytes([space]) + (start - EARLIEST).to_bytes(8)


def cell_key(space: int, start: int, group: Group = ()) -> bytes:
    return span_key(space, start) + msgspec.msgpack.encode(group)


def moved(cell: bytes, space: int, start: int) -> bytes:
    """The same group's cell in another space or time span."""
    return span_key(space, start) + cell[9:]


def parts_of(cell: bytes) -> bytes:
    """What the keys of a global cell's parts start with."""
    return bytes([PARTS]) + cell[1:]


def part_key(cell: bytes, partition: int) -> bytes:
    return parts_of(cell) + partition.to_bytes(4)


def partition_of(part: bytes) -> int:
    return int.from_bytes(part[-4:])


def start_of(cell: bytes) -> int:
    return int.from_bytes(cell[1:9]) + EARLIEST


def group_bytes(cell: bytes) -> bytes:
    return cell[9:]


def chunk_keys(store: bytes, cell: bytes, version: Version) -> list[bytes]:
    stem = store + cell + _VERSION.pack(*version)
    return [stem + b"\0\0"] if version.chunks == 1 else [stem + n.to_bytes(2) for n in range(version.chunks)]


def cell_of(key: bytes) -> bytes:
    return key[STORE_SIZE:-TAIL_SIZE]


def version_of(key: bytes) -> Version:
    return Version._make(_VERSION.unpack_from(key, -TAIL_SIZE))


def is_same_version(key: bytes, other: bytes) -> bool:
    return key[:-2] == other[:-2]


def owner_of(key: bytes) -> tuple[bytes, int]:
    """The definition id and the partition."""
    return key[1 : STORE_SIZE - 4], int.from_bytes(key[STORE_SIZE - 4 : STORE_SIZE])


MANIFEST_CELL = cell_key(MANIFESTS, 0)
MODEL_CELL = cell_key(MODEL, LATEST - 1)  # never behind a horizon

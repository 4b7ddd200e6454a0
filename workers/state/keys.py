"""The layout of stored keys.

store    format (1) | definition id (8) | partition (4)
record   kind (1) | sequence number (8) | writer id (8) | page number (4) | chunk (2)
"""

import struct
from typing import NamedTuple

FORMAT = b"\x02"
STORE_SIZE = 13
PAST_THE_END = b"\xff"  # sorts after whatever may follow a store or a kind
MANIFEST, PAGE = b"\0", b"\1"

_FIRST_SHARD = 2**32 - 256  # the aggregator's stores come after any partition's
_RECORD = struct.Struct(">Q8sIH")


class PageId(NamedTuple):
    """No two pages share one, because a writer id is new at every restore."""

    sequence: int
    writer: bytes
    number: int


def partition_store(definition_id: bytes, partition: int) -> bytes:
    return FORMAT + definition_id + partition.to_bytes(4)


def shard_store(definition_id: bytes, shard: int) -> bytes:
    return partition_store(definition_id, _FIRST_SHARD + shard)


def owner_of(key: bytes) -> tuple[bytes, int]:
    """The definition id and the partition."""
    return key[1 : STORE_SIZE - 4], int.from_bytes(key[STORE_SIZE - 4 : STORE_SIZE])


def manifest_key(store: bytes, sequence: int, writer: bytes) -> bytes:
    return store + MANIFEST + _RECORD.pack(sequence, writer, 0, 0)


def chunk_key(store: bytes, page: PageId, chunk: int) -> bytes:
    return store + PAGE + _RECORD.pack(*page, chunk)


def is_manifest(key: bytes) -> bool:
    return key[:1] == FORMAT and key[STORE_SIZE : STORE_SIZE + 1] == MANIFEST


def page_of(key: bytes) -> PageId:
    return PageId._make(_RECORD.unpack_from(key, STORE_SIZE + 1)[:3])

"""A checkpoint's manifest: which pages are live, and how far the input has been read."""

from typing import NamedTuple

import msgspec

from sketchwood.schemas.stored import StoredFormat
from sketchwood.workers.state import keys
from sketchwood.workers.state.disk import Change
from sketchwood.workers.state.keys import PageId

CHUNK_SIZE = 128 * 1024  # the least that is read of a page. A summary of a few cells needs no more


class PageRef(NamedTuple):
    id: PageId
    size: int
    position: int  # in the changelog. Its first chunk is there, or later if another writer came between
    label: tuple[int, ...]  # what the task knows the page by, opaque to the store

    @property
    def chunks(self) -> int:
        return max(1, -(-self.size // CHUNK_SIZE))

    def keys(self, store: bytes) -> list[bytes]:
        return [keys.chunk_key(store, self.id, chunk) for chunk in range(self.chunks)]


class Manifest(msgspec.Struct, array_like=True):
    """The live pages are those of the index, changed as here, so that a checkpoint need not list them all."""

    sequence: int
    offset: int  # the next to read
    index: PageRef | None
    added: list[PageRef]
    removed: list[PageId]
    state: bytes  # the task's own state, opaque to the store


MANIFEST_FORMAT = StoredFormat[Manifest]("checkpoint", 2, Manifest)
INDEX_FORMAT = StoredFormat[list[PageRef]]("index of pages", 2, list[PageRef])


def change_of(key: bytes, value: bytes | None, position: int) -> Change:
    """A changelog record as a disk keeps it. A manifest keeps its position, which settles ties."""
    return key, position.to_bytes(8) + value if value is not None and keys.is_manifest(key) else value


def manifest_in(stored: bytes) -> Manifest:
    return MANIFEST_FORMAT.decode(stored[8:])

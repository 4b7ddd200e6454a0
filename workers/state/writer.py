"""Writes a state store's next checkpoint. docs/architecture.md says why a second writer does no harm."""

from math import isqrt

from sketchwood.schemas.snapshots import chunks_of
from sketchwood.workers.state import keys
from sketchwood.workers.state.journal import Journal
from sketchwood.workers.state.keys import PageId
from sketchwood.workers.state.manifest import CHUNK_SIZE, INDEX_FORMAT, MANIFEST_FORMAT, Manifest, PageRef
from sketchwood.workers.state.store import MISSING, BrokenCheckpointError, StateStore

_CHANGES_IN_A_MANIFEST = 6  # past these, and the root of the index's length, a new index costs less


class StoreWriter(StateStore):
    """`pages` changes at once, and counts from the next manifest. `writer` is new for every restore."""

    def __init__(self, journal: Journal, slot: int, key: bytes, writer: bytes, owner: str) -> None:
        try:
            super().__init__(journal.disk(slot), key)
            stored, live = self.stored_keys(), self.live_keys()
            if not live.issubset(stored):
                raise BrokenCheckpointError(MISSING)
        except BrokenCheckpointError as error:
            raise BrokenCheckpointError(f"{owner}: {error}") from None
        self.journal, self.slot, self.writer = journal, slot, writer
        self.has_won = False  # whether a manifest of this writer's is known to be the store's history
        self.is_changed = False
        self.outdated = [key for key in stored if key not in live]  # deleted after the next win
        self._sequence = self.manifest.sequence + 1 if self.manifest else 1
        self._index = self.manifest.index if self.manifest else None
        self._written = 0
        self._next_manifest: Manifest | None = None

    def write(self, label: tuple[int, ...], data: bytes) -> PageRef:
        page = self._put(label, data)
        self.pages[page.id] = page
        self.is_changed = True
        return page

    def remove(self, page: PageRef) -> None:
        del self.pages[page.id]
        self.outdated += page.keys(self.key)
        self.is_changed = True

    async def make_readable(self, page: PageRef) -> None:
        if page.id[:2] == (self._sequence, self.writer):
            await self.journal.flush()

    def write_index_if_due(self) -> None:
        """Before the pages are flushed, since it is one of them."""
        if len(self.pages.keys() ^ self.indexed.keys()) > _CHANGES_IN_A_MANIFEST + isqrt(len(self.pages)):
            self.outdated += self._index.keys(self.key) if self._index else []
            self.indexed = dict(self.pages)
            self._index = self._put((), INDEX_FORMAT.encode(list(self.pages.values())))

    def write_manifest(self, offset: int, state: bytes) -> None:
        """Only once every page has been flushed."""
        added = [page for page in self.pages.values() if page.id not in self.indexed]
        removed = sorted(self.indexed.keys() - self.pages.keys())
        self._next_manifest = Manifest(self._sequence, offset, self._index, added, removed, state)
        key = keys.manifest_key(self.key, self._sequence, self.writer)
        self.journal.put(self.slot, key, MANIFEST_FORMAT.encode(self._next_manifest))

    def settle(self) -> None:
        """Only once the manifest has won: until then, a restore may need what it outdates."""
        if self._next_manifest is None:
            return
        for key in self.outdated:
            self.journal.put(self.slot, key, None)
        self.manifest, self._next_manifest = self._next_manifest, None
        self.outdated = [keys.manifest_key(self.key, self._sequence, self.writer)]
        self._sequence, self._written = self._sequence + 1, 0
        self.has_won, self.is_changed = True, False

    def _put(self, label: tuple[int, ...], data: bytes) -> PageRef:
        page_id = PageId(self._sequence, self.writer, self._written)
        page = PageRef(page_id, len(data), self.journal.position(self.slot), label)
        self._written += 1
        for key, chunk in zip(page.keys(self.key), chunks_of(data, CHUNK_SIZE), strict=True):
            self.journal.put(self.slot, key, chunk)
        return page

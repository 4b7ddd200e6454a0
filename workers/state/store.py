"""Reads one rollup's or model's pages as of its last checkpoint."""

from sketchwood.schemas.errors import LostDataError
from sketchwood.workers.state import keys
from sketchwood.workers.state.disk import Disk
from sketchwood.workers.state.keys import PageId
from sketchwood.workers.state.manifest import CHUNK_SIZE, INDEX_FORMAT, Manifest, PageRef, manifest_in

MISSING = "stored pages are missing from its last checkpoint"


class BrokenCheckpointError(LostDataError):
    pass


class StateStore:
    """Raises `BrokenCheckpointError` if the disk lacks the index that its manifest names."""

    def __init__(self, disk: Disk, key: bytes, earlier: "StateStore | None" = None) -> None:
        """An `earlier` state of the same store spares reading the index again."""
        self.disk, self.key = disk, key
        self.manifest: Manifest | None = None
        self.indexed: dict[PageId, PageRef] = {}
        self.pages: dict[PageId, PageRef] = {}
        if (winner := self._winning_manifest()) is None:
            return
        self.manifest = manifest = manifest_in(disk.get(winner))
        if earlier and earlier.manifest and earlier.manifest.index == manifest.index:
            self.indexed = earlier.indexed
        elif manifest.index:
            self.indexed = {page.id: page for page in INDEX_FORMAT.decode(self.read(manifest.index))}
        self.pages = self.indexed | {page.id: page for page in manifest.added}
        for removed in manifest.removed:
            del self.pages[removed]

    def read(self, page: PageRef, start: int = 0, end: int | None = None) -> bytes:
        end = page.size if end is None else min(end, page.size)
        try:
            chunks = [
                memoryview(self.disk.get(keys.chunk_key(self.key, page.id, at // CHUNK_SIZE)))[
                    max(0, start - at) : end - at
                ]
                for at in range(start - start % CHUNK_SIZE, end, CHUNK_SIZE)
            ]
        except KeyError:
            raise BrokenCheckpointError(MISSING) from None
        return b"".join(chunks)

    def check_pages(self, earlier: "StateStore | None") -> None:
        """Those that an `earlier` state of the store had are known to be here."""
        for page in self.pages.values():
            if earlier is None or page.id not in earlier.pages:
                wanted = page.keys(self.key)
                if list(self.disk.keys(wanted[0], wanted[-1] + keys.PAST_THE_END)) != wanted:
                    raise BrokenCheckpointError(MISSING)

    def labelled(self, *label: int) -> list[PageRef]:
        """The pages whose labels start so, from the oldest."""
        return sorted(page for page in self.pages.values() if page.label[: len(label)] == label)

    def stored_keys(self) -> list[bytes]:
        return list(self.disk.keys(self.key, self.key + keys.PAST_THE_END))

    def live_keys(self) -> set[bytes]:
        index = [self.manifest.index] if self.manifest and self.manifest.index else []
        return {key for page in (*index, *self.pages.values()) for key in page.keys(self.key)}

    def _winning_manifest(self) -> bytes | None:
        """The highest sequence number, and of those the earliest in the changelog."""
        start = self.key + keys.MANIFEST
        stored = list(self.disk.keys(start, start + keys.PAST_THE_END))
        rivals = [key for key in stored if keys.page_of(key).sequence == keys.page_of(stored[-1]).sequence]
        return min(rivals, key=self.disk.get) if len(rivals) > 1 else next(iter(rivals), None)

"""Writes a store's next checkpoint. docs/architecture.md says why a second writer does no harm."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from copy import copy, deepcopy

from sketchwood.schemas.errors import LostDataError
from sketchwood.schemas.snapshots import chunks_of
from sketchwood.workers.state import keys
from sketchwood.workers.state.journal import Journal
from sketchwood.workers.state.keys import Version
from sketchwood.workers.state.store import (
    MANIFEST_FORMAT,
    Manifest,
    StateStore,
    Stored,
    Totals,
    newest_complete,
)


class BrokenCheckpointError(LostDataError):
    pass


class StoreWriter(StateStore):
    """Reads show the last manifest until `settle`. `writer` is 8 random bytes, new for each tenure."""

    def __init__(self, journal: Journal, slot: int, key: bytes, writer: bytes, label: str) -> None:
        super().__init__(journal.disk(slot), key)
        self._leftovers: list[bytes] = []  # cells of which earlier owners left more than the live version
        if not self.is_whole(map(self._note_leftover, self.stored())):
            raise BrokenCheckpointError(f"{label}: stored cells are missing from its last checkpoint")
        self.writer = writer
        self._journal = journal
        self._slot = slot
        self._totals = defaultdict(Totals, deepcopy(self.manifest.totals) if self.manifest else {})
        self._next_manifest: Manifest | None = None
        self._outdone: list[bytes] = []

    def write(self, old: Stored, offset: int, rows: int, data: bytes) -> None:
        """At most once for a cell in each checkpoint."""
        self._totals[old.cell[0]].replace(old.cell, old.live, self._put(old, offset, rows, data))

    def adopt(self, offset: int, wanted: Callable[[bytes], bool]) -> None:
        """Count what earlier owners left, up to `offset`, of cells that this one will not write."""
        for cell, chunks, live in self.find_all(list(filter(wanted, self._leftovers))):
            self._totals[cell[0]].replace(cell, live, newest_complete(chunks, offset))

    def mark(self, offset: int, horizon: int | None, state: bytes) -> None:
        """Only once every `write` has been flushed."""
        if horizon is not None and horizon > self.horizon:
            self._expire(horizon)
        self._clear_leftovers(offset)
        totals = {space: copy(total) for space, total in self._totals.items()}
        self._next_manifest = Manifest(offset, horizon, totals, state)
        self._put(self.find(keys.MANIFEST_CELL), offset, 0, MANIFEST_FORMAT.encode(self._next_manifest))

    def settle(self) -> None:
        """Only once the manifest has been flushed: until then, a restore needs the older versions."""
        if self._next_manifest is None:
            return
        self._move_to(self._next_manifest)
        for key in dict.fromkeys(self._outdone):
            self._journal.put(self._slot, key, None)
        self._next_manifest, self._outdone = None, []

    def _put(self, old: Stored, offset: int, rows: int, data: bytes) -> Version:
        pieces = chunks_of(data)
        version = Version(offset, self.writer, rows, len(pieces))
        written = keys.chunk_keys(self.key, old.cell, version)
        for key, piece in zip(written, pieces, strict=True):
            self._journal.put(self._slot, key, piece)
        # Never a version that sorts higher: two writers must not delete each other's.
        self._outdone += old.chunks[: bisect_left(old.chunks, written[0])]
        return version

    def _expire(self, horizon: int) -> None:
        for space, total in self._totals.items():
            for cell, chunks, live in self.stored(
                keys.span_key(space, self.horizon), keys.span_key(space, horizon)
            ):
                total.replace(cell, live, None)
                self._outdone += chunks

    def _note_leftover(self, stored: Stored) -> Stored:
        if not stored.live or len(stored.chunks) > stored.live.chunks:
            self._leftovers.append(stored.cell)
        return stored

    def _clear_leftovers(self, offset: int) -> None:
        """A version from above the restored manifest outdoes others only when a manifest passes it."""
        cells, self._leftovers = self._leftovers, []
        for cell, chunks, _ in self.find_all(cells):
            if keys.start_of(cell) < self.horizon:
                self._outdone += chunks
            elif chunks:
                if kept := newest_complete(chunks, offset):
                    self._outdone += (key for key in chunks if keys.version_of(key) < kept)
                if keys.version_of(chunks[-1]).offset > offset:
                    self._leftovers.append(cell)

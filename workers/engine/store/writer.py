"""Writes a ledger's next checkpoint. docs/architecture.md says why a second writer does no harm."""

from collections import defaultdict
from copy import copy

from sketchwood.schemas.errors import LostDataError
from sketchwood.schemas.snapshots import chunks_of
from sketchwood.workers.engine.store import keys
from sketchwood.workers.engine.store.journal import Journal
from sketchwood.workers.engine.store.keys import Version
from sketchwood.workers.engine.store.ledger import MARKER_FORMAT, Ledger, Marker, Totals, newest_complete


class BrokenCheckpointError(LostDataError):
    pass


class LedgerWriter(Ledger):
    """Reads show the last marker until `settle`. `writer` is 8 random bytes, new for each tenure."""

    def __init__(self, journal: Journal, slot: int, key: bytes, writer: bytes, label: str) -> None:
        super().__init__(journal.disk(slot), key)
        if not self.is_whole():
            raise BrokenCheckpointError(f"{label}: stored cells are missing from its last checkpoint")
        self.writer = writer
        self._journal = journal
        self._slot = slot
        self._totals = defaultdict(Totals, self.marker.totals if self.marker else {})
        self._next_marker: Marker | None = None
        self._outdone: set[bytes] = set()
        self._leftovers = self._left_by_earlier_owners()

    def write(self, cell: bytes, offset: int, rows: int, data: bytes) -> None:
        """At most once for a cell in each checkpoint."""
        chunks = self.chunks(cell)
        if counted := self.live_version(cell, chunks):
            self._totals[cell[0]].add(cell, counted.rows, -1)
        self._totals[cell[0]].add(cell, rows)
        self._put(cell, offset, rows, data, chunks)

    def mark(self, offset: int, horizon: int | None, state: bytes) -> None:
        """Only once every `write` has been flushed."""
        if horizon is not None and horizon > self.horizon:
            self._expire(horizon)
        self._clear_leftovers(offset)
        totals = {space: copy(total) for space, total in self._totals.items()}
        self._next_marker = Marker(offset, horizon, totals, state)
        encoded = MARKER_FORMAT.encode(self._next_marker)
        self._put(keys.MARKER_CELL, offset, 0, encoded, self.chunks(keys.MARKER_CELL))

    def settle(self) -> None:
        """Only once the marker has been flushed: until then, a restore needs the older versions."""
        if self._next_marker is None:
            return
        self.marker, self._next_marker = self._next_marker, None
        for key in sorted(self._outdone):
            self._journal.put(self._slot, key, None)
        self._outdone = set()

    def _put(self, cell: bytes, offset: int, rows: int, data: bytes, stored: list[bytes]) -> None:
        pieces = chunks_of(data)
        version = Version(offset, self.writer, rows, len(pieces))
        written = keys.chunk_keys(self.key, cell, version)
        for key, piece in zip(written, pieces, strict=True):
            self._journal.put(self._slot, key, piece)
        # Never a version that sorts higher: two writers must not delete each other's.
        self._outdone.update(key for key in stored if key < written[0])

    def _expire(self, horizon: int) -> None:
        for space, total in self._totals.items():
            dying = self.stored(keys.span_key(space, self.horizon), keys.span_key(space, horizon))
            for cell, chunks in dying:
                if counted := self.live_version(cell, chunks):
                    total.add(cell, counted.rows, -1)
                self._outdone.update(chunks)

    def _left_by_earlier_owners(self) -> list[bytes]:
        """The cells that have more than their live version."""
        return [
            cell
            for cell, chunks in self.all_stored()
            if not (live := self.live_version(cell, chunks)) or len(chunks) > live.chunks
        ]

    def _clear_leftovers(self, offset: int) -> None:
        """A version from above the restored marker outdoes others only when a marker passes it."""
        cells, self._leftovers = self._leftovers, []
        for cell in cells:
            chunks = self.chunks(cell)
            if keys.start_of(cell) < self.horizon:
                self._outdone.update(chunks)
            elif chunks:
                if kept := newest_complete(chunks, offset):
                    self._outdone.update(key for key in chunks if keys.version_of(key) < kept)
                if keys.version_of(chunks[-1]).offset > offset:
                    self._leftovers.append(cell)

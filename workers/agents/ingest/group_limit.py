"""The limit on a bucket's groups."""

from sketchwood.schemas.rollup import OTHER_GROUPS
from sketchwood.workers.state import keys
from sketchwood.workers.state.store import StateStore, Totals


class GroupLimit:
    """Lets the first `most` groups of each bucket have a cell of their own. The others share one."""

    def __init__(self, store: StateStore, most: int) -> None:
        self._store, self._most = store, most
        self._counts: dict[int, int] = {}  # of cells in the buckets last written, if the limit is near

    def cells_for(self, wanted: list[bytes]) -> list[bytes]:
        """Once a checkpoint, which must then write them. `wanted` is in the order of first rows."""
        manifest = self._store.manifest
        known, self._counts = self._counts, {}
        if (manifest.totals.get(keys.CELLS, Totals()).cells if manifest else 0) + len(wanted) <= self._most:
            return wanted
        stored = {cell for cell, _, live in self._store.find_all(sorted(wanted)) if live}
        cells, counts = [], self._counts
        for cell in wanted:
            start = keys.start_of(cell)
            if cell in stored:
                if start in known:
                    counts.setdefault(start, known[start])
                cells.append(cell)
                continue
            if start not in counts:
                counts[start] = known[start] if start in known else self._count(start)
            has_room = counts[start] < self._most
            counts[start] += has_room
            cells.append(cell if has_room else keys.cell_key(keys.CELLS, start, OTHER_GROUPS))
        return cells

    def _count(self, start: int) -> int:
        return sum(1 for _ in self._store.live_between(keys.CELLS, start, start + 1))

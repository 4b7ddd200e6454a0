"""The limit on a bucket's groups."""

from sketchwood.workers.engine.store import keys
from sketchwood.workers.engine.store.ledger import Ledger, Totals
from sketchwood.workers.engine.view import OTHER_GROUPS


class GroupLimit:
    """Lets the first `most` groups of each bucket have a cell of their own. The others share one."""

    def __init__(self, ledger: Ledger, most: int) -> None:
        self._ledger, self._most = ledger, most
        self._counts: dict[int, int] = {}  # of cells in the buckets last written, if the limit is near

    def cells_for(self, wanted: list[bytes]) -> list[bytes]:
        """Once a checkpoint, which must then write them. `wanted` is in the order of first rows."""
        marker = self._ledger.marker
        known, self._counts = self._counts, {}
        if (marker.totals.get(keys.CELLS, Totals()).cells if marker else 0) + len(wanted) <= self._most:
            return wanted
        stored = {cell for cell, _, live in self._ledger.find_all(sorted(wanted)) if live}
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
        return sum(1 for _ in self._ledger.live_between(keys.CELLS, start, start + 1))

"""Keeps the parts of one query on the same rows, though they read different rollups."""

from collections import defaultdict

from sketchwood.workers.agents.view import Coverage


class QueryExtent:
    """Grows as rollups are read. A query is run again if it grew after one of its parts was done."""

    def __init__(self) -> None:
        self.floor: int | None = None  # the latest horizon that a part of the query reaches behind
        self.cut_streams: set[str] = set()  # the streams that have such a horizon
        self._offsets: defaultdict[str, dict[int, tuple[int, int]]] = defaultdict(dict)
        self._is_used = self._has_grown = False

    def raise_floor(self, stream: str, horizon: int) -> None:
        floor = horizon if self.floor is None else max(self.floor, horizon)
        self._has_grown |= self._is_used and (floor != self.floor or stream not in self.cut_streams)
        self.floor = floor
        self.cut_streams.add(stream)

    def lacking(self, stream: str, coverage: Coverage) -> float:
        """At most how many records a rollup lacks: those that are waiting, and those that others have."""
        widest, lacking = self._offsets[stream], coverage.unread
        for partition, end in coverage.offsets.items():
            first = coverage.first_offsets.get(partition, 0)
            known = widest.get(partition, (first, end))
            lowest, highest = widest[partition] = min(known[0], first), max(known[1], end)
            self._has_grown |= (lowest, highest) != known
            lacking += first - lowest + highest - end
        self._is_used = True
        return lacking

    def has_settled(self) -> bool:
        """Whether the run that just ended left the extent unchanged. Resets for the next run."""
        has_grown, self._has_grown, self._is_used = self._has_grown, False, False
        return not has_grown

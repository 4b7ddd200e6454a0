"""When to write a model again. Each write is of its whole state, so new rows must pay for it."""

from sketchwood.schemas.duration import SECOND

_SNAPSHOT_BYTES_A_ROW = 3
_SNAPSHOT_BYTES_A_ROW_AT_A_PAUSE = 128  # someone may be waiting for those rows
_SNAPSHOT_BYTES_A_SECOND = 500  # so that a small model is always fresh
_SNAPSHOT_WITHIN = 90 * SECOND

_STORED_BYTES_A_ROW = 12
_STORE_AT_MOST_EVERY = 30 * SECOND
_STORE_WITHIN = 30 * 60 * SECOND
_LONGEST_REPLAY_S = 5  # of learning
_LONGEST_REPLAY_ROWS = 1_000_000  # which take some seconds to fetch and decode


class _LastWrite:
    """Its rows, its size and its time."""

    def __init__(self, rows: int = 0) -> None:
        self.rows = rows
        self.size = 0
        self._written_at: int | None = None

    def note(self, rows: int, size: int, now: int) -> None:
        self.rows, self.size, self._written_at = rows, size, now

    def _waited(self, now: int) -> float:
        """A clock that was set back must not hold writes up."""
        return float("inf") if self._written_at is None else abs(now - self._written_at)


class StorePace(_LastWrite):
    """Of a learner's whole state. After a crash it learns the rows since then again, to the same result."""

    def is_due(self, rows: int, now: int, *, replay_s: float, is_input_fleeting: bool) -> bool:
        waited, unstored = self._waited(now), rows - self.rows
        if waited >= _STORE_WITHIN or unstored >= _LONGEST_REPLAY_ROWS:
            return True
        is_paid_for = unstored * _STORED_BYTES_A_ROW >= self.size
        return waited >= _STORE_AT_MOST_EVERY and (
            is_paid_for or replay_s >= _LONGEST_REPLAY_S or is_input_fleeting
        )


class SnapshotPace(_LastWrite):
    """Of a learner's snapshots, and of the global model's updates."""

    def __init__(self) -> None:
        super().__init__()
        self._for_drift = _TokenBucket(3, 60 * SECOND)
        self._for_pauses = _TokenBucket(40, 30 * SECOND)

    def is_overdue(self, now: int) -> bool:
        return self._waited(now) >= _SNAPSHOT_WITHIN

    def claim(self, rows: int, now: int, *, has_drifted: bool, is_paused: bool) -> bool:
        """Whether to send these rows now. A young model is sent whenever its rows have doubled."""
        price = _SNAPSHOT_BYTES_A_ROW_AT_A_PAUSE if is_paused else _SNAPSHOT_BYTES_A_ROW
        earned = max((rows - self.rows) * price, self._waited(now) / SECOND * _SNAPSHOT_BYTES_A_SECOND)
        return rows > self.rows and (
            earned >= self.size
            or rows >= 2 * self.rows
            or self.is_overdue(now)
            or (has_drifted and self._for_drift.take(now))
            or (is_paused and self._for_pauses.take(now))
        )


class _TokenBucket:
    """Allows `burst` early writes in a row, and then one `every` so often."""

    def __init__(self, burst: int, every: int) -> None:
        self._burst, self._every = burst, every
        self._tokens, self._filled_at = float(burst), 0

    def take(self, now: int) -> bool:
        self._tokens = min(self._burst, self._tokens + max(0, now - self._filled_at) / self._every)
        self._filled_at = now
        is_allowed = self._tokens >= 1
        self._tokens -= is_allowed
        return is_allowed

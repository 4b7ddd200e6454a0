"""When to checkpoint."""

from collections.abc import Sequence

from sketchwood.workers.state.checkpoint import Task

UNSAVED_LIMIT = 96 * 2**20  # bytes of new rows or deltas in memory, for each role
_LONGEST_WAIT_S = 30.0
_WORK_FOR_EACH_CHECKPOINT_SECOND = 20


class Pacer:
    """Every `interval_s`; less often while there is a backlog and checkpoints are costly."""

    def __init__(self, interval_s: float, now_s: float, unsaved_limit: int = UNSAVED_LIMIT) -> None:
        self._interval_s, self._unsaved_limit = interval_s, unsaved_limit
        self.last_cost_s = 0.0
        self.last_ended_s = now_s

    def is_due(self, tasks: Sequence[Task], now_s: float, *, behind: bool) -> bool:
        unsaved = sum(task.unsaved_bytes for task in tasks)
        return unsaved >= self._unsaved_limit or self.due_in(now_s, behind) <= 0

    def due_in(self, now_s: float, behind: bool = False) -> float:
        patience = min(self.last_cost_s * _WORK_FOR_EACH_CHECKPOINT_SECOND, _LONGEST_WAIT_S) if behind else 0
        return self.last_ended_s + max(self._interval_s, patience) - now_s

    def record(self, started_s: float, ended_s: float) -> None:
        self.last_cost_s, self.last_ended_s = ended_s - started_s, ended_s

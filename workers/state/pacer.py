"""When to checkpoint."""

import math
from collections.abc import Sequence

from sketchwood.workers.state.checkpoint import Task

UNSAVED_LIMIT = 128 * 2**20  # bytes of changed cells in memory, for each role
_LONGEST_WAIT_S = 30.0
_WORK_FOR_EACH_CHECKPOINT_SECOND = 20


class Pacer:
    """Every `interval_s`; less often while there is a backlog and checkpoints are costly.

    One that is due waits up to one more interval for records that a task expects.
    """

    def __init__(self, interval_s: float, now_s: float) -> None:
        self._interval_s = interval_s
        self.last_cost_s = 0.0
        self.last_ended_s = now_s
        self._due_since_s = math.inf

    def is_due(self, tasks: Sequence[Task], now_s: float, *, behind: bool) -> bool:
        if sum(task.unsaved_bytes for task in tasks) >= UNSAVED_LIMIT:
            return True
        if self.due_in(now_s, behind) > 0:
            return False
        self._due_since_s = min(self._due_since_s, now_s)
        return now_s >= self._due_since_s + self._interval_s or not any(task.expects_more for task in tasks)

    def due_in(self, now_s: float, behind: bool = False) -> float:
        patience = min(self.last_cost_s * _WORK_FOR_EACH_CHECKPOINT_SECOND, _LONGEST_WAIT_S) if behind else 0
        return self.last_ended_s + max(self._interval_s, patience) - now_s

    def record(self, started_s: float, ended_s: float) -> None:
        self.last_cost_s, self.last_ended_s = ended_s - started_s, ended_s
        self._due_since_s = math.inf

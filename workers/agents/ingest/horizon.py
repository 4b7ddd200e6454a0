"""How far event time has come, for `keep`."""

from bisect import bisect_right

import msgspec
import numpy as np

from sketchwood.algorithms.core.columns import Ints
from sketchwood.schemas.buckets import Grid, earlier_by
from sketchwood.schemas.duration import Period
from sketchwood.workers.rollups.page import EARLIEST

BLOCK = 15  # the horizon follows the median of each run of this many rows, so outliers do not move it
_STEPS_AHEAD = 16  # medians that wait for the clock are this many to their distance from it


class Expiry(msgspec.Struct, omit_defaults=True):
    horizon: int | None = None  # rows before it have expired
    recent_times: list[int] = []  # those not yet used to move it
    unfinished_block: list[int] = []
    medians_ahead: list[int] = []  # in order. Each moves the horizon once the clock reaches it


def advance(state: Expiry, times: Ints, *, grid: Grid, keep: Period, now: int) -> Ints:
    """Moves the horizon, and returns the one that each row meets.

    Blocks are counted in rows, so the result does not depend on how the rows are batched.
    """
    start = EARLIEST if state.horizon is None else state.horizon
    if due := bisect_right(state.medians_ahead, now):
        start = max(start, grid.start(earlier_by(keep, state.medians_ahead[due - 1])))
        del state.medians_ahead[:due]
    _note_medians_ahead(state, times, grid.every, now)

    reached = times <= now
    voters_before = len(state.recent_times) + np.cumsum(reached) - reached
    blocks, state.recent_times = _blocks(state.recent_times, times[reached])
    after_block = np.maximum.accumulate(np.append(start, grid.start(earlier_by(keep, _medians(blocks)))))
    state.horizon = None if after_block[-1] == EARLIEST else int(after_block[-1])
    met: Ints = after_block[voters_before // BLOCK]
    return met


def _note_medians_ahead(state: Expiry, times: Ints, every: int, now: int) -> None:
    """These blocks are of all rows, so that stray future times never make up one of their own."""
    blocks, state.unfinished_block = _blocks(state.unfinished_block, times)
    if not blocks.size or blocks.max() <= now:
        return
    medians, waiting = _medians(blocks), state.medians_ahead
    for median in medians[medians > now].tolist():
        place = bisect_right(waiting, median)
        if not place or median - waiting[place - 1] >= _gap(median, every, now):
            waiting.insert(place, median)
            # Times that fall, as in a file with the newest first, must not make the list grow either.
            if place + 2 < len(waiting) and waiting[place + 2] - median < _gap(median, every, now):
                del waiting[place + 1]


def _gap(median: int, every: int, now: int) -> int:
    return max(every, (median - now) // _STEPS_AHEAD)


def _blocks(carried: list[int], times: Ints) -> tuple[Ints, list[int]]:
    """Whole blocks, and the times that are left over."""
    joined = np.concatenate([np.array(carried, np.int64), times])
    whole = len(joined) - len(joined) % BLOCK
    return joined[:whole].reshape(-1, BLOCK), joined[whole:].tolist()


def _medians(blocks: Ints) -> Ints:
    return np.sort(blocks)[:, BLOCK // 2]

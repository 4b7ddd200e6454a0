"""How far event time has come, for `keep`."""

import numpy as np
from numpy.typing import NDArray

from sketchwood.workers.engine.store.keys import EARLIEST

BLOCK = 15  # the horizon follows the median of each run of this many rows, so outliers do not move it


def horizons(
    times: NDArray[np.int64], recent: list[int], horizon: int | None, *, every: int, keep: int, now: int
) -> tuple[NDArray[np.int64], list[int], int | None]:
    """The horizon that each row meets, then the `recent` times and the horizon for the rows that follow.

    Blocks are counted in rows, so the result does not depend on how the rows are batched.
    """
    believable = times <= now
    voters = np.concatenate([np.array(recent, np.int64), times[believable]])
    blocks = len(voters) // BLOCK
    medians = np.sort(voters[: blocks * BLOCK].reshape(blocks, BLOCK))[:, BLOCK // 2]
    proposed = (medians - keep) // every * every
    after_block = np.maximum.accumulate(np.append(EARLIEST if horizon is None else horizon, proposed))
    voters_before = len(recent) + np.cumsum(believable) - believable
    last = int(after_block[-1])
    return (
        after_block[voters_before // BLOCK],
        voters[blocks * BLOCK :].tolist(),
        None if last == EARLIEST else last,
    )

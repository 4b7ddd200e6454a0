"""Kernels that screen targets for wild values, and rank the others for the trees."""

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.checks import LARGEST
from sketchwood.algorithms.core.fences import admit, is_review_due, review
from sketchwood.algorithms.core.kernels import kernel
from sketchwood.algorithms.online.rows import Floats
from sketchwood.algorithms.regression.arrays import LEARNED, NO_TARGET, STARTS_AGAIN, WILD, Fit

Fates = NDArray[np.uint8]


@kernel
def screen_targets(fit: Fit, targets: Floats, fates: Fates) -> None:
    progress, fence = fit.progress[0], fit.fence[0]
    for row in range(len(targets)):
        target, fates[row] = targets[row], NO_TARGET
        if target == target:
            fates[row] = LEARNED if abs(target) <= LARGEST and admit(fence, target) else WILD
            progress.targets += 1
            if is_review_due(int(progress.targets)):
                review(fit.fence, int(progress.targets), False, True)
                fates[row] += STARTS_AGAIN * (fence.has_moved != 0)


@kernel
def rank(ring: Floats, seen: int, values: Floats, fates: Fates, ranks: Floats) -> None:
    """Each value's share of the newest ones that are lower, a tie counting half. -1 if it is not learned."""
    for row in range(len(values)):
        value, ranks[row] = values[row], -1
        if fates[row] & LEARNED:
            ring[seen % len(ring)] = value
            seen += 1
            halves, size = np.int32(0), min(seen, len(ring))
            for place in range(size):
                halves += np.int32(ring[place] < value) + np.int32(ring[place] <= value)
            ranks[row] = halves / (2 * size)

"""Passes from a model that was trained earlier to one that is learning now."""

from math import exp, log
from typing import Any, Self

import numpy as np

from sketchwood.algorithms.calibration.kernels import HEAD_START, LEAST_LIKELIHOOD, STEP, Floats, memory_at
from sketchwood.algorithms.core.kernels import kernel
from sketchwood.algorithms.core.storage import Storable

_SHARES = np.array([1, 0.75, 0.5, 0.25, 0])
_LEAST_SHARE = 0.001
_SHARE, _SEEN = range(2)


class Handover(Storable):
    """The old model's share of a blend of the two, by exponential weights. It starts at 1, and 0 is final."""

    def __init__(self) -> None:
        self._progress, self._losses = np.array([1.0, 0.0]), np.zeros(len(_SHARES))

    @property
    def share(self) -> float:
        return float(self._progress[_SHARE])

    def run(self, old: Floats, new: Floats) -> Floats:
        """The share before each row, given the likelihood that each model gave its label. NaN is no label."""
        shares = np.empty(len(old))
        _run(self._progress, self._losses, old, new, shares)
        return shares

    def _state(self) -> Any:
        return [self._progress, self._losses]

    @classmethod
    def _from_state(cls, state: Any) -> Self:
        handover = cls()
        handover._progress, handover._losses = state
        return handover


@kernel
def _run(progress: Floats, losses: Floats, old: Floats, new: Floats, shares: Floats) -> None:
    for row in range(len(old)):
        shares[row] = progress[_SHARE]
        if shares[row] == 0 or np.isnan(old[row] + new[row]):
            continue
        progress[_SEEN] += 1
        kept, least = 1 - 1 / memory_at(int(progress[_SEEN])), np.inf
        for index, share in enumerate(_SHARES):
            likelihood = max(LEAST_LIKELIHOOD, share * old[row] + (1 - share) * new[row])
            losses[index] = kept * losses[index] - log(likelihood)
            least = min(least, losses[index])
        total = weighted = 0.0
        for index, share in enumerate(_SHARES):
            weight = exp(STEP * (least - losses[index] + HEAD_START / 2 * (index == 0)))
            total, weighted = total + weight, weighted + weight * share
        progress[_SHARE] = weighted / total if weighted > _LEAST_SHARE * total else 0

"""Online linear regression."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from sketchwood.algorithms.regression.additive import AdditiveRegressor
from sketchwood.algorithms.regression.ensemble import RegressorEnsemble


class OnlineLinearRegressor(AdditiveRegressor):
    """A weight for each feature, with inputs as `OnlineLinearClassifier` has them: nothing needs scaling.

    `coverage` is the share of targets that an interval should hold. Text is hashed into 2^`bits` weights.

    >>> model = OnlineLinearRegressor()
    >>> for km in [1, 5, 2, 8, 3] * 100:
    ...     model.learn_one({"km": km}, 10 + 3 * km)
    >>> round(model.predict_one({"km": 6}))
    28
    """

    def __init__(self, *, coverage: float = 0.9, bits: int = 18) -> None:
        super().__init__(coverage, bits, [])
        self._grow()

    @classmethod
    def average(cls, models: Sequence[Self]) -> RegressorEnsemble:
        """One model from several, to predict with."""
        return RegressorEnsemble([model.snapshot() for model in models])

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(**state["settings"])._restore(state, [])

"""What River and scikit-learn ask of a model. Neither is imported unless it is already in use."""

import inspect
import sys
from abc import abstractmethod
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.storage import Storable


class Estimator(Storable):
    """A subclass keeps each argument of its constructor under the same name, itself or in `settings`."""

    _role: ClassVar[str]  # the name of River's base class: "Classifier" or "Regressor"
    _supervised = True

    @abstractmethod
    def learn_many(self, X: Any, y: Any, w: Any = None) -> None: ...

    @abstractmethod
    def predict_many(self, X: Any) -> NDArray[Any]: ...

    @property  # type: ignore[misc]
    def __class__(self) -> type[Self]:
        """River takes only its own subclasses. `isinstance` reads this first, whenever River was imported."""
        if river := sys.modules.get("river.base"):
            getattr(river, self._role).register(type(self))
        return type(self)

    def __repr__(self) -> str:
        defaults = self._defaults()
        changed = (
            f"{name}={value!r}" for name, value in self.get_params().items() if value != defaults[name]
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments."""
        settings = getattr(self, "settings", None)
        return {
            name: getattr(settings if hasattr(settings, name) else self, name) for name in self._defaults()
        }

    def set_params(self, **changes: Any) -> Self:
        """Change some of the constructor's arguments, and start again with nothing learned."""
        vars(self).update(vars(self.clone(changes)))
        return self

    def clone(self, new_params: Mapping[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """A model with the same arguments. It has learned nothing, unless `include_attributes`."""
        if not include_attributes:
            return type(self)(**self.get_params() | dict(new_params or {}))
        if new_params:
            raise ValueError("a model that keeps what it has learned cannot take other arguments")
        return deepcopy(self)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start again, and learn the rows once, in order."""
        vars(self).update(vars(self.clone().partial_fit(X, y, sample_weight=sample_weight)))
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """`learn_many`. A class joins when it first comes, so `classes` is not needed."""
        self.learn_many(dense(X), y, sample_weight)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        return self.predict_many(dense(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """A classifier's accuracy, or a regressor's R². It needs scikit-learn."""
        from sklearn.metrics import accuracy_score, r2_score

        metric = accuracy_score if self._role == "Classifier" else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def __sklearn_clone__(self) -> Self:
        return self.clone()

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils

        role = self._role.lower()
        return utils.Tags(
            estimator_type=role,
            target_tags=utils.TargetTags(required=True),
            input_tags=utils.InputTags(allow_nan=True, string=True, sparse=True),
            **{f"{role}_tags": getattr(utils, f"{self._role}Tags")()},
        )

    def _get_params(self) -> dict[str, Any]:
        return self.get_params()

    @property
    def _tags(self) -> set[str]:
        return set()

    @property
    def _raw_memory_usage(self) -> int:
        """For River's `measure_memory`: the size of what has been learned."""
        return len(self.to_bytes())

    @property
    def _memory_usage(self) -> str:
        return f"{self._raw_memory_usage / 1024:,.0f} KiB"

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        arguments = inspect.signature(cls).parameters.values()
        return {each.name: each.default for each in arguments if each.default is not each.empty}


def dense(X: Any) -> Any:
    """scikit-learn also passes sparse matrices, and lists of lists."""
    if hasattr(X, "toarray"):
        return X.toarray()
    is_nested = isinstance(X, list | tuple) and X and not isinstance(X[0], Mapping)
    return np.array(X, object) if is_nested else X

"""The very fast decision tree."""

from typing import Any, Self

from sketchwood.algorithms.trees.settings import (
    DEFAULT_MAX_BYTES,
    Leaves,
    SplitRule,
    TextSplits,
    TreeSettings,
)
from sketchwood.algorithms.trees.tree import StreamTree

_KEPT_ROWS = 16_384


class VFDT(StreamTree):
    """A Hoeffding tree (Domingos and Hulten, 2000): it never forgets, and never undoes a split.

    It keeps its newest rows, but only to choose bins and to give new leaves a start.
    docs/trees.md explains the parameters.

    >>> tree = VFDT()
    >>> tree.learn_many([{"spent": 59.0}, {"spent": 12.5}], ["yes", "yes"])
    >>> tree.predict_one({"spent": 30.0})
    'yes'
    """

    def __init__(
        self,
        *,
        split_rule: SplitRule = "hoeffding",
        delta: float = 1e-7,
        tau: float = 0.05,
        n_min: int = 200,
        text_splits: TextSplits = "subset",
        leaves: Leaves = "mixed",
        replay: int = _KEPT_ROWS,
        drop_poor: bool = False,
        max_depth: int = 30,
        max_bytes: int = DEFAULT_MAX_BYTES,
    ) -> None:
        super().__init__(TreeSettings.of(locals(), forgets=False, window=max(replay, _KEPT_ROWS)))

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        """The paper's algorithm: a branch for each text value, and leaves that start empty and vote."""
        published: dict[str, Any] = {
            "text_splits": "multiway",
            "leaves": "majority",
            "replay": 0,
            "drop_poor": True,
            "max_depth": 100,
        }
        return cls(**published | changes)

"""The concept-adapting very fast decision tree."""

from typing import Any, Self

from sketchwood.algorithms.trees.settings import (
    DEFAULT_MAX_BYTES,
    Leaves,
    SplitRule,
    TextSplits,
    TreeSettings,
)
from sketchwood.algorithms.trees.tree import StreamTree


class CVFDT(StreamTree):
    """A decision tree that keeps itself true to a sliding window (Hulten, Spencer and Domingos, 2001).

    Every node counts the window's rows. Where another split has become better, an alternate subtree grows
    beside the old one and replaces it once it predicts better. docs/trees.md explains the parameters.

    >>> tree = CVFDT()
    >>> tree.learn_one({"site": "Apps", "spent": 59.0}, "yes")
    >>> tree.predict_one({"site": "Apps", "spent": 12.5})
    'yes'
    """

    def __init__(
        self,
        *,
        window: int | None = None,
        split_rule: SplitRule = "significance",
        delta: float = 0.001,
        tau: float = 0.05,
        n_min: int = 200,
        text_splits: TextSplits = "subset",
        leaves: Leaves = "mixed",
        replay: int = 4096,
        recheck_every: int = 4096,
        max_alternates: int = 2,
        nested_alternates: bool = False,
        grow_rows: int = 0,
        test_rows: int = 300,
        max_depth: int = 30,
        max_bytes: int = DEFAULT_MAX_BYTES,
    ) -> None:
        super().__init__(TreeSettings.of(locals(), forgets=True, adaptive=window is None))

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        """The paper's algorithm, with the defaults of its authors' program."""
        published: dict[str, Any] = {
            "window": 50_000,
            "split_rule": "hoeffding",
            "delta": 0.01,
            "n_min": 300,
            "text_splits": "multiway",
            "leaves": "majority",
            "replay": 0,
            "recheck_every": 10_000,
            "max_alternates": 100,
            "nested_alternates": True,
            "grow_rows": 9000,
            "test_rows": 1000,
            "max_depth": 100,
        }
        return cls(**published | changes)

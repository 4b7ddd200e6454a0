"""The parameters that all the streaming trees are made from."""

from dataclasses import dataclass
from math import log
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.checks import check_whole
from sketchwood.algorithms.trees.arrays import RULES

SplitRule = Literal["significance", "hoeffding"]
TextSplits = Literal["subset", "multiway"]
Leaves = Literal["mixed", "majority"]

DEFAULT_MAX_BYTES = 32_000_000
_MOST = 2**30
_RANGES = {
    "n_min": (1, _MOST),
    "max_depth": (0, 100),
    "max_bytes": (100_000, 2**40),
    "replay": (0, _MOST),
    "window": (1, _MOST),
    "recheck_every": (1, _MOST),
    "max_alternates": (0, 100),
    "grow_rows": (0, _MOST // 2),
    "test_rows": (1, _MOST // 2),
}


@dataclass(frozen=True, kw_only=True)
class TreeSettings:
    split_rule: SplitRule
    delta: float
    tau: float
    n_min: int
    text_splits: TextSplits
    leaves: Leaves
    replay: int
    max_depth: int
    max_bytes: int
    forgets: bool
    window: int | None
    adaptive: bool = False
    drop_poor: bool = False
    recheck_every: int = 4096
    max_alternates: int = 0
    nested_alternates: bool = False
    grow_rows: int = 0
    test_rows: int = 1

    @classmethod
    def of(cls, arguments: dict[str, Any], **fixed: Any) -> Self:
        """From those of a constructor's arguments that are settings."""
        return cls(**{name: arguments[name] for name in cls.__annotations__ if name in arguments} | fixed)

    def __post_init__(self) -> None:
        for name, kind in (("split_rule", SplitRule), ("text_splits", TextSplits), ("leaves", Leaves)):
            if getattr(self, name) not in get_args(kind):
                choices = " or ".join(map(repr, get_args(kind)))
                raise ValueError(f"{name} must be {choices}, not {getattr(self, name)!r}")
        for name, (low, high) in _RANGES.items():
            if name != "window" or self.window is not None:
                check_whole(name, getattr(self, name), low, high)
        if not 0 < self.delta < 1:
            raise ValueError(f"delta must be between 0 and 1, not {self.delta!r}")
        if not self.tau >= 0:
            raise ValueError(f"tau must be 0 or more, not {self.tau!r}")

    def rules(self) -> NDArray[Any]:
        """The settings as a record that kernels can read."""
        derived = {
            "confidence": -log(self.delta),
            "hoeffding": self.split_rule == "hoeffding",
            "multiway": self.text_splits == "multiway",
            "mixed_leaves": self.leaves == "mixed",
        }
        rules = np.zeros(1, RULES)
        for name in RULES.fields or ():
            rules[name] = derived[name] if name in derived else getattr(self, name)
        return rules

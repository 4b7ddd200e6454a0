"""The brute-force way to follow drift, which CVFDT is measured against."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.classifier import UNLABELLED, Classifier
from sketchwood.algorithms.core.features import Examples, Labels
from sketchwood.algorithms.trees.vfdt import VFDT

MAX_TREES = 100


class WindowedVFDT(Classifier):
    """Every `every` rows, a VFDT trained on just the last `window` rows takes over the predictions.

    It keeps no rows to retrain on. Each of those trees is trained as its rows go by, so time and memory are
    `window / every` times those of one. `like` is an untrained VFDT whose parameters they get.
    """

    def __init__(self, *, window: int = 50_000, every: int = 10_000, like: VFDT | None = None) -> None:
        super().__init__()
        if not (every > 0 and window % every == 0 and 0 < window // every <= MAX_TREES):
            raise ValueError(f"window must be 1 to {MAX_TREES} times `every`, not {window!r} and {every!r}")
        if like is not None and like.seen:
            raise ValueError("`like` must not have learned any rows")
        self.window, self.every, self.seen = window, every, 0
        self._blank = (like or VFDT()).to_bytes()
        self._finished: list[VFDT] = []  # the newest only
        self._growing = [VFDT.from_bytes(self._blank)]

    @property
    def like(self) -> VFDT:
        return VFDT.from_bytes(self._blank)

    @property
    def tree(self) -> VFDT:
        """The one that predicts."""
        return (self._finished or self._growing)[0]

    def _step(self, rows: Examples, labels: Labels, probabilities: NDArray[np.float64]) -> None:
        learned_by = self.seen + np.cumsum(labels != UNLABELLED)
        start = 0
        while start < len(labels):
            takeover = (self.seen // self.every + 1) * self.every
            end = min(len(labels), int(np.searchsorted(learned_by, takeover)) + 1)
            part, known = rows.part(start, end), labels[start:end]
            for tree in reversed(self._growing):
                probabilities[start:end] = tree._run_step(part, known)
            for tree in self._finished:
                probabilities[start:end] = tree._run_step(part, np.full_like(known, UNLABELLED))
            start, self.seen = end, int(learned_by[end - 1])
            if self.seen == takeover:
                self._growing.append(self._fitted(VFDT.from_bytes(self._blank)))
                if self.seen >= self.window:
                    self._finished = [self._growing.pop(0)]

    def _grow(self) -> None:
        for tree in self._finished + self._growing:
            self._fitted(tree)

    def _fitted(self, tree: VFDT) -> VFDT:
        tree._restore_names(super()._state())
        tree._grow()
        return tree

    def _state(self) -> dict[str, Any]:
        trees = {"finished": self._finished, "growing": self._growing}
        stored = {name: [tree.to_bytes() for tree in group] for name, group in trees.items()}
        sizes = [self.window, self.every, self.seen]
        return super()._state() | stored | {"sizes": sizes, "blank": self._blank}

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> Self:
        window, every, seen = state["sizes"]
        model = cls(window=window, every=every, like=VFDT.from_bytes(state["blank"]))
        model._restore_names(state)
        model.seen = seen
        model._finished = [VFDT.from_bytes(tree) for tree in state["finished"]]
        model._growing = [VFDT.from_bytes(tree) for tree in state["growing"]]
        return model

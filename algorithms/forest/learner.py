"""The forest that learns."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.checks import check_whole
from sketchwood.algorithms.core.classifier import UNLABELLED, Outcome
from sketchwood.algorithms.core.features import Examples, Labels
from sketchwood.algorithms.core.storage import pack
from sketchwood.algorithms.core.tables import Dataset
from sketchwood.algorithms.core.weights import read_weights
from sketchwood.algorithms.forest import members
from sketchwood.algorithms.forest.booster import Booster
from sketchwood.algorithms.forest.frozen import FrozenForest
from sketchwood.algorithms.forest.mixer import FRESH, POOLS, Notes
from sketchwood.algorithms.forest.pending import Pending
from sketchwood.algorithms.forest.voting import VotingForest
from sketchwood.algorithms.online.linear import OnlineLinearClassifier
from sketchwood.algorithms.trees.binning import TextKeys
from sketchwood.algorithms.trees.cvfdt import CVFDT
from sketchwood.algorithms.trees.step import text_keys

_MOST_TREES = 32


class Forest(VotingForest):
    """A weighted vote of CVFDTs, of boosted trees that replay a long window, and of a linear model.

    The weights are learned from the votes that were made when a row was predicted, however late its label
    comes. docs/forest.md explains the parameters.

    >>> forest = Forest()
    >>> forest.learn_one({"site": "Apps", "spent": 59.0}, "yes")
    >>> forest.predict_one({"site": "Apps", "spent": 12.5})
    'yes'
    """

    cvfdts: list[CVFDT]  # type: ignore[assignment]
    _boosted: Booster
    _is_prompt = False

    def __init__(self, *, trees: int = 3, window: int = 50_000, max_bytes: int = 64_000_000) -> None:
        self.trees = check_whole("trees", trees, 1, _MOST_TREES)
        self.window = check_whole("window", window, 1000, 10_000_000)
        self.max_bytes = check_whole("max_bytes", max_bytes, max(4_000_000, 400_000 * trees), 2**40)
        # In sixteenths: four for the first CVFDT, four for the others, five to boost, one for the linear
        # model and one for the notes.
        part = self._part = self.max_bytes // 16
        shares = [4 * part, *[4 * part // max(1, trees - 1)] * (trees - 1)]
        super().__init__(
            [CVFDT(**members.recipe(tree), max_bytes=share) for tree, share in enumerate(shares)],
            OnlineLinearClassifier(bits=min(18, (part // 8).bit_length() - 1)),
            Booster(self.window, 5 * part),
        )
        self._pending = Pending.within(0, 0)
        self._fit_names()

    @property
    def drift_events(self) -> list[dict[str, Any]]:
        """Those of the first tree, which has all the features and an adaptive window."""
        return list(self.cvfdts[0].drift_events)

    @property
    def drift_count(self) -> int:
        return self.cvfdts[0].drift_count

    @property
    def nbytes(self) -> int:
        """The memory that is set aside. Only the part in use is resident."""
        arrays = [*self._linear._weights.arrays(), *self._pending.arrays()]
        return self._boosted.nbytes + sum(tree.nbytes for tree in self.cvfdts) + sum(a.nbytes for a in arrays)

    def snapshot(self) -> bytes:
        """The part that predicts, for `ForestEnsemble`."""
        state = super()._state() | {
            "trees": [tree.snapshot() for tree in self.cvfdts],
            "linear": self._linear.to_compact_bytes(),
            "boosted": self._boosted.published(),
            "mixer": self._mixer.published(),
        }
        return pack(FrozenForest.__name__, FrozenForest.format_version, state)

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Like `learn_one`, it looks for the votes that were made when these rows were predicted."""
        for _ in super()._steps(self._read(X), y, w):
            pass

    def run_late(
        self,
        X: Any,
        y: Any,
        w: Any,
        notes: NDArray[np.float32],
        origins: NDArray[np.int64],
        *,
        strict: bool = True,
    ) -> tuple[Outcome, NDArray[np.float32]]:
        """`run` for a caller that keeps each row's note until its label comes. Also returns the new notes.

        A labelled row's origin is the number of its note: among `notes`, followed by the new ones.
        """
        table = self._read(X, strict)
        if len(origins) != len(table) or np.any(origins >= len(notes) + np.arange(len(table))):
            raise ValueError("each row needs an origin: -1, or the number of an earlier note")
        weights = read_weights(w, len(table), strict)
        labels, new_classes = self._code_labels(y, weights > 0, strict)
        classes = len(self.classes) + len(new_classes)
        width = max(notes.shape[1], classes * (len(self._mixer.prior) + POOLS), 1)
        book = np.full((len(notes) + len(table), width), np.nan, np.float32)
        book[: len(notes), : notes.shape[1]] = notes
        noted = Notes(book, np.arange(len(notes), len(book)), np.maximum(origins, FRESH, dtype=np.int64))
        outcome = Outcome(np.zeros((len(table), classes)), labels)
        for place, rows, predicts, learns in self._pieces(table, weights, labels != UNLABELLED, new_classes):
            probabilities = np.empty((len(rows.weights), len(self.classes)))
            known = labels[place] if learns else np.full_like(labels[place], UNLABELLED)
            if self.classes:
                with self._lock:
                    self._learn(rows, text_keys(rows), known, noted.part(place), probabilities)
            if predicts:
                outcome.probabilities[place, : len(self.classes)] = probabilities
        return outcome, book[len(notes) :]

    def _steps(self, table: Dataset, y: Any, w: Any, strict: bool = True) -> Iterator[tuple[int, Outcome]]:
        """A row that is predicted and learned in one call needs no note."""
        self._is_prompt = y is not None
        try:
            yield from super()._steps(table, y, w, strict)
        finally:
            self._is_prompt = False

    def _step(self, rows: Examples, labels: Labels, probabilities: NDArray[np.float64]) -> None:
        keys = text_keys(rows)
        if self._is_prompt:
            notes = self._no_notes(len(labels))
        else:
            notes = self._pending.notes(rows, keys, labels, self.seen)
        self._learn(rows, keys, labels, notes, probabilities)

    def _learn(
        self, rows: Examples, keys: TextKeys, labels: Labels, notes: Notes, probabilities: NDArray[np.float64]
    ) -> None:
        """The rows are cut wherever the boosted trees are due for a review."""
        booster, start, ends = self._boosted, 0, (labels >= 0).nonzero()[0] + 1
        while start < len(labels):
            due = booster.due_in
            end = int(ends[due - 1]) if due <= len(ends) else len(labels)
            part, ends = slice(start, end), ends[due:]
            own = rows.part(start, end), keys[part], labels[part]
            booster.keep(*own, self._vote(*own, notes.part(part), probabilities[part]))
            if not booster.due_in:
                booster.review(self.seen, self._mixer.weights[:, -1].max())
            start = end

    def _grow(self) -> None:
        self._fit_names()
        numeric, text = self.features.numeric, self.features.text
        learners = [*self.cvfdts, self._linear]
        for member, columns in zip(learners, [*self._columns, self._columns[0]], strict=True):
            names = {"numeric": [numeric[at] for at in columns[0]], "text": [text[at] for at in columns[1]]}
            member._restore_names(names | {"classes": self.classes})
            member._grow()
        self._boosted.grow(len(numeric), len(text), len(self.classes))

    def _fit_names(self) -> None:
        """The notes do not fit rows with more features or classes, so they are dropped."""
        super()._fit_names()
        self._pending = Pending.within(self._part, self._mixer.note.size, self._pending.late_until[0])

    def _state(self) -> dict[str, Any]:
        return super()._state() | {
            "settings": self.get_params(),
            "trees": [tree.to_bytes() for tree in self.cvfdts],
            "linear": self._linear.to_bytes(),
            "boosted": self._boosted.stored(),
            "mixer": self._mixer.stored(),
        }

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> Self:
        model = cls(**state["settings"])
        model.cvfdts = [CVFDT.from_bytes(tree) for tree in state["trees"]]
        model._linear = OnlineLinearClassifier.from_bytes(state["linear"])
        model._restore(state)
        return model

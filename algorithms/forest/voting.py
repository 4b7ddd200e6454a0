"""What a forest and its snapshot share: the members' vote, and reading it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.classifier import UNLABELLED, Classifier
from sketchwood.algorithms.core.features import Examples, Labels
from sketchwood.algorithms.core.tables import Name
from sketchwood.algorithms.forest import members
from sketchwood.algorithms.forest.booster import BoostedTrees
from sketchwood.algorithms.forest.grove import Scores
from sketchwood.algorithms.forest.mixer import FRESH, POOLS, Mixer, Notes, mix_votes
from sketchwood.algorithms.online.linear import OnlineLinearClassifier
from sketchwood.algorithms.trees.binning import TextKeys
from sketchwood.algorithms.trees.importance import normalized, pooled
from sketchwood.algorithms.trees.step import text_keys
from sketchwood.algorithms.trees.tree import ArrayTree

_SHOWN_FEATURES = 5


class VotingForest(Classifier):
    def __init__(
        self, cvfdts: Sequence[ArrayTree], linear: OnlineLinearClassifier, boosted: BoostedTrees
    ) -> None:
        super().__init__()
        self.cvfdts, self._linear, self._boosted = list(cvfdts), linear, boosted
        # The boosted trees start with half of the vote.
        self._mixer = Mixer.of(np.append(np.full(len(cvfdts) + 1, 0.5 / (len(cvfdts) + 1)), 0.5))

    @property
    def seen(self) -> int:
        return self.cvfdts[0].seen

    @property
    def weights(self) -> dict[str, float]:
        """What each member's log probabilities are multiplied by. A sum under 1 softens the prediction."""
        names = [*(f"tree {index}" for index in range(len(self.cvfdts))), "linear", "boosted trees"]
        return dict(zip(names, (self._mixer.trust @ self._mixer.weights).tolist(), strict=True))

    @property
    def feature_importances(self) -> dict[Name, float]:
        """The trees' shares, pooled by their weights. They sum to 1, or are 0 while no feature is used."""
        *of_trees, of_linear, of_boosted = np.maximum(list(self.weights.values()), 1e-3)
        of_trees[0] += of_linear  # that tree has a linear model of all the features too
        gains = normalized(self._boosted.gains(len(self.features.numeric), len(self.features.text)))
        shares = [tree.feature_importances for tree in self.cvfdts]
        return pooled([*zip(shares, of_trees, strict=True), (self._by_name(gains), of_boosted)])

    @property
    def n_nodes(self) -> int:
        """Of the first tree, which `to_dict` and `rules` show too."""
        return self.cvfdts[0].n_nodes

    def to_dict(self, max_leaves: int | None = None) -> dict[str, Any]:
        return self.cvfdts[0].to_dict(max_leaves)

    def rules(self, max_leaves: int | None = None) -> str:
        return self.cvfdts[0].rules(max_leaves)

    def plot(self, path: Path | str, max_leaves: int = 12) -> None:
        self.cvfdts[0].plot(path, max_leaves)

    def explain(self, x: Mapping[Any, Any]) -> dict[str, Any]:
        """A prediction, each member's vote on it, and the path and leaf in the CVFDT most sure of it."""
        if not self.classes:
            return {"prediction": None, "probabilities": {}, "path": []}
        with self._lock:
            rows, chances, note = (
                self.features.read_dict(x)[0],
                np.empty((1, len(self.classes))),
                self._mixer.note,
            )
            keys = text_keys(rows)
            self._vote(rows, keys, np.array([UNLABELLED], np.int32), self._no_notes(1), chances)
            code = int(chances.argmax())
            votes = np.minimum(np.exp(note.reshape(len(self.classes), -1)[code, :-POOLS]), 1)
            support = self._boosted.support(rows.numbers, keys, code)
            reason = self.cvfdts[votes[: len(self.cvfdts)].argmax()].explain(x)
        leading = [name for name, share in pooled([(self._by_name(support), 1)]).items() if share]
        return reason | {
            "prediction": self.classes[code],
            "probabilities": dict(zip(self.classes, chances[0].tolist(), strict=True)),
            "members": [
                {"member": name, "weight": weight, "probability": vote}
                for (name, weight), vote in zip(self.weights.items(), votes.tolist(), strict=True)
            ],
            "boosted_features": leading[:_SHOWN_FEATURES],
        }

    def _vote(
        self, rows: Examples, keys: TextKeys, labels: Labels, notes: Notes, probabilities: NDArray[np.float64]
    ) -> Scores:
        """All but the boosted trees learn the labelled rows. Returns those trees' scores."""
        votes = np.empty((len(self.cvfdts) + 1, *probabilities.shape))
        self.cvfdts[0]._step(rows, labels, votes[0])
        for index, (numeric, text) in enumerate(self._columns[1:], 1):
            own = Examples(rows.numbers.take(numeric, 1), rows.text, rows.spans.take(text, 1), rows.weights)
            self.cvfdts[index]._step(own, labels, votes[index])
        self._linear._step(rows, labels, votes[-1])
        scores = self._boosted.scores(rows.numbers, keys)
        mix_votes(self._mixer, votes, scores, labels, rows.weights, notes, probabilities)
        return scores

    def _no_notes(self, rows: int) -> Notes:
        fresh = np.full(rows, FRESH)
        return Notes(self._mixer.note, fresh, fresh)

    def _by_name(self, amounts: NDArray[np.float64]) -> dict[Name, float]:
        return dict(zip([*self.features.numeric, *self.features.text], amounts.tolist(), strict=True))

    def _fit_names(self) -> None:
        self._columns = [members.columns(tree, self.features) for tree in range(len(self.cvfdts))]
        self._mixer = self._mixer.grown(len(self.classes))

    def _restore(self, state: Mapping[str, Any]) -> None:
        self._restore_names(state)
        self._fit_names()
        self._mixer.restore(state["mixer"])
        self._boosted.restore(state["boosted"])

"""The classes that own a tree's arrays: one that only predicts, and one that also learns."""

from collections import deque
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from sketchwood.algorithms.core.classifier import UNLABELLED, Classifier
from sketchwood.algorithms.core.features import Examples, Labels
from sketchwood.algorithms.core.tables import Name
from sketchwood.algorithms.trees import layout
from sketchwood.algorithms.trees.alternates import end_test, reconsider
from sketchwood.algorithms.trees.arrays import NONE, NUMERIC_BINS, ROOT, Tree
from sketchwood.algorithms.trees.binning import TEXT_SAMPLE, Binning, is_stale
from sketchwood.algorithms.trees.importance import importances, pooled
from sketchwood.algorithms.trees.memory import allocate, plan, reassign_slots
from sketchwood.algorithms.trees.profile import TreeProfile, profile_of
from sketchwood.algorithms.trees.reading import TreeReader, rules_of
from sketchwood.algorithms.trees.settings import TreeSettings
from sketchwood.algorithms.trees.step import compiled_step
from sketchwood.algorithms.trees.surgery import collapse_useless_splits, replace_subtree

MAX_EVENTS = 50
_EARLY_ROWS = 4096  # up to here, bins are chosen again each time the rows have doubled
_SOON = 512  # rows after a drift at which splits and bins are looked at again


class ArrayTree(Classifier):
    """The read-only interface of every streaming tree."""

    format_version = 2  # added fences, and 64-bit values and thresholds

    def __init__(self, settings: TreeSettings, tree: Tree, binning: Binning) -> None:
        super().__init__()
        self.settings = settings
        self._adopt(tree, binning)

    @property
    def seen(self) -> int:
        return int(self._now["seen"])

    @property
    def n_nodes(self) -> int:
        """Without the alternates."""
        return len(layout.subtree(self._tree, ROOT))

    @property
    def nbytes(self) -> int:
        """The memory that is set aside. Only the part in use is resident."""
        return sum(array.nbytes for array in self._tree.arrays())

    @property
    def feature_importances(self) -> dict[Name, float]:
        """Shares that sum to 1, the largest first. They are all 0 while the tree uses no feature."""
        names = [*self.features.numeric, *self.features.text]
        return pooled([(dict(zip(names, importances(self._tree), strict=True)), 1)])

    def to_dict(self, max_leaves: int | None = None) -> dict[str, Any]:
        """The root as nested plain data, cut to its busiest part if `max_leaves` is given."""
        return self._reader().nested(max_leaves)

    def rules(self, max_leaves: int | None = None) -> str:
        """A line for each leaf: its conditions and its commonest class."""
        return "\n".join(rules_of(self.to_dict(max_leaves)))

    def explain(self, x: Mapping[Any, Any]) -> dict[str, Any]:
        """A prediction, the path to its leaf, the leaf's rows, and each expert's weight."""
        with self._lock:
            explanation = {"prediction": self.predict_one(x), "probabilities": self.predict_proba_one(x)}
            leaf, reader = int(self._tree.stack[0]) if self.classes else ROOT, self._reader()
        return explanation | {
            "path": reader.path(leaf),
            "leaf": reader.summary(leaf),
            "experts": reader.experts(leaf),
        }

    def plot(self, path: Path | str, max_leaves: int = 12) -> None:
        """Draw the tree's busiest part, in the format that the file's suffix names."""
        from sketchwood.algorithms.trees.picture import save_tree

        save_tree(self.to_dict(max_leaves), path)

    def _reader(self) -> TreeReader:
        return TreeReader(self._tree, self.features, self.classes, self._tree.names)

    def _adopt(self, tree: Tree, binning: Binning) -> None:
        self._tree, self._binning, self._now = tree, binning, tree.state[0]

    def _state(self) -> dict[str, Any]:
        return super()._state() | {
            "settings": asdict(self.settings),
            "tree": layout.store(self._tree, self._binning),
        }

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> Self:
        model, settings = cls.__new__(cls), TreeSettings(**state["settings"])
        ArrayTree.__init__(model, settings, *layout.restore(state["tree"], settings))
        model._restore_names(state)
        return model


class FrozenTree(ArrayTree):
    """The result of `snapshot`. It predicts as its tree did, and holds none of its rows."""

    profile: TreeProfile

    def _step(self, rows: Examples, labels: Labels, probabilities: NDArray[np.float64]) -> None:
        if labels.max() != UNLABELLED:
            self._extend()
        compiled_step()(self._tree, rows, labels, probabilities, 0)

    def _extend(self, *_: Any) -> NoReturn:
        raise TypeError("a snapshot does not learn. Use to_bytes and from_bytes to go on training a tree.")

    _grow = _extend

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"profile": self.profile}

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> Self:
        model = super()._from_state(state)
        model.profile = state["profile"]
        return model


class StreamTree(ArrayTree):
    """The base of VFDT and CVFDT. It splits, rebins and replaces subtrees between runs of the row kernel."""

    def __init__(self, settings: TreeSettings) -> None:
        binning = Binning(np.zeros((0, NUMERIC_BINS), np.float64), [])
        super().__init__(settings, allocate(settings, binning, 0, plan(settings, binning, 0)), binning)
        self.drift_events: deque[dict[str, Any]] = deque(maxlen=MAX_EVENTS)
        self.drift_count = 0
        self._recheck_at, self._rebin_at = settings.recheck_every, 4
        self._now["pause_at"] = min(self._recheck_at, self._rebin_at)

    @property
    def window_size(self) -> int:
        return int(self._now["seen"] - self._now["oldest"])

    def snapshot(self) -> bytes:
        """The part that predicts, for `TreeEnsemble`."""
        frozen = FrozenTree(self.settings, *layout.prediction_part(self._tree, self._binning, self.settings))
        frozen.features, frozen.classes = self.features, self.classes
        frozen.profile = profile_of(self._tree, self._binning, self.features)
        return frozen.to_bytes()

    def _step(self, rows: Examples, labels: Labels, probabilities: NDArray[np.float64]) -> None:
        start, step = 0, compiled_step()
        while start := step(self._tree, rows, labels, probabilities, start):
            self._do_what_is_due()

    def _grow(self) -> None:
        sizes = len(self.features.numeric), len(self.features.text), len(self.classes)
        self._adopt(*layout.reshape(self._tree, self._binning, self.settings, *sizes))

    def _do_what_is_due(self) -> None:
        seen, _, _, pause_at, _, leaf, tested, dropped, *_ = self._now.item()
        self._now["due_leaf"] = self._now["due_test"] = NONE
        if leaf != NONE:
            reconsider(self._tree, leaf, leaf + 1)
        if tested != NONE and (winner := end_test(self._tree, tested)) != NONE:
            self._replace(tested, winner)
        if dropped:
            self._now["dropped_rows"] = 0
            unchecked = self._tree.nodes["unchecked"][: layout.node_limit(self._tree)]
            np.maximum(unchecked, self.settings.n_min // 2, out=unchecked)  # bring deferred checks forward
            size = self.window_size
            self._log({"event": "window", "from": size + dropped, "to": size})
            self._recheck_at, self._rebin_at = seen, min(self._rebin_at, seen + _SOON)
        if dropped or seen == pause_at:
            self._review(seen)

    def _review(self, seen: int) -> None:
        settings = self.settings
        if self._now["weight_excess"] and not len(self._tree.repeats):
            self._grow()
        if seen >= self._rebin_at:
            if settings.forgets and settings.split_rule == "significance":
                collapse_useless_splits(self._tree)
            if seen <= _EARLY_ROWS or is_stale(layout.window_of(self._tree, TEXT_SAMPLE), self._binning):
                self._grow()
            # New bins cost a recount, so the longer the window, the longer they last.
            self._rebin_at = seen + (seen if seen < _EARLY_ROWS else max(_EARLY_ROWS, self.window_size) // 2)
        if seen >= self._recheck_at:
            reassign_slots(self._tree)
            if settings.max_alternates:
                reconsider(self._tree, 0, layout.node_limit(self._tree))
            sooner = max(_SOON, self.window_size) if settings.adaptive else settings.recheck_every
            self._recheck_at = seen + min(settings.recheck_every, sooner)
        self._now["pause_at"] = min(self._recheck_at, self._rebin_at)

    def _log(self, event: dict[str, Any]) -> None:
        self.drift_count += 1
        self.drift_events.append({"number": self.drift_count, "row": self.seen} | event)

    def _replace(self, node: int, winner: int) -> None:
        nodes = self._tree.nodes  # events are published, so they name common values only
        reader = TreeReader(self._tree, self.features, self.classes, layout.common_names(self._tree))
        tested = int(nodes["phase"][node]) - self.settings.grow_rows
        event: dict[str, Any] = {"event": "replace", "path": reader.path(node)}
        for side, top, mistakes in (("from", node, "mistakes"), ("to", winner, "test_mistakes")):
            accuracy = 1 - int(nodes[mistakes][top]) / tested
            event[side] = {
                "test": reader.test(top),
                "nodes": len(layout.subtree(self._tree, top)),
                "accuracy": accuracy,
            }
        self._log(event)
        replace_subtree(self._tree, node, winner)

    def _state(self) -> dict[str, Any]:
        return super()._state() | {
            "due": [self._recheck_at, self._rebin_at],
            "events": list(self.drift_events),
        }

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> Self:
        model = super()._from_state(state)
        model._recheck_at, model._rebin_at = state["due"]
        model.drift_events = deque(state["events"], MAX_EVENTS)
        model.drift_count = state["events"][-1]["number"] if state["events"] else 0
        return model

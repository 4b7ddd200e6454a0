"""All the scores that a classifier's learner keeps, and what a description says of them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from sketchwood.algorithms.core.classifier import MAX_CLASSES, UNLABELLED
from sketchwood.algorithms.core.features import Labels
from sketchwood.algorithms.core.tables import Label
from sketchwood.schemas.model import Model
from sketchwood.workers.models.decisions import DecisionRule
from sketchwood.workers.models.scores.curves import probability_scores
from sketchwood.workers.models.scores.histograms import Floats, Histograms
from sketchwood.workers.models.scores.scoreboard import MODEL, Scoreboard, pool
from sketchwood.workers.models.scores.spans import SpanSums

_SPAN_SUMS = ("log_loss", "accuracy")
_ROWS_TO_JUDGE = 1000
_LEAST_GAIN = 0.005  # of a constant's log loss


@dataclass
class ClassifierScores:
    board: Scoreboard = field(default_factory=Scoreboard)
    histograms: Histograms = field(default_factory=Histograms)
    spans: SpanSums = field(default_factory=lambda: SpanSums(len(_SPAN_SUMS)))

    def add(
        self, guesses: Labels, probabilities: Floats, actual: Labels, weights: Floats, times: Any
    ) -> None:
        """`guesses` and `probabilities` are from when each row first came. NaN is no probability."""
        self.board.score(guesses, actual, weights)
        losses = self.histograms.add(
            probabilities, np.where(probabilities[:, 0] > 0, actual, UNLABELLED), weights
        )
        self.spans.add(times, np.column_stack([losses, guesses[:, MODEL] == actual]))

    def stored(self) -> dict[str, bytes]:
        return {name: part.to_bytes() for name, part in vars(self).items()}

    @classmethod
    def restore(cls, stored: Mapping[str, Any]) -> Self:
        """The first format had the board alone."""
        board = Scoreboard.from_bytes(stored["board"])
        if "spans" not in stored:
            return cls(board)
        return cls(board, Histograms.from_bytes(stored["histograms"]), SpanSums.from_bytes(stored["spans"]))


def describe_scores(
    learners: Sequence[tuple[ClassifierScores, Sequence[Label]]], model: Model, rule: DecisionRule
) -> dict[str, Any]:
    """Of all learners together, given each one's scores and classes."""
    described = pool([(scores.board, classes) for scores, classes in learners])
    by_class = described["classes"]
    labels, rows = [each["class"] for each in by_class], [each["rows"] for each in by_class]
    positive = rule.positive(labels, rows.index(max(rows)) if rows else 0)
    histograms = [(scores.histograms, classes) for scores, classes in learners]
    described |= probability_scores(histograms, labels, positive, model.threshold)
    for each, areas in zip(by_class, described.pop("areas"), strict=True):
        each |= areas
    described |= {"positive": positive, "threshold": model.threshold, "weight": model.weight}
    described["spans"] = SpanSums.pool([scores.spans for scores, _ in learners], _SPAN_SUMS)
    described["warnings"] = list(_warnings(described, model))
    return described


def _warnings(described: Mapping[str, Any], model: Model) -> Iterator[str]:
    labels, recent = [each["class"] for each in described["classes"]], described["recent"]
    if len(labels) == 1:
        advice = " If only that class is sent as a label, set `labels.default`." * bool(
            model.labels and model.labels.default is None
        )
        yield f"it has seen one class, {json.dumps(labels[0])}, so it predicts nothing else.{advice}"
    constant = recent["constant_log_loss"]
    if constant and recent["rows"] >= _ROWS_TO_JUDGE and recent["log_loss"] >= (1 - _LEAST_GAIN) * constant:
        yield (
            f"it does no better than a constant: over its latest {recent['rows']:,} rows its log loss is "
            f"{recent['log_loss']:.4g}, and that of the classes' shares alone is {constant:.4g}."
        )
    if len(labels) >= MAX_CLASSES:
        yield (
            f"it has {MAX_CLASSES} classes, and learns no row with another label. "
            "Is the label a quantity or an id?"
        )
    if model.positive is not None and len(labels) > 1 and model.positive not in labels:
        yield f"`positive` is {json.dumps(model.positive)}, and no row has had that label."
    if model.threshold is not None and model.positive is None and len(labels) > 2:
        yield f"`threshold` is not used, because there are {len(labels)} classes. Name one with `positive`."

"""Log loss, the areas under the ROC and PR curves, calibration and thresholds, from learners' histograms."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sketchwood.algorithms.core.tables import Label
from sketchwood.workers.models.scores.histograms import (
    ALL,
    BINS,
    EDGES,
    LAST_TURN,
    LOSS,
    ROWS,
    THIS_TURN,
    Counts,
    Floats,
    Histograms,
)
from sketchwood.workers.models.scores.scoreboard import ratio

_MIDDLES = (EDGES[:-1] + EDGES[1:]) / 2
_CALIBRATION_EDGES = np.searchsorted(EDGES, [0, 0.001, 0.003, 0.01, 0.03, *np.arange(1, 11) / 10])
_THRESHOLDS = (0.001, 0.002, 0.005, 0.01, 0.02, *np.arange(1, 20) / 20, 0.99)


def probability_scores(
    learners: Sequence[tuple[Histograms, Sequence[Label]]],
    classes: Sequence[Label],
    positive: Label | None,
    threshold: float | None,
) -> dict[str, Any]:
    """Over all rows, and under `recent`. `areas` has each class's own, against the rest."""
    shapes = (3, 2), (3, len(classes)), (3, len(classes)), (3, len(classes), 2, BINS)
    pooled = Counts(*map(np.zeros, shapes))
    for histograms, own in learners:
        codes = [classes.index(label) for label in own][: histograms.counts.actual.shape[1]]
        pooled.totals[:] += histograms.counts.totals
        for sums, part in zip(pooled[1:], histograms.counts[1:], strict=True):
            sums[:, codes] += part
    code = classes.index(positive) if positive in classes else None
    every, recent = (
        _scores(Counts(*(sums[periods].sum(axis=0) for sums in pooled)), code, threshold)
        for periods in ([ALL], [THIS_TURN, LAST_TURN])
    )
    del every["rows"], recent["areas"]
    return every | {"recent": recent}


def _scores(counts: Counts, positive: int | None, threshold: float | None) -> dict[str, Any]:
    """With no positive class, the areas are means over the classes, and calibration pools them."""
    totals, foreseen, actual, bins = counts
    at_zero = np.column_stack([actual.sum() - actual, actual]) - bins.sum(axis=2)
    bins[:, :, 0] += at_zero * (at_zero > 1e-12 * actual.sum())  # less is an error of rounding
    areas = [_areas(others, hits, actual.sum() / max(totals[ROWS], 1)) for others, hits in bins]
    chosen = slice(None) if positive is None else slice(positive, positive + 1)
    means = {}
    for name in ("roc_auc", "pr_auc"):
        known = [area for own in areas[chosen] if (area := own[name]) is not None]
        means[name] = ratio(sum(known), len(known))
    weight, foreseen = foreseen.sum(), foreseen[foreseen > 0]
    return {
        "rows": int(totals[ROWS]),
        "log_loss": ratio(totals[LOSS], weight),
        "constant_log_loss": ratio(foreseen @ np.log(weight / foreseen), weight),
        "new_class_rows": round(float(actual.sum() - weight), 6),
        **means,
        "areas": areas,
        "calibration": _calibration(*bins[chosen].sum(axis=0)),
        "thresholds": [] if positive is None else _by_threshold(bins[positive], threshold),
    }


def _areas(others: Floats, hits: Floats, usual_weight: float) -> dict[str, float | None]:
    """Within a bin, the two kinds of row are taken to be evenly mixed."""
    if not (others.any() and hits.any()):
        return {"roc_auc": None, "pr_auc": None}
    others_above, hits_above = (np.cumsum(each[::-1])[::-1] - each / 2 for each in (others, hits))
    used, own = hits > 0, np.minimum(usual_weight, hits) / 2  # a row counts whole in its own precision
    precision = (hits_above + own)[used] / (hits_above + others_above + own)[used]
    return {
        "roc_auc": float(others / others.sum() @ hits_above / hits.sum()),
        "pr_auc": float(hits[used] @ precision / hits.sum()),
    }


def _calibration(others: Floats, hits: Floats) -> list[dict[str, float]]:
    rows = others + hits
    sums = np.add.reduceat([rows, rows * _MIDDLES, hits], _CALIBRATION_EDGES[:-1], axis=1)
    edges = EDGES[_CALIBRATION_EDGES].tolist()
    return [
        {"from": low, "to": high, "rows": weight, "predicted": said / weight, "actual": true / weight}
        for low, high, (weight, said, true) in zip(edges, edges[1:], sums.T.tolist(), strict=False)
        if weight
    ]


def _by_threshold(bins: Floats, own: float | None) -> list[dict[str, float | None]]:
    """The model's own threshold is among them, or the nearest edge of a bin to it."""
    wanted = np.array([*_THRESHOLDS, own or 0.5])
    places = np.unique(np.abs(EDGES[:-1] - wanted[:, None]).argmin(axis=1))
    others, hits = np.cumsum(bins[:, ::-1], axis=1)[:, ::-1]
    flagged = others + hits
    return [
        {
            "threshold": float(EDGES[place]),
            "flagged": ratio(flagged[place], flagged[0]),
            "precision": ratio(hits[place], flagged[place]),
            "recall": ratio(hits[place], hits[0]),
        }
        for place in places[: len(places) * bool(flagged[0])]
    ]

"""Two models' scores on the same rows, from their descriptions."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from sketchwood.schemas.definitions import ModelDefinition
from sketchwood.schemas.errors import SketchwoodError

Description = Mapping[str, Any]

_OF_ALL_ROWS = ("constant_log_loss", "roc_auc", "pr_auc")  # which spans of time do not keep
_UNSCORED_SHARE = 0.002  # each learner's first rows have no prediction
_ROWS = 1  # the place in a span, which its checksum and then its sums follow


def compare(models: Sequence[tuple[ModelDefinition, Description]]) -> dict[str, Any]:
    """On all rows if both have had the same. Otherwise on the spans of event time in which they have."""
    (first, a), (second, b) = models
    for key in ("stream", "label", "target"):
        if getattr(first.model, key) != getattr(second.model, key):
            raise SketchwoodError(f"{first} and {second} cannot be compared: they differ in `{key}`.")
    for definition, description in models:
        if not (definition.model.label or definition.model.target):
            raise SketchwoodError(f"{definition}: a {definition.model.kind} model has no scores to compare.")
        if not _scored(description):
            raise SketchwoodError(f"{definition} has scored no rows yet, so there is nothing to compare.")
    found = {"models": [a["name"], b["name"]], "from": None, "to": None}
    names, (fewer, more) = a["spans"]["sums"], sorted(map(_scored, (a, b)))
    is_alike = (first.model.where, first.model.weight) == (second.model.where, second.model.weight)
    if is_alike and _learned(a) == _learned(b) and more - fewer <= _UNSCORED_SHARE * more:
        scores = {key: [a[key], b[key]] for key in (*names, *_OF_ALL_ROWS) if key in a}
        return found | {"rows": min(a["scored"], b["scored"]), "scores": scores}
    common = {int(length): _common(a, b, length) for length in a["spans"]["by_length"]}
    length, pairs = max(common.items(), key=lambda each: sum(span[_ROWS] for span, _ in each[1]))
    if not (rows := sum(span[_ROWS] for span, _ in pairs)):
        raise SketchwoodError(
            f"{first} and {second} have no span of time in which they scored the same rows. "
            "Ask again when both have caught up."
        )
    scores = {
        name: [sum(pair[model][place] for pair in pairs) / rows for model in (0, 1)]
        for place, name in enumerate(names, _ROWS + 2)
    }
    span = {"from": _shown(pairs[0][0][0]), "to": _shown(pairs[-1][0][0] + length)}
    return found | span | {"rows": rows, "scores": scores}


def _learned(description: Description) -> object:
    return description["seen"], {each["class"]: each["rows"] for each in description.get("classes", ())}


def _scored(description: Description) -> int:
    by_length = description["spans"]["by_length"] if "spans" in description else {}
    return max((sum(span[_ROWS] for span in spans) for spans in by_length.values()), default=0)


def _common(a: Description, b: Description, length: str) -> list[tuple[list[Any], list[Any]]]:
    theirs = {tuple(span[:3]): span for span in b["spans"]["by_length"][length]}
    ours = a["spans"]["by_length"][length]
    return [(span, theirs[tuple(span[:3])]) for span in ours if tuple(span[:3]) in theirs]


def _shown(microseconds: int) -> str:
    seconds = min(max(microseconds // 10**6, -62_135_596_800), 253_402_300_799)  # the years 1 to 9999
    return (datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)).isoformat()

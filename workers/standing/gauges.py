"""An answer as Prometheus series: one for each number, labelled by the columns that it is grouped by."""

import math
import re
from typing import Any, NamedTuple

import msgspec

from sketchwood.schemas.answers import Answer
from sketchwood.schemas.errors import SketchwoodError

MOST_SERIES = 1_000
_NUMERIC = ("number", "integer", "boolean", "null")
_TAKEN = ("pipeline", "query", "column", "job", "instance")


class Series(NamedTuple):
    labels: dict[str, str]
    value: float
    low: float
    high: float


def series_of(answer: Answer) -> list[Series]:
    """A NULL has no series."""
    places = range(len(answer.columns))
    values = [n for n in places if answer.aggregated[n] and answer.types[n] in _NUMERIC]
    names = {n: _label_name(answer.columns[n]) for n in places if n not in values}
    if not values:
        raise SketchwoodError("a metric needs a column that is a count, a sum or another aggregate.")
    if len(set(names.values())) < len(names):
        raise SketchwoodError("two columns would be one label. Name them apart with AS.")
    if (count := len(answer.rows) * len(values)) > MOST_SERIES:
        raise SketchwoodError(f"it gives {count:,} series, and the most is {MOST_SERIES:,}. Add a LIMIT.")
    groups = [{name: _label(row[n]) for n, name in names.items()} for row in answer.rows]
    if len({tuple(group.values()) for group in groups}) < len(groups):
        raise SketchwoodError("two rows have the same labels. Select every column that it groups by.")
    return [
        Series(group | {"column": answer.columns[n]}, float(row[n]), *_sides(row[n], bounds[n]))
        for group, row, bounds in zip(groups, answer.rows, answer.bounds, strict=True)
        for n in values
        if row[n] is not None
    ]


def _sides(value: float, bounds: Any) -> tuple[float, float]:
    low, high = bounds or (value, value)
    return -math.inf if low is None else float(low), math.inf if high is None else float(high)


def _label_name(column: str) -> str:
    name = re.sub(r"\W", "_", column, flags=re.ASCII)
    return name if name[:1].isalpha() and name not in _TAKEN else f"by_{name}"


def _label(value: Any) -> str:
    """Prometheus takes an empty label for none."""
    return "" if value is None else value if isinstance(value, str) else msgspec.json.encode(value).decode()
